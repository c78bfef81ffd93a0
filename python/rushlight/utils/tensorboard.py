"""Logs for TensorBoard, written with the `tensorboard` package."""

from __future__ import annotations

import io
import os
import socket
import time
from collections.abc import Mapping
from typing import Any

import numpy as np

from .._C import Tensor

try:
    from tensorboard.compat.proto.event_pb2 import Event
    from tensorboard.compat.proto.summary_pb2 import HistogramProto, Summary
    from tensorboard.plugins.hparams import summary_v2 as hparams
    from tensorboard.plugins.text.summary_v2 import text_pb
    from tensorboard.summary.writer.event_file_writer import EventFileWriter
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        f"torch.utils.tensorboard needs `pip install tensorboard`: {error}", name=error.name
    ) from error

__all__ = ["SummaryWriter"]


def _array(value: Any) -> Any:
    if isinstance(value, Tensor):
        value = (value.double() if value.is_floating_point() else value).numpy(force=True)
    return np.asarray(value)


class SummaryWriter:
    """Writing after close() opens another file in the same folder."""

    def __init__(
        self,
        log_dir: str | os.PathLike[str] | None = None,
        comment: str = "",
        *,
        max_queue: int = 10,
        flush_secs: int = 120,
        filename_suffix: str = "",
    ) -> None:
        usual = os.path.join("runs", f"{time.strftime('%b%d_%H-%M-%S')}_{socket.gethostname()}{comment}")
        self.log_dir = os.fspath(log_dir or usual)
        self._options = max_queue, flush_secs, filename_suffix
        self._files: dict[str, Any] = {}
        self._file("")

    def _file(self, run: str) -> Any:
        if run not in self._files:
            self._files[run] = EventFileWriter(os.path.join(self.log_dir, run), *self._options)
        return self._files[run]

    def _add(self, summary: Any, step: Any, walltime: float | None, run: str = "") -> None:
        when = time.time() if walltime is None else walltime
        self._file(run).add_event(Event(summary=summary, wall_time=when, step=None if step is None else int(step)))

    def _add_number(self, tag: str, value: Any, step: Any, walltime: float | None, run: str = "") -> None:
        if (number := _array(value)).size != 1:
            raise AssertionError(f"{tag}: expected one number, not shape {number.shape}")
        self._add(Summary(value=[Summary.Value(tag=tag, simple_value=number.item())]), step, walltime, run)

    def get_logdir(self) -> str:
        return self.log_dir

    def add_scalar(self, tag: str, scalar_value: Any, global_step: Any = None, walltime: float | None = None) -> None:
        self._add_number(tag, scalar_value, global_step, walltime)

    def add_scalars(
        self, main_tag: str, tag_scalar_dict: Mapping[str, Any], global_step: Any = None, walltime: float | None = None
    ) -> None:
        """Curves on one chart, each a run of its own."""
        for tag, value in tag_scalar_dict.items():
            self._add_number(main_tag, value, global_step, walltime, f"{main_tag.replace('/', '_')}_{tag}")

    def add_text(self, tag: str, text_string: str, global_step: Any = None, walltime: float | None = None) -> None:
        self._add(text_pb(f"{tag}/text_summary", text_string), global_step, walltime)

    def add_histogram(
        self, tag: str, values: Any, global_step: Any = None, bins: Any = "tensorflow", walltime: float | None = None
    ) -> None:
        if not (data := _array(values).astype(np.float64).ravel()).size:
            raise ValueError(f"{tag}: there are no values")
        counts, edges = np.histogram(data, 64 if isinstance(bins, str) and bins == "tensorflow" else bins)
        moments = dict(min=data.min(), max=data.max(), num=data.size, sum=data.sum(), sum_squares=data @ data)
        histogram = HistogramProto(**moments, bucket_limit=edges.tolist(), bucket=[0, *counts.tolist()])
        self._add(Summary(value=[Summary.Value(tag=tag, histo=histogram)]), global_step, walltime)

    def add_image(
        self,
        tag: str,
        img_tensor: Any,
        global_step: Any = None,
        walltime: float | None = None,
        dataformats: str = "CHW",
    ) -> None:
        """Floats run from 0 to 1, and uint8 to 255. A batch, N in `dataformats`, is laid out in rows of eight."""
        from PIL import Image

        pixels, order = _array(img_tensor), dataformats.upper()
        if len(order) != pixels.ndim or len(set(order)) != len(order) or not set("HW") <= set(order) <= set("NHWC"):
            raise AssertionError(f"{tag}: dataformats {dataformats!r} doesn't describe shape {pixels.shape}")
        order += "".join(axis for axis in "NC" if axis not in order)
        pixels = pixels.reshape(pixels.shape + (1,) * (4 - pixels.ndim)).transpose([order.index(a) for a in "NHWC"])
        if pixels.dtype != np.uint8:
            pixels = (pixels * 255).clip(0, 255).astype(np.uint8)
        count, height, width, channels = pixels.shape
        columns = min(count, 8)
        grid = np.pad(pixels, [(0, -count % columns), (0, 0), (0, 0), (0, 0)]).reshape(
            -1, columns, height, width, channels
        )
        grid = grid.transpose(0, 2, 1, 3, 4).reshape(-1, columns * width, channels)
        png = io.BytesIO()
        Image.fromarray(grid.squeeze(2) if channels == 1 else grid).save(png, format="PNG")
        image = Summary.Image(
            height=grid.shape[0], width=grid.shape[1], colorspace=channels, encoded_image_string=png.getvalue()
        )
        self._add(Summary(value=[Summary.Value(tag=tag, image=image)]), global_step, walltime)

    def add_images(
        self,
        tag: str,
        img_tensor: Any,
        global_step: Any = None,
        walltime: float | None = None,
        dataformats: str = "NCHW",
    ) -> None:
        self.add_image(tag, img_tensor, global_step, walltime, dataformats)

    def add_hparams(
        self,
        hparam_dict: Mapping[str, Any],
        metric_dict: Mapping[str, Any],
        *,
        run_name: str | None = None,
        global_step: Any = None,
    ) -> None:
        run = run_name or str(time.time())
        self._add(hparams.hparams_pb(dict(hparam_dict)), global_step, None, run)
        for tag, value in metric_dict.items():
            self._add_number(tag, value, global_step, None, run)

    def flush(self) -> None:
        for file in self._files.values():
            file.flush()

    def close(self) -> None:
        while self._files:
            self._files.popitem()[1].close()

    def __enter__(self) -> SummaryWriter:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
