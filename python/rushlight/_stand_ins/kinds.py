"""The ways in which a stand-in can behave."""

from __future__ import annotations

from .. import _values

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, NoReturn

    Refusal = tuple[type[Exception], str]  # what to raise, and why


class Kind:
    effect: str  # what a use does, as --check and the manual put it

    def make(self, name: str, module: str) -> Any:
        """The object for each name of the row in turn. Pickles will look for it in `module`."""
        raise NotImplementedError


class Row:
    """Names of one kind. Where a row has several owners they share its objects, whose home is the first."""

    def __init__(self, owners: str, names: str, kind: Kind) -> None:
        self.owners = owners.split()
        self.names = names.split()
        self.kind = kind
        self._objects: dict[str, Any] | None = None

    def objects(self) -> dict[str, Any]:
        if self._objects is None:
            home = "rushlight" + self.owners[0].removeprefix("torch")
            self._objects = {name: self.kind.make(name, home) for name in self.names}
            for value in filter(callable, self._objects.values()):
                value.__doc__ = f"A stand-in: it {self.kind.effect}."
        return self._objects


def _named(definition: Any, name: str, module: str) -> Any:
    """A function or a class, as if it were defined in `module`. That of a method ends in `.Tensor`."""
    is_method = module == "rushlight.Tensor"
    definition.__module__ = "rushlight" if is_method else module
    definition.__qualname__ = f"Tensor.{name}" if is_method else name
    definition.__name__ = name
    return definition


# ---- Names that raise when they are used


class FailingFunction(Kind):
    def __init__(self, refusal: Refusal) -> None:
        self.error, self.reason = refusal
        self.effect = f"raises, because {self.reason}"

    def make(self, name: str, module: str) -> Any:
        def fail(*arguments: Any, **options: Any) -> NoReturn:
            raise self.error(f"{name}: {self.reason}")

        return _named(fail, name, module)


class FailingClass(FailingFunction):
    """For annotations, isinstance and subclasses: there are no instances. `base` is a name such as "torch.Tensor"."""

    def __init__(self, refusal: Refusal, base: str | None = None, **attributes: Any) -> None:
        super().__init__(refusal)
        self.base = base
        self.attributes = attributes

    def make(self, name: str, module: str) -> Any:
        base = object
        if self.base:
            owner, _, member = self.base.rpartition(".")
            base = getattr(__import__("rushlight" + owner.removeprefix("torch"), fromlist=[member]), member)
        members = {"__module__": module, **self.attributes}
        return type(name, (base,), {"__new__": super().make(name, module), **members})


class NamedDtype(Kind):
    effect = "can be named, but no tensor can have it"

    def __init__(self, itemsize: int, *, is_floating_point: bool = False, is_signed: bool = False) -> None:
        self.facts = itemsize, is_floating_point, is_signed

    def make(self, name: str, module: str) -> Any:
        return _values.dtype(name, *self.facts, is_complex=False)


# ---- Names that can be used, and can't change a result


class Constant(Kind):
    def __init__(self, value: Any) -> None:
        self.value = value
        self.effect = f"is always {value!r}"

    def make(self, name: str, module: str) -> Any:
        return self.value


class Setting(Constant):
    """An attribute for programs to assign."""

    def __init__(self, value: Any) -> None:
        self.value = value
        self.effect = "can be set, to no effect"


class Switch(Kind):
    """A setting behind two functions. Its row names the one that sets it, and then the one that reads it."""

    effect = "sets or reads a switch that has no effect"

    def __init__(self, value: Any) -> None:
        self.value = value
        self.setter: str | None = None

    def make(self, name: str, module: str) -> Any:
        def write(*arguments: Any, **options: Any) -> None:
            self.value = _first(name, arguments, options)

        def read() -> Any:
            return self.value

        self.setter = self.setter or name
        return _named(write if name == self.setter else read, name, module)


class Returns(Kind):
    """A function of any arguments."""

    def __init__(self, value: Any) -> None:
        self.value = value
        self.effect = "does nothing, and returns None" if value is None else f"always returns {value!r}"

    def make(self, name: str, module: str) -> Any:
        value, is_mutable = self.value, isinstance(self.value, (list, dict))

        def answer(*arguments: Any, **options: Any) -> Any:
            return value.copy() if is_mutable else value

        return _named(answer, name, module)


def _first(name: str, arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
    if not arguments and not options:
        raise TypeError(f"{name}: expected an argument")
    return arguments[0] if arguments else next(iter(options.values()))


class ReturnsArgument(Kind):
    """Such as a decorator that leaves its function alone."""

    effect = "returns its first argument"

    def make(self, name: str, module: str) -> Any:
        def unchanged(*arguments: Any, **options: Any) -> Any:
            return _first(name, arguments, options)

        return _named(unchanged, name, module)


class Inert:
    def __init__(self, *arguments: Any, **options: Any) -> None:
        pass


class Block(Inert):
    """A context manager that is also a decorator."""

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        pass

    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        import functools

        @functools.wraps(function)
        def in_block(*arguments: Any, **options: Any) -> Any:
            with self:
                return function(*arguments, **options)

        return in_block


class EmptyClass(Kind):
    """For a class of which libraries make instances in advance."""

    effect = "makes an object that does nothing"
    base: type = Inert

    def make(self, name: str, module: str) -> Any:
        return type(name, (self.base,), {"__module__": module})


class EmptyBlock(EmptyClass):
    effect = "is a `with` block that does nothing"
    base = Block


class NeverRaised(EmptyClass):
    """For `except` and for filters of warnings."""

    effect = "is never raised"

    def __init__(self, base: type[Exception]) -> None:
        self.base = base


class Choices(Kind):
    """An enumeration, of options for something that raises or has no effect."""

    effect = "names options that select nothing"

    def __init__(self, members: str) -> None:
        self.members = members.split()

    def make(self, name: str, module: str) -> Any:
        import enum

        return enum.Enum(name, self.members, module=module)


class EmptyModule(Kind):
    """For a row with no names, whose owners need only to import."""

    effect = "imports, and is empty"


class Written(Kind):
    """One name whose behaviour fits no other kind. `written.py` has its code."""

    def __init__(self, definition: Any, effect: str) -> None:
        self.definition = definition
        self.effect = effect

    def make(self, name: str, module: str) -> Any:
        return _named(self.definition, name, module)
