"""meta["val"]: for each node a fake tensor or a number, whose sizes are symbols wherever they vary.

Ops have no symbolic shape rules, so the graph is surveyed at several values of each dim, and with several made-up data.
A size is then a series, of its value in each survey that reached it, and is named for what that series follows. These
labels are for readers and passes; no run of a Program rests on one.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from .. import _C, random
from .._C import Tensor
from .._capture.symbols import Symbol, label_for
from .._subclasses.fake_tensor import FakeTensor, FakeTensorMode
from ..fx import GraphModule, Node
from ..fx._source import COMPARISONS, INFIX
from ..fx.passes.shape_prop import _extract_tensor_metadata
from ._recorded import INPUT, Recorded, Slot
from ._survey import MADE_UP, Layout, Survey

_Series = tuple[Any, ...]  # None where a survey did not reach it
_LARGE = 1031  # a size beyond the usual bounds of a slice


class Inputs(NamedTuple):
    """What the graph's placeholders are."""

    recorded: Recorded
    slots: dict[Node, Slot]
    fixed: dict[Node, Any]
    examples: list[Any] | None

    def _example_of(self, slot: Slot) -> Any:
        if slot.kind != INPUT or self.examples is None:
            return slot.tensor
        return next(value for other, value in zip(self.recorded.inputs, self.examples, strict=True) if other is slot)

    def on_meta(self, node: Node, dims: dict[int, int]) -> Any:
        if node in self.fixed:
            return self.fixed[node]
        slot, example = self.slots[node], self._example_of(self.slots[node])
        if not isinstance(example, Tensor) or example.is_contiguous() or list(example.shape) != slot.sizes(dims):
            return slot.on_meta(dims)
        return example.detach().to("meta").requires_grad_(slot.requires_grad)

    def copy(self, node: Node) -> Any:
        if node in self.fixed:
            return self.fixed[node]
        slot, example = self.slots[node], self._example_of(self.slots[node])
        if slot.dtype is None:
            return slot.shape[0]
        example = _C.ones(slot.shape, dtype=slot.dtype) if example is None else example.detach().clone()
        return example.requires_grad_(slot.requires_grad)


class SizedFake(FakeTensor):
    """A fake tensor with symbols among its sizes. Its strides, and whatever an op makes of it, are the example's."""

    _sizes: _C.Size

    @property
    def shape(self) -> Any:
        return self._sizes

    def size(self, dim: int | None = None) -> Any:
        return self._sizes if dim is None else self._sizes[dim]

    def numel(self) -> Any:
        return math.prod(self._sizes)

    def __repr__(self) -> str:
        return f"FakeTensor(..., size={tuple(self._sizes)}, dtype={self.dtype})"


def _other_dims(recorded: Recorded) -> Iterator[dict[int, int]]:
    """Each dim moves alone, and together with those that it may have to equal; at the end all move at once."""
    examples = recorded.example_dims()

    def within_bounds(sizes: dict[int, int]) -> dict[int, int]:
        return {dim: min(max(size, recorded.dims[dim][1]), recorded.dims[dim][2]) for dim, size in sizes.items()}

    groups = {tuple(other for other in examples if examples[other] == size) for size in examples.values()}
    for group in sorted(groups | {(dim,) for dim in examples}):
        size = examples[group[0]]
        for other in size + 1, 2 if size > 2 else 2 * size + 3, 2 * size + _LARGE:
            yield within_bounds(dict.fromkeys(group, other))
    if len(groups) > 1:
        yield within_bounds({dim: 3 * size + 1 for dim, size in examples.items()})


def _agree(a: _Series, b: _Series) -> bool:
    """Wherever `a` is known."""
    return all(x is None or x == y for x, y in zip(a, b, strict=True))


def _sum_of(terms: list[tuple[int, str]], constant: int) -> str:
    parts = [name if scale == 1 else f"{scale}*{name}" for scale, name in terms] + [str(constant)] * bool(constant)
    return " + ".join(parts).replace("+ -", "- ")


class _Labeller:
    def __init__(self, inputs: Inputs, surveys: list[tuple[dict[int, int], Survey]], sources: list[Node]) -> None:
        examples = inputs.recorded.example_dims()
        self.surveys = [survey for _, survey in surveys]
        self.dims = {
            inputs.recorded.dims[dim][0]: tuple(dims.get(dim, size) for dims, _ in surveys)
            for dim, size in examples.items()
        }
        self.sources = sources
        self.by_data = set(sources)
        self.symbols: dict[Node, list[tuple[_Series, Symbol]]] = {}
        self.named: dict[_Series, str] = {}
        self.numbers = itertools.count()
        self.mode = FakeTensorMode()

    def _formula(self, series: _Series) -> str | None:
        """A sum of multiples of dims, or a multiple of a product of them, if the series is one."""
        known = [i for i, size in enumerate(series) if size is not None]
        base = known[0]
        slopes: dict[str, int] = {}
        moves = [([name for name, sizes in self.dims.items() if sizes[i] != sizes[base]], i) for i in known[1:]]
        for moved, i in sorted(moves, key=lambda move: len(move[0])):
            if moved and series[i] != series[base] and not slopes.keys() & set(moved):
                step = self.dims[moved[0]][i] - self.dims[moved[0]][base]
                slopes[moved[0]] = (series[i] - series[base]) // step
        sums = [sum(scale * self.dims[name][i] for name, scale in slopes.items()) for i in range(len(series))]
        if slopes and _agree(series, tuple(total + series[base] - sums[base] for total in sums)):
            return _sum_of([(scale, name) for name, scale in slopes.items()], series[base] - sums[base])
        for names in (list(slopes), list(slopes) * 2) if slopes else ():
            products = [math.prod(self.dims[name][i] for name in names) for i in range(len(series))]
            scale = series[base] // (products[base] or 1)
            if _agree(series, tuple(scale * product for product in products)):
                return _sum_of([(scale, "*".join(names))], 0)
        return None

    def _expression(self, node: Node) -> str | None:
        """Of arithmetic that has a symbol among its operands."""
        operands = [arg.meta.get("val") if isinstance(arg, Node) else arg for arg in node.args]
        if not all(isinstance(value, int | float | Symbol) for value in operands):
            return None
        if not any(isinstance(value, Symbol) for value in operands):
            return None
        sign = (INFIX | COMPARISONS).get(node.target)
        return f"({operands[0]} {sign} {operands[1]})" if sign else f"{node.target.__name__}({str(operands)[1:-1]})"

    def _fresh_name(self, node: Node) -> str:
        names = (f"{'u' if node in self.by_data else 's'}{number}" for number in self.numbers)
        return next(name for name in names if name not in self.dims)

    def _number(self, node: Node, series: _Series, is_size: bool) -> Any:
        known = [value for value in series if value is not None]
        name = None if is_size else self._expression(node)
        if type(known[0]) is int:
            for other, symbol in (pair for read in node._input_nodes for pair in self.symbols.get(read, ())):
                if _agree(series, other) and (name is None or len(set(known)) > 1):
                    self.symbols.setdefault(node, []).append((other, symbol))
                    return symbol
            name = self._formula(series) or name
        is_sure = node not in self.by_data or (len(known) > 1 and (is_size or node not in self.sources))
        if name is None and len(set(known)) == 1 and is_sure:
            return known[0]
        if name is None and node not in self.by_data:
            name = self.named.get(series)
        symbol = label_for(known[0], name or self._fresh_name(node))
        self.named.setdefault(series, str(symbol))
        self.symbols.setdefault(node, []).append((series, symbol))
        return symbol

    def _value(self, node: Node, layouts: list[Any], with_symbols: bool) -> Any:
        first = next((layout for layout in layouts if layout is not None), None)
        if isinstance(first, list):
            parts = [layout if layout and len(layout) == len(first) else [None] * len(first) for layout in layouts]
            return tuple(self._value(node, list(part), with_symbols) for part in zip(*parts, strict=True))
        if not isinstance(first, Layout):
            is_number = with_symbols and isinstance(first, int | float)
            return self._number(node, tuple(layouts), False) if is_number else first
        meta = _C.empty_strided(first.shape, first.strides, dtype=first.dtype, device="meta")
        if not with_symbols:
            return meta
        shapes = [layout.shape if layout and len(layout.shape) == meta.ndim else None for layout in layouts]
        sizes = [self._number(node, tuple(shape and shape[d] for shape in shapes), True) for d in range(meta.ndim)]
        return _fake(self.mode, meta, sizes).requires_grad_(first.requires_grad)

    def label(self, module: GraphModule, with_symbols: bool) -> None:
        for node in module.graph.nodes:
            if not self.by_data.isdisjoint(node._input_nodes):
                self.by_data.add(node)
            for body in (getattr(module, read.target) for read in node._input_nodes if read.op == "get_attr"):
                for placeholder in body.graph.find_nodes(op="placeholder"):
                    if node in self.by_data:
                        self.by_data.add(placeholder)
                self.label(body, with_symbols)
                if not self.by_data.isdisjoint(body.graph.nodes):
                    self.by_data.add(node)
            if any(node in survey.layouts for survey in self.surveys):
                node.meta["val"] = self._value(node, [s.layouts.get(node) for s in self.surveys], with_symbols)
            if with_symbols and isinstance(node.meta.get("val"), Tensor):
                node.meta["tensor_meta"] = _extract_tensor_metadata(node.meta["val"])


def _fake(mode: FakeTensorMode, meta: Tensor, sizes: list[Any]) -> Tensor:
    fake: Any = FakeTensor(mode, meta, _C.device("cpu"))
    if any(isinstance(size, Symbol) for size in sizes):
        fake.__class__ = SizedFake
        fake._sizes = _C.Size(sizes)
    return fake


@_C.inference_mode(False)
def label(module: GraphModule, inputs: Inputs, with_symbols: bool) -> None:
    """Without symbols, a tensor's label is only a meta tensor of the example's layout."""
    placeholders = module.graph.find_nodes(op="placeholder")
    sources: list[Node] = []
    surveys: list[tuple[dict[int, int], Survey]] = []

    def run(dims: dict[int, int], variant: int) -> Survey:
        survey = Survey(sources, not surveys, variant)
        survey.run(module, [inputs.on_meta(node, dims) for node in placeholders])
        surveys.append((dims, survey))
        return survey

    stream = random.get_rng_state()
    try:
        if not run({}, 0).is_complete:
            surveys.append(({}, Survey(sources, False, None)))
            surveys[-1][1].run(module, list(map(inputs.copy, placeholders)))
        for variant in range(1, len(MADE_UP)) if with_symbols and sources else ():
            run({}, variant)
        for dims in _other_dims(inputs.recorded) if with_symbols else ():
            run(dims, 0)
    finally:
        random.set_rng_state(stream)
    _Labeller(inputs, surveys, sources).label(module, with_symbols)
