"""Downloading weights, into the same cache as PyTorch's."""

from __future__ import annotations

import contextlib
import importlib
import os
import re
import sys
from typing import Any
from urllib.parse import urlparse

from . import _C

__all__ = ["download_url_to_file", "get_dir", "load", "load_state_dict_from_url", "set_dir"]

HASH_REGEX = re.compile(r"-([0-9a-f]+)\.")  # in a file's name: how its SHA-256 starts
_chosen_folder: str | None = None


class _NoBar(contextlib.nullcontext[Any]):
    """Stands in for tqdm where that is not installed."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(self)

    def update(self, n: int = 1) -> None:
        """Shows nothing."""


try:
    tqdm: Any = importlib.import_module("tqdm").tqdm
except ImportError:
    tqdm = _NoBar


def _get_torch_home() -> str:
    usual = os.path.join(os.environ.get("XDG_CACHE_HOME", "~/.cache"), "torch")
    return os.path.expanduser(os.environ.get("TORCH_HOME", usual))


def get_dir() -> str:
    """The folder of the cache."""
    return _chosen_folder or os.path.join(_get_torch_home(), "hub")


def set_dir(d: str | os.PathLike[str]) -> None:
    """Moves the cache to another folder from now on."""
    global _chosen_folder
    _chosen_folder = os.path.expanduser(d)


def download_url_to_file(url: str, dst: str, hash_prefix: str | None = None, progress: bool = True) -> None:
    """The file appears only once it is complete, and has the SHA-256 that starts with `hash_prefix`."""
    import hashlib
    import urllib.request

    def fill(descriptor: int) -> None:
        digest, request = hashlib.sha256(), urllib.request.Request(url, headers={"User-Agent": "rushlight"})
        with urllib.request.urlopen(request) as source, open(descriptor, "wb", closefd=False) as file:
            size, received = int(source.headers.get("Content-Length", 0)), 0
            with tqdm(total=size or None, disable=not progress, unit="B", unit_scale=True) as bar:
                while piece := source.read(1 << 17):
                    received += file.write(piece)
                    digest.update(piece)
                    bar.update(len(piece))
        if received < size:
            raise RuntimeError(f"{url}: the download stopped after {received} of {size} bytes")
        if not digest.hexdigest().startswith(hash_prefix or ""):
            raise RuntimeError(f"{url}: invalid hash value: expected {hash_prefix}, but got {digest.hexdigest()}")

    _C._write_atomically(os.path.expanduser(dst), fill)


def load(repo_or_dir: str, model: str, *args: Any, source: str = "github", **kwargs: Any) -> Any:
    """Calls the function `model` of a folder's hubconf.py. No code is downloaded: with source="github", the
    repository "owner/name:ref" must be in the cache."""
    import runpy

    if source not in ("github", "local"):
        raise ValueError(f"hub.load: the source must be 'github' or 'local', not {source!r}")
    for about_downloads in "trust_repo", "skip_validation", "verbose":
        kwargs.pop(about_downloads, None)
    name, _, ref = os.fspath(repo_or_dir).partition(":")
    cached = [
        os.path.join(get_dir(), f"{name}/{branch}".replace("/", "_"))
        for branch in ([ref] if ref else ["main", "master"])
    ]
    folder = repo_or_dir if source == "local" else next(filter(os.path.isdir, cached), None)
    if kwargs.pop("force_reload", False) or folder is None:
        raise RuntimeError(
            f"hub.load: Rushlight downloads no code; clone {name}, and pass its folder with source='local'"
        )
    sys.path.insert(0, folder := os.fspath(folder))
    try:
        entry = runpy.run_path(os.path.join(folder, "hubconf.py"), run_name="hubconf").get(model)
        if not callable(entry):
            raise RuntimeError(f"hub.load: {folder}/hubconf.py has no function {model}")
        return entry(*args, **kwargs)
    finally:
        sys.path.remove(folder)


def load_state_dict_from_url(
    url: str,
    model_dir: str | None = None,
    map_location: Any = None,
    progress: bool = True,
    check_hash: bool = False,
    file_name: str | None = None,
    weights_only: bool = True,
) -> Any:
    """Downloads a checkpoint unless the cache has it, and loads it."""
    from . import serialization

    folder, name = (
        model_dir or os.path.join(get_dir(), "checkpoints"),
        file_name or os.path.basename(urlparse(url).path),
    )
    if not os.path.exists(path := os.path.join(folder, name)):
        os.makedirs(folder, exist_ok=True)
        print(f"Downloading {url} to {path}", file=sys.stderr)
        stated = HASH_REGEX.search(name) if check_hash else None
        download_url_to_file(url, path, stated[1] if stated else None, progress)
    return serialization.load(path, map_location, weights_only=weights_only)
