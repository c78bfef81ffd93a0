"""The __torch_function__ protocol, by which a class takes over the calls that it is in, and a mode takes over all."""

from __future__ import annotations

import contextlib
import functools
import importlib
import inspect
import types
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from . import _C, _functions
from ._C import Tensor

__all__ = [
    "BaseTorchFunctionMode",
    "TorchFunctionMode",
    "get_default_nowrap_functions",
    "get_ignored_functions",
    "get_overridable_functions",
    "get_testing_overrides",
    "handle_torch_function",
    "has_torch_function",
    "has_torch_function_unary",
    "has_torch_function_variadic",
    "is_tensor_like",
    "is_tensor_method_or_property",
    "redispatch_function",
    "resolve_name",
    "wrap_torch_function",
]

_Function = Callable[..., Any]
_Mode = TypeVar("_Mode", bound="TorchFunctionMode")

# ---- Making a function overridable


def has_torch_function(relevant_args: Iterable[Any]) -> bool:
    """Whether a mode is active, or one of these has a __torch_function__ to call."""
    return _C._has_torch_function_variadic(*relevant_args)


has_torch_function_unary = has_torch_function_variadic = _C._has_torch_function_variadic


def handle_torch_function(public_api: _Function, relevant_args: Iterable[Any], /, *args: Any, **kwargs: Any) -> Any:
    """Asks the innermost mode, and then one argument of each class, from left to right but subclasses first."""
    return _C._handle_torch_function(public_api, tuple(relevant_args), args, kwargs)


def wrap_torch_function(dispatcher: _Function) -> Callable[[_Function], _Function]:
    """A decorator. `dispatcher` takes the function's arguments, and returns those that may override it."""

    def decorate(function: _Function) -> _Function:
        @functools.wraps(function)
        def overridable(*args: Any, **kwargs: Any) -> Any:
            relevant = tuple(dispatcher(*args, **kwargs))
            if has_torch_function(relevant):
                return handle_torch_function(overridable, relevant, *args, **kwargs)
            return function(*args, **kwargs)

        return overridable

    return decorate


def redispatch_function(func: _Function, types: Any, args: Iterable[Any], kwargs: dict[str, Any] | None) -> Any:
    """Runs the function's own code, while the calls inside it can still be overridden."""
    return _C._redispatch(func, tuple(args), kwargs or {})


@functools.cache
def _signature(function: _Function) -> inspect.Signature:
    return inspect.signature(function)


def _spell(function: _Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
    """From C. An override of a function of torch.nn can count on a keyword for each parameter that has a default, and
    in nn.init for each one. One of einsum can count on the operands being spread."""
    if (
        function is _functions.einsum
        and len(args) == 2
        and isinstance(args[0], str)
        and isinstance(args[1], (list, tuple))
    ):
        return (args[0], *args[1]), kwargs
    if not function.__module__.startswith(("rushlight.nn.functional", "rushlight.nn.init")):
        return args, kwargs
    try:
        bound = _signature(function).bind(*args, **kwargs)
    except TypeError as error:
        raise TypeError(f"{function.__name__}(): {error}") from None
    bound.apply_defaults()
    named = dict(bound.arguments)
    required = [name for name, parameter in bound.signature.parameters.items() if parameter.default is parameter.empty]
    return tuple(named.pop(name) for name in required if function.__module__ != "rushlight.nn.init"), named


# ---- Modes


class TorchFunctionMode:
    """Within its `with` block, on this thread, __torch_function__ is called in place of every public function.

    The mode is off while that method runs, so calling `func` there reaches the next mode, or the function itself.
    """

    def __torch_function__(self, func: _Function, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define __torch_function__")

    def __enter__(self: _Mode) -> _Mode:
        _push_mode(self)
        return self

    def __exit__(self, *exception: object) -> None:
        _pop_mode()


class BaseTorchFunctionMode(TorchFunctionMode):
    """Passes every call on."""

    def __torch_function__(self, func: _Function, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return func(*args, **kwargs or {})


_push_mode, _pop_mode = _C._push_on_torch_function_stack, _C._pop_torch_function_stack
_get_current_function_mode_stack = _C._function_modes


def _get_current_function_mode() -> TorchFunctionMode | None:
    return next(reversed(_C._function_modes()), None)


@contextlib.contextmanager
def _pop_mode_temporarily() -> Iterator[TorchFunctionMode]:
    mode = _pop_mode()
    try:
        yield mode
    finally:
        _push_mode(mode)


# ---- What can be overridden

_NAMESPACES = (
    "torch",
    "torch.nn.functional",
    "torch.nn.init",
    "torch.Tensor",
    "torch.linalg",
    "torch.fft",
    "torch.special",
)
_METHODS = types.MethodDescriptorType, types.WrapperDescriptorType


def _members() -> Iterator[tuple[Any, str, Any]]:
    """(namespace, full name, value) for each public member."""
    for path in _NAMESPACES:
        space = Tensor if path == "torch.Tensor" else importlib.import_module("rushlight" + path.removeprefix("torch"))
        for name, value in list(vars(space).items()):
            if not name.startswith("_") or (space is Tensor and name.endswith("__")):
                yield space, f"{path}.{name}", value


def _is_overridable(space: Any, value: Any) -> bool:
    if type(value) is _C._overridable:
        return not inspect.isbuiltin(value) or value in (_C.tensor, _C.as_tensor)
    if space is Tensor and isinstance(value, _METHODS):
        return value.__name__ not in ("__hash__", "__iter__", "__pos__", "__delitem__")
    return type(value) in (type(_C.add), type(Tensor.add))


@functools.cache
def _catalogue() -> tuple[dict[Any, list[_Function]], dict[_Function, str], frozenset[_Function]]:
    """The overridable functions by namespace, the name of each function, and the functions that can't be overridden."""
    spaces: dict[Any, list[_Function]] = {}
    names: dict[_Function, str] = {}
    ignored = set()
    for space, name, value in _members():
        if isinstance(value, types.GetSetDescriptorType) and not name.endswith("__"):
            spaces[value] = [value.__get__]
            names.update({value.__get__: f"{name}.__get__", value.__set__: f"{name}.__set__"})
        elif _is_overridable(space, value):
            spaces.setdefault(space, []).append(value)
            if value not in names or name.endswith(f".{value.__name__}") > names[value].endswith(f".{value.__name__}"):
                names[value] = name
        elif inspect.isroutine(value) and callable(value):
            ignored.add(value)
            names.setdefault(value, name)
    return spaces, names, frozenset(ignored)


def get_overridable_functions() -> dict[Any, list[_Function]]:
    """By namespace. A property is a namespace of its own, which holds its __get__."""
    return _catalogue()[0]


def get_ignored_functions() -> set[_Function]:
    """The public functions that no __torch_function__ hears of."""
    return set(_catalogue()[2])


def get_testing_overrides() -> dict[_Function, _Function]:
    """For each overridable function, a dummy that takes any arguments and returns -1."""
    every = (function for functions in get_overridable_functions().values() for function in functions)
    return dict.fromkeys(every, lambda *args, **kwargs: -1)


def get_default_nowrap_functions() -> set[_Function]:
    """Those whose results the default __torch_function__ leaves in their own class."""
    return {vars(Tensor)[name].__get__ for name in ("grad", "_grad", "_base")}


def resolve_name(f: Any) -> str | None:
    """Such as "torch.Tensor.add"; None for a function that is not PyTorch's."""
    if hasattr(f, "overloadpacket") or hasattr(f, "overloads"):
        return str(f)
    return _catalogue()[1].get(f)


def is_tensor_method_or_property(func: _Function) -> bool:
    """Whether the first argument of a call of it is `self`."""
    return func.__name__ == "__get__" or func in get_overridable_functions()[Tensor]


def is_tensor_like(inp: Any) -> bool:
    """Whether its class has a __torch_function__, as Tensor does."""
    return hasattr(type(inp), "__torch_function__")
