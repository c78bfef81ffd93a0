"""What a graph is translated with."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from .._C import Tensor


class Options(NamedTuple):
    opset: int
    other_opsets: dict[str, int]
    input_names: tuple[str, ...]
    output_names: tuple[str, ...]
    dim_names: dict[str, str]  # by the Program's name
    output_axes: dict[str, dict[int, str]]
    folds: bool  # whether a weight may be stored transposed or rearranged, under another name
    weights: Mapping[str, Tensor] = {}  # to use in the place of the Program's own
    renamed_axes: Mapping[str, str] = {}  # by the name that the file would have
    weights_are_inputs: bool = False
    has_weights: bool = True
