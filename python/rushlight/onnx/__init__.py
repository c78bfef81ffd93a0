"""torch.onnx: writing a model as ONNX. The `onnx` package is imported only when a model is written."""

from . import errors
from ._export import OperatorExportTypes, TrainingMode, export, is_in_onnx_export
from ._program import ONNXProgram
from .errors import OnnxExporterError

__all__ = [
    "ONNXProgram",
    "OnnxExporterError",
    "OperatorExportTypes",
    "TrainingMode",
    "errors",
    "export",
    "is_in_onnx_export",
]
