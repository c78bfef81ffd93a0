"""What the quantized layers share: a weight is one uint8 buffer, which the op quantize_weight packs."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from .. import _C
from .._C import Tensor, _functional as _ops
from ..nn.modules.module import _HOOK_TABLES, Module

_P = TypeVar("_P", bound="PackedModule")

# A state dict holds these numbers, so formats are only ever added at the end.
LAYOUT_VERSION = 1
FORMATS = ("int8", "grouped8", "grouped4", "float16")


class Layout(NamedTuple):
    """What the ops must be told about a packed weight."""

    format: str
    rows: int
    columns: int

    def numbers(self) -> list[int]:
        return [LAYOUT_VERSION, FORMATS.index(self.format), self.rows, self.columns]


def _misfit(own: Layout, given: object) -> str | None:
    numbers = given.tolist() if isinstance(given, Tensor) and given.ndim == 1 and given.dtype == _C.int64 else []
    if numbers == own.numbers():
        return None
    if numbers and numbers[0] > LAYOUT_VERSION:
        return f"it has version {numbers[0]}, and this Rushlight reads up to {LAYOUT_VERSION}"
    if len(numbers) != 4 or numbers[0] < 1 or numbers[1] not in range(len(FORMATS)):
        return "it is damaged"
    theirs = f"{FORMATS[numbers[1]]} of shape {numbers[2:]}"
    return f"the checkpoint has {theirs}, and the model {own.format} of shape {[own.rows, own.columns]}"


def pack(weight: Tensor, format: str, scale: Tensor | None = None) -> Tensor:
    if format == "float16":
        return weight.detach().clamp(-65504, 65504).half()
    return _ops.quantize_weight(weight.detach(), format, scale)


def unpack(packed: Tensor, layout: Layout, dtype: Any) -> Tensor:
    if layout.format == "float16":
        return packed.to(dtype)
    return _ops.quantized_embedding(_C.arange(layout.rows, device=packed.device), packed, *layout, dtype)


def computes_weights(layer: Module) -> bool:
    """Whether a hook makes a weight anew before each call, as pruning does."""
    return any(name.startswith(("weight", "bias")) and isinstance(t, Tensor) for name, t in vars(layer).items())


class PackedModule(Module):
    """A layer with packed weights. In a state dict, each has its format and shape beside it, as NAME_layout."""

    _layouts: dict[str, tuple[str, int, int]]

    @classmethod
    def _replacing(cls: type[_P], layer: Module) -> _P:
        """One with the settings and the hooks of `layer`, and no tensors yet."""
        if computes_weights(layer):
            raise ValueError(f"{type(layer).__name__}: remove the pruning or the norm before quantizing the layer")
        self = cls.__new__(cls)
        Module.__init__(self)
        theirs, own = vars(layer), vars(self)
        own.update({name: value for name, value in theirs.items() if name[0] != "_" and not hasattr(cls, name)})
        own.update({table: theirs[table].copy() for table in _HOOK_TABLES if "state_dict" not in table})
        own["_is_full_backward_hook"] = layer._is_full_backward_hook
        own["_layouts"] = {}
        return self

    def _hold(self, name: str, packed: Tensor, layout: Layout) -> None:
        self._layouts[name] = (*layout,)
        self.register_buffer(name, packed)

    def _layout(self, name: str) -> Layout:
        return Layout(*self._layouts[name])

    def _apply(self: _P, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> _P:
        """A packed weight has the dtype of its format, whatever the model is converted to."""
        packed = {id(self._buffers[name]) for name in self._layouts}

        def keeping_formats(t: Tensor) -> Tensor:
            if id(t) not in packed or (probe := fn(t.new_empty(0))).dtype == t.dtype:
                return fn(t)
            return t.to(probe.device)

        return super()._apply(keeping_formats, recurse)

    def _save_to_state_dict(self, destination: dict[str, Any], prefix: str, keep_vars: bool) -> None:
        super()._save_to_state_dict(destination, prefix, keep_vars)
        for name in self._layouts:
            destination[f"{prefix}{name}_layout"] = _C.tensor(self._layout(name).numbers(), device="cpu")

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *rest: Any) -> None:
        state, errors = dict(state_dict), rest[-1]
        for name in self._layouts:
            key, own = prefix + name, self._layout(name)
            layout = state.pop(f"{key}_layout", None)
            if key not in state:
                continue
            if layout is None:
                errors.append(f'"{key}" can\'t be read without "{key}_layout".')
            elif problem := _misfit(own, layout):
                errors.append(f'"{key}_layout" does not fit: {problem}.')
            elif own.format != "float16" and getattr(state[key], "dtype", _C.uint8) != _C.uint8:
                errors.append(f'"{key}" must be uint8, not {state[key].dtype}.')
        super()._load_from_state_dict(state, prefix, *rest)
