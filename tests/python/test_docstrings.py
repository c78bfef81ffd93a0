"""help() has something to say about every public class, function, method and property."""

import importlib
import importlib.util
import inspect
import pkgutil

import pytest

import rushlight as torch
from rushlight import _lacking


def public_modules(package):
    yield package.__name__
    for found in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
        if "._" in found.name or found.name.endswith(".tensorboard") and not importlib.util.find_spec("tensorboard"):
            continue
        yield from public_modules(importlib.import_module(found.name)) if found.ispkg else [found.name]


def is_ours(value):
    return (getattr(value, "__module__", None) or "").partition(".")[0] in ("rushlight", "torch")


def is_described(value):
    """An op's docstring has its signatures even if nobody has described it."""
    text = getattr(value, "__func__", value).__doc__
    return bool(text) and not (type(value).__name__ in ("_Function", "_Method") and text.endswith(")\n"))


def is_method_or_property(value):
    is_field = inspect.ismemberdescriptor(value) or isinstance(value, _lacking.Member)
    return hasattr(type(value), "__get__") and not is_field


def undescribed_members(kind):
    """As in help(), a member that overrides another has that one's description."""
    for owner in filter(is_ours, kind.__mro__):
        for name, value in vars(owner).items():
            if not name.startswith("_") and is_method_or_property(value):
                if not any(is_described(vars(base)[name]) for base in owner.__mro__ if name in vars(base)):
                    yield f"{owner.__name__}.{name}"


def undescribed(module):
    for name in getattr(module, "__all__", None) or [*vars(module), *vars(module).get("_LAZY", ())]:
        if not name.startswith("_") and callable(value := getattr(module, name)) and is_ours(value):
            if not is_described(value):
                yield name
            if inspect.isclass(value):
                yield from undescribed_members(value)


@pytest.mark.parametrize("name", list(public_modules(torch)))
def test_public_names_have_docstrings(name):
    assert sorted(set(undescribed(importlib.import_module(name)))) == []


def test_a_missing_docstring_is_found():
    class Layer(torch.nn.Module):
        __module__ = "rushlight.nn"
        size = property(lambda self: 1)

        def forward(self):
            pass

        def grow(self):
            pass

    assert list(undescribed_members(Layer)) == ["Layer.size", "Layer.grow"]


def test_importing_does_not_read_the_descriptions_of_ops(run):
    assert run("rushlight", "-c", "import sys, torch; print('rushlight._op_docs' in sys.modules)") == "False\n"
