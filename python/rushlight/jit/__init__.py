"""TorchScript's decorators, which leave code as it is: a scripted function means what it means in Python.

Nothing is compiled, so there is no archive to save or load. torch.compile and torch.export do those jobs.
"""

from typing import TYPE_CHECKING, Any, Final as Final, TypeVar

from .. import nn

_T = TypeVar("_T")


class ScriptModule(nn.Module):
    """A base class for modules with script_method methods."""


def script(obj: _T, optimize: bool | None = None, *, example_inputs: Any = None) -> _T:
    if not callable(obj) and not isinstance(obj, (dict, list)):
        raise TypeError(f"jit.script: expected a function, a class or a Module, not {type(obj).__name__}")
    return obj


def trace(func: _T, example_inputs: Any = None, *arguments: Any, **options: Any) -> _T:
    """Later calls follow the function's own branches, not those that the example took."""
    return script(func)


def ignore(drop: Any = False) -> Any:
    return drop if callable(drop) else lambda fn: fn


def annotate(the_type: Any, the_value: _T) -> _T:
    return the_value


if TYPE_CHECKING:

    def __getattr__(name: str) -> Any: ...  # the stand-ins
