"""Building an ONNX graph, node by node.

Rules are written once for all opsets and dtypes. The builder reads each op's schema: it moves an attribute that has
become an input, computes in a wider dtype where the op lacks the given one, and refuses what the opset does not have.
"""

from __future__ import annotations

import copy
import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import onnx

from .. import _C
from .._C import Tensor

_TYPES = {
    **{name: name for name in "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 bfloat16".split()},
    "float32": "float",
    "float64": "double",
}
_NAMES = {getattr(_C, ours): theirs for ours, theirs in _TYPES.items() if hasattr(_C, ours)}
_DTYPES = {f"tensor({name})": dtype for dtype, name in _NAMES.items()}

# Their schemas allow bools or integers under 32 bits, but runtimes have no kernels for most of those.
_NARROW = (_C.bool, _C.int8, _C.uint8, _C.int16)
_WITHOUT_NARROW = frozenset(
    "Add Sub Mul Div Equal Less LessOrEqual Max Min Clip Where Pad TopK ArgMax ArgMin ReduceMax ReduceMin Neg".split()
)

# Applied to constants, these only move numbers, so the result can be stored in their place.
_FOLDS: dict[str, Callable[..., Tensor]] = {
    "Transpose": lambda t, perm: t.permute(perm),
    "Unsqueeze": lambda t, axes: functools.reduce(Tensor.unsqueeze, axes, t),
    "Slice": lambda t, start, end, axis: t[(slice(None),) * int(axis) + (slice(int(start), int(end)),)],
    "Concat": lambda *parts, axis: _C.cat(parts, axis),
}


class Inexpressible(Exception):
    """Why a call has no ONNX form."""


@dataclasses.dataclass(frozen=True, eq=False)
class Value:
    """A tensor of the graph. A rule's arguments have a shape, of ints and symbols; what the rule makes has none."""

    name: str
    dtype: Any
    shape: Any = None
    is_number: bool = False  # it stands for a Python number, which hardly takes part in type promotion
    is_fixed: bool = False  # no free size reaches it. Otherwise, an int in its shape is only what export has seen
    data: Tensor | None = None  # if it is a constant that may be folded

    @property
    def rank(self) -> int:
        return len(self.shape)


def type_of(dtype: Any) -> int:
    if dtype not in _NAMES:
        raise Inexpressible(f"ONNX can't compute in {dtype}")
    return int(getattr(onnx.TensorProto, _NAMES[dtype].upper()))


def bytes_of(t: Tensor) -> memoryview:
    flat = t.detach().resolve_neg().contiguous().view(-1)
    return memoryview(flat.as_strided([flat.numel()], [1]).view(_C.uint8).numpy())


def declared(name: str, dtype: Any, shape: Sequence[int | str | None] | None = None) -> Any:
    return onnx.helper.make_tensor_value_info(name, type_of(dtype), shape)


@functools.cache
def _schema(op: str, opset: int) -> tuple[Any, dict[str, list[Any]]]:
    """With the dtypes that each of its type variables may be."""
    if not onnx.defs.has(op, opset):
        raise Inexpressible(f"it needs {op}, which opset {opset} lacks")
    schema = onnx.defs.get_schema(op, opset)
    allowed = {name: [dtype] for name, dtype in _DTYPES.items()}
    for variable in schema.type_constraints:
        dtypes = [_DTYPES[name] for name in variable.allowed_type_strs if name in _DTYPES]
        allowed[variable.type_param_str] = [
            t for t in dtypes if op not in _WITHOUT_NARROW or t not in _NARROW
        ] or dtypes
    return schema, allowed


def _holding(dtype: Any, allowed: list[Any], op: str) -> Any:
    """The narrowest of the allowed dtypes that holds every value of this one."""
    wider = [_C.float32] if dtype in (_C.float16, _C.bfloat16) else []
    wider += [_C.int32, _C.int64, _C.float32] if dtype in _NARROW else []
    wider += [_C.int64, _C.float64] if dtype is _C.int32 else []
    for candidate in dtype, *wider:
        if candidate in allowed:
            return candidate
    raise Inexpressible(f"{op} does not take {dtype} in this opset")


def reads(node: Any) -> Iterable[str]:
    yield from node.input
    for attribute in node.attribute:
        for inner in attribute.g.node:
            yield from reads(inner)


class Builder:
    """One graph. A body's builder sees the values around it, and shares the names and the stored tensors."""

    def __init__(self, opset: int, reserved: Iterable[str]) -> None:
        self.opset = opset
        self.tensors: dict[str, Tensor] = {}
        self.nodes: list[Any] = []
        self.dtype: Any = None  # of the first result of the call at hand
        self._taken = set(reserved)
        self._numbers = itertools.count()
        self._known: dict[Any, Any] = {}  # the results of each node so far
        self._checks: list[str] = []

    def body(self) -> Builder:
        inner = copy.copy(self)
        inner.nodes, inner._known, inner._checks = [], dict(self._known), []
        return inner

    def fresh(self, stem: str) -> str:
        name = stem
        while name in self._taken:
            name = f"{stem}_{next(self._numbers)}"
        self._taken.add(name)
        return name

    # ---- Values

    def stored(self, t: Tensor, stem: str, may_fold: bool = True) -> Value:
        type_of(t.dtype)
        name = self.fresh(stem)
        self.tensors[name] = t.detach()
        return Value(name, t.dtype, tuple(t.shape), is_fixed=True, data=self.tensors[name] if may_fold else None)

    def cast(self, x: Any, dtype: Any) -> Value:
        """A value, a number or a list of numbers, as a value of that dtype."""
        if isinstance(x, Value):
            if x.dtype == dtype:
                return x
            (y,) = self.emit("Cast", [x], [dtype], to=type_of(dtype))
            return dataclasses.replace(x, name=y.name, dtype=dtype, data=None)
        if isinstance(x, list | tuple) and any(isinstance(item, Value) for item in x):
            parts = [self.op("Unsqueeze", self.cast(item, dtype), axes=[0]) for item in x]
            return parts[0] if len(parts) == 1 else self.op("Concat", *parts, axis=0)
        key = repr(x), dtype
        if key not in self._known:
            is_float = dtype.is_floating_point or isinstance(x, float)
            exact = _C.tensor(x, dtype=_C.float64 if is_float else _C.int64, device="cpu")
            self._known[key] = self.stored(exact.to(dtype), "constant")
        return self._known[key]

    def size(self, x: Value, dim: int) -> Any:
        """An int where that is certain, and otherwise a value."""
        if x.is_fixed:
            return x.shape[dim]
        return self.op("Gather", self.op("Shape", x), self.cast(dim % x.rank, _C.int64))

    def sizes(self, x: Value) -> list[Any]:
        return [self.size(x, d) for d in range(x.rank)]

    def check(self, truth: Value, meaning: str) -> None:
        """ONNX has no assertion. This node reads out of bounds unless the truth holds, and its name says why."""
        index = self.cast(self.op("Not", self.cast(truth, _C.bool)), _C.int64)
        (result,) = self.emit("Gather", [self.cast([0], _C.int64), index], [_C.int64])
        if result.name not in self._checks and result.name in self.nodes[-1].output:
            self.nodes[-1].name = self.fresh(meaning)
            self._checks.append(result.name)

    # ---- Nodes

    def emit(self, op: str, inputs: Sequence[Value | None], dtypes: Sequence[Any], **attributes: Any) -> list[Value]:
        """A node as it is given, unless there is one like it already."""
        names = [x.name if x else "" for x in inputs]
        while names and not names[-1]:
            names.pop()
        is_unique = op.startswith("Random") or any(isinstance(a, onnx.GraphProto) for a in attributes.values())
        key = object() if is_unique else (op, *names, len(dtypes), repr(attributes))
        if key not in self._known:
            results = [Value(self.fresh(op.lower()), dtype) for dtype in dtypes]
            name = self.fresh(f"node_{op}")
            self.nodes.append(onnx.helper.make_node(op, names, [y.name for y in results], name, **attributes))
            self._known[key] = results
        return list(self._known[key])

    def _operands(self, inputs: Sequence[Any], variables: Sequence[str]) -> list[Any]:
        """A number or a list gets the dtype of a value that has its type variable, or else int64."""
        bound = {variable: x.dtype for variable, x in zip(variables, inputs, strict=True) if isinstance(x, Value)}
        return [
            x if x is None or isinstance(x, Value) else self.cast(x, bound.get(variable, _C.int64))
            for variable, x in zip(variables, inputs, strict=True)
        ]

    def _folded(self, op: str, inputs: Sequence[Any], attributes: dict[str, Any]) -> Value | None:
        if op not in _FOLDS or any(x is None or x.data is None for x in inputs):
            return None
        if op == "Slice" and (len(inputs) != 4 or inputs[1].data.numel() != 1):
            return None
        key = op, *(x.name for x in inputs), repr(attributes)
        if key not in self._known:
            self._known[key] = self.stored(_FOLDS[op](*(x.data for x in inputs), **attributes), inputs[0].name)
        return self._known[key]

    def several(self, count: int, op: str, *inputs: Any, **attributes: Any) -> list[Value]:
        """A node with `count` results. An attribute that is None is left out."""
        schema, allowed = _schema(op, self.opset)
        formal = schema.inputs
        attributes = {name: value for name, value in attributes.items() if value is not None}
        variables = [formal[min(i, len(formal) - 1)].type_str for i in range(len(inputs))]
        given = self._operands(inputs, variables)
        if folded := self._folded(op, given, attributes):
            return [folded]
        for name in [name for name in attributes if name not in schema.attributes]:
            if len(given) >= len(formal) or formal[len(given)].name != name:
                raise Inexpressible(f"it needs {op}'s {name}, which opset {self.opset} lacks")
            variables.append(formal[len(given)].type_str)
            given.append(self.cast(attributes.pop(name), _C.int64))

        own = {variable: x.dtype for variable, x in zip(variables, given, strict=True) if x}
        used = {variable: _holding(dtype, allowed[variable], op) for variable, dtype in own.items()}
        given = [x and self.cast(x, used[variable]) for variable, x in zip(variables, given, strict=True)]
        kinds = [schema.outputs[min(i, len(schema.outputs) - 1)].type_str for i in range(count)]
        results = self.emit(op, given, [used.get(kind) or allowed[kind][0] for kind in kinds], **attributes)
        return [self.cast(y, own.get(kind, y.dtype)) for kind, y in zip(kinds, results, strict=True)]

    def op(self, op: str, *inputs: Any, **attributes: Any) -> Value:
        return self.several(1, op, *inputs, **attributes)[0]

    # ---- The end

    def finish(self, name: str, inputs: Sequence[Any], results: Sequence[Value], outputs: Sequence[Any]) -> Any:
        """A GraphProto without initializers, in which the results have the names of `outputs`."""
        needed, kept = {*self._checks, *(y.name for y in results)}, []
        for node in reversed(self.nodes):
            if not needed.isdisjoint(node.output):
                needed.update(reads(node))
                kept.append(node)
        kept.reverse()
        made, renamed = {name for node in kept for name in node.output}, {}
        for y, output in zip(results, outputs, strict=True):
            if y.name in made and y.name not in renamed:
                renamed[y.name] = output.name
            else:
                kept.append(onnx.helper.make_node("Identity", [y.name], [output.name], self.fresh("node_Identity")))
        graph = onnx.helper.make_graph(kept, name, inputs, outputs)
        _rename(graph, renamed)
        return graph


def _rename(graph: Any, renamed: dict[str, str]) -> None:
    for node in graph.node:
        for names in node.input, node.output:
            if not renamed.keys().isdisjoint(names):
                names[:] = [renamed.get(name, name) for name in names]
        for attribute in node.attribute:
            _rename(attribute.g, renamed)
