"""torch.export: a model as a Program, which means what the model means and needs none of its code."""

from ._export import export as export
from ._files import load as load, save as save
from ._program import ExportedProgram as ExportedProgram
from .dynamic_shapes import Dim as Dim, dims as dims
from .graph_signature import ExportGraphSignature as ExportGraphSignature

__all__ = ["Dim", "ExportGraphSignature", "ExportedProgram", "default_decompositions", "dims", "export", "load", "save"]


def default_decompositions() -> None:
    """What to give run_decompositions for the usual ones."""
