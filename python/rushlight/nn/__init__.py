"""Layers, losses and the tree of modules that holds them."""

from . import functional as functional, init as init, modules as modules, parallel as parallel, utils as utils
from .modules import *
from .parallel import DataParallel as DataParallel
from .parameter import (
    Buffer as Buffer,
    Parameter as Parameter,
    UninitializedBuffer as UninitializedBuffer,
    UninitializedParameter as UninitializedParameter,
)


def factory_kwargs(kwargs: dict[str, object] | None) -> dict[str, object]:
    """One dict of `device`, `dtype` and `memory_format`, each given directly or under the key "factory_kwargs"."""
    given = dict(kwargs or {})
    inner: dict[str, object] = dict(given.pop("factory_kwargs", None) or {})  # type: ignore[call-overload]
    if wrong := (given.keys() - {"device", "dtype", "memory_format"}) | (given.keys() & inner.keys()):
        raise TypeError(f"factory_kwargs: {sorted(wrong)} is unexpected, or given twice")
    return {**inner, **given}
