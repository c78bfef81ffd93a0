"""Logs for TensorBoard, written with the `tensorboard` package."""

from importlib.util import find_spec as _find_spec

if not _find_spec("tensorboard"):
    raise ModuleNotFoundError("torch.utils.tensorboard needs `pip install tensorboard`", name="tensorboard")

from .writer import FileWriter, SummaryWriter

__all__ = ["FileWriter", "SummaryWriter"]
