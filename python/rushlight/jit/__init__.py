"""TorchScript's functions. Nothing is compiled: scripted or traced code runs as Python, and means what it does there.

What they add is a module with flags of its own, and a file that needs none of the model's code.
"""

from typing import TYPE_CHECKING, Any, Final as Final

from ._annotations import Attribute, annotate, ignore, isinstance
from ._files import load
from ._futures import Future, fork, wait
from ._script import (
    RecursiveScriptModule,
    ScriptFunction,
    ScriptModule,
    TopLevelTracedModule,
    freeze,
    optimize_for_inference,
    save,
    script,
    trace,
    trace_module,
)

TracedModule = TopLevelTracedModule

__all__ = [
    "Attribute",
    "Future",
    "RecursiveScriptModule",
    "ScriptFunction",
    "ScriptModule",
    "TopLevelTracedModule",
    "TracedModule",
    "annotate",
    "fork",
    "freeze",
    "ignore",
    "isinstance",
    "load",
    "optimize_for_inference",
    "save",
    "script",
    "trace",
    "trace_module",
    "wait",
]

if TYPE_CHECKING:

    def __getattr__(name: str) -> Any: ...  # the stand-ins
