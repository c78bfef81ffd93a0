"""Markers of where a model would be quantized. Until it is, they pass their input on."""

from typing import Any

from ..nn import Identity

__all__ = ["DeQuantStub", "QuantStub"]


class QuantStub(Identity):
    def __init__(self, qconfig: Any = None) -> None:
        super().__init__()
        self.qconfig = qconfig


class DeQuantStub(Identity):
    def __init__(self, qconfig: Any = None) -> None:
        super().__init__()
        self.qconfig = qconfig
