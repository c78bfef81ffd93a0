"""The top-level functions that take ATen's arguments, where nn.functional or a method has the usual spelling."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .._ops import find_namespace


def __getattr__(name: str) -> Callable[..., Any]:
    if name.startswith("__"):
        raise AttributeError(name)
    packet = getattr(find_namespace("aten"), name)
    overloads = packet.op_overloads()
    calls_input_self = overloads[0]._schema.arguments[0].name == "self"

    def function(*args: Any, **kwargs: Any) -> Any:
        if calls_input_self and "input" in kwargs:
            kwargs["self"] = kwargs.pop("input")
        return packet(*args, **kwargs)

    function.__name__ = function.__qualname__ = name
    function.__module__ = "rushlight"
    function.__doc__ = "".join(f"{overload._schema}\n" for overload in overloads) + "\nCalls that operator of ATen's."
    return function
