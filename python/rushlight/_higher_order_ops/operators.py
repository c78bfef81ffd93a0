"""torch.ops.higher_order: the targets of a graph's nodes that have graphs of their own, or are no ATen op.

A body takes its own arguments and then the values from around it that it uses, and returns a flat tuple.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from .. import _C, _ops, _tree
from .._C import Tensor
from .._capture.named import named
from . import _recorded_function
from .associative_scan import associative_scan_op
from .cond import cond as _cond
from .map import map_impl as _map
from .scan import scan_op
from .while_loop import while_loop as _while_loop

_Body = Callable[..., Any]
_Values = Sequence[Any]


class HigherOrderOperator(_ops.HigherOrderOperator):
    """`rehearse` gives results of the right shapes without reading a value, and runs every body on the way."""

    namespace = "higher_order"

    def __init__(self, name: str, function: Callable[..., Any], rehearse: Callable[..., Any] | None = None) -> None:
        self.__name__ = name
        self.__doc__ = function.__doc__
        self._function = function
        self.rehearse = rehearse or function
        setattr(_ops.find_namespace("higher_order"), name, self)

    def name(self) -> str:
        """Its name under torch.ops.higher_order."""
        return self.__name__

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._function(*args, **kwargs)

    def __repr__(self) -> str:
        return self.__name__

    def __reduce__(self) -> tuple[Any, ...]:
        return for_construct, (self.__name__,)


# ---- Modes


def _with_grad_mode(enabled: bool, body: _Body, *args: Any) -> Any:
    """Runs the body with grad mode on or off."""
    with _C.enable_grad() if enabled else _C.no_grad():
        return body(*args)


def _with_inference_mode(enabled: bool, body: _Body, *args: Any) -> Any:
    """Runs the body with inference mode on or off."""
    with _C.inference_mode(enabled):
        return body(*args)


wrap_with_set_grad_enabled = HigherOrderOperator("wrap_with_set_grad_enabled", _with_grad_mode)
wrap_with_inference_mode = HigherOrderOperator("wrap_with_inference_mode", _with_inference_mode)

# ---- Branches and loops


def _rehearse_cond(pred: Any, true_fn: _Body, false_fn: _Body, operands: _Values = ()) -> Any:
    false_fn(*operands)
    return true_fn(*operands)


def _flat_while_loop(cond_fn: _Body, body_fn: _Body, carried: _Values, additional: _Values = ()) -> Any:
    """Both functions take the carried tensors and then the additional ones."""
    return _while_loop(
        lambda *own: _tree.as_tuple(cond_fn(*own, *additional))[0], lambda *own: body_fn(*own, *additional), carried
    )


def _rehearse_while_loop(cond_fn: _Body, body_fn: _Body, carried: _Values, additional: _Values = ()) -> Any:
    cond_fn(*carried, *additional)
    return body_fn(*carried, *additional)


def _rehearse_scan(body: _Body, init: _Values, xs: _Values, additional: _Values = ()) -> Any:
    results = body(*init, *(x[0] for x in xs), *additional)
    stacks = [y if y is None else y.expand(xs[0].shape[0], *y.shape).contiguous() for y in results[len(init) :]]
    return [*results[: len(init)], *stacks]


def _rehearse_associative_scan(body: _Body, xs: _Values, additional: _Values = ()) -> Any:
    body(*(x[0] for x in (*xs, *xs)), *additional)
    return [x.clone() for x in xs]


cond = HigherOrderOperator("cond", _cond, _rehearse_cond)
while_loop = HigherOrderOperator("while_loop", _flat_while_loop, _rehearse_while_loop)
scan = HigherOrderOperator("scan", scan_op, _rehearse_scan)
map_impl = HigherOrderOperator("map_impl", _map, lambda body, xs, others=(): _rehearse_scan(body, (), xs, others))
associative_scan = HigherOrderOperator("associative_scan", associative_scan_op, _rehearse_associative_scan)
custom_function = HigherOrderOperator("custom_function", _recorded_function.apply, _recorded_function.rehearse)

# ---- Writes as values


def written_arguments(op: _ops.OpOverload, values: dict[str, Any]) -> list[str]:
    """The names of those that this call writes to. The norms update their statistics though no schema says so."""
    names = [argument.name for argument in op._schema.arguments if argument.is_write]
    is_norm = op._schema.name in ("aten::batch_norm", "aten::native_batch_norm", "aten::instance_norm")
    if is_norm and (values.get("training") or values.get("use_input_stats")):
        names = ["running_mean", "running_var"]
    return [name for name in names if values.get(name) is not None]


def _on_copies(op: _ops.OpOverload, /, **values: Any) -> tuple[Any, ...]:
    copies: list[Any] = []
    for name in written_arguments(op, values):
        leaves: list[Any] = []
        structure = _tree.flatten(values[name], leaves)
        leaves = [leaf.clone() if isinstance(leaf, Tensor) else leaf for leaf in leaves]
        values[name] = _tree.unflatten(structure, leaves)
        copies += leaves
    results: list[Any] = []
    _tree.flatten(op(**values), results)
    return *results, *copies


def _auto_functionalized(op: _ops.OpOverload, /, **values: Any) -> Any:
    """Calls the op on copies of what it writes to. Returns its results, or None, and then those copies."""
    if not _C._is_exporting():
        return _on_copies(op, **values)
    return named(auto_functionalized, (op,), values, _on_copies)


auto_functionalized = HigherOrderOperator("auto_functionalized", _auto_functionalized)

# ---- The other constructs of a Program: the transforms, and autograd's functions


def _perform(
    name: str,
    inputs: _Values,
    options: _Values = (),
    body: _Body | None = None,
    layout: _Values = (0,),
    additional: _Values = (),
) -> Any:
    """`layout` is how many of the body's results are aux, and then vmap's out_dims."""
    extra = tuple(layout[1:]) or layout[0]
    function = None if body is None else lambda own: (list(body(*own, *additional)), extra)
    return _C._perform(name, inputs, tuple(options), None, function)


def _note(values: _Values, text: str) -> tuple[Any, ...]:
    """Does nothing but stay in the graph. It marks a submodule's arguments or result for unflatten."""
    return _C._perform("note", values, (), text, None)


note = HigherOrderOperator("note", _note)


def for_construct(name: str) -> HigherOrderOperator:
    """The operator of this name. That of a construct in src/export/constructs.c is made when it is first needed."""
    known = vars(_ops.find_namespace("higher_order")).get(name)
    return known or HigherOrderOperator(name, functools.partial(_perform, name))
