"""Free sizes that are given as names, in dynamic_shapes or dynamic_axes.

Export gets each as Dim.DYNAMIC, so it may vary as far as the model allows, and the file then shows the name.
"""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from .._C import Tensor
from ..export import Dim, ExportedProgram, ShapesCollection, _containers, export
from ..export._arguments import arguments_by_name, shapes_by_argument
from ..nn import Module
from ..utils import _pytree

_Names = dict[int, str]  # by axis


class Axes(NamedTuple):
    of_dims: dict[str, str]  # by the Program's name for the dim
    of_outputs: dict[str, _Names]


def names_of_inputs(paths: Sequence[str], given: Sequence[str]) -> list[str]:
    return [*given[: len(paths)], *(path.replace(".", "_") for path in paths[len(given) :])]


def _names_in(spec: Any) -> _Names:
    entries = spec.items() if isinstance(spec, dict) else enumerate(spec) if isinstance(spec, tuple | list) else ()
    return {axis: name for axis, name in entries if isinstance(name, str)}


def _read_axes(
    dynamic_axes: Mapping[str, Any], paths: Sequence[str], inputs: Sequence[str], outputs: Sequence[str]
) -> tuple[dict[str, _Names], dict[str, _Names]]:
    """The names for the inputs by path, and those for the outputs."""
    path_of = dict(zip(names_of_inputs(paths, inputs), paths, strict=True))
    of_inputs, of_outputs = {}, {}
    for key, axes in dynamic_axes.items():
        if not isinstance(axes, Mapping):
            axes = {axis: f"{key}_dynamic_axes_{i + 1}" for i, axis in enumerate(axes)}
        if not all(type(axis) is int and isinstance(name, str) for axis, name in axes.items()):
            raise TypeError(f"onnx.export: dynamic_axes[{key!r}] must list axes, or map them to names")
        if key in path_of:
            of_inputs[path_of[key]] = dict(axes)
        elif key in outputs:
            of_outputs[key] = dict(axes)
        else:
            known = [*path_of, *outputs]
            warnings.warn(f"onnx.export: dynamic_axes has {key!r}, which is none of {known}", stacklevel=4)
    return of_inputs, of_outputs


def _names_of_dims(program: ExportedProgram, by_path: dict[str, _Names]) -> dict[str, str]:
    recorded, found = program._recorded, {}
    for slot in recorded.inputs:
        dims = {axis: recorded.dims[dim][0] for axis, dim, _, _ in slot.rules}
        dims |= {axis - len(slot.shape): dim for axis, dim in dims.items()}
        for axis, name in by_path.get(slot.name, {}).items():
            if axis not in dims:
                raise ValueError(f"onnx.export: the Program has fixed {slot.name}.shape[{axis}], so it can't be free")
            found[dims[axis]] = name
    return found


def _specs_by_path(named: dict[str, Any], shapes: Any) -> dict[str, Any]:
    specs: dict[str, Any] = {}

    def found(path: str, value: Any, spec: Any) -> int:
        specs[path] = spec
        return len(specs) - 1

    _containers.describe(named, "", found, shapes)
    return specs


def of_program(
    program: ExportedProgram, shapes: Any, dynamic_axes: Any, inputs: Sequence[str], outputs: Sequence[str]
) -> Axes:
    """Its free sizes are settled, so they can only be given names."""
    recorded = program._recorded
    by_path, of_outputs = _read_axes(dynamic_axes or {}, [slot.name for slot in recorded.inputs], inputs, outputs)
    if shapes is not None:
        named = _containers.build(recorded.notes["inputs"], recorded.flat_inputs(*program.example_inputs))
        shapes = _pytree.tree_map(lambda leaf: leaf.__name__ if _is_plain_dim(leaf) else leaf, shapes)
        by_path |= {path: _names_in(spec) for path, spec in _specs_by_path(named, shapes).items()}
    return Axes(_names_of_dims(program, by_path), of_outputs)


def _is_plain_dim(leaf: Any) -> bool:
    return isinstance(leaf, Dim) and leaf._root is leaf


def capture(
    model: Module,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    shapes: Any,
    dynamic_axes: Any,
    inputs: Sequence[str],
    outputs: Sequence[str],
) -> tuple[ExportedProgram, Axes]:
    """Exports the model. With both spellings, dynamic_shapes says what is free, and dynamic_axes only gives names."""
    named = arguments_by_name(model, args, kwargs)
    specs = _specs_by_path(named, shapes_by_argument(model, args, kwargs, shapes))
    by_path, of_outputs = _read_axes(dynamic_axes or {}, list(specs), inputs, outputs)
    if shapes is None and by_path:
        shapes, paths = ShapesCollection(), iter(specs)

        def freed(t: Tensor) -> Tensor:
            own = t.detach().requires_grad_(t.requires_grad)  # one tensor may stand for several inputs
            shapes[own] = dict.fromkeys(by_path.get(next(paths), ()), Dim.DYNAMIC)
            return own

        own = _pytree.tree_map_only(Tensor, freed, named)
        if len(shapes) != len(specs):
            raise TypeError("onnx.export: dynamic_axes needs inputs in containers that torch.utils._pytree knows")
        args, kwargs = tuple(own.pop(name) for name in list(own)[: len(args)]), own
    else:
        by_path = {path: by_path.get(path, {}) | _names_in(spec) for path, spec in specs.items()}
        shapes = _pytree.tree_map(lambda leaf: Dim.DYNAMIC if isinstance(leaf, str) else leaf, shapes)
    program = export(model, args, kwargs, dynamic_shapes=shapes)
    return program, Axes(_names_of_dims(program, by_path), of_outputs)
