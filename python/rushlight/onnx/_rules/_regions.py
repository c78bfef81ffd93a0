"""Rules for the operators of detection models."""

from __future__ import annotations

from ... import _C
from .._builder import Builder, Inexpressible, Value
from ._table import int64, rule, unsqueezed


@rule("rushlight::nms")
def _nms(g: Builder, boxes: Value, scores: Value, threshold: float) -> Value:
    """ONNX takes a box's corners in either order. One that is inside out must overlap nothing, so it is made empty."""
    if not isinstance(threshold, int | float) or threshold < 0:
        raise Inexpressible("its threshold must be a constant, and not negative")
    if _C.float64 in (boxes.dtype, scores.dtype):
        raise Inexpressible("NonMaxSuppression does not take torch.float64")
    boxes, scores = g.cast(boxes, _C.float32), g.cast(scores, _C.float32)
    low, high = (g.op("Slice", boxes, [start], [start + 2], [1]) for start in (0, 2))
    boxes = g.op("Concat", low, g.op("Max", low, high), axis=1)
    batch = unsqueezed(g, boxes, 0), unsqueezed(g, scores, 0, 1)
    kept = g.op("NonMaxSuppression", *batch, g.op("Shape", scores), g.cast([min(threshold, 1)], _C.float32))
    return g.op("Gather", kept, 2, axis=1)  # a row has the image, the class and the box


@rule("rushlight::roi_align")
def _roi_align(
    g: Builder, x: Value, regions: Value, scale: float, rows: int, columns: int, samples: int, aligned: bool
) -> Value:
    """Before opset 16 there is no mode, and regions are not aligned."""
    if any(isinstance(option, Value) for option in (scale, rows, columns, samples)):
        raise Inexpressible("its scale and its sizes must be constants")
    wide = _C.promote_types(x.dtype, _C.float32)
    return g.op(
        "RoiAlign",
        g.cast(x, wide),
        g.cast(g.op("Slice", regions, [1], [5], [1]), wide),
        int64(g, g.op("Gather", regions, 0, axis=1)),
        coordinate_transformation_mode="half_pixel" if aligned else "output_half_pixel" if g.opset >= 16 else None,
        output_height=rows,
        output_width=columns,
        sampling_ratio=max(samples, 0),
        spatial_scale=float(scale),
    )
