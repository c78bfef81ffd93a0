__all__ = ["is_available"]


def is_available() -> bool:
    return False
