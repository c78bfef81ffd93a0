"""What code asks in order to behave differently while it is exported to ONNX."""

from __future__ import annotations

from typing import Any, NoReturn

__all__ = ["export", "is_in_onnx_export"]


def is_in_onnx_export() -> bool:
    return False


def export(model: Any, args: Any = (), f: Any = None, **options: Any) -> NoReturn:
    raise NotImplementedError(
        "Rushlight can't write ONNX. torch.save(model.state_dict(), ...) gives a file that PyTorch can load and export"
    )
