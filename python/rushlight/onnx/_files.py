"""Putting a model's weights in it, or in a file beside it."""

from __future__ import annotations

import functools
import os
import warnings
from collections.abc import Callable
from typing import IO, Any

import onnx

from .. import _C
from ._builder import bytes_of
from ._model import Model
from .errors import OnnxExporterError

MOST_BYTES = 2**31 - 2**20  # protobuf's limit on a message, less room for the fields' headers
_SMALL = 1024  # bytes. These stay in the model, where shape inference can read them
_PAGE = 1 << 16  # a runtime can map a weight that starts at a multiple of this, on any system


def fits_in_one_file(model: Model) -> bool:
    return bool(model.outline.ByteSize() + sum(t.nbytes for t in model.tensors.values()) <= MOST_BYTES)


def with_weights(model: Model, beside: IO[bytes] | None = None, location: str = "") -> Any:
    """A whole ModelProto. Large tensors go to `beside`, if it is given, one at a time."""
    proto = onnx.ModelProto()
    proto.CopyFrom(model.outline)
    for initializer in proto.graph.initializer:
        data = bytes_of(model.tensors[initializer.name])
        if beside is None or data.nbytes <= _SMALL:
            initializer.raw_data = data.tobytes()
            continue
        beside.write(bytes(-beside.tell() % (_PAGE if data.nbytes > 16 * _PAGE else 64)))
        initializer.data_location = onnx.TensorProto.EXTERNAL
        for key, value in {"location": location, "offset": beside.tell(), "length": data.nbytes}.items():
            initializer.external_data.add(key=key, value=str(value))
        beside.write(data)
    return proto


def _write(path: str, fill: Callable[[IO[bytes]], object]) -> None:
    """If `fill` fails, an earlier file stays whole."""

    def write(descriptor: int) -> None:
        with open(descriptor, "wb", closefd=False) as file:
            fill(file)

    _C._write_atomically(path, write)


def save(model: Model, destination: Any, external_data: bool | None) -> None:
    """With no `external_data`, the size decides."""
    fits = fits_in_one_file(model)
    if hasattr(destination, "write"):
        if external_data or not fits:
            raise OnnxExporterError("onnx: the weights must go in a file beside the model, so give a path")
        destination.write(with_weights(model).SerializeToString())
        return
    path = os.fsdecode(destination)
    if external_data is False and not fits:
        warnings.warn(f"onnx: one file can't hold more than 2 GB, so the weights are in {path}.data", stacklevel=3)
    if not (external_data or not fits) or all(t.nbytes <= _SMALL for t in model.tensors.values()):
        _write(path, lambda file: file.write(with_weights(model).SerializeToString()))
        return

    def fill(file: IO[bytes], beside: IO[bytes]) -> None:
        file.write(with_weights(model, beside, f"{os.path.basename(path)}.data").SerializeToString())
        file.flush()  # so that a full disk shows before the weights are replaced

    _write(path, lambda file: _write(f"{path}.data", functools.partial(fill, file)))
