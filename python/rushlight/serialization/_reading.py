"""From a pickle to its object, with or without trust in whoever wrote it."""

from __future__ import annotations

import functools
import io
import pickle
import struct
from collections.abc import Callable
from typing import IO, Any, ClassVar

from .. import _C, _values
from .._storage import _KINDS, TypedStorage, UntypedStorage
from . import _names, _writing

_INSTRUCTIONS: Any = pickle._Unpickler.dispatch


class Damaged(Exception):
    """`load` turns it into a RuntimeError that names the file."""


def extent(file: IO[bytes]) -> tuple[int, int]:
    """A file's position and its end."""
    start = file.tell()
    file.seek(0, io.SEEK_END)
    end = file.tell()
    file.seek(start)
    return start, end


class _Refusal(pickle.UnpicklingError):
    def __init__(self, reason: str) -> None:
        super().__init__(
            f"Weights only load failed: {reason}. If you trust the file, pass weights_only=False, which lets it run "
            "any code; or allow single classes and functions with torch.serialization.add_safe_globals"
        )


class _Restricted(pickle._Unpickler):
    """Calls only the allowed globals, and changes only objects that it has made from them."""

    allowed: dict[str, Any]
    stack: list[Any]
    dispatch: ClassVar[Any] = dict(_INSTRUCTIONS)

    def find_class(self, module: str, name: str) -> Any:
        key = _names.spelling(module, name)
        if key in self.allowed:
            return self.allowed[key]
        if key.startswith("torch._utils._rebuild_") or (module == "torch" and name.endswith("Storage")):
            raise pickle.UnpicklingError(f"the checkpoint holds a kind of tensor that Rushlight lacks: it needs {key}")
        raise _Refusal(f"the file refers to {key}, which is not a safe global")

    def _is_allowed(self, value: Any) -> bool:
        return any(value is known for known in self.allowed.values())

    def _call(self) -> None:
        if not self._is_allowed(self.stack[-2]):
            raise _Refusal(f"the file calls a {type(self.stack[-2]).__name__}, which is not a safe global")
        _INSTRUCTIONS[pickle.REDUCE[0]](self)

    def _change(self, code: bytes, target: Any) -> None:
        constant = isinstance(target, (type, _values._Constant, _values.device, TypedStorage, UntypedStorage))
        if constant or (callable(target) and self._is_allowed(target)):
            raise _Refusal(f"the file changes {target!r}")
        _INSTRUCTIONS[code[0]](self)

    def _refuse(self) -> None:
        raise _Refusal("the file uses a pickle instruction that checkpoints have no need of")

    dispatch[pickle.REDUCE[0]] = _call
    dispatch[pickle.BUILD[0]] = lambda self: self._change(pickle.BUILD, self.stack[-2])
    dispatch.update(dict.fromkeys(pickle.INST + pickle.OBJ + pickle.EXT1 + pickle.EXT2 + pickle.EXT4, _refuse))


def _extended(base: Any) -> Any:
    """Only the collector frees a class, so this one must not refer to a reader, whose storages it would keep."""

    class Unpickler(base):
        def persistent_load(self, reference: Any) -> Any:
            if isinstance(reference, tuple) and reference[:1] == ("module",) and len(reference) == 4:
                return reference[1]  # the legacy format stored a module's class with its source
            return self.find_storage(reference)

        def find_class(self, module: str, name: str) -> Any:
            if self.allowed is None and _names.is_ours(module):
                return _names.find(module, name)
            return super().find_class(module, name)

    return Unpickler


class Reader:
    """`allowed` is None if the file is trusted."""

    def __init__(
        self, map_location: Any, allowed: dict[str, Any] | None, pickle_module: Any, options: dict[str, Any]
    ) -> None:
        self.map_location, self.allowed, self.options = map_location, allowed, options
        self.unpickler = _extended(_Restricted if allowed is not None else (pickle_module or pickle).Unpickler)
        self.storages: dict[str, TypedStorage] = {}

    def _place(self, fetch: Callable[[], UntypedStorage], size: int, saved_on: str) -> UntypedStorage:
        asked = self.map_location
        if callable(asked):
            storage = fetch()
            if (moved := asked(storage, saved_on)) is not None:
                return moved.untyped()
            fetch, asked = lambda: storage, None
        where = asked.get(saved_on, saved_on) if isinstance(asked, dict) else saved_on if asked is None else asked
        for priority, _, restore in _writing.packages:
            if priority < _writing.CPU_PRIORITY or str(where) != "cpu":
                fetch = functools.cache(fetch)
                if (restored := restore(fetch(), str(where))) is not None:
                    return restored.untyped()
        kind = _values.device(where).type
        if kind != "cpu" and kind != "meta" and where == saved_on:
            raise RuntimeError(
                f"load: the checkpoint was saved on {saved_on}, and Rushlight runs on the CPU only; "
                "pass map_location='cpu'"
            )
        return fetch() if kind == "cpu" else UntypedStorage(size, device=where)

    def place(self, t: _C.Tensor) -> _C.Tensor:
        """A tensor that is alone in its storage, where `map_location` wants it."""
        storage = t.untyped_storage()
        return self._place(lambda: storage, len(storage), "cpu")._tensor(t.dtype, 0, t.shape, t.stride())

    def _storage(self, reference: Any, fetch: Callable[[str, int], UntypedStorage]) -> TypedStorage:
        match reference:
            case ("storage", kind, str(key), str(saved_on), int(count), *view) if count >= 0 and view in ([], [None]):
                dtype = _C.uint8 if kind is UntypedStorage else kind.dtype if kind in _KINDS.values() else None
            case _:
                dtype = None
        if dtype is None:
            raise Damaged("its pickle has a malformed reference to a storage")
        size = count * dtype.itemsize
        known = self.storages.get(key)
        untyped = self._place(lambda: fetch(key, size), size, saved_on) if known is None else known.untyped()
        if known is None or known.dtype is not dtype:
            typed = TypedStorage(wrap_storage=untyped, dtype=dtype)
            self.storages.setdefault(key, typed)
            return typed
        return known

    def unpickle(self, stream: IO[bytes], fetch: Callable[[str, int], UntypedStorage]) -> Any:
        """fetch(key, bytes) gives a storage that the pickle refers to."""
        unpickler = self.unpickler(stream, **self.options)
        unpickler.allowed, unpickler.find_storage = self.allowed, functools.partial(self._storage, fetch=fetch)
        try:
            return unpickler.load()
        except (EOFError, struct.error) as error:
            raise Damaged("its pickle ends too soon") from error
        except (LookupError, AttributeError, TypeError, ValueError, OverflowError, MemoryError) as error:
            if self.allowed is None:
                raise  # it may come from the caller's own classes
            raise Damaged(f"its pickle is malformed ({type(error).__name__}: {error})") from error
