"""Markers of where a model would be quantized. Until it is, they pass their input on."""

from typing import Any

from ..nn import Identity

__all__ = ["DeQuantStub", "QuantStub"]


class QuantStub(Identity):
    """Marks where a model's quantized part would begin. It returns its input."""

    def __init__(self, qconfig: Any = None) -> None:
        super().__init__()
        self.qconfig = qconfig


class DeQuantStub(Identity):
    """Marks where a model's quantized part would end. It returns its input."""

    def __init__(self, qconfig: Any = None) -> None:
        super().__init__()
        self.qconfig = qconfig
