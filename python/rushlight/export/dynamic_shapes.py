"""Dim, and reading export's dynamic_shapes."""

from __future__ import annotations

import enum
import itertools
from typing import Any

from .._C import Tensor

__all__ = ["AdditionalInputs", "Dim", "ShapesCollection", "dims"]

_UNBOUNDED = 2**63 - 1


class _Hint(enum.Enum):
    AUTO = "it may vary as far as the model allows"
    DYNAMIC = "the same, but it is an error if the model pins it"
    STATIC = "it is fixed"


class Dim:
    """A size that may differ from run to run. `2 * dim + 1` is a size that follows it."""

    AUTO, DYNAMIC, STATIC = _Hint.AUTO, _Hint.DYNAMIC, _Hint.STATIC

    def __init__(self, name: str, *, min: int | None = None, max: int | None = None) -> None:
        self.__name__, self.min, self.max = name, min or 0, _UNBOUNDED if max is None else max
        self._root, self._scale, self._offset = self, 1, 0
        if not name.isidentifier() or not 0 <= self.min < self.max:
            raise ValueError(f"Dim: needs an identifier and 0 <= min < max, not {name!r}, {min} and {max}")

    def _derived(self, scale: Any, offset: Any) -> Dim:
        if type(scale) is not int or type(offset) is not int or scale <= 0:
            raise NotImplementedError(
                f"Dim: {self.__name__} can only be multiplied by a positive int, or have one added"
            )
        dim = Dim(self._root.__name__)
        dim._root, dim._scale, dim._offset = self._root, self._scale * scale, self._offset * scale + offset
        return dim

    def __add__(self, other: int) -> Dim:
        return self._derived(1, other)

    def __sub__(self, other: int) -> Dim:
        return self._derived(1, -other)

    def __mul__(self, other: int) -> Dim:
        return self._derived(other, 0)

    __radd__, __rmul__ = __add__, __mul__

    def __repr__(self) -> str:
        return f"Dim({self.__name__!r}, min={self.min}{'' if self.max == _UNBOUNDED else f', max={self.max}'})"


def dims(*names: str, min: int | None = None, max: int | None = None) -> tuple[Dim, ...]:
    """A Dim for each name, all with the same bounds."""
    return tuple(Dim(name, min=min, max=max) for name in names)


class ShapesCollection:
    """dynamic_shapes by the example's tensors, wherever they are among the arguments: `shapes[x] = {0: batch}`."""

    def __init__(self) -> None:
        self._entries: dict[int, tuple[Tensor, Any]] = {}

    def __setitem__(self, t: Tensor, shape: Any) -> None:
        if not isinstance(t, Tensor):
            raise TypeError(f"ShapesCollection: a key must be a tensor, not {type(t).__name__}")
        if self._entries.setdefault(id(t), (t, shape))[1] != shape:
            raise ValueError(f"ShapesCollection: this tensor already has the shape {self[t]}, so it can't get {shape}")

    def __getitem__(self, t: Tensor) -> Any:
        return self._entries.setdefault(id(t), (t, {}))[1]

    def __len__(self) -> int:
        return len(self._entries)

    def _spec_of(self, leaf: Any) -> Any:
        return self._entries.get(id(leaf), (None, None))[1]


class AdditionalInputs:
    """dynamic_shapes by further examples: a size or an int is free if it differs among them and export's own."""

    def __init__(self) -> None:
        self._examples: list[tuple[tuple[Any, ...], dict[str, Any]]] = []

    def add(self, args: tuple[Any, ...], kwargs: dict[str, Any] | None = None) -> None:
        """One more call that the Program must take."""
        if not isinstance(args, tuple) or not isinstance(kwargs or {}, dict):
            raise TypeError("AdditionalInputs.add: args must be a tuple, and kwargs a dict")
        self._examples.append((args, kwargs or {}))


def _where_they_differ(first: Any, *others: Any) -> Any:
    """The spec for one leaf of some examples."""
    if isinstance(first, Tensor):
        if any(not isinstance(other, Tensor) or other.ndim != first.ndim for other in others):
            raise RuntimeError("export: the additional inputs have a tensor of another rank")
        return {d: Dim.DYNAMIC for d, size in enumerate(first.shape) if any(t.shape[d] != size for t in others)}
    return None if all(other == first for other in others) else Dim.DYNAMIC


def _is_free(spec: Any) -> bool:
    return isinstance(spec, Dim) or spec is _Hint.AUTO or spec is _Hint.DYNAMIC


class _FreeSizes:
    """The dims of one export, and for each input the rules of its free sizes: (dimension, dim, scale, offset).

    A free integer has one rule, as if it were a shape of one dimension.
    """

    def __init__(self) -> None:
        self.dims: list[tuple[str, int, int]] = []
        self.hints: list[_Hint | None] = []
        self.examples: list[int] = []

    def _index(self, dim: Dim, hint: _Hint | None, size: int, where: str) -> int:
        root = dim._root
        value, rest = divmod(size - dim._offset, dim._scale)
        bounds = root.__name__, root.min, root.max
        if bounds not in self.dims:
            self.dims.append(bounds), self.hints.append(hint), self.examples.append(value)  # type: ignore[func-returns-value]
        index = self.dims.index(bounds)
        if rest or value != self.examples[index] or not root.min <= value <= root.max:
            raise RuntimeError(f"export: {where} is {size}, which does not fit {root} or its other uses")
        return index

    def _rule_of_integer(self, name: str, value: int, dim: Dim | _Hint) -> tuple[int, int, int, int]:
        hint = dim if isinstance(dim, _Hint) else None
        if not isinstance(dim, Dim):
            dim = Dim(f"s{len(self.dims)}")
            dim.min = -_UNBOUNDED
        return 0, self._index(dim, hint, value, name), dim._scale, dim._offset

    def rules(self, name: str, t: Tensor | int, spec: Any) -> tuple[tuple[int, int, int, int], ...]:
        if not isinstance(t, Tensor):
            return (self._rule_of_integer(name, t, spec),)
        if isinstance(spec, (tuple, list)) and len(spec) == t.ndim:
            spec = dict(enumerate(spec))
        if not isinstance(spec or {}, dict) or not all(
            isinstance(d, int) and -t.ndim <= d < t.ndim for d in spec or ()
        ):
            raise RuntimeError(f"export: dynamic_shapes has {spec!r} for {name}, which has {t.ndim} dimensions")
        found = []
        for d, dim in (spec or {}).items():
            where, hint = f"{name}.shape[{d % t.ndim}]", dim if isinstance(dim, _Hint) else None
            if hint in (_Hint.AUTO, _Hint.DYNAMIC):
                dim = Dim(f"s{len(self.dims)}")
            if isinstance(dim, Dim):
                found.append((d % t.ndim, self._index(dim, hint, t.shape[d], where), dim._scale, dim._offset))
            elif dim not in (None, _Hint.STATIC, t.shape[d]):
                raise RuntimeError(f"export: dynamic_shapes has {dim!r} for {where}, which is {t.shape[d]}")
        return tuple(found)

    def _moving_with(self, index: int) -> list[int]:
        """Unnamed dims of one size move together."""
        example, hint = self.examples[index], self.hints[index]
        return [i for i, size in enumerate(self.examples) if i == index or (hint and self.hints[i] and size == example)]

    def sets_of_ones(self) -> list[tuple[int, ...]]:
        """Dims that may be 1 at once, and are larger in the example: each group, each two, and then a pair's halves."""
        may_be_one = [i for i, (_, least, _) in enumerate(self.dims) if 0 <= least <= 1 < self.examples[i]]
        groups = sorted({tuple(self._moving_with(i)) for i in may_be_one}, key=lambda group: (len(group), group))
        halves = [(i,) for group in groups if len(group) == 2 for i in group]
        return [*groups, *(a + b for a, b in itertools.combinations(groups[:4], 2)), *halves]

    def trials(self, index: int) -> list[dict[int, int]]:
        """Other values for a dim. As in PyTorch, 0 and 1 may be special."""
        (_, least, most), example, together = self.dims[index], self.examples[index], self._moving_with(index)
        sizes = {example + 1, example - 1, 2 * example + 1, max(least, 2), most if most <= 4096 else example}
        if self.hints[index] is _Hint.DYNAMIC:  # one other value will do, and the model may take only multiples
            sizes |= {2 * example, example // 2}
        return [
            dict.fromkeys(together, size) for size in sorted(sizes) if max(least, 2) <= size <= most and size != example
        ]
