"""A module as a Program, in a file of torch.export's.

Every size that the module allows to vary does. If it acts differently in training, the Program holds both ways, and
takes a flag that chooses.
"""

from __future__ import annotations

import inspect
import json
import warnings
from collections.abc import Callable, Iterator
from typing import Any

from .. import _C, export, nn
from .._C import Tensor
from .._higher_order_ops import cond
from ..utils import _pytree

Example = tuple[tuple[Any, ...], dict[str, Any]]

NOTES, VERSION, FLAG = "rushlight.jit", 1, "_training"  # the extra file, its version, and the flag's keyword
_IMAGE_SIZES = 32, 28, 64, 224


def share_members(source: nn.Module, target: nn.Module) -> None:
    """From now on both have the same parameters, buffers and submodules, under the same names."""
    for name in "_parameters", "_buffers", "_modules", "_non_persistent_buffers_set":
        vars(target)[name] = vars(source)[name]


def _export(module: nn.Module, call: Callable[..., Any], example: Example) -> export.ExportedProgram:
    """Of `call`, which uses the module's members and takes its arguments."""
    holder = nn.Module()
    share_members(module, holder)
    call.__signature__ = inspect.signature(module.forward)  # type: ignore[attr-defined]
    vars(holder)["forward"] = call
    example = _pytree.tree_map_only(Tensor, lambda t: t.detach().clone(), example)
    shapes = export.ShapesCollection()
    for leaf in _pytree.tree_leaves(example):
        if isinstance(leaf, Tensor):
            shapes[leaf] = dict.fromkeys(range(leaf.ndim), export.Dim.AUTO)
    return export.export(holder, *example, dynamic_shapes=shapes)


def _are_alike(a: export.ExportedProgram, b: export.ExportedProgram) -> bool:
    if _C._program_text(a._program) != _C._program_text(b._program):
        return False
    return all(map(_C.equal, a.constants.values(), b.constants.values()))


def _program(module: nn.Module, example: Example) -> tuple[export.ExportedProgram, str]:
    """Also says how it depends on the module's mode: not at all ("none"), by the "flag", or by being "fixed"."""
    flags = {each: vars(each)["training"] for each in module.modules()}

    def call_in(training: bool, args: Any, kwargs: Any) -> Any:
        for each, flag in flags.items():
            vars(each)["training"] = flag if training == flags[module] else training
        try:
            return module(*args, **kwargs)
        finally:
            for each, flag in flags.items():
                vars(each)["training"] = flag

    def either(*args: Any, **kwargs: Any) -> Any:
        flag = kwargs.pop(FLAG)
        return cond(flag, lambda: call_in(True, args, kwargs), lambda: call_in(False, args, kwargs), ())

    def program_for(training: bool) -> export.ExportedProgram:
        return _export(module, lambda *args, **kwargs: call_in(training, args, kwargs), example)

    program = program_for(flags[module])
    try:
        if _are_alike(program, program_for(not flags[module])):
            return program, "none"
        return _export(module, either, (example[0], {**example[1], FLAG: _C.tensor(flags[module])})), "flag"
    except Exception:  # the other mode needs other arguments, or gives other results
        return program, "fixed"


def _guesses(module: nn.Module) -> Iterator[Tensor]:
    """Inputs that the module's first layer would take."""
    for layer in module.modules():
        if isinstance(layer, nn.Linear):
            yield _C.zeros(2, layer.in_features, dtype=layer.weight.dtype)
        elif isinstance(layer, (nn.Conv1d, nn.Conv2d, nn.Conv3d)):
            for size in _IMAGE_SIZES:
                yield _C.zeros(2, layer.in_channels, *[size] * len(layer.kernel_size), dtype=layer.weight.dtype)
        elif isinstance(layer, nn.Embedding):
            yield _C.zeros(2, 4, dtype=_C.int64)
        if layer._parameters and layer is not module:
            return


def program_of(module: nn.Module, example: Example | None) -> tuple[export.ExportedProgram, str, str]:
    """Also says how it depends on the mode, and what was guessed if there is no example."""
    if example:
        return *_program(module, example), ""
    failure = None
    for guess in _guesses(module):
        try:
            return *_program(module, ((guess,), {})), f", for inputs shaped like {list(guess.shape)}"
        except Exception as error:
            failure = error
    raise RuntimeError(
        "jit.save: Rushlight saves a Program, not TorchScript, and recording one takes an example: call the scripted "
        "code once before saving it, or give jit.script example_inputs"
    ) from failure


def save(module: nn.Module, example: Example | None, file: Any, extra_files: dict[str, Any]) -> None:
    program, modes, remark = program_of(module, example)
    as_bytes = {name: data.encode() if isinstance(data, str) else bytes(data) for name, data in extra_files.items()}
    notes = {
        "version": VERSION,
        "name": getattr(module, "original_name", type(module).__name__),
        "training": vars(module)["training"],
        "modes": modes,
        "extra_files": {name: data.hex() for name, data in as_bytes.items()},
    }
    export.save(program, file, extra_files={NOTES: json.dumps(notes)})
    warnings.warn(
        f"jit.save: the file is not TorchScript, and PyTorch can't load it. It is a Rushlight Program{remark}",
        stacklevel=3,
    )
