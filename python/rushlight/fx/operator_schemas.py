"""One spelling for a call's arguments, so that a pass can find each by its name."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

__all__ = ["ArgsKwargsPair", "normalize_function", "normalize_module"]


class ArgsKwargsPair(NamedTuple):
    """A call's arguments."""

    args: tuple[Any, ...]
    kwargs: dict[str, Any]


def _signature_of_schema(schema: Any) -> inspect.Signature:
    """ATen's `self` is `input` in Python."""
    kinds, empty = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY), inspect.Parameter.empty
    parameters = [
        inspect.Parameter(
            {"self": "input", "from": "from_"}.get(argument.name, argument.name),
            kinds[argument.kwarg_only],
            default=argument.default_value if argument.has_default_value() else empty,
        )
        for argument in schema.arguments
    ]
    return inspect.Signature(parameters, __validate_parameters__=False)


def _signatures(target: Any) -> list[inspect.Signature]:
    """An op has those of the ATen overloads with its name."""
    if inspect.isfunction(target) or inspect.ismethod(target):
        return [inspect.signature(target)]
    if hasattr(target, "_schema"):
        return [_signature_of_schema(target._schema)]
    if getattr(target, "__module__", None) == "rushlight._C":
        target = getattr(sys.modules["rushlight"].ops.aten, target.__name__, None)
    overloads = target.overloads() if hasattr(target, "overloads") else ()
    return [_signature_of_schema(getattr(target, name)._schema) for name in overloads]


def normalize_function(
    target: Callable[..., Any],
    args: tuple[Any, ...],
    kwargs: dict[str, Any] | None = None,
    arg_types: Any = None,
    kwarg_types: Any = None,
    normalize_to_only_use_kwargs: bool = False,
) -> ArgsKwargsPair | None:
    """The arguments with their defaults filled in by keyword; None if they fit no signature.

    Overloads that take them under the same names need not be told apart, so the types are never needed. If two take
    them under different names, that raises.
    """
    found = []
    for signature in _signatures(target):
        if any(p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD) for p in signature.parameters.values()):
            continue
        try:
            bound = signature.bind(*args, **kwargs or {})
        except TypeError:
            continue
        bound.apply_defaults()
        found.append(dict(bound.arguments))
    if any(list(other)[: len(args)] != list(found[0])[: len(args)] for other in found):
        raise RuntimeError(f"normalize_function: these arguments of {target.__name__} fit several of its overloads")
    if not found:
        return None
    count = 0 if normalize_to_only_use_kwargs else len(args)
    return ArgsKwargsPair(tuple(args[:count]), dict(list(found[0].items())[count:]))


def normalize_module(
    root: Any,
    target: str,
    args: tuple[Any, ...],
    kwargs: dict[str, Any] | None = None,
    normalize_to_only_use_kwargs: bool = False,
) -> ArgsKwargsPair | None:
    """normalize_function for the forward of a submodule."""
    forward = root.get_submodule(target).forward
    return normalize_function(forward, args, kwargs, normalize_to_only_use_kwargs=normalize_to_only_use_kwargs)
