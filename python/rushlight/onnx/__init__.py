"""What code asks in order to behave differently while it is exported to ONNX."""

from __future__ import annotations

from typing import Any, NoReturn

__all__ = ["export", "is_in_onnx_export", "register_custom_op_symbolic"]


def is_in_onnx_export() -> bool:
    return False


def export(model: Any, args: Any = (), f: Any = None, **options: Any) -> NoReturn:
    raise NotImplementedError(
        "Rushlight can't write ONNX. torch.save(model.state_dict(), ...) gives a file that PyTorch can load and export"
    )


def register_custom_op_symbolic(symbolic_name: str, symbolic_fn: Any, opset_version: int) -> None:
    """Libraries call this on import, to prepare for an export."""
