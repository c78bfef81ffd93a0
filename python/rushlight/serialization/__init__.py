"""Checkpoints in PyTorch's format: a pickle, and beside it the bytes of each storage that it refers to."""

from __future__ import annotations

import io
import os
import pickle
import pickletools
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import IO, Any

from .. import _C, _values, safetensors
from .._storage import UntypedStorage
from . import _legacy, _names, _writing, _zip
from ._names import _get_layout as _get_layout
from ._reading import Damaged, Reader
from ._writing import Writer

__all__ = [
    "add_safe_globals",
    "clear_safe_globals",
    "default_restore_location",
    "get_safe_globals",
    "get_unsafe_globals_in_checkpoint",
    "load",
    "register_package",
    "safe_globals",
    "save",
    "skip_data",
]

DEFAULT_PROTOCOL = 2
MAP_LOCATION = Callable[[Any, str], Any] | _values.device | str | dict[str, str] | None
_File = str | os.PathLike[str] | IO[bytes]
_Global = Callable[..., Any] | tuple[Callable[..., Any], str]  # a pair also gives the name that files use

_safe: list[_Global] = []


def add_safe_globals(safe_globals: Iterable[_Global]) -> None:
    """Lets `load(weights_only=True)` call these functions and classes, with any arguments that a file gives."""
    _safe.extend(entry for entry in list(safe_globals) if entry not in _safe)


def get_safe_globals() -> list[_Global]:
    """What add_safe_globals has allowed."""
    return list(_safe)


def clear_safe_globals() -> None:
    """Undoes every add_safe_globals."""
    _safe.clear()


@contextmanager
def safe_globals(safe_globals: Iterable[_Global]) -> Iterator[None]:
    """`add_safe_globals`, for one block."""
    added = [entry for entry in safe_globals if entry not in _safe]
    add_safe_globals(added)
    try:
        yield
    finally:
        _safe[:] = [entry for entry in _safe if entry not in added]


@contextmanager
def skip_data() -> Iterator[None]:
    """Within the block `save` writes zeros for the data of this thread's tensors, and `load` reads none."""
    before, _writing.state.skips_data = _writing.state.skips_data, True
    try:
        yield
    finally:
        _writing.state.skips_data = before


def register_package(
    priority: int, tagger: Callable[[Any], str | None], deserializer: Callable[[Any, str], Any]
) -> None:
    """`tagger(storage)` may name a storage's location as it is saved, and `deserializer(storage, location)` may give
    what it loads as. The lowest priority is asked first, and None passes. The CPU's priority is 10."""
    _writing.packages.append((priority, tagger, deserializer))
    _writing.packages.sort(key=lambda package: package[0])


def save(
    obj: object,
    f: _File,
    pickle_module: Any = pickle,
    pickle_protocol: int = DEFAULT_PROTOCOL,
    _use_new_zipfile_serialization: bool = True,
) -> None:
    """If saving to a path fails, an earlier file of that name is still whole."""
    write = _zip.write if _use_new_zipfile_serialization else _legacy.write
    if not isinstance(f, (str, os.PathLike)) and not hasattr(f, "write"):
        raise AttributeError(f"save: expected a path or a file with a write method, not {type(f).__name__}")
    writer = Writer(obj, pickle_module, pickle_protocol, legacy=not _use_new_zipfile_serialization)
    if not isinstance(f, (str, os.PathLike)):
        return write(writer, f)

    def fill(descriptor: int) -> None:
        with open(descriptor, "wb", closefd=False) as file:
            write(writer, file)

    if not os.path.isdir(folder := os.path.dirname(f) or "."):
        raise RuntimeError(f"save: the folder {folder} does not exist")
    _C._write_atomically(f, fill)


@contextmanager
def _opened(f: _File) -> Iterator[IO[bytes]]:
    if not isinstance(f, (str, os.PathLike)) and not (hasattr(f, "read") and hasattr(f, "seek")):
        raise AttributeError(f"load: expected a path or a file with read and seek methods, not {type(f).__name__}")
    try:
        if isinstance(f, (str, os.PathLike)):
            with open(f, "rb") as file:
                yield file
        else:
            yield f
    except Damaged as error:
        name = os.fspath(f) if isinstance(f, (str, os.PathLike)) else "the file"
        raise RuntimeError(f"load: {name} is damaged, or is not a checkpoint: {error}") from error.__cause__


def _decide_weights_only(asked: bool | None) -> bool | None:
    names = "TORCH_FORCE_WEIGHTS_ONLY_LOAD", "TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD"
    always, trusting = (os.environ.get(name, "").lower() in ("1", "y", "yes", "true") for name in names)
    if always and trusting:
        raise RuntimeError(f"load: {names[0]} and {names[1]} are both set")
    if trusting and asked is None:
        warnings.warn(f"load: {names[1]} is set, so the file may run any code", stacklevel=3)
        return False
    return always or asked


def _is_safetensors(file: IO[bytes]) -> bool:
    """Its first 8 bytes count those of a JSON object, which are fewer than 2**32."""
    head = file.read(9)
    file.seek(0)
    return head[4:] == b"\0\0\0\0{"


def load(
    f: _File,
    map_location: MAP_LOCATION = None,
    pickle_module: Any = None,
    *,
    weights_only: bool | None = None,
    mmap: bool | None = None,
    **pickle_load_args: Any,
) -> Any:
    """Unless `weights_only` is False, a file can build only tensors, plain data and the safe globals."""
    weights_only = _decide_weights_only(weights_only)
    if weights_only and pickle_module is not None:
        raise RuntimeError("load: weights_only can't be kept with a pickle_module of the caller's")
    if mmap and not isinstance(f, (str, os.PathLike)):
        raise ValueError("load: mmap needs a path, not an open file")
    restricted = pickle_module is None if weights_only is None else weights_only
    pickle_load_args.setdefault("encoding", "utf-8")
    reader = Reader(map_location, _names.allowed(_safe) if restricted else None, pickle_module, pickle_load_args)
    with _opened(f) as file:
        if _zip.starts(file):
            return _zip.Archive(file, bool(mmap)).read(reader)
        if mmap:
            raise RuntimeError("load: mmap needs a checkpoint in the zip format")
        if isinstance(f, (str, os.PathLike)) and _is_safetensors(file):
            return {name: reader.place(t) for name, t in safetensors.load_file(f).items()}
        return _legacy.read(reader, file)


def default_restore_location(storage: UntypedStorage, location: str) -> UntypedStorage:
    """The storage on the device of this name, for a `map_location` function to return."""
    return Reader(location, None, None, {})._place(storage.untyped, storage.nbytes(), "cpu")


def get_unsafe_globals_in_checkpoint(f: _File) -> list[str]:
    """What `weights_only` would refuse in a file. Nothing is run to find out."""
    with _opened(f) as file:
        if not _zip.starts(file):
            raise ValueError("get_unsafe_globals_in_checkpoint: expected a checkpoint in the zip format")
        codes = list(pickletools.genops(io.BytesIO(_zip.Archive(file, False).record("data.pkl"))))
    if any(code.name == "STACK_GLOBAL" for code, _, _ in codes):
        raise pickle.UnpicklingError("the globals of a pickle can be listed only up to protocol 3")
    named = {_names.spelling(*str(name).split(" ")) for code, name, _ in codes if code.name == "GLOBAL"}
    return sorted(named - _names.allowed(_safe).keys())
