"""The package has no import circles, and the names that were moved to untie them are where pickles look."""

import pickle
import runpy

import pytest

import rushlight as torch


@pytest.fixture(scope="module")
def faults(root):
    return runpy.run_path(str(root / "tools/check_imports.py"))["faults"]


def test_the_package_has_no_circles(faults, root):
    assert list(faults(root / "python/rushlight")) == []


@pytest.mark.parametrize(
    "files",
    [
        {"a.py": "from . import b", "b.py": "def f():\n    import pack.a"},
        {"a/__init__.py": "from . import inner\nvalue = 1", "a/inner.py": "def f():\n    from . import value"},
        {"a/__init__.py": "", "a/x.py": "from .. import b", "a/y.py": "", "b.py": "from .a.y import value"},
        {"a.py": "from . import b", "b.py": "if TYPE_CHECKING:\n    from .a import Kind"},
    ],
    ids=["in a function", "through a package", "between parts", "of types"],
)
def test_a_circle_is_found(faults, tmp_path, files):
    for name, text in {"__init__.py": "", **files}.items():
        path = tmp_path / "pack" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    assert "imports pack.a" in " ".join(faults(tmp_path / "pack"))


@pytest.mark.parametrize(
    "path",
    """storage.TypedStorage storage.UntypedStorage storage._from_bytes storage._typed storage._load_from_bytes
    serialization._get_layout _tensor._unpickle _tensor.nonzero _tensor.lu""".split(),
)
def test_pickles_name_the_same_paths(path):
    module, name = path.split(".")
    value = getattr(getattr(torch, module), name)
    assert pickle.dumps(value, 0).startswith(f"crushlight.{module}\n{name}\n".encode())
