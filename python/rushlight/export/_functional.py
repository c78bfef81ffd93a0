"""Running a graph so that it writes nothing: a write gives its tensor a new value, and views are taken anew.

A tensor is a root, or a view of another by one step. A write to a view is undone step by step into a new value for its
root, which keeps its layout, so that later ops alias just as they did. Which results alias is seen in the example.

A no_grad region may be flattened: each tensor that an op in it reads goes through one more step, a detach. So a write
there, like one through `detach()` or `.data`, changes a tensor's values and leaves its history.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

from .. import _C, _ops
from .._C import Tensor
from .._higher_order_ops import operators
from ..fx import GraphModule, Interpreter, Node
from ..fx.node import map_aggregate
from ._inverses import SOURCE, Step, example_shape
from ._replay import Evaluate, Replay

aten: Any = _ops.find_namespace("aten")

_CHANGE_LAYOUT = ("t_", "transpose_", "swapaxes_", "swapdims_", "squeeze_", "unsqueeze_", "as_strided_", "detach_")
_ATTACH = ("get_grad", "set_grad", "retain_grad", "set_data")
_ATTACHED = "run_decompositions can't follow a write to a tensor whose .grad or .data the model also reads or sets"


class _Root:
    def __init__(self) -> None:
        self.writes = 0
        self.twins: list[_Root] = []  # that share its memory in a way that no step describes
        self.is_stale = False  # because a twin was written
        self.is_attached = False  # to another tensor as its grad or data, or the other way round


class _Value:
    """`carries` says whether a gradient may flow through it, unless it is a view that has its parent's history."""

    def __init__(self, tensor: Tensor, carries: bool, parent: _Value | None = None, step: Step | None = None) -> None:
        self.tensor, self.carries, self.parent, self.step = tensor, carries, parent, step
        self.root: _Root = parent.root if parent else _Root()
        self.writes = self.root.writes
        self.frozen: _Value | None = None
        self.is_input = False
        self.children: list[_Value] = []
        if parent:
            parent.children.append(self)

    def has_own_history(self) -> bool:
        return self.step is None or self.step.detaches

    def may_need_grad(self) -> bool:
        if self.parent is None or self.has_own_history():
            return self.carries or self.tensor.requires_grad
        return self.tensor.requires_grad or self.parent.may_need_grad()

    def read(self) -> Tensor:
        if self.root.is_stale:
            raise NotImplementedError(
                "run_decompositions can't follow a write to memory that a branch, a loop, a transform or a custom "
                "function has passed through; return a clone() from it"
            )
        if self.writes != self.root.writes and self.parent and self.step:
            self.tensor, self.writes = self.step.apply(self.parent.read()), self.root.writes
        return self.tensor

    def detached(self) -> _Value:
        if not self.may_need_grad():
            return self
        if self.frozen is None:
            step = Step(aten.detach.default, (SOURCE,), {}, None)
            self.frozen = _Value(step.apply(self.read()), False, self, step)
        return self.frozen

    def write(self, new: Tensor, carries: bool) -> None:
        if self.root.is_attached:
            raise NotImplementedError(_ATTACHED)
        updates = []
        value: _Value | None = self
        while value:
            old, parent = value.read(), value.parent
            if value.has_own_history():
                new = _laid_out_as(old, new)
                updates.append((value, new, carries))
            if parent and value.step and value.step.detaches:
                new = _with_history(new.detach() if carries else new, parent.read() if parent.may_need_grad() else None)
                carries = False
            elif parent and value.step:
                new = value.step.undo(parent.read(), old, new)
            value = parent
        self.root.writes += 1
        for value, new, carries in updates:
            value.tensor, value.writes = new, self.root.writes
            value.carries |= carries
        for twin in self.root.twins:
            twin.is_stale = True


def _laid_out_as(old: Tensor, new: Tensor) -> Tensor:
    shape = example_shape(old)
    is_same = all(a == b for size, a, b in zip(shape, old.stride(), new.stride(), strict=False) if size > 1)
    return new if is_same or shape != example_shape(new) else aten.copy.default(old, new)


def _with_history(values: Tensor, source: Tensor | None) -> Tensor:
    """The same values, whose gradient goes to `source`. Where that is not finite, none does."""
    if source is None:
        return values
    zeros = source - source.detach()
    return values + _C.where(zeros == zeros, zeros, _C.zeros((), dtype=zeros.dtype))


def _values_in(tree: Any) -> list[_Value]:
    found: list[_Value] = []
    map_aggregate(tree, lambda leaf: found.append(leaf) if isinstance(leaf, _Value) else None)
    return found


def _read(tree: Any) -> Any:
    return map_aggregate(tree, lambda leaf: leaf.read() if isinstance(leaf, _Value) else leaf)


def _is_inexact(t: Tensor) -> bool:
    return t.is_floating_point() or t.is_complex()


def _functional_form(op: _ops.OpOverload, values: dict[str, Any]) -> Callable[[dict[str, Any]], Any] | None:
    """What computes, from a call's arguments by name, the value that an in-place or out= call would write."""
    name, first, last = op._opname, op._schema.arguments[0], op._schema.arguments[-1]
    if op.namespace != "aten" or operators.written_arguments(op, values) not in ([first.name], [last.name]):
        return None
    if name == "zero_":
        return lambda own: aten.fill.Scalar(own[first.name], 0)
    if name == "copy_" and not isinstance(values["src"], _Value):
        return lambda own: aten.fill.Scalar(own[first.name], own["src"])
    if name == "pow_":  # its overloads have other names and kinds than pow's
        return lambda own: aten.pow(*own.values())
    form = getattr(op, "_pure_form", None)
    if form is None or form._schema.is_mutable:
        return None

    def call(own: dict[str, Any]) -> Any:
        args, kwargs = form._schema.spell(list(own.values())[: len(form._schema.arguments)])
        return form(*args, **kwargs)

    return call


class _Functional(Replay):
    """Its nodes' tensors are _Values."""

    def __init__(self, module: GraphModule, flattens: bool, is_frozen: bool = False) -> None:
        super().__init__(module)
        self.flattens, self.is_frozen = flattens, is_frozen

    def get_attr(self, target: Any, args: Any, kwargs: Any) -> Any:
        return Interpreter.get_attr(self, target, args, kwargs)

    def call_function(self, target: Any, args: Any, kwargs: Any) -> Any:
        if target is operator.getitem and isinstance(args[0], tuple | list):
            return args[0][args[1]]
        if target in (operators.wrap_with_set_grad_enabled, operators.wrap_with_inference_mode):
            return self._region(target, *args)
        if isinstance(target, operators.HigherOrderOperator) and target.__name__ != "get_data":
            return self._opaque(target, args, kwargs)
        if target is operator.setitem:
            value = self._operand(args[0])
            copy = value.read().clone()
            copy[_read(args[1])] = _read(self._operand(args[2]))
            return value.write(copy, any(v.may_need_grad() for v in _values_in(self._operand(args))))
        if isinstance(target, operators.HigherOrderOperator):
            return (self._plain(aten.detach.default, tuple(args[0]), {}),)
        if isinstance(target, _ops.OpOverload):
            placed = target._schema.place(args, kwargs)
            values = dict(zip((argument.name for argument in target._schema.arguments), placed, strict=True))
            if operators.written_arguments(target, values):
                return self._write(target, values)
        return self._plain(target, args, kwargs)

    def _operand(self, tree: Any) -> Any:
        if not self.is_frozen:
            return tree
        return map_aggregate(tree, lambda leaf: leaf.detached() if isinstance(leaf, _Value) else leaf)

    def _region(self, target: Any, setting: bool, body: GraphModule, *args: Any) -> Any:
        turns_grad_off = setting == (target is operators.wrap_with_inference_mode)
        if turns_grad_off and self.flattens:
            return _Functional(body, True, is_frozen=True).run(*args)
        return target(setting, _Functional(body, self.flattens).run, *args)

    def _plain(self, target: Any, args: Any, kwargs: Any) -> Any:
        """A call that writes nothing. Each result is a view of the argument whose memory it shares, if any."""
        if target not in (aten.sym_size.int, aten.sym_numel.default, aten.item.default, aten.detach.default):
            args, kwargs = self._operand((args, kwargs))
        inputs = _values_in((args, kwargs))
        result = target(*_read(args), **_read(kwargs))
        carries = any(value.may_need_grad() for value in inputs)

        def value_of(t: Any, index: int | None) -> Any:
            if isinstance(t, tuple | list):
                return [value_of(part, i) for i, part in enumerate(t)]
            if not isinstance(t, Tensor):
                return t
            parent = next((value for value in inputs if _C._share_storage(value.tensor, t)), None)
            if parent is None:
                return _Value(t, carries and _is_inexact(t))
            own_args, own_kwargs = map_aggregate((args, kwargs), lambda leaf: SOURCE if leaf is parent else _read(leaf))
            return _Value(t, False, parent, Step(target, own_args, own_kwargs, index))

        return value_of(result, None)

    def _write(self, op: _ops.OpOverload, values: dict[str, Any]) -> Any:
        names = operators.written_arguments(op, values)
        destination = values[names[0]]
        if op.namespace == "aten" and op._opname in _CHANGE_LAYOUT:
            return self._change_layout(op, destination, list(values.values())[1:])
        if op.namespace == "aten" and op._opname in ("resize_", "resize_as_", "set_"):
            raise NotImplementedError(f"run_decompositions: {op} has no form without a write")
        operands = self._operand(values)
        carries = any(value.may_need_grad() for value in _values_in(operands))
        written = _values_in([operands[name] for name in names])
        if form := _functional_form(op, values):
            new, dtype = form(_read(operands)), destination.tensor.dtype
            written[0].write(new if new.dtype == dtype else aten._to_copy.default(new, dtype=dtype), carries)
            return destination
        if op is aten.batch_norm.default and len(written) == 2:
            output, _, _, *news = aten._native_batch_norm_legit_functional.default(*list(_read(operands).values())[:-1])
            results = [output]
        else:
            everything = operators.auto_functionalized(op, **_read(operands))
            results, news = everything[: -len(written)], everything[-len(written) :]
        for value, new in zip(written, news, strict=True):
            value.write(new, carries and new.requires_grad)
        returns = op._schema.returns
        if returns and all(result.is_write for result in returns):
            return destination if len(returns) == 1 else [values[name] for name in names]
        own = [_Value(t, carries and _is_inexact(t)) if isinstance(t, Tensor) else t for t in results]
        return own if len(returns) > 1 or (returns and returns[0].type.kind() == "ListType") else own[0]

    def _change_layout(self, op: _ops.OpOverload, value: _Value, rest: list[Any]) -> _Value:
        """From here on the value is a view of what it was."""
        if value.is_input:
            raise NotImplementedError(f"run_decompositions: {op} changes an input, which no new value can express")
        before = _Value(value.read(), value.carries, value.parent, value.step)
        before.root, before.writes = value.root, value.writes
        for child in value.children:
            child.parent = before
        before.children, value.children = value.children, []
        before.children.append(value)
        step = Step(getattr(aten, op._opname.removesuffix("_")), (SOURCE, *rest), {}, None)
        value.tensor, value.carries, value.parent, value.step = step.apply(before.tensor), False, before, step
        value.frozen = None
        return value

    def _opaque(self, target: Any, args: Any, kwargs: Any) -> Any:
        """Each body is made functional by itself, and at its end makes the writes that can be seen from outside."""

        def as_function(leaf: Any) -> Any:
            return _body(leaf, self.flattens) if isinstance(leaf, GraphModule) else _read(leaf)

        inputs = _values_in((args, kwargs))
        args, kwargs = map_aggregate((args, kwargs), as_function)
        versions = [value.tensor._version for value in inputs]
        if self.is_frozen:
            results = operators.wrap_with_set_grad_enabled(False, lambda: target(*args, **kwargs))
        else:
            results = target(*args, **kwargs)
        for value, version in zip(inputs, versions, strict=True):
            if value.tensor._version != version and value.writes == value.root.writes:
                value.write(value.tensor, value.tensor.requires_grad)
        own = [_Value(t, _is_inexact(t) and not self.is_frozen) if isinstance(t, Tensor) else t for t in results]
        for value in (*inputs, *_values_in(own)) if target.__name__ in _ATTACH else ():
            value.root.is_attached = True
        if target.__name__ in _ATTACH and inputs and inputs[0].root.writes:
            raise NotImplementedError(_ATTACHED)
        for value in _values_in(own):
            for other in (*inputs, *_values_in(own)):
                if other.root is not value.root and _C._share_storage(other.tensor, value.tensor):
                    value.root.twins.append(other.root)
                    other.root.twins.append(value.root)
        return own


def _evaluate(
    module: GraphModule, inputs: Sequence[Any], flattens: bool, carries: Callable[[Node], bool]
) -> tuple[Sequence[Any], dict[int, Tensor]]:
    values = list(inputs)
    for i, node in enumerate(module.graph.find_nodes(op="placeholder")):
        if isinstance(inputs[i], Tensor):
            same = next((values[j] for j in range(i) if inputs[j] is inputs[i]), None)
            values[i] = same or _Value(inputs[i], carries(node) and _is_inexact(inputs[i]))
            values[i].is_input = True
    outputs = _read(_Functional(module, flattens).run(*values))
    changed = {
        i: v.read() for i, v in enumerate(values) if isinstance(v, _Value) and (v.root.writes or v.root.is_stale)
    }
    for i, new in changed.items():
        if example_shape(new) != example_shape(inputs[i]):
            raise NotImplementedError("run_decompositions: out= resizes an input, which no new value can express")
    return outputs, changed


def _body(module: GraphModule, flattens: bool) -> Callable[..., Any]:
    def run(*inputs: Any) -> Any:
        outputs, changed = _evaluate(module, inputs, flattens, lambda node: True)
        for i, new in changed.items():
            inputs[i].copy_(new)
            outputs = [inputs[i] if output is new else output for output in outputs]
        return tuple(outputs)

    return run


def functionalized(flattens: bool, untrained: set[str]) -> Evaluate:
    """`flattens` the no_grad regions. The placeholders named in `untrained` are taken to need no gradient."""
    return lambda module, inputs: _evaluate(module, inputs, flattens, lambda node: node.name not in untrained)
