"""Run a PyTorch program on Rushlight.

usage: python -m rushlight SCRIPT [ARGUMENT ...]
       python -m rushlight -m MODULE [ARGUMENT ...]
       python -m rushlight -c CODE [ARGUMENT ...]
       python -m rushlight --check PATH ...
       python -m rushlight --install-as-torch | --uninstall-as-torch
       python -m rushlight --version

The program runs as it would under python itself, but `import torch` gives Rushlight.
--check runs nothing: it lists the torch names in files, folders and notebooks that are missing or are stand-ins.
--install-as-torch makes plain `import torch` give Rushlight throughout this virtual environment, and pip keep it so.
"""

from __future__ import annotations

import importlib.machinery
import os
import runpy
import sys
import types

from . import __rushlight__, _as_torch, _launch


def _refuse(problem: str) -> int:
    print(f"rushlight: {problem}\nTry `python -m rushlight --help`.", file=sys.stderr)
    return 2


def _new_main(**attributes: object) -> dict[str, object]:
    """The program gets a __main__ of its own, which lasts until exit, as its threads and pickles expect."""
    module = sys.modules["__main__"] = types.ModuleType("__main__")
    module.__dict__.update(attributes)
    return module.__dict__


def _run_module(name: str, set_argv: bool) -> None:
    _new_main()
    runpy._run_module_as_main(name, set_argv)  # type: ignore[attr-defined]  # what `python -m` itself calls


def _search_first(folder: str) -> None:
    if not getattr(sys.flags, "safe_path", sys.flags.isolated):
        sys.path[0] = folder


def _run_script(path: str) -> int:
    if os.path.isdir(path) or path.endswith((".zip", ".pyz")):
        sys.path.insert(0, os.path.abspath(path))
        _run_module("__main__", False)
        return 0
    try:
        with open(path, "rb") as file:
            source = file.read()
    except OSError as error:
        return _refuse(f"can't open {path}: {error.strerror}")
    path = os.path.abspath(path)
    _search_first(os.path.dirname(os.path.realpath(path)))
    loader = importlib.machinery.SourceFileLoader("__main__", path)
    exec(compile(source, path, "exec", dont_inherit=True), _new_main(__file__=path, __loader__=loader, __cached__=None))
    return 0


def _change_environment(option: str) -> int:
    from . import _installing

    try:
        (_installing.install if option == "--install-as-torch" else _installing.uninstall)()
    except (_installing.Refusal, OSError, UnicodeError) as error:
        print(f"rushlight: {option}: {error}", file=sys.stderr)
        return 1
    return 0


def _main(arguments: list[str], usage: str) -> int:
    if not arguments:
        return _refuse("name a script, or a module with -m")
    first, *rest = arguments
    if first in ("-h", "--help", "--version"):
        print(f"rushlight {__rushlight__}" if first == "--version" else usage.strip())
        return 0
    if first == "--check":
        from ._checker import check

        return check(rest) if rest else _refuse("--check needs a file or a folder")
    if first in ("--install-as-torch", "--uninstall-as-torch"):
        return _refuse(f"{first} takes no arguments") if rest else _change_environment(first)
    if first.startswith("-") and (first not in ("-m", "-c") or not rest):
        return _refuse(f"{first} needs an argument" if first in ("-m", "-c") else f"unknown option {first}")

    _as_torch.install_as_torch()
    if _launch.become_rank():
        from .distributed import _job

        with _job.guarded():
            return _run(first, rest)
    return _run(first, rest)


def _run(first: str, rest: list[str]) -> int:
    sys.argv = [first, *rest[first.startswith("-") :]]
    if first == "-m":
        _run_module(rest[0], True)
    elif first == "-c":
        _search_first("")
        exec(compile(rest[0], "<string>", "exec", dont_inherit=True), _new_main())
    else:
        return _run_script(first)
    return 0


if __name__ == "__main__":
    sys.exit(_main(sys.argv[1:], __doc__))
