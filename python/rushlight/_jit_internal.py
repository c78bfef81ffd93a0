"""Where libraries look for TorchScript's annotations and decorators."""

from typing import Any as Any, Callable as Callable, Final as Final, Union as Union  # noqa: UP035

from . import jit as _jit
from .jit.annotations import (
    BroadcastingList1 as BroadcastingList1,
    BroadcastingList2 as BroadcastingList2,
    BroadcastingList3 as BroadcastingList3,
    Dict as Dict,
    List as List,
    Optional as Optional,
    Tuple as Tuple,
)

Future, export, ignore, is_scripting, unused = _jit.Future, _jit.export, _jit.ignore, _jit.is_scripting, _jit.unused
_overload, _overload_method = _jit._overload, _jit._overload_method
