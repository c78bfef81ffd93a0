"""The names of a call's arguments, and dynamic_shapes in terms of them."""

from __future__ import annotations

import inspect
from collections.abc import Iterator
from typing import Any

from .._C import Tensor
from ..utils import _pytree
from .dynamic_shapes import AdditionalInputs, ShapesCollection, _is_free, _where_they_differ


def _argument_names(module: Any, count: int) -> Iterator[str]:
    """Of `count` positional arguments."""
    module = getattr(module, "_orig_mod", module)
    names = list(getattr(module, "_argument_names", ()))
    for parameter in () if names else inspect.signature(module.forward).parameters.values():
        if parameter.kind is parameter.VAR_POSITIONAL:
            names += [f"{parameter.name}_{i}" for i in range(count)]
        elif parameter.kind <= parameter.POSITIONAL_OR_KEYWORD:
            names.append(parameter.name)
    if len(names) < count:
        raise TypeError(f"export: forward takes {len(names)} positional arguments, but the example has {count}")
    return iter(names[:count])


def _in_signature_order(module: Any, kwargs: dict[str, Any]) -> dict[str, Any]:
    """A tuple of dynamic shapes follows that order, and so does a call of the exported module."""
    module = getattr(module, "_orig_mod", module)
    order = list(getattr(module, "_argument_names", ()) or inspect.signature(module.forward).parameters)
    return dict(sorted(kwargs.items(), key=lambda item: order.index(item[0]) if item[0] in order else len(order)))


def arguments_by_name(module: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    return dict(zip(_argument_names(module, len(args)), args, strict=True)) | _in_signature_order(module, kwargs)


def _is_one_for_each(spec: Any, arguments: tuple[Any, ...]) -> bool:
    def fits(part: Any, argument: Any) -> bool:
        if isinstance(argument, int):
            return _is_free(part)
        return isinstance(part, dict | tuple | list if isinstance(argument, Tensor) else type(argument))

    is_as_long = isinstance(spec, tuple | list) and len(spec) == len(arguments)
    return is_as_long and all(part is None or fits(part, arg) for part, arg in zip(spec, arguments, strict=True))


def shapes_by_argument(module: Any, args: tuple[Any, ...], kwargs: dict[str, Any], shapes: Any) -> Any:
    """dynamic_shapes with an entry for each argument, or as a function. The entries for *args may come as one."""
    if isinstance(shapes, ShapesCollection):
        return shapes._spec_of
    if isinstance(shapes, AdditionalInputs):
        own = arguments_by_name(module, args, kwargs)
        others = [arguments_by_name(module, *example) for example in shapes._examples]
        return _pytree.tree_map(_where_they_differ, own, *others)
    parameters = list(inspect.signature(getattr(module, "_orig_mod", module).forward).parameters.values())
    for i, parameter in enumerate(parameters):
        if parameter.kind is not parameter.VAR_POSITIONAL:
            continue
        if isinstance(shapes, dict) and _is_one_for_each(shapes.get(parameter.name), args[i:]):
            spread = zip(list(_argument_names(module, len(args)))[i:], shapes[parameter.name], strict=True)
            return {name: spec for name, spec in shapes.items() if name != parameter.name} | dict(spread)
        if isinstance(shapes, tuple | list) and len(shapes) == i + 1 + len(kwargs):
            if _is_one_for_each(shapes[i], args[i:]):
                return *shapes[:i], *shapes[i], *shapes[i + 1 :]
    return shapes
