"""PyTorch's switches that trade accuracy or repeatability for speed. Rushlight always gives what the strictest setting
promises, which every other setting allows too; so they are only remembered."""

from __future__ import annotations

from typing import Any

from . import _C
from ._tensor import _TYPES

_state: dict[str, Any] = {"deterministic": False, "warn_only": False, "precision": "highest", "interop_threads": 1}


def use_deterministic_algorithms(mode: bool, *, warn_only: bool = False) -> None:
    """Remembers the request. Results always repeat."""
    if not isinstance(mode, bool):
        raise TypeError(f"use_deterministic_algorithms: expected a bool, not {type(mode).__name__}")
    _state.update(deterministic=mode, warn_only=warn_only)


def are_deterministic_algorithms_enabled() -> bool:
    """What use_deterministic_algorithms was last given."""
    return _state["deterministic"]


def is_deterministic_algorithms_warn_only_enabled() -> bool:
    """The `warn_only` that use_deterministic_algorithms was last given."""
    return _state["warn_only"]


def set_deterministic_debug_mode(debug_mode: int | str) -> None:
    """use_deterministic_algorithms, as 0 or "default", 1 or "warn", or 2 or "error"."""
    names = "default", "warn", "error"
    if debug_mode not in (*names, 0, 1, 2):
        raise RuntimeError(f"set_deterministic_debug_mode: expected 0, 1, 2 or one of {names}, not {debug_mode!r}")
    use_deterministic_algorithms(debug_mode not in (0, "default"), warn_only=debug_mode in (1, "warn"))


def get_deterministic_debug_mode() -> int:
    """0, 1 or 2, as set_deterministic_debug_mode takes them."""
    return 2 - bool(_state["warn_only"]) if _state["deterministic"] else 0


def set_float32_matmul_precision(precision: str) -> None:
    """Remembers "highest", "high" or "medium". Products always have full precision."""
    if precision not in ("highest", "high", "medium"):
        raise RuntimeError(f"set_float32_matmul_precision: expected 'highest', 'high' or 'medium', not {precision!r}")
    _state["precision"] = precision


def get_float32_matmul_precision() -> str:
    """What set_float32_matmul_precision was last given."""
    return _state["precision"]


def set_num_interop_threads(count: int) -> None:
    """A limit on the threads that run different ops at once. Rushlight starts none."""
    if count < 1:
        raise RuntimeError(f"set_num_interop_threads: expected a positive number, not {count}")
    _state["interop_threads"] = count


def get_num_interop_threads() -> int:
    """What set_num_interop_threads was last given."""
    return _state["interop_threads"]


def set_flush_denormal(mode: bool) -> bool:
    """False, which tells the caller that flushing is not supported."""
    return False


def set_default_tensor_type(t: Any) -> None:
    """The old spelling of set_default_dtype."""
    if isinstance(t, str) and t.startswith("torch.cuda.") or getattr(t, "is_cuda", None) is True:
        raise TypeError(f"set_default_tensor_type: {t} is not available: Rushlight runs on the CPU only")
    found = [dtype for dtype, kind in _TYPES.items() if t in (kind, f"torch.{kind.__name__}")]
    if not found or not found[0].is_floating_point:
        raise TypeError(f"set_default_tensor_type: expected a floating point type such as torch.FloatTensor, not {t!r}")
    _C.set_default_dtype(found[0])
