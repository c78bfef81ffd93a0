"""Turning a graph of a Program's own calls into one of ATen's operators. It needs each node's dtype and rank."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

from .. import _C, _ops
from .._aten import ours, overloads
from ..fx import GraphModule, Node

aten: Any = _ops.find_namespace("aten")

_AT, _SLICE, _NEW_AXIS, _ELLIPSIS, _PICK = range(5)  # rush_key_kind
_END = 2**63 - 1


def name_of(target: Any) -> str:
    """What a node that calls it is named."""
    return target._opname if isinstance(target, _ops.OpOverload) else target.__name__


class Op:
    """One of our ops, called with a value for each parameter. It is a node's target until that has been spelled."""

    __name__ = "_op"

    def __init__(self, c_name: str, is_in_place: bool) -> None:
        self.c_name, self.is_in_place = c_name, is_in_place
        self.op = ours.find(c_name)
        self.returns_sequence = self.op.results is None or len(self.op.results) > 1

    def __call__(self, *values: Any, **out: Any) -> Any:
        named = {parameter.name: value for parameter, value in zip(self.op.parameters, values, strict=True)}
        return ours.function(self.c_name, self.is_in_place)(**named, **out)


def key_of(options: Sequence[Any], tensors: Sequence[Any]) -> tuple[Any, ...]:
    """Python's key for that of a getitem or a setitem, which is four options for each item."""
    picks = iter(tensors)
    items = []
    for kind, start, stop, step in zip(*[iter(options)] * 4, strict=True):
        others = {_AT: start, _SLICE: slice(start, stop, step), _NEW_AXIS: None, _ELLIPSIS: ...}
        items.append(next(picks) if kind == _PICK else others[kind])
    return tuple(items)


class _Rewriter:
    """Puts calls in the place of one node."""

    def __init__(self, node: Node) -> None:
        self.node = node

    def call(self, target: Any, /, *args: Any, **kwargs: Any) -> Node:
        with self.node.graph.inserting_before(self.node):
            new = self.node.graph.call_function(target, args, kwargs, name=name_of(target))
        new.meta = {key: value for key, value in self.node.meta.items() if key != "val"}
        return new

    def finish(self, result: Node) -> None:
        if "val" in self.node.meta:
            result.meta["val"] = self.node.meta["val"]
        self.node.replace_all_uses_with(result)
        self.node.graph.erase_node(self.node)

    # ---- Ops

    def op(self) -> Node:
        op, out = self.node.target, self.node.kwargs.get("out")
        spell = overloads.spell if _is_surveyed(self.node) else overloads.own_call
        overload, args, kwargs = spell(op.c_name, list(self.node.args), op.is_in_place)
        if out is None and _is_surveyed(self.node) and len(args) == 2 and _tensor_in(args[0]) is None:
            return self._with_a_number_first(overload, args, kwargs)
        if out is None:
            return self.call(overload, *args, **kwargs)
        if form := overload._out_form:
            return self.call(form, *args, **kwargs, **{form._schema.arguments[-1].name: out})
        return self.call(aten.copy_.default, out, self.call(overload, *args, **kwargs))

    def _with_a_number_first(self, overload: Any, args: Any, kwargs: Any) -> Node:
        """ATen's arithmetic accepts that, but a pass expects a tensor there."""
        number, other = args
        if _tensor_in(other) is None or not overload._schema.takes_numbers or overload.namespace != "aten":
            return self.call(overload, *args, **kwargs)
        if overload in (aten.add.Tensor, aten.mul.Tensor) and not kwargs:
            return self.call(overload, other, number)
        if overload is aten.sub.Tensor:
            return self.call(aten.rsub.Scalar, other, number, *kwargs.values())
        dtype = _C.result_type(number.meta["val"] if isinstance(number, Node) else number, other.meta["val"])
        return self.call(overload, self.call(aten.scalar_tensor.default, number, dtype=dtype), other, **kwargs)

    # ---- Keys, as src/ops/indexing/subscript.c applies them: integers, slices and new axes first, and then tensors

    def _select(self, t: Node, key: Sequence[Any]) -> tuple[Node, list[Any], int]:
        """The view, the indices into it, and the rank of what they pick."""
        rank = t.meta["val"].ndim
        spare = rank - sum(map(_dims_used, key))
        indices: list[Any] = []
        dim = picked_rank = 0
        for item in key:
            example = _tensor_in(item)
            if item is ...:
                indices += [None] * spare
                dim, spare = dim + spare, 0
            elif item is None or isinstance(item, slice):
                if item is None:
                    t, rank = self.call(aten.unsqueeze.default, t, dim), rank + 1
                elif item != slice(None, None, 1):
                    bounds = 0 if item.start is None else item.start, _END if item.stop is None else item.stop
                    t = self.call(aten.slice.Tensor, t, dim, *bounds, *(() if item.step == 1 else (item.step,)))
                indices.append(None)
                dim += 1
            elif example is None or not (example.ndim or _is_mask(example)):
                position = item if example is None else self.call(aten.item.default, item)
                t, rank = self.call(aten.select.int, t, dim, position), rank - 1
            else:
                if not example.ndim:
                    t, item = self.call(aten.unsqueeze.default, t, dim), self.call(aten.unsqueeze.default, item, 0)
                    rank += 1
                used = _dims_used(item) if example.ndim else 1
                indices.append(item)
                picked_rank = max(picked_rank, 1 if _is_mask(example) else example.ndim)
                dim, rank = dim + used, rank - used
        while indices and indices[-1] is None:
            indices.pop()
        return t, indices, rank + picked_rank

    def getitem(self) -> Node:
        t, key = self.node.args
        view, indices, _ = self._select(t, key)
        if indices:
            return self.call(aten.index.Tensor, view, indices)
        return self.call(aten.alias.default, t) if view is t else view

    def setitem(self) -> Node:
        t, key, value = self.node.args
        view, indices, rank = self._select(t, key)
        example, dtype = _tensor_in(value), t.meta["val"].dtype
        if example is None and not indices:
            return self.call(aten.fill_.Scalar, view, value)
        if example is None:
            value = self.call(aten.scalar_tensor.default, value, dtype=dtype)
        elif example.ndim > rank:  # as in NumPy, it may have extra leading dimensions of size 1
            value = self.call(aten.squeeze.dims, value, list(range(example.ndim - rank)))
        if indices and example is not None and example.dtype != dtype:
            value = self.call(aten._to_copy.default, value, dtype=dtype)
        if indices:
            return self.call(aten.index_put_.default, view, indices, value)
        return self.call(aten.copy_.default, view, value)


def _is_surveyed(node: Node) -> bool:
    return all("val" in read.meta for read in node.all_input_nodes)


def _tensor_in(item: Any) -> Any:
    """The example of a node that is a tensor, or None."""
    example = item.meta["val"] if isinstance(item, Node) else None
    return example if isinstance(example, _C.Tensor) else None


def _is_mask(example: _C.Tensor) -> bool:
    return example.dtype in (_C.bool, _C.uint8)


def _dims_used(item: Any) -> int:
    example = _tensor_in(item)
    return example.ndim if example is not None and _is_mask(example) else int(item is not None and item is not ...)


def spell(root: GraphModule) -> None:
    """Where the survey has not reached its inputs, an op stays ours, and a key stays Python's."""
    for module in root.modules():
        assert isinstance(module, GraphModule)
        for node in list(module.graph.nodes):
            rewriter = _Rewriter(node)
            is_keyed = node.target in (operator.getitem, operator.setitem) and isinstance(node.args[1], tuple)
            if isinstance(node.target, Op):
                rewriter.finish(rewriter.op())
            elif is_keyed and _is_surveyed(node):
                rewriter.finish(rewriter.getitem() if node.target is operator.getitem else rewriter.setitem())
        module.recompile()
