"""torch.onnx.export: its arguments, and the steps from a module to a file."""

from __future__ import annotations

import contextlib
import contextvars
import enum
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from .._C import Tensor
from ._options import Options
from ._program import ONNXProgram, required

if TYPE_CHECKING:
    from ..export import ExportedProgram

_OLDEST_OPSET, _DEFAULT_OPSET = 11, 20
_is_exporting = contextvars.ContextVar("is_in_onnx_export", default=False)


class TrainingMode(enum.Enum):
    """The mode that a module is in while it is exported. PRESERVE leaves it as it is."""

    EVAL, PRESERVE, TRAINING = range(3)


class OperatorExportTypes(enum.Enum):
    """Whether a file may hold ATen's ops. None is ever written: an op that would need that is refused."""

    ONNX, ONNX_ATEN, ONNX_ATEN_FALLBACK, ONNX_FALLTHROUGH = range(4)


def is_in_onnx_export() -> bool:
    """Whether torch.onnx.export is running the caller."""
    return _is_exporting.get()


@contextlib.contextmanager
def _exporting(model: Any, mode: TrainingMode) -> Iterator[None]:
    before = [] if mode is TrainingMode.PRESERVE else [(module, module.training) for module in model.modules()]
    token = _is_exporting.set(True)
    try:
        if any(was_training != (mode is TrainingMode.TRAINING) for _, was_training in before):
            model.train(mode is TrainingMode.TRAINING)
        yield
    finally:
        _is_exporting.reset(token)
        for module, was_training in before:  # a parent comes before its children, whose modes may differ from its own
            if module.training != was_training:
                module.train(was_training)


def _checked_opset(version: int | None) -> int:
    newest = required("onnx").defs.onnx_opset_version()
    if version is not None and (type(version) is not int or not _OLDEST_OPSET <= version <= newest):
        raise ValueError(f"onnx.export: opset_version must be from {_OLDEST_OPSET} to {newest}, not {version!r}")
    return version or _DEFAULT_OPSET


def _checked_names(argument: str, names: Sequence[str] | None) -> tuple[str, ...]:
    if isinstance(names, str) or not all(isinstance(name, str) and name for name in names or ()):
        raise TypeError(f"onnx.export: {argument} must be a sequence of names, not {names!r}")
    return tuple(names or ())


def _as_call(args: Any, kwargs: dict[str, Any] | None) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """Without `kwargs`, a dict at the end of `args` is the keywords."""
    args = args if isinstance(args, tuple) else (args,)
    if not kwargs and args and isinstance(args[-1], dict):
        return args[:-1], args[-1]
    return args, kwargs or {}


def _warn_of_state(program: ExportedProgram) -> None:
    signature = program.graph_signature
    if written := [*signature.buffers_to_mutate.values(), *signature.parameters_to_mutate.values()]:
        shown = ", ".join(written[:3]) + (", ..." if len(written) > 3 else "")
        warnings.warn(
            f"onnx.export: the model writes to {shown}, but ONNX keeps no state, so every run starts from today's "
            "values. If it is in training mode by mistake, call eval()",
            stacklevel=3,
        )


def _verify(result: ONNXProgram) -> None:
    import copy

    from ..testing import assert_close
    from ..utils._pytree import tree_leaves

    args, kwargs = result.exported_program.example_inputs
    found = result(*args, **kwargs)
    args, kwargs = copy.deepcopy((args, kwargs))
    leaves = tree_leaves(copy.deepcopy(result.exported_program).module()(*args, **kwargs))
    try:
        for actual, wanted in zip(found, (leaf for leaf in leaves if isinstance(leaf, Tensor | int | float))):  # noqa: B905
            is_tensor = isinstance(wanted, Tensor)
            assert_close(actual if is_tensor else actual.item(), wanted, rtol=1e-3, atol=1e-4, equal_nan=True)
    except AssertionError as error:
        warnings.warn(f"onnx.export: ONNX Runtime's results are not the model's. {error}", stacklevel=3)


def export(
    model: Any,
    args: Any = (),
    f: Any = None,
    *,
    kwargs: dict[str, Any] | None = None,
    verbose: bool | None = None,
    input_names: Sequence[str] | None = None,
    output_names: Sequence[str] | None = None,
    opset_version: int | None = None,
    dynamo: bool = True,
    external_data: bool = True,
    dynamic_shapes: Any = None,
    custom_translation_table: Mapping[Any, Any] | None = None,
    report: bool = False,
    optimize: bool = True,
    verify: bool = False,
    profile: bool = False,
    dump_exported_program: bool = False,
    artifacts_dir: Any = ".",
    export_params: bool = True,
    keep_initializers_as_inputs: bool | None = False,
    dynamic_axes: Mapping[str, Mapping[int, str] | Sequence[int]] | None = None,
    training: TrainingMode | None = None,
    operator_export_type: OperatorExportTypes = OperatorExportTypes.ONNX,
    do_constant_folding: bool = True,
    custom_opsets: Mapping[str, int] | None = None,
    export_modules_as_functions: Any = False,
    autograd_inlining: bool = True,
) -> ONNXProgram | None:
    """Translates a module's call on `args`, or an ExportedProgram, and saves it if `f` is a path or a binary file.

    There is one exporter. `dynamo=False` keeps the habits of PyTorch's older one: the module is put in eval mode, the
    weights stay in the file where they fit, and the result is None. `artifacts_dir` is for the reports, which are
    refused.
    """
    from ..export import ExportedProgram
    from ..nn import Module
    from . import _axes

    opset = _checked_opset(opset_version)  # the modules below need the onnx package
    from ._decompositions import lowered
    from ._guards import allow_single_elements

    refused = {
        "custom_translation_table": custom_translation_table,
        "report": report,
        "profile": profile,
        "dump_exported_program": dump_exported_program,
        "export_modules_as_functions": export_modules_as_functions,
        "autograd_inlining=False": not autograd_inlining,
        "operator_export_type=ONNX_ATEN": OperatorExportTypes(operator_export_type) is OperatorExportTypes.ONNX_ATEN,
    }
    for name in filter(refused.get, refused):
        raise NotImplementedError(f"onnx.export: {name} is not supported")
    if not isinstance(model, Module | ExportedProgram):
        raise TypeError(f"onnx.export: expected a torch.nn.Module or an ExportedProgram, not {type(model).__name__}")
    if f is None and not dynamo:
        raise ValueError("onnx.export: dynamo=False returns nothing, so it needs a file to write")
    inputs, outputs = _checked_names("input_names", input_names), _checked_names("output_names", output_names)

    if isinstance(model, ExportedProgram):
        if training not in (None, TrainingMode.PRESERVE):
            raise ValueError("onnx.export: an ExportedProgram keeps the mode that it was exported in")
        program, axes = model, _axes.of_program(model, dynamic_shapes, dynamic_axes, inputs, outputs)
        graph = lowered(program, opset)
    else:
        usual = TrainingMode.PRESERVE if dynamo else TrainingMode.EVAL
        with _exporting(model, usual if training is None else TrainingMode(training)):
            program, axes = _axes.capture(model, *_as_call(args, kwargs), dynamic_shapes, dynamic_axes, inputs, outputs)
            graph = lowered(program, opset)
            allow_single_elements(model, graph, axes.of_dims)

    options = Options(
        opset=opset,
        other_opsets=dict(custom_opsets or {}),
        input_names=inputs,
        output_names=outputs,
        dim_names=axes.of_dims,
        output_axes=axes.of_outputs,
        folds=optimize and do_constant_folding,
    )
    result = ONNXProgram(program, graph, options)
    _warn_of_state(graph)
    if verbose:
        print(result)
    if f is not None:
        result.save(
            f,
            include_initializers=export_params,
            keep_initializers_as_inputs=bool(keep_initializers_as_inputs),
            external_data=external_data and (True if dynamo and not hasattr(f, "write") else None),
        )
    if verify:
        _verify(result)
    return result if dynamo else None
