"""--install-as-torch and --uninstall-as-torch: making a virtual environment one whose `torch` is Rushlight.

Three things go into it: packages whose import hands over to Rushlight, a distribution named torch that owns them, and a
constraint in the environment's pip.conf. The constraint names a local version, which no index has, so pip can meet it
only by keeping what is installed.
"""

from __future__ import annotations

import ast
import base64
import configparser
import hashlib
import os
import re
import shutil
import subprocess
import sys
import sysconfig
from importlib import machinery, metadata
from pathlib import Path

from . import __version__, _as_torch

_LABEL = "+rushlight"
_HEADER = "# Written by `python -m rushlight --install-as-torch`, and removed by --uninstall-as-torch.\n"
_SECTION = "# Added by Rushlight\n[install]"
_PACKAGE = f"""{_HEADER}
try:
    from rushlight._as_torch import take_over
except ModuleNotFoundError as error:
    if error.name != "rushlight":
        raise
    raise ModuleNotFoundError(
        "torch stands for Rushlight in this environment, but Rushlight is not installed", name=__name__
    ) from None

take_over(__name__)
"""


class Refusal(Exception):
    """Nothing has been changed, for this reason."""


class _Environment:
    def __init__(self) -> None:
        if sys.prefix == sys.base_prefix:
            raise Refusal(f"{sys.executable} is in no virtual environment; make one with `python -m venv`")
        self.packages = Path(sysconfig.get_path("purelib"))
        self.constraints = Path(sys.prefix, "rushlight-constraints.txt")
        self.settings = Path(sys.prefix, "pip.ini" if sys.platform == "win32" else "pip.conf")
        self.url = self.constraints.as_uri()  # pip would split a path at its spaces

    def read_settings(self) -> str:
        return self.settings.read_text() if self.settings.exists() else ""


# ---- The distribution


def _is_ours(package: Path) -> bool:
    return package.is_file() and package.read_bytes().startswith(_HEADER.encode())


def _refuse_another_torch(environment: _Environment) -> None:
    path = [str(environment.packages), *(folder for folder in sys.path if folder not in ("", os.getcwd()))]
    for found in metadata.distributions(name="torch", path=path):
        if _LABEL not in found.version:
            raise Refusal(
                f"PyTorch {found.version} is installed in {found.locate_file('')}; "
                "run `pip uninstall torch`, or use a new virtual environment"
            )
    for name in _as_torch.ALIASES:
        spec = machinery.PathFinder.find_spec(name, path)
        if spec and spec.origin and not _is_ours(Path(spec.origin)):
            raise Refusal(f"another {name} is installed, at {spec.origin}; remove it, or use a new virtual environment")


def _record_line(name: str, text: str) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(text.encode()).digest()).rstrip(b"=").decode()
    return f"{name},sha256={digest},{len(text.encode())}\n"


def _distribution() -> dict[str, str]:
    """The text of each file, by its path in site-packages."""
    info = f"torch-{__version__}.dist-info"
    files = {f"{name}/__init__.py": _PACKAGE for name in _as_torch.ALIASES}
    files[f"{info}/METADATA"] = _as_torch.metadata_text()
    files[f"{info}/WHEEL"] = "Wheel-Version: 1.0\nGenerator: rushlight\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
    files[f"{info}/INSTALLER"] = "rushlight\n"
    files[f"{info}/REQUESTED"] = ""
    files[f"{info}/top_level.txt"] = "".join(f"{name}\n" for name in _as_torch.ALIASES)
    files[f"{info}/RECORD"] = "".join(_record_line(*file) for file in files.items()) + f"{info}/RECORD,,\n"
    return files


def _remove_distribution(environment: _Environment) -> list[Path]:
    """Leaves alone whatever has since taken its place."""
    removed = []
    for name in _as_torch.ALIASES:
        folder = environment.packages / name
        if _is_ours(folder / "__init__.py"):
            (folder / "__init__.py").unlink()
            shutil.rmtree(folder / "__pycache__", ignore_errors=True)
            if not any(folder.iterdir()):
                folder.rmdir()
            removed.append(folder / "__init__.py")
    for info in list(environment.packages.glob(f"torch-*{_LABEL}*.dist-info")):
        shutil.rmtree(info)
        removed.append(info)
    return removed


# ---- pip.conf, which is edited as text so that its owner's comments and layout stay


def _parsed(text: str, path: Path) -> configparser.RawConfigParser:
    parser = configparser.RawConfigParser()
    try:
        parser.read_string(text, str(path))
    except configparser.Error as error:
        raise Refusal(f"pip's settings can't be read: {error}") from None
    return parser


def _with_constraint(text: str, url: str) -> str:
    section = re.search(r"^\[install].*\n?((?:(?!\[).*\n?)*)", text, re.MULTILINE)
    if not section:
        return text + "\n" * bool(text) + f"{_SECTION}\nconstraint = {url}\n"
    if option := re.search(r"^(?:--)?constraint\s*[=:].*", section[1], re.MULTILINE | re.IGNORECASE):
        end = section.start(1) + option.end()
        return f"{text[:end]}\n    {url}{text[end:]}"
    end = len(text[: section.end()].rstrip())
    return f"{text[:end]}\nconstraint = {url}{text[end:]}"


def _without_constraint(text: str, url: str) -> str:
    url = re.escape(url)
    text = re.sub(rf"\n?{re.escape(_SECTION)}\nconstraint = {url}\n\Z", "", text)
    text = re.sub(rf"\nconstraint = {url}(?=\n?\Z|\n[^ \t])", "", text)
    return re.sub(rf"(\n[ \t]+)?{url}", "", text)


def _constraints_in_force() -> list[str]:
    """pip takes an option from one place alone, so ours would hide those of its other sections and files."""
    listing = subprocess.run([sys.executable, "-m", "pip", "config", "list"], capture_output=True, text=True).stdout
    for section in "install", "global":
        if found := re.search(rf"^{section}\.constraint=(.*)", listing, re.MULTILINE):
            return str(ast.literal_eval(found[1])).split()
    return []


# ---- The two commands


def install() -> None:
    environment = _Environment()
    _refuse_another_torch(environment)
    before = _without_constraint(environment.read_settings(), environment.url)
    has_its_own = _parsed(before, environment.settings).has_option("install", "constraint")
    settings = _with_constraint(before, environment.url)
    if environment.url not in _parsed(settings, environment.settings).get("install", "constraint", fallback=""):
        raise Refusal(f"a constraint can't be added to {environment.settings}; start its lines with no indent")

    _uninstall(environment)
    hidden = [] if has_its_own else _constraints_in_force()
    for name, text in _distribution().items():
        (environment.packages / name).parent.mkdir(exist_ok=True)
        (environment.packages / name).write_bytes(text.encode())  # as RECORD describes it, whatever ends a line here
    includes = "".join(f"-c {name if '://' in name else Path(name).absolute().as_uri()}\n" for name in hidden)
    environment.constraints.write_text(f"{_HEADER}torch=={__version__}\n{includes}")
    environment.settings.write_text(settings)

    for name in *(f"{name}/__init__.py" for name in _as_torch.ALIASES), f"torch-{__version__}.dist-info":
        print(f"wrote {environment.packages / name}")
    print(f"wrote {environment.constraints}")
    print(f"added that constraint to {environment.settings}")
    print(f"In this environment `import torch` now gives Rushlight, and pip keeps it as torch {__version__}.")
    print("To undo this, run `python -m rushlight --uninstall-as-torch`.")
    if os.environ.get("PIP_CONSTRAINT") or os.environ.get("PIP_CONFIG_FILE") == os.devnull:
        advice = f"pip's environment variables override its settings here: add {environment.url} to PIP_CONSTRAINT"
        print(f"rushlight: {advice}", file=sys.stderr)


def _uninstall(environment: _Environment) -> list[str]:
    """What it did, in words."""
    done = []
    before = environment.read_settings()
    after = _without_constraint(before, environment.url)
    if after != before:
        if after:
            environment.settings.write_text(after)
        else:
            environment.settings.unlink()
        done.append(f"removed the constraint from {environment.settings}")
    if environment.constraints.exists():
        environment.constraints.unlink()
        done.append(f"removed {environment.constraints}")
    return done + [f"removed {path}" for path in _remove_distribution(environment)]


def uninstall() -> None:
    print("\n".join(_uninstall(_Environment())) or "Rushlight is not installed as torch in this environment.")
