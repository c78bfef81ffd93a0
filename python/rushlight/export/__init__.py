"""torch.export: a model as a Program, which means what the model means and needs none of its code."""

from ..utils._pytree import register_dataclass as register_dataclass
from ._files import load as load, save as save
from ._program import ExportedProgram as ExportedProgram
from ._trace import export as export
from .dynamic_shapes import Dim as Dim, ShapesCollection as ShapesCollection, dims as dims
from .graph_signature import ExportGraphSignature as ExportGraphSignature

__all__ = [
    "Dim",
    "ExportGraphSignature",
    "ExportedProgram",
    "ShapesCollection",
    "default_decompositions",
    "dims",
    "export",
    "load",
    "register_dataclass",
    "save",
]


def default_decompositions() -> None:
    """What to give run_decompositions for the usual ones."""
