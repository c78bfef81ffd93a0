"""The other home of torch.distributed's names."""

from . import *  # noqa: F403
from ._world import DEFAULT_TIMEOUT as default_pg_timeout, resolve as _resolve  # noqa: F401


def _get_default_group() -> object:
    return _resolve(None)
