"""Making `import torch` give Rushlight, in this process and in the workers that it spawns."""

from __future__ import annotations

import importlib
import sys
from importlib import machinery

from . import _loading

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec
    from types import CodeType, ModuleType
    from typing import Any


_INSTALLER = "rushlight._as_torch_on_import"

# PyTorch's top-level packages, and the module of ours that each one is.
ALIASES = {"torch": "rushlight", "functorch": "rushlight._functorch_package"}


def _our_name(name: str) -> str | None:
    top, dot, rest = name.partition(".")
    return ALIASES[top] + dot + rest if top in ALIASES else None


def metadata_text() -> str:
    from . import __version__

    return f"Metadata-Version: 2.1\nName: torch\nVersion: {__version__}\nSummary: Rushlight, under PyTorch's name\n"


class _Alias:
    """Finds torch.NAME, and loads it as the very module rushlight.NAME."""

    def find_spec(self, name: str, path: Sequence[str] | None = None, target: object = None) -> ModuleSpec | None:
        ours = _our_name(name)
        if not ours:
            return None
        try:
            module = importlib.import_module(ours)
        except ModuleNotFoundError as error:
            if error.name != ours:
                raise
            if sys._getframe(2).f_globals.get("__name__") == "importlib.util":  # it only asks whether there is one
                return None
            raise ModuleNotFoundError(f"No module named {name!r}: Rushlight has no {name}", name=name) from None
        spec = machinery.ModuleSpec(name, self, origin=module.__file__, loader_state=module)  # type: ignore[arg-type]
        spec.submodule_search_locations = getattr(module, "__path__", None)
        return spec

    def find_distributions(self, context: Any = None) -> list[Any]:
        """Libraries ask importlib.metadata whether torch is installed, and which version."""
        if getattr(context, "name", None) is not None and context.name.lower() != "torch":
            return []
        if not set(getattr(context, "path", sys.path)) >= set(sys.path):  # a search of some other place
            return []
        from importlib import metadata
        from pathlib import Path

        package = Path(__file__).parent

        class Torch(metadata.Distribution):
            def read_text(self, filename: str) -> str | None:
                if filename == "RECORD":
                    files = (path for path in package.rglob("*.*") if "__pycache__" not in path.parts)
                    return "".join(f"{path.relative_to(package.parent)},,\n" for path in sorted(files))
                return {"METADATA": metadata_text(), "top_level.txt": "\n".join([*ALIASES, ""])}.get(filename)

            def locate_file(self, path: Any) -> Any:
                return package.parent / path

        return [Torch()]

    def get_code(self, name: str) -> CodeType:
        """For `python -m torch.NAME`."""
        spec = importlib.import_module(_our_name(name) or name).__spec__
        assert spec
        if isinstance(spec.loader, machinery.SourceFileLoader) and (code := spec.loader.get_code(spec.name)):
            return code
        raise ImportError(f"{name} can't be run: Rushlight has no program of that name", name=name)

    def get_data(self, path: str) -> bytes:
        """For pkgutil."""
        with open(path, "rb") as file:
            return file.read()

    def invalidate_caches(self) -> None:
        pass

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, placeholder: ModuleType) -> None:
        assert placeholder.__spec__
        module = sys.modules[placeholder.__name__] = placeholder.__spec__.loader_state
        # Importing a submodule for the first time would put it in the place of a function of the same name.
        for name, value in vars(module).items() if hasattr(module, "__path__") else ():
            if (submodule := sys.modules.get(f"{module.__spec__.name}.{name}")) and submodule is not value:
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
    sys.modules["rushlight"].__name__ = "torch"  # libraries compare it with the paths that they patch
    _loading.after_import("multiprocessing.spawn", __name__, "_prepare_workers")
    _loading.after_import("multiprocessing.forkserver", __name__, "_prepare_fork_server")


def take_over(name: str) -> None:
    """For a package that --install-as-torch wrote, while it is being imported. Ours takes its place in sys.modules."""
    from . import _launch

    placeholder = sys.modules.pop(name)
    install_as_torch()
    module = importlib.import_module(name)
    vars(placeholder)["__getattr__"] = lambda member: getattr(module, member)  # another thread may hold it already
    if _launch.become_rank():
        importlib.import_module("rushlight.distributed._job").guard()
