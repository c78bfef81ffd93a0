"""An operator's schema from a function's type annotations."""

from __future__ import annotations

import collections.abc
import inspect
import json
import sys
import types
import typing
from collections.abc import Callable, Iterable
from typing import Any

from .. import _values
from .._C import Tensor

_NUMBERS = {int: "SymInt", float: "float", bool: "bool"}
_CONSTANTS = {str: "str", _values.dtype: "ScalarType", _values.device: "Device"}


def _spelling(annotation: Any) -> str | None:
    """None for a type that an operator can't take."""
    origin, parts = typing.get_origin(annotation), typing.get_args(annotation)
    if origin in (typing.Union, types.UnionType):
        kinds = [part for part in parts if part is not type(None)]
        inner = "Scalar" if set(kinds) == set(_NUMBERS) else _spelling(kinds[0]) if len(kinds) == 1 else None
        return inner and inner + "?" * (len(kinds) < len(parts))
    if origin in (list, collections.abc.Sequence) and len(parts) == 1:
        item = _spelling(parts[0])
        return f"{item}[]" if item in ("Tensor", "Tensor?", "Scalar", *_NUMBERS.values()) else None
    known = {Tensor: "Tensor", **_NUMBERS, **_CONSTANTS}
    return known.get(annotation) if isinstance(annotation, type) else None


def _default(name: str, value: Any) -> str:
    if value is None or isinstance(value, (int, float)):
        return str(value)
    if isinstance(value, (str, _values.device)):
        return json.dumps(str(value), ensure_ascii=False)
    if isinstance(value, _values.dtype):
        return str(value).removeprefix("torch.")
    raise ValueError(f"the default of '{name}' must be None, a number, a str, a dtype or a device")


def _results(annotation: Any) -> str:
    if annotation is None or annotation is type(None):
        return "()"
    is_tuple = typing.get_origin(annotation) is tuple
    spellings = [_spelling(part) for part in (typing.get_args(annotation) if is_tuple else [annotation])]
    if not all(spelling in ("Tensor", "Tensor[]", "Scalar", *_NUMBERS.values()) for spelling in spellings):
        raise ValueError(f"it can return Tensor, list[Tensor], a number, a tuple of those or None, not {annotation}")
    text = ", ".join(map(str, spellings))
    return text if not is_tuple else f"(({text}))" if len(spellings) == 1 else f"({text})"


def _resolver(function: Callable[..., Any]) -> Callable[[Any], Any]:
    """Under `from __future__ import annotations` they are strings, which may name what was imported only locally."""
    names = {**vars(typing), "Tensor": Tensor, "torch": sys.modules["rushlight"], **vars(_values)}
    names |= getattr(inspect.unwrap(function), "__globals__", {})

    def resolve(annotation: Any) -> Any:
        holder = types.SimpleNamespace(__annotations__={"value": annotation})
        try:
            return typing.get_type_hints(holder, names)["value"]
        except (NameError, AttributeError, SyntaxError, TypeError) as error:
            raise ValueError(f"the annotation {annotation!r} is not a type: {error}") from None

    return resolve


def _schema(function: Callable[..., Any], mutates_args: str | Iterable[str]) -> str:
    signature, resolve = inspect.signature(function), _resolver(function)
    if isinstance(mutates_args, str) and mutates_args != "unknown":
        raise ValueError("mutates_args must be a sequence of names, or 'unknown'")
    written = set() if isinstance(mutates_args, str) else set(mutates_args)
    if unknown := sorted(written.difference(signature.parameters)):
        raise ValueError(f"mutates_args names {unknown}, which it does not take")

    parts: list[str] = []
    for position, (name, parameter) in enumerate(signature.parameters.items()):
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise ValueError("it can't take *args, **kwargs or positional-only parameters")
        if parameter.annotation is parameter.empty:
            raise ValueError(f"the parameter '{name}' must have a type annotation")
        spelling = _spelling(resolve(parameter.annotation))
        if spelling is None:
            raise ValueError(
                f"the parameter '{name}' has the unsupported type {parameter.annotation}; an operator takes tensors, "
                "numbers, lists of them, str, dtype and device, each of which may be optional"
            )
        if name in written and not spelling.startswith("Tensor"):
            raise ValueError(f"mutates_args names '{name}', which is not a Tensor or a list of them")
        if name in written or mutates_args == "unknown":
            spelling = spelling.replace("Tensor", f"Tensor(a{position}!)")
        if parameter.kind is parameter.KEYWORD_ONLY and "*" not in parts:
            parts.append("*")
        default = "" if parameter.default is parameter.empty else f"={_default(name, parameter.default)}"
        parts.append(f"{spelling} {name}{default}")
    if signature.return_annotation is signature.empty:
        raise ValueError("it must have a return annotation")
    return f"({', '.join(parts)}) -> {_results(resolve(signature.return_annotation))}"


def infer_schema(
    prototype_function: Callable[..., Any], /, *, mutates_args: str | Iterable[str], op_name: str | None = None
) -> str:
    """The schema of a function with type annotations, such as `(Tensor x, SymInt n=1) -> Tensor`.

    `mutates_args` names the tensors that it writes to, or is "unknown" for all of them.
    """
    try:
        return (op_name or "") + _schema(prototype_function, mutates_args)
    except ValueError as error:
        name = getattr(prototype_function, "__name__", prototype_function)
        raise ValueError(f"infer_schema({name}): {error}") from None
