"""From a lowered Program to a model: its inputs, outputs and weights, and their names."""

from __future__ import annotations

import collections
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import onnx

from .. import _C, __version__
from .._C import Tensor
from .._capture.symbols import Symbol, label_for
from ..export import ExportedProgram
from ..export._recorded import Slot
from ..export.graph_signature import ConstantArgument, InputKind, OutputKind
from ..fx import Node
from ._axes import names_of_inputs
from ._builder import Builder, Inexpressible, Value, declared, reads, type_of
from ._graph import Body, dtype_of
from ._options import Options
from .errors import OnnxExporterError


class Model(NamedTuple):
    outline: Any  # a ModelProto whose initializers have no data
    tensors: dict[str, Tensor]


def _renamed(text: str, names: Any) -> str:
    """A size's text may be a formula in several names."""
    return str(names[text]) if text in names else re.sub(r"\w+", lambda word: names.get(word[0], word[0]), text)


def _declared(name: str, value: Value, options: Options) -> Any:
    shape: list[Any] = [_renamed(str(n), options.dim_names) if isinstance(n, Symbol) else n for n in value.shape]
    for axis, label in options.output_axes.get(name, {}).items():
        if not -len(shape) <= axis < len(shape):
            raise ValueError(f"onnx.export: dynamic_axes has axis {axis} of '{name}', which has {len(shape)}")
        shape[axis] = label
    return declared(name, value.dtype, [_renamed(n, options.renamed_axes) if type(n) is str else n for n in shape])


def _input(name: str, slot: Slot, dims: Sequence[Any]) -> Value:
    if slot.dtype is None:
        return Value(name, _C.int64, (), is_number=True)
    shape: list[Any] = list(slot.shape)
    for axis, dim, scale, offset in slot.rules:
        multiple = dims[dim][0] if scale == 1 else f"{scale}*{dims[dim][0]}"
        shape[axis] = label_for(shape[axis], f"{multiple} + {offset}".replace("+ -", "- ") if offset else multiple)
    return Value(name, slot.dtype, tuple(shape), is_fixed=not slot.rules)


def _check_names(options: Options, inputs: Sequence[str], output_count: int) -> None:
    for kind, given, count in (
        ("input", options.input_names, len(inputs)),
        ("output", options.output_names, output_count),
    ):
        if len(given) > count:
            raise ValueError(f"onnx.export: {kind}_names has {len(given)} names, but the model has {count} {kind}s")
    for name, uses in collections.Counter([*inputs, *options.output_names]).items():
        if uses > 1:
            raise ValueError(f"onnx.export: two of the inputs and outputs are called '{name}'")


def _user_outputs(program: ExportedProgram) -> dict[int, Any]:
    """By position, those that a tensor can stand for."""
    pairs = zip(program.graph_signature.output_specs, program.graph.output_node().args[0], strict=True)
    return {
        i: output
        for i, (spec, output) in enumerate(pairs)
        if spec.kind is OutputKind.USER_OUTPUT and isinstance(output, Node | int | float)
    }


def _graph(program: ExportedProgram, options: Options) -> tuple[Any, dict[str, Tensor]]:
    input_names = names_of_inputs([slot.name for slot in program._last.inputs], options.input_names)
    returned = _user_outputs(program)
    _check_names(options, input_names, len(returned))
    g = Builder(options.opset, [*input_names, *options.output_names])

    tensors = {**program.constants, **program.state_dict, **options.weights}
    names, slots = iter(input_names), iter(program._last.inputs)
    arguments, inputs, weights = [], [], []
    for spec in program.graph_signature.input_specs:
        if isinstance(spec.arg, ConstantArgument):
            arguments.append(spec.arg.value)
        elif spec.kind is InputKind.USER_INPUT:
            inputs.append(_input(next(names), next(slots), program._last.dims))
            arguments.append(inputs[-1])
        else:
            is_weight = spec.target in program.state_dict
            may_fold = not is_weight or (options.folds and not options.weights_are_inputs)
            arguments.append(g.stored(tensors[spec.target or ""], spec.target or "", may_fold))
            weights += [arguments[-1]] if is_weight and options.weights_are_inputs else []

    everything = Body(program.graph_module)(g, *arguments)
    results = [y if isinstance(y, Value) else g.cast(y, dtype_of(y)) for y in map(everything.__getitem__, returned)]
    unnamed = list(returned.values())[len(options.output_names) :]
    output_names = [*options.output_names, *(g.fresh(getattr(output, "name", "output")) for output in unnamed)]
    outputs = [_declared(name, y, options) for name, y in zip(output_names, results, strict=True)]
    graph = g.finish("main_graph", [_declared(x.name, x, options) for x in inputs], results, outputs)

    used = {name for node in graph.node for name in reads(node)}
    graph.input.extend(_declared(x.name, x, options) for x in weights if x.name in used)
    used -= set() if options.has_weights else {x.name for x in weights}
    return graph, {name: t for name, t in g.tensors.items() if name in used}


def translate(program: ExportedProgram, options: Options) -> Model:
    try:
        graph, tensors = _graph(program, options)
    except Inexpressible as reason:
        raise OnnxExporterError(f"onnx.export: an input or a weight has no ONNX form: {reason}") from None
    for name, t in tensors.items():
        graph.initializer.add(name=name, data_type=type_of(t.dtype), dims=t.shape)
    opsets = [onnx.helper.make_opsetid(*pair) for pair in {"": options.opset, **options.other_opsets}.items()]
    outline = onnx.helper.make_model(
        graph,
        opset_imports=opsets,
        ir_version=onnx.helper.find_min_ir_version_for(opsets[:1]),  # so that older runtimes load it
        producer_name="rushlight",
        producer_version=str(__version__),
    )
    return Model(outline, tensors)
