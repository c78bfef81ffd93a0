"""What torch.onnx raises."""

__all__ = ["OnnxExporterError", "UnsupportedOperatorError"]


class OnnxExporterError(RuntimeError):
    """The model can't be written as ONNX."""


class UnsupportedOperatorError(OnnxExporterError):
    """One of its calls has no ONNX form, at least in the opset that was asked for."""
