"""torch.export: a model as a Program, which means what the model means and needs none of its code."""

from ..utils._pytree import register_dataclass as register_dataclass
from ._files import load as load, save as save
from ._program import ExportedProgram as ExportedProgram
from ._trace import export as export
from .decomp_utils import CustomDecompTable as CustomDecompTable, default_decompositions as default_decompositions
from .dynamic_shapes import (
    AdditionalInputs as AdditionalInputs,
    Dim as Dim,
    ShapesCollection as ShapesCollection,
    dims as dims,
)
from .graph_signature import ExportGraphSignature as ExportGraphSignature
from .unflatten import UnflattenedModule as UnflattenedModule, unflatten as unflatten

__all__ = [
    "AdditionalInputs",
    "CustomDecompTable",
    "Dim",
    "ExportGraphSignature",
    "ExportedProgram",
    "ShapesCollection",
    "UnflattenedModule",
    "default_decompositions",
    "dims",
    "export",
    "load",
    "register_dataclass",
    "save",
    "unflatten",
]
