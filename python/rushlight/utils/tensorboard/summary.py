"""From values to TensorBoard's Summary messages."""

from __future__ import annotations

import io
from collections.abc import Mapping
from typing import Any

import numpy as np
from tensorboard.compat.proto.summary_pb2 import HistogramProto, Summary
from tensorboard.plugins.hparams import api_pb2, metadata, plugin_data_pb2, summary_v2
from tensorboard.plugins.text.summary_v2 import text_pb

from ..._C import Tensor

__all__ = ["histogram", "hparams", "image", "scalar", "text"]


def _array(value: Any) -> Any:
    if isinstance(value, Tensor):
        value = (value.double() if value.is_floating_point() else value).numpy(force=True)
    return np.asarray(value)


def _summary(tag: str, **content: Any) -> Any:
    return Summary(value=[Summary.Value(tag=tag, **content)])


def scalar(name: str, tensor: Any) -> Any:
    if (number := _array(tensor)).size != 1:
        raise AssertionError(f"{name}: expected one number, not shape {number.shape}")
    return _summary(name, simple_value=float(number.item()))


def text(tag: str, text: str) -> Any:
    return text_pb(f"{tag}/text_summary", text)


def histogram(name: str, values: Any, bins: Any) -> Any:
    if not (data := _array(values).astype(np.float64).ravel()).size:
        raise ValueError(f"{name}: there are no values")
    counts, edges = np.histogram(data, 64 if isinstance(bins, str) and bins == "tensorflow" else bins)
    moments = dict(min=data.min(), max=data.max(), num=data.size, sum=data.sum(), sum_squares=data @ data)
    return _summary(name, histo=HistogramProto(**moments, bucket_limit=edges.tolist(), bucket=[0, *counts.tolist()]))


def image(tag: str, tensor: Any, dataformats: str = "NCHW") -> Any:
    """Floats run from 0 to 1, and uint8 to 255. A batch, N in `dataformats`, is laid out in rows of eight."""
    from PIL import Image

    pixels, order = _array(tensor), dataformats.upper()
    if not (len(order) == len(set(order)) == pixels.ndim and set("HW") <= set(order) <= set("NHWC")):
        raise AssertionError(f"{tag}: dataformats {dataformats!r} doesn't describe shape {pixels.shape}")
    order += "".join(axis for axis in "NC" if axis not in order)
    pixels = pixels.reshape(pixels.shape + (1,) * (4 - pixels.ndim)).transpose([order.index(axis) for axis in "NHWC"])
    if pixels.dtype != np.uint8:
        pixels = (pixels * 255).clip(0, 255).astype(np.uint8)
    count, height, width, channels = pixels.shape
    columns = min(count, 8)
    rows = np.pad(pixels, [(0, -count % columns), (0, 0), (0, 0), (0, 0)]).reshape(-1, columns, height, width, channels)
    grid, png = rows.swapaxes(1, 2).reshape(-1, columns * width, channels), io.BytesIO()
    Image.fromarray(grid.squeeze(2) if channels == 1 else grid).save(png, format="PNG")
    sizes = dict(zip(("height", "width", "colorspace"), grid.shape, strict=True))
    return _summary(tag, image=Summary.Image(**sizes, encoded_image_string=png.getvalue()))


def hparams(hparam_dict: Mapping[str, Any], metric_dict: Mapping[str, Any]) -> tuple[Any, Any, Any]:
    """The experiment, the start of its session, and the end."""
    values = {name: v.item() if isinstance(v, Tensor) else v for name, v in hparam_dict.items() if v is not None}
    columns = [summary_v2.HParam(name) for name in values], [summary_v2.Metric(tag) for tag in metric_dict]
    end = plugin_data_pb2.HParamsPluginData(session_end_info={"status": api_pb2.STATUS_SUCCESS})
    closing = _summary(metadata.SESSION_END_INFO_TAG, metadata=metadata.create_summary_metadata(end))
    return summary_v2.hparams_config_pb(*columns), summary_v2.hparams_pb(values), closing
