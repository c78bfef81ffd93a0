"""torch.ops.torchvision. That library's compiled operators need PyTorch's C++, so ours take their names."""

from __future__ import annotations

from typing import Any

from . import _ops, _stand_ins
from ._C import _functional

_POOLING = "Tensor input, Tensor rois, float spatial_scale, SymInt pooled_height, SymInt pooled_width"
_DEFORMING = (
    "Tensor input, Tensor weight, Tensor offset, Tensor mask, Tensor bias, SymInt stride_h, SymInt stride_w, "
    "SymInt pad_h, SymInt pad_w, SymInt dilation_h, SymInt dilation_w, SymInt groups, SymInt offset_groups, "
    "bool use_mask"
)
_OPERATORS: dict[str, Any] = {
    "nms(Tensor dets, Tensor scores, float iou_threshold) -> Tensor": _functional.nms,
    f"roi_align({_POOLING}, int sampling_ratio, bool aligned) -> Tensor": _functional.roi_align,
    f"roi_pool({_POOLING}) -> (Tensor, Tensor)": lambda *args: tuple(_functional.roi_pool(*args)),
    f"deform_conv2d({_DEFORMING}) -> Tensor": _functional.deform_conv2d,
    "_cuda_version() -> int": lambda: -1,
}


class _StandIn(_ops.OpOverloadPacket):
    """It has no schema to check arguments against, so every call reaches the refusal."""

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.default()


def register() -> None:
    for schema, implementation in _OPERATORS.items():
        _ops.register(_ops.OpOverload(f"torchvision::{schema}", implementation))
    for row in _stand_ins.ROWS["torch.ops.torchvision"]:
        for name, refuse in row.objects().items():
            _ops.find_namespace("torchvision")._packets[name] = _StandIn("torchvision", name)
            _ops.register(_ops.OpOverload(f"torchvision::{name}() -> ()", refuse))


register()
