"""From values to TensorBoard's Summary messages."""

from __future__ import annotations

import io
import json
import wave
from collections.abc import Mapping
from typing import Any

import numpy as np
from tensorboard.compat.proto.summary_pb2 import HistogramProto, Summary, SummaryMetadata
from tensorboard.plugins.custom_scalar import layout_pb2, metadata as layout_metadata
from tensorboard.plugins.hparams import api_pb2, metadata, plugin_data_pb2, summary_v2
from tensorboard.plugins.mesh import metadata as mesh_metadata
from tensorboard.plugins.mesh.plugin_data_pb2 import MeshPluginData
from tensorboard.plugins.pr_curve import metadata as pr_metadata
from tensorboard.plugins.text.summary_v2 import text_pb
from tensorboard.util.tensor_util import make_tensor_proto

from ..._C import Tensor

__all__ = [
    "audio",
    "custom_scalars",
    "histogram",
    "histogram_raw",
    "hparams",
    "image",
    "image_boxes",
    "mesh",
    "pr_curve",
    "pr_curve_raw",
    "scalar",
    "tensor_proto",
    "text",
    "video",
]


def _array(value: Any) -> Any:
    if isinstance(value, Tensor):
        value = (value.double() if value.is_floating_point() else value).numpy(force=True)
    return np.asarray(value)


def _summary(tag: str, **content: Any) -> Any:
    return Summary(value=[Summary.Value(tag=tag, **content)])


def scalar(name: str, tensor: Any, *, new_style: bool = False, double_precision: bool = False) -> Any:
    """A summary of one number. `new_style` stores it as a tensor, which can have double precision."""
    if (number := _array(tensor)).size != 1:
        raise AssertionError(f"{name}: expected one number, not shape {number.shape}")
    if new_style:
        about = SummaryMetadata(plugin_data=SummaryMetadata.PluginData(plugin_name="scalars"))
        number = number.reshape(()).astype(np.float64 if double_precision else np.float32)
        return _summary(name, metadata=about, tensor=make_tensor_proto(number))
    return _summary(name, simple_value=float(number.item()))


def text(tag: str, text: str) -> Any:
    """A summary of Markdown text."""
    return text_pb(f"{tag}/text_summary", text)


def histogram(name: str, values: Any, bins: Any) -> Any:
    """The counts of the elements in equal bins, or between given edges, and the edges."""
    if not (data := _array(values).astype(np.float64).ravel()).size:
        raise ValueError(f"{name}: there are no values")
    counts, edges = np.histogram(data, 64 if isinstance(bins, str) and bins == "tensorflow" else bins)
    moments = dict(min=data.min(), max=data.max(), num=data.size, sum=data.sum(), sum_squares=data @ data)
    return _summary(name, histo=HistogramProto(**moments, bucket_limit=edges.tolist(), bucket=[0, *counts.tolist()]))


def histogram_raw(
    name: str, min: Any, max: Any, num: Any, sum: Any, sum_squares: Any, bucket_limits: Any, bucket_counts: Any
) -> Any:
    """A histogram that is already counted. Each limit is a bucket's upper end."""
    if len(bucket_limits) != len(bucket_counts):
        raise ValueError(f"{name}: there are {len(bucket_limits)} limits for {len(bucket_counts)} counts")
    moments = dict(min=min, max=max, num=num, sum=sum, sum_squares=sum_squares)
    buckets = dict(bucket_limit=_array(bucket_limits).tolist(), bucket=_array(bucket_counts).tolist())
    return _summary(name, histo=HistogramProto(**{key: float(x) for key, x in moments.items()}, **buckets))


def _picture(tag: str, tensor: Any, dataformats: str, columns: int = 8) -> Any:
    """Floats run from 0 to 1, and uint8 to 255. A batch, N in `dataformats`, is laid out in rows."""
    from PIL import Image

    pixels, order = _array(tensor), dataformats.upper()
    if not (len(order) == len(set(order)) == pixels.ndim and set("HW") <= set(order) <= set("NHWC")):
        raise AssertionError(f"{tag}: dataformats {dataformats!r} doesn't describe shape {pixels.shape}")
    order += "".join(axis for axis in "NC" if axis not in order)
    pixels = pixels.reshape(pixels.shape + (1,) * (4 - pixels.ndim)).transpose([order.index(axis) for axis in "NHWC"])
    if pixels.dtype != np.uint8:
        pixels = (pixels * 255).clip(0, 255).astype(np.uint8)
    count, height, width, channels = pixels.shape
    columns = min(count, columns)
    rows = np.pad(pixels, [(0, -count % columns), (0, 0), (0, 0), (0, 0)]).reshape(-1, columns, height, width, channels)
    grid = rows.swapaxes(1, 2).reshape(-1, columns * width, channels)
    return Image.fromarray(grid.squeeze(2) if channels == 1 else grid)


def _encoded(tag: str, picture: Any, format: str = "PNG", **options: Any) -> Any:
    picture.save(file := io.BytesIO(), format, **options)
    sizes = dict(height=picture.height, width=picture.width, colorspace=len(picture.getbands()))
    return _summary(tag, image=Summary.Image(**sizes, encoded_image_string=file.getvalue()))


def image(tag: str, tensor: Any, dataformats: str = "NCHW") -> Any:
    """Floats run from 0 to 1, and uint8 to 255. A batch, N in `dataformats`, is laid out in rows of eight."""
    return _encoded(tag, _picture(tag, tensor, dataformats))


def image_boxes(
    tag: str, tensor_image: Any, tensor_boxes: Any, rescale: float = 1, dataformats: str = "CHW", labels: Any = None
) -> Any:
    """An image with a red frame at each (left, top, right, bottom)."""
    from PIL import ImageDraw

    picture = _picture(tag, tensor_image, dataformats).convert("RGB")
    pen, boxes = ImageDraw.Draw(picture), _array(tensor_boxes).reshape(-1, 4).tolist()
    for box, label in zip(boxes, [labels] if isinstance(labels, str) else labels or [""] * len(boxes), strict=True):
        pen.rectangle(box, outline="red", width=2)
        pen.text(box[:2], label, fill="red")
    return _encoded(tag, picture.resize((int(picture.width * rescale), int(picture.height * rescale))))


def video(tag: str, tensor: Any, fps: float = 4) -> Any:
    """A GIF of clips, side by side. They have the shape (clips, frames, channels, height, width)."""
    first, *rest = (_picture(tag, frame, "NCHW") for frame in _array(tensor).swapaxes(0, 1))
    return _encoded(tag, first, "GIF", save_all=True, append_images=rest, duration=1000 / fps, loop=0)


def audio(tag: str, tensor: Any, sample_rate: int = 44100) -> Any:
    """One channel of samples, which are clipped to the range from -1 to 1."""
    if (samples := _array(tensor).squeeze()).ndim != 1:
        raise AssertionError(f"{tag}: expected one channel of samples, not shape {samples.shape}")
    with wave.open(file := io.BytesIO(), "wb") as sound:
        sound.setparams((1, 2, sample_rate, len(samples), "NONE", ""))
        sound.writeframes((samples.clip(-1, 1) * 32767).astype("<i2").tobytes())
    facts = dict(sample_rate=sample_rate, num_channels=1, length_frames=len(samples), content_type="audio/wav")
    return _summary(tag, audio=Summary.Audio(**facts, encoded_audio_string=file.getvalue()))


def pr_curve_raw(
    tag: str, tp: Any, fp: Any, tn: Any, fn: Any, precision: Any, recall: Any, num_thresholds: int = 127
) -> Any:
    """A curve from its true and false positives and negatives, precision and recall at each threshold."""
    rows = np.stack([_array(row) for row in (tp, fp, tn, fn, precision, recall)]).astype(np.float32)
    about = pr_metadata.create_summary_metadata("", "", min(num_thresholds, 127))
    return _summary(tag, metadata=about, tensor=make_tensor_proto(rows))


def pr_curve(tag: str, labels: Any, predictions: Any, num_thresholds: int = 127, weights: Any = None) -> Any:
    """Precision and recall of probabilities against labels of 0 and 1, at even thresholds from 0 to 1."""
    count, truth = min(num_thresholds, 127), _array(labels).astype(np.float64)
    buckets, weight = np.floor(_array(predictions) * (count - 1)), 1.0 if weights is None else _array(weights)
    tp, fp = (
        np.histogram(buckets, count, (0, count - 1), weights=share * weight)[0][::-1].cumsum()[::-1]
        for share in (truth, 1 - truth)
    )
    precision, recall = tp / np.maximum(tp + fp, 1e-7), tp / max(tp[0], 1e-7)
    return pr_curve_raw(tag, tp, fp, fp[0] - fp, tp[0] - tp, precision, recall, count)


def tensor_proto(tag: str, tensor: Any) -> Any:
    """A whole tensor, for programs to read back."""
    about = SummaryMetadata(plugin_data=SummaryMetadata.PluginData(plugin_name="tensor"))
    return _summary(tag, metadata=about, tensor=make_tensor_proto(_array(tensor)))


def mesh(tag: str, vertices: Any, colors: Any = None, faces: Any = None, config_dict: Any = None) -> Any:
    """Points, or triangles. Each argument has the shape (batch, count, 3)."""
    given = {MeshPluginData.VERTEX: vertices, MeshPluginData.FACE: faces, MeshPluginData.COLOR: colors}
    arrays = {kind: _array(part).astype(np.float32) for kind, part in given.items() if part is not None}
    present, config, result = (
        mesh_metadata.get_components_bitmask(list(arrays)),
        json.dumps(config_dict or {}),
        Summary(),
    )
    for kind, array in arrays.items():
        about = mesh_metadata.create_summary_metadata(tag, None, kind, present, array.shape, json_config=config)
        result.value.add(
            tag=mesh_metadata.get_instance_name(tag, kind), metadata=about, tensor=make_tensor_proto(array)
        )
    return result


def custom_scalars(layout: Mapping[str, Mapping[str, Any]]) -> Any:
    """Charts by category and title. Each is ("Multiline", tags) or ("Margin", [value, lower, upper])."""

    def chart(title: str, kind: str, tags: list[str]) -> Any:
        if kind != "Margin":
            return layout_pb2.Chart(title=title, multiline={"tag": tags})
        return layout_pb2.Chart(
            title=title, margin={"series": [dict(zip(("value", "lower", "upper"), tags, strict=True))]}
        )

    categories = [
        layout_pb2.Category(title=name, chart=[chart(title, *content) for title, content in charts.items()])
        for name, charts in layout.items()
    ]
    content = make_tensor_proto(layout_pb2.Layout(category=categories).SerializeToString())
    return _summary(
        layout_metadata.CONFIG_SUMMARY_TAG, metadata=layout_metadata.create_summary_metadata(), tensor=content
    )


def hparams(
    hparam_dict: Mapping[str, Any], metric_dict: Mapping[str, Any], hparam_domain_discrete: Any = None
) -> tuple[Any, Any, Any]:
    """The experiment, the start of its session, and the end."""
    values = {name: v.item() if isinstance(v, Tensor) else v for name, v in hparam_dict.items() if v is not None}
    domains = {name: summary_v2.Discrete(choices) for name, choices in (hparam_domain_discrete or {}).items()}
    columns = (
        [summary_v2.HParam(name, domains.get(name)) for name in values],
        [summary_v2.Metric(tag) for tag in metric_dict],
    )
    end = plugin_data_pb2.HParamsPluginData(session_end_info={"status": api_pb2.STATUS_SUCCESS})
    closing = _summary(metadata.SESSION_END_INFO_TAG, metadata=metadata.create_summary_metadata(end))
    return summary_v2.hparams_config_pb(*columns), summary_v2.hparams_pb(values), closing
