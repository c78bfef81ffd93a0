"""From summaries to event files."""

from __future__ import annotations

import os
import socket
import time
from collections.abc import Mapping
from typing import Any

import numpy as np
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.summary.writer.event_file_writer import EventFileWriter

from . import summary

__all__ = ["FileWriter", "SummaryWriter"]

_Time = float | None


class FileWriter(EventFileWriter):
    def add_summary(self, summary: Any, global_step: Any = None, walltime: _Time = None) -> None:
        step = None if global_step is None else int(global_step)
        self.add_event(Event(summary=summary, step=step, wall_time=time.time() if walltime is None else walltime))


class SummaryWriter:
    """Writing after close() opens another file in the same folder."""

    def __init__(
        self,
        log_dir: str | os.PathLike[str] | None = None,
        comment: str = "",
        purge_step: int | None = None,
        max_queue: int = 10,
        flush_secs: int = 120,
        filename_suffix: str = "",
    ) -> None:
        usual = os.path.join("runs", f"{time.strftime('%b%d_%H-%M-%S')}_{socket.gethostname()}{comment}")
        self.log_dir = os.fspath(log_dir or usual)
        self._options = max_queue, flush_secs, filename_suffix
        self._files: dict[str, FileWriter] = {}
        first = self.file_writer
        if purge_step is not None:  # TensorBoard hides what earlier files have from this step on
            first.add_event(Event(step=purge_step, session_log=SessionLog(status=SessionLog.START)))

    def _file(self, run: str) -> FileWriter:
        if run not in self._files:
            self._files[run] = FileWriter(os.path.join(self.log_dir, run), *self._options)
        return self._files[run]

    @property
    def file_writer(self) -> FileWriter:
        return self._file("")

    def get_logdir(self) -> str:
        return self.log_dir

    def add_scalar(self, tag: str, scalar_value: Any, global_step: Any = None, walltime: _Time = None) -> None:
        self.file_writer.add_summary(summary.scalar(tag, scalar_value), global_step, walltime)

    def add_scalars(
        self, main_tag: str, tag_scalar_dict: Mapping[str, Any], global_step: Any = None, walltime: _Time = None
    ) -> None:
        """Curves on one chart, each a run of its own."""
        for tag, value in tag_scalar_dict.items():
            run = self._file(f"{main_tag.replace('/', '_')}_{tag}")
            run.add_summary(summary.scalar(main_tag, value), global_step, walltime)

    def add_text(self, tag: str, text_string: str, global_step: Any = None, walltime: _Time = None) -> None:
        self.file_writer.add_summary(summary.text(tag, text_string), global_step, walltime)

    def add_histogram(
        self, tag: str, values: Any, global_step: Any = None, bins: Any = "tensorflow", walltime: _Time = None
    ) -> None:
        self.file_writer.add_summary(summary.histogram(tag, values, bins), global_step, walltime)

    def add_image(
        self, tag: str, img_tensor: Any, global_step: Any = None, walltime: _Time = None, dataformats: str = "CHW"
    ) -> None:
        self.file_writer.add_summary(summary.image(tag, img_tensor, dataformats), global_step, walltime)

    def add_images(
        self, tag: str, img_tensor: Any, global_step: Any = None, walltime: _Time = None, dataformats: str = "NCHW"
    ) -> None:
        self.add_image(tag, img_tensor, global_step, walltime, dataformats)

    def add_figure(
        self, tag: str, figure: Any, global_step: Any = None, close: bool = True, walltime: _Time = None
    ) -> None:
        from matplotlib import pyplot
        from matplotlib.backends.backend_agg import FigureCanvasAgg

        pictures = []
        for one in figure if isinstance(figure, list) else [figure]:
            canvas = FigureCanvasAgg(one)
            canvas.draw()
            pictures.append(np.array(canvas.buffer_rgba())[..., :3])
            if close:
                pyplot.close(one)
        self.add_image(tag, np.stack(pictures), global_step, walltime, "NHWC")

    def add_hparams(
        self,
        hparam_dict: Mapping[str, Any],
        metric_dict: Mapping[str, Any],
        *,
        run_name: str | None = None,
        global_step: Any = None,
    ) -> None:
        run = self._file(run_name or str(time.time()))
        metrics = [summary.scalar(tag, value) for tag, value in metric_dict.items()]
        for message in (*summary.hparams(hparam_dict, metric_dict), *metrics):
            run.add_summary(message, global_step)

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
