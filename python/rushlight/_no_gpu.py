"""What torch.cuda, mps, xpu and accelerator share: a question is told that there is none, and a demand fails."""

from __future__ import annotations

from typing import Any, NoReturn


def refuse(*arguments: Any, **options: Any) -> NoReturn:
    raise RuntimeError("there is no GPU to use: Rushlight runs on the CPU only")


def is_available() -> bool:
    return False


def device_count() -> int:
    return 0


def manual_seed(seed: int) -> None:
    """Seeds the GPUs, of which there are none."""


def empty_cache() -> None:
    """Frees the GPUs' unused memory, of which there is none."""


def synchronize(device: Any = None) -> None:
    """Waits for the GPUs' work, of which there is none."""


def reset_statistics(device: Any = None) -> None:
    """The GPUs' memory statistics are always zero."""


def bytes_used(device: Any = None) -> int:
    return 0
