"""Shape propagation: runs a graph on examples, and notes on each node what its value was like."""

from __future__ import annotations

import contextlib
from typing import Any, NamedTuple

from ... import _C, _values
from ..._C import Tensor
from ...func import functional_call
from ..graph_module import GraphModule
from ..interpreter import Interpreter
from ..node import Node, map_aggregate

__all__ = ["ShapeProp", "TensorMetadata"]

_FORMATS = _values.contiguous_format, _values.channels_last, _values.channels_last_3d


class TensorMetadata(NamedTuple):
    shape: _C.Size
    dtype: _values.dtype
    requires_grad: bool
    stride: tuple[int, ...]
    memory_format: _values.memory_format | None
    is_quantized: bool
    qparams: dict[str, Any]


def _extract_tensor_metadata(result: Tensor, include_contiguity: bool = True) -> TensorMetadata:
    formats = (each for each in _FORMATS if include_contiguity and result.is_contiguous(memory_format=each))
    return TensorMetadata(
        result.shape, result.dtype, result.requires_grad, result.stride(), next(formats, None), False, {}
    )


class ShapeProp(Interpreter):
    """Sets meta["type"] and, where there are tensors, meta["tensor_meta"]. With a fake_mode it computes nothing."""

    def __init__(self, gm: GraphModule, fake_mode: Any = None) -> None:
        super().__init__(gm)
        self.fake_mode = fake_mode

    def _faked(self, value: Any) -> Any:
        return self.fake_mode.from_tensor(value) if self.fake_mode and isinstance(value, Tensor) else value

    def get_attr(self, target: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return self._faked(super().get_attr(target, args, kwargs))

    def call_module(self, target: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if self.fake_mode is None:
            return super().call_module(target, args, kwargs)
        module = self.fetch_attr(target)
        members = {name: self._faked(t) for name, t in (*module.named_parameters(), *module.named_buffers())}
        return functional_call(module, members, args, kwargs)

    def run_node(self, n: Node) -> Any:
        try:
            result = super().run_node(n)
        except Exception as error:
            raise RuntimeError(f"ShapeProp: {error}") from error
        tensors: list[Tensor] = []

        def describe(leaf: Any) -> Any:
            if not isinstance(leaf, Tensor):
                return leaf
            tensors.append(leaf)
            return _extract_tensor_metadata(leaf)

        description = map_aggregate(result, describe)
        if tensors:
            n.meta["tensor_meta"] = description
        n.meta["type"] = type(result)
        return result

    def propagate(self, *args: Any) -> Any:
        """Runs the graph on examples, and puts each node's shapes and dtypes in its meta["tensor_meta"]."""
        examples = [self._faked(value) for value in args]
        with self.fake_mode or contextlib.nullcontext():
            return self.run(*examples)
