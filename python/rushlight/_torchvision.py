"""torch.ops.torchvision. That library's compiled operators need PyTorch's C++, so ours take their names."""

from __future__ import annotations

from typing import Any

from . import _ops
from ._C import _functional

_POOLING = "Tensor input, Tensor rois, float spatial_scale, SymInt pooled_height, SymInt pooled_width"
_OPERATORS: dict[str, Any] = {
    "nms(Tensor dets, Tensor scores, float iou_threshold) -> Tensor": _functional.nms,
    f"roi_align({_POOLING}, int sampling_ratio, bool aligned) -> Tensor": _functional.roi_align,
    f"roi_pool({_POOLING}) -> (Tensor, Tensor)": lambda *args: tuple(_functional.roi_pool(*args)),
    "_cuda_version() -> int": lambda: -1,
}

# Its import looks each of these up, to give it a fake.
_LACKING = """
    ps_roi_align ps_roi_pool deform_conv2d qroi_align _roi_align_backward _roi_pool_backward _ps_roi_align_backward
    _ps_roi_pool_backward _deform_conv2d_backward
""".split()


class _Lacking(_ops.OpOverloadPacket):
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(f"Rushlight has torchvision's nms, roi_align and roi_pool, but not {self.__name__}")


def register() -> None:
    for schema, implementation in _OPERATORS.items():
        _ops.register(_ops.OpOverload(f"torchvision::{schema}", implementation))
    for name in _LACKING:
        packet = _ops.find_namespace("torchvision")._packets[name] = _Lacking("torchvision", name)
        _ops.register(_ops.OpOverload(f"torchvision::{name}() -> ()", packet))


register()
