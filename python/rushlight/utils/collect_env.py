"""A description of the installation, for logs and bug reports."""

import platform

from .. import __config__, __version__

__all__ = ["get_pretty_env_info", "main"]


def get_pretty_env_info() -> str:
    """The versions of Rushlight, Python and the system, and what the kernels run on."""
    versions = f"torch version: {__version__}\nPython version: {platform.python_version()}\nOS: {platform.platform()}\n"
    return versions + __config__.show() + __config__.parallel_info()


def main() -> None:
    """Prints that description."""
    print(get_pretty_env_info())


if __name__ == "__main__":
    main()
