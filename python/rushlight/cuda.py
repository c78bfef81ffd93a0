"""What scripts ask before they choose a device. There is no GPU back end."""

__all__ = ["device_count", "is_available", "manual_seed", "manual_seed_all"]


def is_available() -> bool:
    return False


def device_count() -> int:
    return 0


def manual_seed(seed: int) -> None:
    """Seeds the current GPU, of which there is none."""


def manual_seed_all(seed: int) -> None:
    """Seeds every GPU, of which there are none."""
