"""script and trace.

A scripted module is a second tree of modules over the same tensors. Each is of a class derived from its original's, so
it runs the same Python, on flags and attributes of its own. A traced one also remembers the mode that it was in.
"""

from __future__ import annotations

import contextlib
import copy
import functools
import inspect
import textwrap
import threading
import types
from collections import OrderedDict
from collections.abc import Callable
from typing import Any

from .. import _C, _tree, nn
from .._C import Tensor
from ._annotations import Attribute

_Example = tuple[tuple[Any, ...], dict[str, Any]]

# ---- Examples, which saving needs


def _example_of(args: tuple[Any, ...], kwargs: dict[str, Any]) -> _Example | None:
    """A copy of a call's arguments; None for a call that is being traced or transformed."""
    leaves: list[Any] = []
    structure = _tree.flatten((args, kwargs), leaves)
    is_traced = any(hasattr(type(x), "__torch_function__") and type(x) not in (Tensor, nn.Parameter) for x in leaves)
    if is_traced or _C._is_recording() or _C._is_compiling() or not _C._call_settings():
        return None
    with _C.DisableTorchFunction():
        return _tree.unflatten(structure, [x.detach().clone() if isinstance(x, Tensor) else x for x in leaves])


def _remember_first_call(module: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    if example := vars(module).get("_example") or _example_of(args, kwargs):
        vars(module)["_example"] = example
        for key in [key for key, hook in module._forward_pre_hooks.items() if hook is _remember_first_call]:
            del module._forward_pre_hooks[key]


def _await_example(module: nn.Module) -> None:
    module.register_forward_pre_hook(_remember_first_call, with_kwargs=True)


def _as_args(example_inputs: Any) -> tuple[Any, ...]:
    return (example_inputs,) if isinstance(example_inputs, (Tensor, dict)) else tuple(example_inputs)


def _source_of(function: Any) -> str:
    return textwrap.dedent(inspect.getsource(function))


def _as_module(m: Any) -> nn.Module:
    if isinstance(m, nn.Module):
        return m
    module = nn.Module()
    vars(module).update(forward=m.__wrapped__, original_name=m.name)
    return module


def save(m: Any, f: Any, _extra_files: dict[str, Any] | None = None) -> None:
    """Writes scripted or traced code as a Program, which jit.load reads. The file is not TorchScript."""
    from . import _saving

    if not isinstance(m, (ScriptModule, ScriptFunction)):
        raise TypeError(f"jit.save: expected what jit.script or jit.trace returns, not {type(m).__name__}")
    _saving.save(_as_module(m), vars(m).get("_example"), f, _extra_files or {})


def _graph_of(m: Any) -> Any:
    """The graph of the Program that `save` would write."""
    from . import _saving

    return _saving.program_of(_as_module(m), vars(m).get("_example"))[0].graph


# ---- The classes


class _UnlessOwn:
    """A property that gives way to a module's own member of its name, and to one of its original class."""

    def __init__(self, compute: Callable[[Any], Any]) -> None:
        self._compute = compute

    def __set_name__(self, owner: type, name: str) -> None:
        self._owner, self._name = owner, name

    def __get__(self, module: Any, kind: type | None = None) -> Any:
        if module is None:
            return self
        for find in (lambda name: getattr(super(self._owner, module), name), module.__getattr__):
            with contextlib.suppress(AttributeError):
                return find(self._name)
        return self._compute(module)


class ScriptFunction:
    """A scripted or traced function, which calls the original."""

    __wrapped__: Callable[..., Any]

    def __init__(self, function: Callable[..., Any], example: _Example | None) -> None:
        functools.update_wrapper(self, function)
        self.name, self._example = getattr(function, "__name__", type(function).__name__), example

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self._example is None:
            self._example = _example_of(args, kwargs)
        return self.__wrapped__(*args, **kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __reduce__(self) -> Any:
        """By name if it has taken its function's place, as a decorator does."""
        found = inspect.getmodule(self.__wrapped__)
        name = getattr(self, "__qualname__", "")
        return name if getattr(found, name, None) is self else (ScriptFunction, (self.__wrapped__, None))

    @property
    def code(self) -> str:
        """The function's Python source."""
        return _source_of(self.__wrapped__)

    graph = property(_graph_of)
    save = save


class ScriptModule(nn.Module):
    """The base of what script, trace and load return, and of modules with script_method methods."""

    def __init__(self) -> None:
        super().__init__()
        _await_example(self)

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value.value if isinstance(value, Attribute) else value)

    code = _UnlessOwn(lambda self: _source_of(self.forward))
    graph = _UnlessOwn(_graph_of)
    save = save


class RecursiveScriptModule(ScriptModule):
    """What script and load return."""

    original_name: str
    train = nn.Module.train  # which sets flags, whatever the original's does


class _Thread(threading.local):
    traced_calls = 0


_thread = _Thread()


def _as_traced(method: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(method)
    def traced(*args: Any, **kwargs: Any) -> Any:
        _thread.traced_calls += 1
        try:
            return method(*args, **kwargs)
        finally:
            _thread.traced_calls -= 1

    return traced


class TopLevelTracedModule(ScriptModule):
    """What trace returns. Its own code sees the mode that it was traced in, whatever its flag says since."""

    original_name: str
    train = nn.Module.train

    @property
    def training(self) -> bool:
        """The mode. While the module runs, it is the mode that it was traced in."""
        return vars(self)["_traced_training" if _thread.traced_calls else "training"]

    @training.setter
    def training(self, mode: bool) -> None:
        vars(self)["training"] = mode


class _Twin:
    """A scripted or traced module that is also of its original's class. It is copied and pickled as one of those."""

    _recipe: tuple[type, type, tuple[str, ...]]

    def _as_original(self) -> Any:
        plain: Any = _C._ModuleBase.__new__(self._recipe[1])
        vars(plain).update(vars(self))
        return plain

    def __reduce_ex__(self, protocol: Any) -> Any:
        plain = self._as_original()
        had_example = vars(plain).pop("_example", None) is not None  # which is the user's data
        return _unpickle_twin, (plain, self._recipe[0], self._recipe[2], had_example)

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        plain = memo[-id(self)] = self._as_original()  # kept, so that no other object gets its id
        return _new_twin(copy.deepcopy(plain, memo), self._recipe[0], self._recipe[2], {})

    def __copy__(self) -> Any:
        return _new_twin(self, self._recipe[0], self._recipe[2], {})


def _twin_class(base: type, original: type, methods: tuple[str, ...]) -> Any:
    """The `methods` are those that were traced."""
    recipe = base, original, methods
    kinds: list[type] = type.__subclasses__(original)
    for kind in kinds:
        if vars(kind).get("_recipe") == recipe:
            return kind
    body: dict[str, Any] = {name: _as_traced(getattr(original, name)) for name in methods}
    body.update(_recipe=recipe, __module__=original.__module__)
    return types.new_class(original.__name__, (_Twin, base, original), exec_body=lambda scope: scope.update(body))


def _new_twin(module: Any, base: type, methods: tuple[str, ...], made: dict[int, Any]) -> Any:
    """It has the module's own submodules. `made` has the twins so far, by their originals' ids."""
    original = module._recipe[1] if isinstance(module, _Twin) else type(module)
    twin = made[id(module)] = _C._ModuleBase.__new__(_twin_class(base, original, methods))
    for name, value in vars(module).items():
        if isinstance(value, Attribute):
            value = value.value
        elif isinstance(value, types.MethodType) and id(value.__self__) in made:
            value = types.MethodType(value.__func__, made[id(value.__self__)])
        elif type(value) in (dict, OrderedDict, list, set):
            value = value.copy()
        vars(twin)[name] = value
    vars(twin).pop("_compiled_call_impl", None)
    vars(twin).setdefault("original_name", original.__name__)
    return twin


def _unpickle_twin(module: Any, base: type, methods: tuple[str, ...], awaits_example: bool) -> Any:
    twin = _new_twin(module, base, methods, {})
    if awaits_example:
        _await_example(twin)
    return twin


def _twin_of(module: Any, base: type, methods: tuple[str, ...], made: dict[int, Any]) -> Any:
    """With twins of its submodules. What is scripted already stays as it is, unless it is now being traced."""
    module = getattr(module, "_orig_mod", module)
    if module is None or id(module) in made:
        return made.get(id(module))
    is_retraced = methods and isinstance(module, _Twin) and isinstance(module, RecursiveScriptModule)
    if isinstance(module, ScriptModule) and not is_retraced:
        return module
    twin = _new_twin(module, base, methods, made)
    vars(twin)["_traced_training"] = module.training
    twin._modules.update({name: _twin_of(child, base, methods[:1], made) for name, child in module._modules.items()})
    return twin


# ---- The functions


def script(obj: Any, optimize: bool | None = None, *, example_inputs: Any = None) -> Any:
    """A module's twin, which shares its tensors; a ScriptFunction; or a class or container as it is.

    `example_inputs` is a list of tuples of arguments, or such lists by callable. Saving uses the first, or else the
    first call.
    """
    if isinstance(obj, (type, dict, list, ScriptFunction, ScriptModule)):
        return obj
    if not callable(obj):
        raise TypeError(f"jit.script: expected a function, a class or a Module, not {type(obj).__name__}")
    if isinstance(example_inputs, dict):
        example_inputs = example_inputs.get(obj)
    example = _example_of(_as_args(example_inputs[0]), {}) if example_inputs else None
    if not isinstance(obj, nn.Module):
        return ScriptFunction(obj, example)
    twin = _twin_of(obj, RecursiveScriptModule, (), {})
    if example:
        vars(twin)["_example"] = example
    else:
        _await_example(twin)
    return twin


def trace_module(
    mod: nn.Module,
    inputs: dict[str, Any],
    optimize: bool | None = None,
    check_trace: bool = True,
    check_inputs: Any = None,
    check_tolerance: float = 1e-5,
    strict: bool = True,
    *,
    example_inputs_is_kwarg: bool = False,
) -> Any:
    """Calls each method that `inputs` names, once, and returns a twin in which those keep the module's present mode.

    Later calls follow the code's own branches, so there is no trace that the checks could find wrong.
    """
    if not isinstance(mod, nn.Module) or not isinstance(inputs, dict):
        raise AttributeError("jit.trace_module: expected a Module, and a dict of inputs by the names of its methods")
    calls: dict[str, Any] = {
        name: ((), given) if example_inputs_is_kwarg else (_as_args(given), {}) for name, given in inputs.items()
    }
    example = _example_of(*calls["forward"]) if "forward" in calls else None
    for name, (args, kwargs) in calls.items():
        (mod if name == "forward" else getattr(mod, name))(*args, **kwargs)
    twin = _twin_of(mod, TopLevelTracedModule, tuple(dict.fromkeys(["forward", *calls])), {})
    vars(twin)["_example"] = example or vars(twin).get("_example")
    return twin


def trace(
    func: Any,
    example_inputs: Any = None,
    optimize: bool | None = None,
    check_trace: bool = True,
    check_inputs: Any = None,
    check_tolerance: float = 1e-5,
    strict: bool = True,
    *,
    example_kwarg_inputs: dict[str, Any] | None = None,
) -> Any:
    """trace_module for a module's forward. A function is called once, and becomes a ScriptFunction."""
    if not callable(func):
        raise TypeError(f"jit.trace: expected a function or a Module, not {type(func).__name__}")
    if isinstance(getattr(func, "__self__", None), nn.Module) and func.__name__ == "forward":
        func = func.__self__
    is_by_keyword = example_inputs is None
    if is_by_keyword and not isinstance(example_kwarg_inputs, dict):
        raise RuntimeError("jit.trace: give example_inputs, or example_kwarg_inputs as a dict")
    given: Any = example_kwarg_inputs if is_by_keyword else example_inputs
    if isinstance(func, nn.Module):
        return trace_module(func, {"forward": given}, example_inputs_is_kwarg=is_by_keyword)
    traced = ScriptFunction(func, None)
    traced(**given) if is_by_keyword else traced(*_as_args(given))
    return traced


def freeze(mod: Any, preserved_attrs: list[str] | None = None, optimize_numerics: bool = True) -> Any:
    """A copy of a scripted module in eval mode, with tensors that need no gradient. It keeps every attribute."""
    if not isinstance(mod, ScriptModule):
        raise RuntimeError(f"jit.freeze: expected what jit.script or jit.trace returns, not {type(mod).__name__}")
    if mod.training:
        raise RuntimeError("jit.freeze: the module must be in eval mode; call its eval() first")
    return copy.deepcopy(mod).requires_grad_(False)


def optimize_for_inference(mod: Any, other_methods: list[str] | None = None) -> Any:
    """A frozen copy in eval mode. For speed, give it to torch.compile."""
    return freeze(copy.deepcopy(mod).eval() if isinstance(mod, ScriptModule) and mod.training else mod)
