"""The step from a tensor to a view of it, and the way back: what the tensor becomes when the view has new values."""

from __future__ import annotations

from typing import Any, NamedTuple

from .. import _C, _ops
from .._C import Tensor
from ..fx.node import map_aggregate

aten: Any = _ops.find_namespace("aten")

SOURCE = object()  # among a step's arguments, the tensor that it is a view of

# These keep every element, and their order.
_RESHAPES = frozenset(
    """alias atleast_1d atleast_2d atleast_3d contiguous dropout flatten lift_fresh positive ravel reshape reshape_as
    resolve_conj resolve_neg squeeze to type_as unflatten unsqueeze view view_as""".split()
)
_SELF_INVERSE = frozenset("_conj _neg_view adjoint conj numpy_T swapaxes swapdims t transpose".split())
_PIECES = frozenset("chunk split split_with_sizes".split())


def example_shape(t: Tensor) -> list[int]:
    """Reading it pins no size."""
    return [getattr(size, "_value", size) for size in t.shape]


class Step(NamedTuple):
    target: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    index: int | None  # type: ignore[assignment]  # of the view among the call's results

    @property
    def name(self) -> str:
        return getattr(self.target, "_opname", self.target.__name__)

    @property
    def detaches(self) -> bool:
        return self.name == "detach"

    def _call(self, source: Tensor) -> Any:
        args, kwargs = map_aggregate((self.args, self.kwargs), lambda leaf: source if leaf is SOURCE else leaf)
        return self.target(*args, **kwargs)

    def apply(self, source: Tensor) -> Tensor:
        result = self._call(source)
        return result if self.index is None else result[self.index]

    def _arguments(self) -> list[Any]:
        """After the source, with the defaults."""
        return self.target._schema.place(self.args, self.kwargs)[1:]

    def undo(self, source: Tensor, old: Tensor, new: Tensor) -> Tensor:
        """`old` is this view of `source`."""
        name = self.name if isinstance(self.target, _ops.OpOverload | _ops.OpOverloadPacket) else ""
        if name == "view" and old.dtype != source.dtype:
            return aten.view.dtype(new.contiguous(), source.dtype)
        if name in _RESHAPES:
            return (
                new
                if old.ndim == source.ndim and name not in ("view", "reshape", "view_as", "reshape_as")
                else (aten.reshape.default(new, source.shape))
            )
        if name in _SELF_INVERSE:
            return self.apply(new)
        if name == "permute":
            dims = [d % source.ndim for d in self._arguments()[0]]
            return aten.permute.default(new, [dims.index(d) for d in range(source.ndim)])
        if name in ("select", "slice", "diagonal") or (name == "as_strided" and hasattr(self.target, "_schema")):
            return getattr(aten, f"{name}_scatter").default(source, new, *self._arguments())
        if name == "unbind":
            return aten.select_scatter.default(source, new, *self._arguments(), self.index)
        if name in _PIECES:
            dim = self._arguments()[-1]
            start = sum(piece.shape[dim] for piece in self._call(source)[: self.index])
            return aten.slice_scatter.default(source, new, dim, start, start + old.shape[dim])
        if name in ("real", "imag") and source.is_complex():
            return _C.complex(*((new, source.imag) if name == "real" else (source.real, new)))
        if name == "view_as_real":
            return _C.view_as_complex(new.contiguous())
        if name == "view_as_complex":
            return _C.view_as_real(new.resolve_conj())
        if old.dtype != source.dtype or old.is_conj() != source.is_conj() or name == "as_strided":
            raise NotImplementedError(f"run_decompositions can't follow a write through {self.target}")
        # Any other view only rearranges, so the same view of the elements' numbers says where each belongs.
        places = self.apply(_C.arange(source.numel()).view(source.shape))
        return aten.index_put.default(source.reshape(-1), [places], new).view(source.shape)
