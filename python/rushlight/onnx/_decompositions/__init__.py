"""Lowering a Program to the ops that have ONNX rules: core ATen's decompositions, and these for what ONNX lacks.

They are written as those of torch._decomp are, but nothing differentiates them.
"""

from __future__ import annotations

from ...export import ExportedProgram, default_decompositions
from .._rules import RULES
from .._rules._table import overloads
from . import _indexing, _layers, _pointwise, _random, _statistics  # noqa: F401
from ._table import DECOMPOSITIONS

# Their ONNX rules take only what is left undecomposed.
_BEFORE_TRANSLATION = overloads("scatter_reduce rushlight::recurrent_layer")


def lowered(program: ExportedProgram, opset: int) -> ExportedProgram:
    direct = {op for op, rule in RULES.items() if opset >= rule.since} - set(_BEFORE_TRANSLATION)
    table = default_decompositions() | DECOMPOSITIONS
    return program.run_decompositions({op: rule for op, rule in table.items() if op not in direct})
