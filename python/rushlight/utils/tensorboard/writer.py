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

from . import _embedding, _graph, summary

__all__ = ["FileWriter", "SummaryWriter"]

_Time = float | None


class FileWriter(EventFileWriter):
    """Appends events to a file in one folder, from a thread of its own."""

    def add_summary(self, summary: Any, global_step: Any = None, walltime: _Time = None) -> None:
        """Writes a summary as an event, by default at the present time."""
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
        """The writer of the log folder's own file."""
        return self._file("")

    def _get_file_writer(self) -> FileWriter:
        return self.file_writer

    def get_logdir(self) -> str:
        """The folder that is written to."""
        return self.log_dir

    def add_scalar(
        self,
        tag: str,
        scalar_value: Any,
        global_step: Any = None,
        walltime: _Time = None,
        new_style: bool = False,
        double_precision: bool = False,
    ) -> None:
        """A point of a curve. In the `new_style` it is stored as a tensor, which can have `double_precision`."""
        point = summary.scalar(tag, scalar_value, new_style=new_style, double_precision=double_precision)
        self.file_writer.add_summary(point, global_step, walltime)

    def add_scalars(
        self, main_tag: str, tag_scalar_dict: Mapping[str, Any], global_step: Any = None, walltime: _Time = None
    ) -> None:
        """Curves on one chart, each a run of its own."""
        for tag, value in tag_scalar_dict.items():
            run = self._file(f"{main_tag.replace('/', '_')}_{tag}")
            run.add_summary(summary.scalar(main_tag, value), global_step, walltime)

    def add_text(self, tag: str, text_string: str, global_step: Any = None, walltime: _Time = None) -> None:
        """Logs Markdown text."""
        self.file_writer.add_summary(summary.text(tag, text_string), global_step, walltime)

    def add_histogram(
        self, tag: str, values: Any, global_step: Any = None, bins: Any = "tensorflow", walltime: _Time = None
    ) -> None:
        """Logs the distribution of a tensor's values."""
        self.file_writer.add_summary(summary.histogram(tag, values, bins), global_step, walltime)

    def add_image(
        self, tag: str, img_tensor: Any, global_step: Any = None, walltime: _Time = None, dataformats: str = "CHW"
    ) -> None:
        """Logs an image of bytes, or of floats from 0 to 1. `dataformats` names its dimensions, such as "CHW"."""
        self.file_writer.add_summary(summary.image(tag, img_tensor, dataformats), global_step, walltime)

    def add_images(
        self, tag: str, img_tensor: Any, global_step: Any = None, walltime: _Time = None, dataformats: str = "NCHW"
    ) -> None:
        """Logs a batch of images as one grid."""
        self.add_image(tag, img_tensor, global_step, walltime, dataformats)

    def add_figure(
        self, tag: str, figure: Any, global_step: Any = None, close: bool = True, walltime: _Time = None
    ) -> None:
        """Logs a matplotlib figure, or a list of them, as an image."""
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
        hparam_domain_discrete: Mapping[str, list[Any]] | None = None,
        run_name: str | None = None,
        global_step: Any = None,
    ) -> None:
        """Logs settings with the metrics that they gave, as a run of their own."""
        run = self._file(run_name or str(time.time()))
        metrics = [summary.scalar(tag, value) for tag, value in metric_dict.items()]
        for message in (*summary.hparams(hparam_dict, metric_dict, hparam_domain_discrete), *metrics):
            run.add_summary(message, global_step)

    def add_histogram_raw(
        self,
        tag: str,
        min: Any,
        max: Any,
        num: Any,
        sum: Any,
        sum_squares: Any,
        bucket_limits: Any,
        bucket_counts: Any,
        global_step: Any = None,
        walltime: _Time = None,
    ) -> None:
        """A histogram that is already counted."""
        counted = summary.histogram_raw(tag, min, max, num, sum, sum_squares, bucket_limits, bucket_counts)
        self.file_writer.add_summary(counted, global_step, walltime)

    def add_image_with_boxes(
        self,
        tag: str,
        img_tensor: Any,
        box_tensor: Any,
        global_step: Any = None,
        walltime: _Time = None,
        rescale: float = 1,
        dataformats: str = "CHW",
        labels: Any = None,
    ) -> None:
        """An image with a frame at each (left, top, right, bottom)."""
        framed = summary.image_boxes(tag, img_tensor, box_tensor, rescale, dataformats, labels)
        self.file_writer.add_summary(framed, global_step, walltime)

    def add_video(
        self, tag: str, vid_tensor: Any, global_step: Any = None, fps: float = 4, walltime: _Time = None
    ) -> None:
        """Clips of the shape (clips, frames, channels, height, width)."""
        self.file_writer.add_summary(summary.video(tag, vid_tensor, fps), global_step, walltime)

    def add_audio(
        self, tag: str, snd_tensor: Any, global_step: Any = None, sample_rate: int = 44100, walltime: _Time = None
    ) -> None:
        """One channel of samples from -1 to 1."""
        self.file_writer.add_summary(summary.audio(tag, snd_tensor, sample_rate), global_step, walltime)

    def add_tensor(self, tag: str, tensor: Any, global_step: Any = None, walltime: _Time = None) -> None:
        """A whole tensor, for programs to read back."""
        self.file_writer.add_summary(summary.tensor_proto(tag, tensor), global_step, walltime)

    def add_pr_curve(
        self,
        tag: str,
        labels: Any,
        predictions: Any,
        global_step: Any = None,
        num_thresholds: int = 127,
        weights: Any = None,
        walltime: _Time = None,
    ) -> None:
        """Precision against recall, from labels of 0 and 1 and predicted probabilities."""
        curve = summary.pr_curve(tag, labels, predictions, num_thresholds, weights)
        self.file_writer.add_summary(curve, global_step, walltime)

    def add_pr_curve_raw(
        self,
        tag: str,
        true_positive_counts: Any,
        false_positive_counts: Any,
        true_negative_counts: Any,
        false_negative_counts: Any,
        precision: Any,
        recall: Any,
        global_step: Any = None,
        num_thresholds: int = 127,
        *,
        walltime: _Time = None,
    ) -> None:
        """Precision against recall, from the counts at each threshold."""
        counts = true_positive_counts, false_positive_counts, true_negative_counts, false_negative_counts
        curve = summary.pr_curve_raw(tag, *counts, precision, recall, num_thresholds)
        self.file_writer.add_summary(curve, global_step, walltime)

    def add_mesh(
        self,
        tag: str,
        vertices: Any,
        colors: Any = None,
        faces: Any = None,
        config_dict: Any = None,
        global_step: Any = None,
        walltime: _Time = None,
    ) -> None:
        """Points, or triangles. Each argument has the shape (batch, count, 3)."""
        self.file_writer.add_summary(summary.mesh(tag, vertices, colors, faces, config_dict), global_step, walltime)

    def add_custom_scalars(self, layout: Mapping[str, Mapping[str, Any]]) -> None:
        """Charts that combine scalars: {category: {title: ("Multiline" or "Margin", tags)}}."""
        self.file_writer.add_summary(summary.custom_scalars(layout))

    def add_embedding(
        self,
        mat: Any,
        metadata: Any = None,
        label_img: Any = None,
        global_step: Any = None,
        tag: str = "default",
        metadata_header: Any = None,
    ) -> None:
        """A row of `mat` for each point of the projector, which may have a label, or a list of them, and a picture."""
        _embedding.write(self.log_dir, int(global_step or 0), tag, mat, metadata, metadata_header, label_img)

    def add_graph(
        self, model: Any, input_to_model: Any = None, verbose: bool = False, use_strict_trace: bool = True
    ) -> None:
        """The calls that the model makes on this input in evaluation mode, grouped by submodule. With
        `use_strict_trace` it must not return a dict."""
        graph = _graph.record(model, input_to_model, use_strict_trace)
        if verbose:
            print(*(f"{node.name} = {node.op}({', '.join(node.input)})" for node in graph.node), sep="\n")
        self.file_writer.add_event(Event(graph_def=graph.SerializeToString(), wall_time=time.time()))

    def flush(self) -> None:
        """Waits until everything logged is in its file."""
        for file in self._files.values():
            file.flush()

    def close(self) -> None:
        """Flushes and closes the files. Logging more opens new ones."""
        while self._files:
            self._files.popitem()[1].close()

    def __enter__(self) -> SummaryWriter:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
