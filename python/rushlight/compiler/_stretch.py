"""A stretch: the calls between two graph breaks, which have been put off for a user's back end.

Each call runs at once on twins, which are meta tensors, to learn what it returns. The program gets an empty tensor for
each result, and those that it still holds at the break are filled with what the back end's function computes.

A step is a hashable description of its call, so the steps together are the key that finds that function. Numbers are
left out of them, and kept in slots, along with the inputs' sizes. A graph holds some slots as constants and leaves the
others open, so that it serves many shapes.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable
from types import CodeType
from typing import Any, NamedTuple

from .. import _C, _values
from .._C import Tensor
from ..nn.parameter import Parameter
from ._exposed import Exposed

_CONSTANTS = (
    *(bool, str, complex, range, type(None), type(Ellipsis), _C.Generator),
    *(_values.dtype, _values.layout, _values.memory_format),
)

# An argument's code is (VALUE, index), (SLOT, index, type), (CONSTANT, value, repr), or (a container's type, its items'
# codes). A result's is the index of its value, None, or a tuple of results' codes.
Code = Any
VALUE, SLOT, CONSTANT = range(3)

Switches = tuple[bool, _values.dtype | None, str | None]  # grad mode, autocast, why saved-tensor hooks are disabled
Site = tuple[CodeType, int] | None  # a line of the user's


class Refused(Exception):
    """The call can't be put off."""


class Step(NamedTuple):
    function: Callable[..., Any]
    args: Code
    kwargs: tuple[tuple[str, Code], ...]
    result: Code
    switches: Switches


class Input(NamedTuple):
    tensor: Tensor
    value: int
    slots: range  # of its sizes and, unless it is contiguous, its strides


def describe_site(site: Site) -> str:
    return f'File "{site[0].co_filename}", line {site[1]}' if site else "a line inside Rushlight"


def _twin_of(t: Tensor) -> Tensor:
    """It has t's layout, and autograd treats it as it does t."""
    with _C.inference_mode(False):
        twin = _C.empty_strided(t.shape, t.stride(), dtype=t.dtype, device="meta", requires_grad=t.requires_grad)
        if t.is_leaf:
            return twin
        span = 1 + sum((size - 1) * step for size, step in zip(t.shape, t.stride(), strict=True) if size)
        return twin.new_empty(span, requires_grad=True).clone().as_strided(t.shape, t.stride())


class Stretch:
    def __init__(self, is_inference: bool) -> None:
        self.is_inference = is_inference
        self.steps: list[Step] = []
        self.sites: list[Site] = []
        self.twins: list[Tensor] = []  # by value
        self.inputs: list[Input] = []
        self.slots: list[int | float] = []
        self.exposed = Exposed()
        self._values: dict[int, tuple[weakref.ref[Tensor], int]] = {}  # by the id of the program's tensor
        self._empties: list[weakref.ref[Tensor]] = []
        self._touched: dict[int, Tensor] = {}  # the current call's tensors, by the ids of their twins

    def value_of(self, t: Any) -> int | None:
        found = self._values.get(id(t))
        return found[1] if found and found[0]() is t else None

    def outputs(self) -> dict[int, Tensor]:
        """The empty tensors that the program still holds, by value."""
        alive = (t for reference in self._empties if (t := reference()) is not None)
        return {self._values[id(t)][1]: t for t in alive}

    # ---- Arguments

    def _define(self, t: Tensor, twin: Tensor) -> int:
        self._values[id(t)] = weakref.ref(t), len(self.twins)
        self.twins.append(twin)
        return len(self.twins) - 1

    def _add_input(self, t: Tensor) -> int:
        is_plain = type(t) in (Tensor, Parameter) and t.layout is _values.strided
        if not is_plain or t.is_meta or t.is_conj() or t.is_neg():
            raise Refused
        first, value = len(self.slots), self._define(t, _twin_of(t))
        self.slots += t.shape if t.is_contiguous() else (*t.shape, *t.stride())
        self.inputs.append(Input(t, value, range(first, len(self.slots))))
        self.exposed.watch(t, self.twins[value])
        return value

    def _encode(self, item: Any) -> tuple[Code, Any]:
        """The argument's code, and what stands for it in the call on twins."""
        kind = type(item)
        if isinstance(item, Tensor):
            if (value := self.value_of(item)) is None:
                value = self._add_input(item)
            elif self.exposed.has_changed(self.twins[value]):
                raise Refused
            self._touched[id(self.twins[value])] = item
            return (VALUE, value), self.twins[value]
        if kind is _values.device or (kind is str and item.partition(":")[0] in ("cpu", "meta")):
            if _values.device(item).type != "cpu":  # the result could not be told from a twin
                raise Refused
            return (CONSTANT, item, ""), "meta"
        if kind in _CONSTANTS:
            return (CONSTANT, item, repr(item) if kind is complex else ""), item
        if isinstance(item, (int, float)):
            self.slots.append(number := int(item) if isinstance(item, int) else float(item))
            return (SLOT, len(self.slots) - 1, type(number)), number
        if kind is slice:
            (_, codes), parts = self._encode((item.start, item.stop, item.step))
            return (slice, codes), slice(*parts)
        if isinstance(item, (tuple, list)):
            kind = list if isinstance(item, list) else tuple
            pairs = [self._encode(part) for part in item]
            return (kind, tuple([code for code, _ in pairs])), kind([twin for _, twin in pairs])
        if kind.__module__ == "numpy" and getattr(item, "ndim", None) == 0 and not hasattr(item, "__len__"):
            return self._encode(item.item())
        raise Refused

    # ---- Results

    def _is_all_meta(self, result: Any) -> bool:
        if isinstance(result, (tuple, list)):
            return all(part is None or self._is_all_meta(part) for part in result)
        return isinstance(result, Tensor) and result.is_meta

    def _hand_out(self, result: Any) -> tuple[Code, Any]:
        """The result's code, and what the program gets. An argument that comes back stands for the new value."""
        if result is None:
            return None, None
        if not isinstance(result, Tensor):
            pairs = [self._hand_out(part) for part in result]
            parts = [part for _, part in pairs]
            return tuple([code for code, _ in pairs]), getattr(result, "_make", type(result))(parts)
        if (t := self._touched.get(id(result))) is None:
            t = self._touched[id(result)] = result.detach()
            self._empties.append(weakref.ref(t))
        return self._define(t, result), t

    # ---- Calls

    def add(
        self,
        function: Callable[..., Any],
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        switches: Switches,
        site: Site,
        may_return_none: bool,
    ) -> Any:
        """Returns what the call does, with empty tensors. After Refused, the stretch can only be run."""
        n_inputs, n_slots = len(self.inputs), len(self.slots)
        try:
            codes, twin_args = self._encode(args)
            named = {name: self._encode(item) for name, item in kwargs.items()}
            try:
                result = _C._call_on_meta(function, twin_args, {name: twin for name, (_, twin) in named.items()})
            except Exception:  # it needs values; or it is a mistake, which the real call will report
                raise Refused from None
            if not (may_return_none if result is None else self._is_all_meta(result)):
                raise Refused
            result_code, result = self._hand_out(result)
        except Refused:
            del self.inputs[n_inputs:], self.slots[n_slots:]
            raise
        finally:
            self._touched.clear()
        keywords = tuple([(name, code) for name, (code, _) in named.items()])
        self.steps.append(Step(function, codes, keywords, result_code, switches))
        self.sites.append(site)
        return result
