"""How a call of ours is shown to a mode: as one ATen call or a few, with its destination and its device.

python/aten/interception.c asks for a plan, and runs it beneath autograd.
"""

from __future__ import annotations

import copyreg
import functools
from collections.abc import Callable
from typing import Any

from .. import _C, _values
from .._C import Tensor
from .._ops import OpOverload
from .._schemas import TensorType
from . import ours, primitives
from .dispatch import dispatch
from .overloads import Call, aten, find_spelling, own_call, vouch


def _on_device(call: Call, on_meta: bool) -> Call:
    """A factory is told its device, unless it has a tensor to follow."""
    arguments = call.overload._schema.arguments
    if all(a.name != "pin_memory" for a in arguments) or isinstance(arguments[0].type, TensorType):
        return call
    device = _values.device("meta" if on_meta else "cpu")
    return call._replace(kwargs=call.kwargs | {"device": device, "pin_memory": False})


def _store(dest: Tensor, resizes: bool, result: Tensor) -> Any:
    return aten.clone.out(result, out=dest) if resizes else aten.copy_.default(dest, result)


def _finish(shown: Any, dest: Tensor | None, resizes: bool, on_meta: bool) -> Any:
    """`shown` is the call that gives the results, or else the results."""
    if not isinstance(shown, Call):
        return shown if dest is None else _store(dest, resizes, shown)
    overload, args, kwargs = _on_device(shown, on_meta)
    if dest is None or overload._schema.is_mutable:
        return dispatch(overload, args, kwargs)
    if resizes and overload._out_form:
        return dispatch(overload._out_form, args, kwargs | {"out": dest})
    if not resizes and args[0] is dest and overload._in_place_form:
        return dispatch(overload._in_place_form, args, kwargs)
    return _store(dest, resizes, dispatch(overload, args, kwargs))


def _as_primitive(name: str, values: list[Any], in_place: bool) -> Call:
    """What is left when a primitive has a number where ATen wants a tensor, or ATen lacks it."""
    op = ours.find(name)
    kinds = [p.type for p in op.parameters]
    numbers = [
        i for i, v in enumerate(values) if kinds[i] in ("Tensor", "Operand") and isinstance(v, (int, float, complex))
    ]
    if numbers:
        model = next((v for v in values if isinstance(v, Tensor) and op.is_pointwise), None)
        values = [primitives.as_tensor(v, model) if i in numbers else v for i, v in enumerate(values)]
        if call := find_spelling(name, values, in_place, composite=False):
            return call
    if not op.is_public:
        vouch(name, values)
    return own_call(name, values)


def _find_showing(
    name: str, values: list[Any], dest: Tensor | None, resizes: bool, on_meta: bool, has_formula: bool
) -> Callable[[], Any] | None:
    """None if it is better shown as the calls of its formula."""
    in_place = dest is not None and not resizes and values[0] is dest
    finish = functools.partial(_finish, dest=dest, resizes=resizes, on_meta=on_meta)
    expand = primitives.BY_OP.get(name)
    is_known = name in ours.C_NAMES or f"{name}_" in ours.C_NAMES

    def show() -> Any:
        shown = expand(*values) if expand else NotImplemented
        if shown is NotImplemented:
            shown = find_spelling(name, values, in_place, composite=False) or _as_primitive(name, values, in_place)
        return finish(shown)

    if expand or not has_formula:
        return show
    if name in primitives.WHOLE and dest is None:
        call = primitives.WHOLE[name](*values)
    else:
        call = find_spelling(name, values, in_place, composite=False) if is_known else None
    if not call or call.overload.is_view or not _gives_tensors(call):  # autograd must see the views themselves
        return None
    return lambda: finish(call)


def _gives_tensors(call: Call) -> bool:
    return "Tensor" in call.overload._schema.returns[0].type.spelling


# ---- For the interceptor


def _as_tensors(result: Any) -> tuple[Any, ...] | list[Any]:
    return result if isinstance(result, (tuple, list)) else (result,)


def plan(name: str, values: list[Any], dest: Tensor | None, resizes: bool, on_meta: bool, has_formula: bool) -> Any:
    """A function that shows a call of ours as ATen calls, and returns its results. None if its formula should run."""
    show = _C._disabled_torch_function_impl(_find_showing, (), (name, values, dest, resizes, on_meta, has_formula))
    return show and (lambda: _as_tensors(_C._disabled_torch_function_impl(show, ())))


def plan_custom(overload: OpOverload, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Callable[[], Any]:
    return lambda: dispatch(overload, args, kwargs)


def plan_item(t: Tensor) -> Callable[[], Any]:
    return lambda: dispatch(aten._local_scalar_dense.default, (t,), {})


def plan_lift(t: Tensor) -> Callable[[], Any]:
    return lambda: (dispatch(aten.lift_fresh.default, (t,), {}),)


def copy_state(twin: Tensor, original: Tensor) -> None:
    """Gives a tensor the attributes of another of its class, which it now shows."""
    vars(twin).update(vars(original))
    for name in copyreg._slotnames(type(original)):  # type: ignore[attr-defined]
        if hasattr(original, name):
            setattr(twin, name, getattr(original, name))
