"""Making `import torch` give Rushlight, in this process and in the workers that it spawns."""

from __future__ import annotations

import importlib
import importlib.machinery
import sys

from . import _loading

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any


_INSTALLER = "rushlight._as_torch_on_import"


class _Alias:
    """Finds torch.NAME, and loads it as the very module rushlight.NAME."""

    def find_spec(self, name: str, path: Sequence[str] | None = None, target: object = None) -> ModuleSpec | None:
        if name.partition(".")[0] != "torch":
            return None
        ours = "rushlight" + name.removeprefix("torch")
        try:
            module = importlib.import_module(ours)
        except ModuleNotFoundError as error:
            if error.name != ours:
                raise
            if sys._getframe(2).f_globals.get("__name__") == "importlib.util":  # it only asks whether there is one
                return None
            raise ModuleNotFoundError(f"No module named {name!r}: Rushlight has no {name}", name=name) from None
        spec = importlib.machinery.ModuleSpec(name, self, origin=module.__file__, loader_state=module)  # type: ignore[arg-type]
        spec.submodule_search_locations = getattr(module, "__path__", None)
        return spec

    def find_distributions(self, context: Any = None) -> list[Any]:
        """Libraries ask importlib.metadata whether torch is installed, and which version."""
        if getattr(context, "name", None) is not None and context.name.lower() != "torch":
            return []
        from importlib import metadata
        from pathlib import Path

        from . import __version__

        class Torch(metadata.Distribution):
            def read_text(self, filename: str) -> str | None:
                texts = {
                    "METADATA": f"Metadata-Version: 2.1\nName: torch\nVersion: {__version__}\n",
                    "top_level.txt": "torch\n",
                }
                return texts.get(filename)

            def locate_file(self, path: Any) -> Any:
                return Path(__file__).parent.parent / path

        return [Torch()]

    def invalidate_caches(self) -> None:
        pass

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, placeholder: ModuleType) -> None:
        assert placeholder.__spec__
        module = sys.modules[placeholder.__name__] = placeholder.__spec__.loader_state
        # Importing a submodule for the first time would put it in the place of a function of the same name.
        for name, value in vars(module).items() if hasattr(module, "__path__") else ():
            if (submodule := sys.modules.get(f"{module.__name__}.{name}")) and submodule is not value:
                sys.modules[f"{placeholder.__name__}.{name}"] = submodule


class _InstallOnArrival:
    """Unpickling one installs the alias."""

    def __reduce__(self) -> tuple[Any, ...]:
        return install_as_torch, ()


def _prepare_workers(spawn: Any) -> None:
    """A spawned worker unpickles its preparation data before it imports the script, so the alias travels there."""
    plain = spawn.get_preparation_data
    spawn.get_preparation_data = lambda name: {**plain(name), "rushlight": _InstallOnArrival()}


def _prepare_fork_server(forkserver: Any) -> None:
    """The server imports what it is told to preload, the script included, before it has any worker to prepare."""
    server, start = forkserver.ForkServer, forkserver.ForkServer.ensure_running

    def ensure_running(self: Any) -> None:
        if _INSTALLER not in self._preload_modules:
            self._preload_modules = [_INSTALLER, *self._preload_modules]
        start(self)

    server.ensure_running = ensure_running
    forkserver.ensure_running = forkserver._forkserver.ensure_running


def install_as_torch() -> None:
    """From here on `import torch` gives Rushlight. Call it before anything imports torch."""
    if any(isinstance(finder, _Alias) for finder in sys.meta_path):
        return
    if sys.modules.get("torch") not in (None, sys.modules["rushlight"]):
        raise RuntimeError("PyTorch has already been imported, so Rushlight can't take its name; restart Python first")
    sys.meta_path.insert(0, _Alias())
    _loading.after_import("multiprocessing.spawn", __name__, "_prepare_workers")
    _loading.after_import("multiprocessing.forkserver", __name__, "_prepare_fork_server")
