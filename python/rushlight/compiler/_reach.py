"""Guards for all the Python state that a call can reach.

The walk starts from the function, its arguments and the globals that its lines name. It follows every item of a
container, and every attribute that those lines name. Whatever the call used, it got in one of these ways. So if each
object on the way either has its whole state guarded or is known to have none, then the same guards mean the same call.
Anything else is an obstacle: a file, an iterator, a lock, a random generator, a C function that may have effects.
"""

from __future__ import annotations

import abc
import builtins
import collections
import contextvars
import functools
import gc
import importlib.util
import operator
import re
import sys
import threading
import types
import weakref
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from .. import _C
from .._C import Size
from ..nn.modules.module import GLOBAL_CALL_HOOKS
from ._lines import Reading, fields_in, is_ours, place_in

Trail = tuple[Any, Any] | None  # how an object was reached: its holder's trail, and a name or a key in a list

MOST_OBJECTS = 100_000
MOST_ARRAY_BYTES = 1 << 16

SCALARS = frozenset({type(None), bool, int, float, complex, str, bytes, type(...), type(NotImplemented)})
# The modules whose C functions and classes act only on what they are given.
_PURE_MODULES = frozenset(
    """_abc _bisect _collections _contextvars _functools _heapq _operator _sre _struct _typing _weakref builtins cmath
    collections functools itertools math numpy operator re types typing weakref""".split()
)
_PURE_IN_SYS = frozenset({"exc_info", "exception", "getrecursionlimit", "intern"})
_IMPURE = frozenset(
    """__import__ breakpoint eval exec fromfile globals input open print
    _capture _define_op _empty_cache _increment_version _load_program _load_safetensors _map_file _receive
    _reset_compiler _save_program _save_safetensors _set_print_options _share _start_profile _stop_profile _storage_id
    _get_extobj_dict _get_print_options _storage_of _write_atomically set_num_threads""".split()
)
# Members whose results or effects no guard covers.
_UNGUARDED = frozenset(
    """__closure__ __subclasses__ _base _is_view _version as_strided data_ptr initial_seed is_shared storage_offset
    tofile""".split()
)
# The attributes that C code reads.
_READ_IN_C = frozenset(
    """_parameters _buffers _modules _forward_hooks _forward_pre_hooks _backward_hooks _backward_pre_hooks _call_impl
    _compiled_call_impl forward backward setup_context jvp vjp vmap""".split()
)
_FUNCTION_LABELS = frozenset({"__name__", "__qualname__", "__doc__"})
# The first is noted for == and repr, though not for those of a subclass.
_READ_WHOLE_NAMESPACES = ("types.SimpleNamespace", "__eq__", "__ne__", "__repr__")
_SPIED_ON = ("getattr", "hasattr", "setattr", "delattr", "id")  # while a call is watched, if it finds them as builtins
_REFLECTIVE = (getattr, hasattr, setattr, delattr, operator.attrgetter, operator.methodcaller)
_ALWAYS_THE_SAME = (
    *(object, int, float, complex, str, bytes, range, re.Pattern, types.CodeType, types.SimpleNamespace),
    *(types.GetSetDescriptorType, types.MemberDescriptorType, types.WrapperDescriptorType),
    *(types.MethodDescriptorType, types.ClassMethodDescriptorType, type(collections.namedtuple("_", "x").x)),  # type: ignore[attr-defined]
    *(_C._ModuleBase, _C.Generator, _C.device, Size),
    *(_C.no_grad, _C.enable_grad, _C.set_grad_enabled, _C.inference_mode),
)
# What an import statement calls, even for a loaded module; and what `object` calls when it is copied.
_CALLED_FROM_C = ("importlib._bootstrap", "_frozen_importlib", "copyreg")
_FIXED_CAPSULES = ("rush_program", "numpy.ufunc.extobj")
# These never change what they hold, and the collector knows what that is.
_WRAPPERS = (
    *(types.MethodType, types.MethodWrapperType, types.MappingProxyType, types.GenericAlias, types.UnionType),
    *(functools.partial, property, classmethod, staticmethod, slice, operator.itemgetter),
    *(operator.attrgetter, operator.methodcaller),
    *(
        type(view)
        for mapping in ({"": 0}, collections.OrderedDict({"": 0}))
        for view in (mapping.keys(), mapping.values(), mapping.items())
    ),
)


class Obstacle(Exception):
    """Why a call can't be replayed."""


@functools.lru_cache(maxsize=1024)
def is_native(kind: type) -> bool:
    """Whether it is written in C, so that its instances may have state which no attribute shows."""
    methods = (types.WrapperDescriptorType, types.MethodDescriptorType)
    return not kind.__flags__ & 1 << 9 or any(  # Py_TPFLAGS_HEAPTYPE
        (isinstance(member, methods) and member.__objclass__ is kind)
        or (isinstance(member, types.BuiltinFunctionType) and member.__self__ is kind)
        for member in vars(kind).values()
    )


def _is_pure(module: object) -> bool:
    return isinstance(module, str) and (
        is_ours(module) or (module.partition(".")[0] in _PURE_MODULES and "random" not in module)
    )


def _is_a_setting(name: object, member: object) -> bool:
    is_code = callable(member) or hasattr(type(member), "__get__") or issubclass(type(member), types.ModuleType)
    return isinstance(name, str) and not name.startswith(("__", "_abc_")) and not is_code


def _steps(trail: Trail) -> list[Any]:
    steps = []
    while trail:
        trail, step = trail
        steps.append(step)
    return steps[::-1]


def _array_state(array: Any) -> tuple[Any, ...]:
    return array.shape, array.strides, array.dtype, array.tobytes()


class Reach:
    """Raises Obstacle, unless it can guard all that the call reached."""

    def __init__(self, reading: Reading, roots: list[Any], *, allows_histories: bool = False) -> None:
        self.reading = reading
        self._roots = roots  # a call's key has their addresses, which must not become those of other objects
        self._allows_histories = allows_histories
        self._names = reading.names | _READ_IN_C
        self._reflects = reading.reflects
        for name in _UNGUARDED & reading.places.keys():
            raise Obstacle(f"it uses `{name}`, which no guard covers ({reading.places[name]})")
        self._walk(roots)
        if self._reflects != reading.reflects:
            self._walk(roots)
        self._require_every_function()
        self.guarded = set(self._seen)  # their addresses
        self.loose_groups -= self.guarded
        self.classes = set(map(type, self._seen.values()))  # of the guarded objects
        del self._seen

    def describe(self, trail: Trail) -> str:
        """The object's name, and a line that uses it."""
        steps = _steps(trail)
        names = [step for step in steps if isinstance(step, str)]
        text = "".join(f".{step}" if isinstance(step, str) else f"[{step[0]!r:.40}]" for step in steps)
        place = next(filter(None, map(self.reading.places.get, reversed(names))), None)
        return f"`{text.lstrip('.') or 'the function'}`" + (f" ({place})" if place else "")

    def describe_change(self, change: tuple[int, Any, Any]) -> str:
        index, key, _ = change
        return self.describe((self._trails[index], key) if isinstance(key, str) else self._trails[index])

    # ---- The walk

    def _walk(self, roots: Iterable[Any]) -> None:
        self.guards = _C._Guards()
        self.sees_arrays = False
        self.loose_groups: set[int] = set()  # the addresses of optimizers' groups whose options may change
        self._trails: list[Trail] = []
        self._seen: dict[int, Any] = {}
        self._items: set[tuple[int, str]] = set()
        self._functions: set[int] = set()  # the addresses of their code
        self._waiting: collections.deque[tuple[Any, Trail]] = collections.deque()
        for scope, name in self.reading.globals:
            self._follow_item(scope, name, None)
            if name not in scope:
                self._follow_item(vars(builtins), name, None, follows=name not in _SPIED_ON)
        for scope, name in self.reading.tables:
            self._follow_table(scope, name)
        for scope, name in self.reading.caught:
            self._follow_item(scope, name, None, follows=False)
        for scope, name in self.reading.imports:
            name = importlib.util.resolve_name(name, scope.get("__package__"))
            for module in {name, name.partition(".")[0]}:
                self._follow_item(sys.modules, module, None)
        for root in (*roots, _C.Tensor, GLOBAL_CALL_HOOKS):
            self._follow(root, None)
        while self._waiting:
            self._visit(*self._waiting.popleft())

    def _follow(self, value: Any, trail: Trail) -> None:
        if type(value) not in SCALARS and id(value) not in self._seen:
            self._seen[id(value)] = value
            self._waiting.append((value, trail))
            self._require_room(0, trail)
        elif type(value) is str and "{" in value and "format" in self._names:
            self._reflects |= not self._names.issuperset(fields_in(value))

    def _require_room(self, count: int, trail: Trail) -> None:
        if len(self._seen) + count > MOST_OBJECTS:
            raise Obstacle(f"it reaches more than {MOST_OBJECTS:,} objects, through {self.describe(trail)}")

    def _guard(self, kind: str, subject: Any, trail: Trail, detail: Any = None) -> None:
        if not self.guards.add(kind, subject, detail):
            raise Obstacle(f"{self.describe(trail)} has hooks or a history")
        self._trails.append(trail)

    def _follow_item(self, scope: dict[str, Any], name: str, trail: Trail, follows: bool = True) -> None:
        if (id(scope), name) not in self._items:
            self._items.add((id(scope), name))
            self._guard("item", scope, trail, name)
        if follows:
            self._follow(scope.get(name), (trail, name))

    def _follow_table(self, scope: dict[str, Any], name: str) -> None:
        """A global that lines only look keys up in, so that they can't call a C class that is one of its keys."""
        table = scope.get(name)
        if type(table) is dict and (id(scope), name) not in self._items:
            self._visit_entries(
                table, (None, name), [key for key in table if not (type(key) is type and is_native(key))]
            )
        self._follow_item(scope, name, None, follows=type(table) is not dict)
        if name not in scope:
            self._follow_item(vars(builtins), name, None)

    def _follow_result(self, getter: Callable[[], Any], trail: Trail) -> None:
        self._guard("result", getter, trail)
        try:
            result = getter()
        except (AttributeError, LookupError):  # it has no value, which is guarded too
            return
        self._follow(result, trail)

    def _visit(self, value: Any, trail: Trail) -> None:
        kind: Any = type(value)
        self._reflects |= any(value is each or kind is each for each in _REFLECTIVE)
        if issubclass(kind, type):
            self._visit_class(value, trail)
        elif value is sys.modules:
            self._visit_namespace(value, trail)
        elif issubclass(kind, types.ModuleType):
            self._visit_namespace(vars(value), trail)
            self._follow(kind, trail)
        elif kind is types.FunctionType:
            self._visit_function(value, trail)
        elif issubclass(kind, types.BuiltinFunctionType):
            self._visit_builtin(value, trail)
        else:
            for base in filter(is_native, kind.__mro__):
                self._visit_native(base, value, trail)
            if not is_native(kind) or kind in (types.SimpleNamespace, _C.Tensor):
                self._visit_instance(value, trail)

    # ---- Code

    def _visit_namespace(self, scope: dict[str, Any], trail: Trail) -> None:
        is_open = self._reflects and scope is not sys.modules and not _is_pure(scope.get("__name__"))
        self._guard("entries" if is_open else "size", scope, trail)
        for name in sorted(scope.keys() & {*self._names, "__getattr__"}):
            self._follow_item(scope, name, trail)
        if is_open:
            self._follow_settings(scope, scope.get("__name__"), trail)

    def _follow_settings(self, scope: Mapping[str, Any], module: object, trail: Trail) -> None:
        """The data in a class or a module, which reflection can read without naming it."""
        if not _is_pure(module) and str(module).partition(".")[0] not in sys.stdlib_module_names:
            for name, member in scope.items():
                if _is_a_setting(name, member):
                    self._follow(member, (trail, name))

    def _visit_class(self, kind: type, trail: Trail) -> None:
        if is_native(kind) and kind is not threading.local and not _is_pure(kind.__module__):
            raise Obstacle(f"it can reach {self.describe(trail)}, whose C class {kind.__name__} may have effects")
        if kind.__flags__ & 1 << 8:  # Py_TPFLAGS_IMMUTABLETYPE
            return
        self._guard("type", kind, trail)
        if kind is abc.ABCMeta:  # any `register` may change what isinstance says
            self._guard("result", abc.get_cache_token, trail)
        for base in (*kind.__bases__, type(kind)):
            self._follow(base, trail)
        for name, member in vars(kind).items():
            if name == "__new__" and isinstance(member, types.BuiltinFunctionType) and is_native(kind):
                continue  # it is as pure as its class, though it may not say whose it is
            is_special = name.startswith("__") and isinstance(member, (types.FunctionType, classmethod, staticmethod))
            if name in self._names or is_special or (name.startswith("__") and callable(member)):
                self._follow(member, (trail, name))
        if self._reflects:
            self._follow_settings(vars(kind), kind.__module__, trail)

    def _visit_function(self, function: types.FunctionType, trail: Trail) -> None:
        self._visit_extra_attributes(function, trail)
        for name in () if _is_pure(function.__module__) else sorted(self._names & _FUNCTION_LABELS):
            self._follow_result(functools.partial(getattr, function, name), (trail, name))
        if id(function.__code__) not in self.reading.runs and self._names.isdisjoint(("__code__", "__defaults__")):
            return
        self._functions.add(id(function.__code__))
        self._guard("function", function, trail)
        self._follow(function.__defaults__, trail)
        self._follow(function.__kwdefaults__, trail)
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            if name in self._names:
                self._follow(cell, (None, name))

    def _visit_builtin(self, function: Any, trail: Trail) -> None:
        owner, name = function.__self__, function.__name__
        if owner is not None and not isinstance(owner, types.ModuleType):
            self._follow(owner, trail)
            return
        module = function.__module__ or getattr(owner, "__name__", None)
        if name in _IMPURE or not (_is_pure(module) or (module == "sys" and name in _PURE_IN_SYS)):
            raise Obstacle(f"it uses {self.describe(trail)}, which may have effects or give another result")

    def _require_every_function(self) -> None:
        """C code may hold a function that the walk can't see, as a hook, say."""
        known = set(self._functions)
        for code, _, _ in self.reading.runs.values():
            known.update(map(id, code.co_consts))
        for address, (code, scope, lines) in self.reading.runs.items():
            is_trusted = _is_pure(scope.get("__name__")) or scope.get("__name__") in _CALLED_FROM_C
            if None in lines or not (address in known or is_trusted):
                raise Obstacle(f"it runs {code.co_name}, whose state can't be found ({place_in(code)})")

    # ---- Data

    def _visit_extra_attributes(self, value: Any, trail: Trail) -> None:
        """Of an object that seldom has any that matter. A program may look for one that it gives its function later."""
        attributes = getattr(value, "__dict__", None)
        is_the_program_s = callable(value) and not is_ours(getattr(value, "__module__", None))
        if attributes is not None and (is_the_program_s or not self._names.isdisjoint(attributes)):
            self._visit_attributes(value, None if is_the_program_s and self._reflects else self._names, trail)

    def _visit_attributes(self, value: Any, names: set[str] | None, trail: Trail) -> None:
        self._guard("attributes", value, trail, names)
        attributes = object.__getattribute__(value, "__dict__") if type(value).__dictoffset__ else {}
        for name, member in attributes.items():
            if name == "param_groups" and names is not None and self._only_replays_read_options(value):
                self._visit_groups(member, (trail, name))
            elif name == "lock" and type(value) is functools.cached_property:
                continue  # only its own __get__ holds that, for a moment
            elif names is None or name in names:
                self._follow(member, (trail, name))

    def _is_open(self, kind: type) -> bool:
        """Whether the call may read attributes of its instances that it never names."""
        if issubclass(kind, types.SimpleNamespace) and (
            kind is not types.SimpleNamespace or not self._names.isdisjoint(_READ_WHOLE_NAMESPACES)
        ):
            return True
        reflective = self.reading.reflective
        members = [member for base in kind.__mro__ for member in vars(base).values()] if reflective else []
        return self._reflects or any(id(_code_of(member)) in reflective for member in members)

    def may_read(self, kind: type, names: Iterable[str]) -> set[str]:
        """Those of an instance's attributes that the call can have read, in it or in a copy."""
        return set(names) if self._is_open(kind) else self._names.intersection(names)

    def _visit_instance(self, value: Any, trail: Trail) -> None:
        kind = type(value)
        self._follow(kind, trail)
        is_open = self.reading.copies or self._is_open(kind)
        if not issubclass(kind, _C.Tensor) or any(type(held) is dict and held for held in gc.get_referents(value)):
            self._visit_attributes(value, None if is_open else self._names, trail)
        for base in kind.__mro__:
            for name, slot in vars(base).items() if "__slots__" in vars(base) else ():
                if isinstance(slot, types.MemberDescriptorType) and (is_open or name in self._names):
                    self._follow_result(functools.partial(slot.__get__, value), (trail, name))

    def _only_replays_read_options(self, holder: Any) -> bool:
        """Then a scheduler may change them. Optimizers that are written in Python name each option that they read."""
        is_built_in = isinstance(getattr(type(holder), "_rule", None), str)
        return is_built_in and not self.reading.sees_options

    def _visit_groups(self, groups: Any, trail: Trail) -> None:
        if type(groups) is not list or any(type(group) is not dict for group in groups):
            self._follow(groups, trail)
            return
        self._guard("list", groups, trail)
        for i, group in enumerate(groups):
            self.loose_groups.add(id(group))
            self._guard("options", group, (trail, [i]))
            for name, option in group.items():
                if name in self._names:
                    self._follow_item(group, name, (trail, [i]))
                elif not isinstance(option, float):
                    self._follow(option, ((trail, [i]), [name]))

    def _follow_all(self, items: Iterable[Any], count: int, trail: Trail) -> None:
        self._require_room(count, trail)
        for i, item in enumerate(items):
            self._follow(item, (trail, [i]))

    def _visit_entries(self, value: dict[Any, Any], trail: Trail, keys: Iterable[Any]) -> None:
        self._require_room(dict.__len__(value), trail)
        self._guard("entries", value, trail)
        self._follow_all(keys, 0, (trail, "keys()"))
        for key, item in dict.items(value):
            self._follow(item, (trail, [key if type(key) in SCALARS else ...]))

    def _visit_native(self, base: type, value: Any, trail: Trail) -> None:
        """The part of the value that belongs to one of its C classes."""
        if base in _ALWAYS_THE_SAME:
            return
        if base is _C.Tensor:
            self._guard("tensor", value, trail, self._allows_histories)
        elif base is dict:
            self._visit_entries(value, trail, dict.keys(value))
        elif base is collections.OrderedDict:
            self._visit_extra_attributes(value, trail)
            if dict.__len__(value) > 1:
                self._guard("result", functools.partial(tuple, collections.OrderedDict.keys(value)), trail)
        elif base is collections.defaultdict:
            self._follow_result(functools.partial(getattr, value, "default_factory"), trail)
        elif base in (list, tuple, frozenset, set, collections.deque):
            sized: Any = base
            self._follow_all(sized.__iter__(value), sized.__len__(value), trail)
            if base is list:
                self._guard("list", value, trail)
            elif base in (set, collections.deque):
                self._guard("result", functools.partial(tuple, value), trail)
        elif base is types.CellType:
            self._guard("cell", value, trail)
            self._follow_held(value, trail)
        elif base in _WRAPPERS or (is_ours(base.__module__) and callable(value) and base is not _C._Node):
            self._follow_held(value, trail)
        elif base is weakref.ref:
            self._follow_result(functools.partial(weakref.ref.__call__, value), trail)
        elif base is contextvars.ContextVar:
            self._follow_result(value.get, trail)
        elif base is threading.local:
            self._follow_result(functools.partial(base.__getattribute__, value, "__dict__"), trail)
        elif base is functools._lru_cache_wrapper:
            self._guard("result", lambda: value.cache_info()[1::2], trail)  # its misses and its size
            self._follow_held(value, trail)
        elif base.__name__ == "PyCapsule" and any(f'"{name}"' in repr(value) for name in _FIXED_CAPSULES):
            return
        elif base.__name__ == "PyCapsule" and '"rush_custom_op"' in repr(value):
            raise Obstacle(f"it calls a custom op, whose kernel must see the real tensors: {self.describe(trail)}")
        elif _is_pure(base.__module__) and base.__module__.partition(".")[0] == "numpy":
            self._visit_numpy(base, value, trail)
        else:
            raise Obstacle(f"it can reach {self.describe(trail)}, and no guard can see into a {base.__name__}")

    def _follow_held(self, value: Any, trail: Trail) -> None:
        attributes = getattr(value, "__dict__", None) if not isinstance(value, types.MethodType) else None
        if attributes is not None:
            self._visit_extra_attributes(value, trail)
        for held in gc.get_referents(value):
            if held is not attributes and held is not type(value):
                self._follow(held, trail)

    def _visit_numpy(self, base: type, value: Any, trail: Trail) -> None:
        numpy = sys.modules["numpy"]
        if base is numpy.ndarray and value.nbytes <= MOST_ARRAY_BYTES and not value.dtype.hasobject:
            self.sees_arrays = True
            self._guard("result", functools.partial(_array_state, value), trail)
        elif not (callable(value) or isinstance(value, (numpy.number, numpy.bool_, numpy.dtype))):
            raise Obstacle(f"it can reach {self.describe(trail)}, whose contents are too costly to guard")


def _code_of(member: Any) -> Any:
    member = member.fget if type(member) is property else member
    return member.__code__ if type(member) is types.FunctionType else None
