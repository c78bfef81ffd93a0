"""The files of TensorBoard's projector: tables of vectors and labels, a sheet of pictures, and a list of them all."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
from google.protobuf import text_format
from tensorboard.plugins.projector.projector_config_pb2 import ProjectorConfig

from .summary import _array, _picture


def _line(cells: Any) -> str:
    return "\t".join(" ".join(str(cell).replace("\t", " ").splitlines()) for cell in cells) + "\n"


def write(log_dir: str, step: int, tag: str, mat: Any, labels: Any, header: Any, pictures: Any) -> None:
    if (vectors := _array(mat)).ndim != 2:
        raise AssertionError(f"{tag}: expected a row for each point, not shape {vectors.shape}")
    if any(given is not None and len(given) != len(vectors) for given in (labels, pictures)):
        raise AssertionError(f"{tag}: each of the {len(vectors)} points needs its own label and picture")
    root, folder = Path(log_dir), f"{step:05}/{quote(tag, safe=' ').replace('..', '%2e%2e')}"
    listing = root / "projector_config.pbtxt"
    config = text_format.Parse(listing.read_text("utf-8") if listing.exists() else "", ProjectorConfig())
    entry = config.embeddings.add(tensor_name=f"{tag}:{step:05}", tensor_path=f"{folder}/tensors.tsv")
    (root / folder).mkdir(parents=True, exist_ok=True)
    np.savetxt(root / entry.tensor_path, vectors, "%.9g", "\t")
    if labels is not None:
        labels = labels.tolist() if hasattr(labels, "tolist") else labels
        entry.metadata_path = f"{folder}/metadata.tsv"
        rows = [header, *labels] if header else ([label] for label in labels)
        (root / entry.metadata_path).write_text("".join(map(_line, rows)), "utf-8")
    if pictures is not None:
        pictures, side = _array(pictures), math.ceil(math.sqrt(len(vectors)))  # the sheet must be a square of them
        entry.sprite.image_path = f"{folder}/sprite.png"
        entry.sprite.single_image_dim.extend(pictures.shape[:1:-1])
        padded = np.pad(pictures, [(0, side * side - len(pictures)), (0, 0), (0, 0), (0, 0)])
        _picture(tag, padded, "NCHW", side).save(root / entry.sprite.image_path)
    listing.write_text(text_format.MessageToString(config), "utf-8")
