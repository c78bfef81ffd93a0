"""Finding the fake mode that some values belong to."""

from __future__ import annotations

from typing import Any

from ._aten import dispatch
from ._subclasses.fake_tensor import FakeTensorMode, maybe_get_fake_mode
from .utils._pytree import tree_leaves


def detect_fake_mode(inputs: Any = None) -> FakeTensorMode | None:
    """The one that is in force, or else that of the first fake tensor among the inputs."""
    modes = *dispatch.modes(), *map(maybe_get_fake_mode, tree_leaves(inputs))
    return next((mode for mode in modes if isinstance(mode, FakeTensorMode)), None)


def active_fake_mode() -> FakeTensorMode | None:
    """The one that is in force."""
    return detect_fake_mode()
