"""Derivatives of a function at a point, through the ordinary graph. They are true derivatives in any grad mode."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from .. import _C
from .._C import Tensor, _grad, enable_grad
from ..func import jacfwd

__all__ = ["hessian", "hvp", "jacobian", "jvp", "vhp", "vjp"]

_Tensors = tuple[Tensor, ...]
_Function = Callable[..., Any]


def _tensors(name: str, role: str, values: Any) -> _Tensors:
    values = values if isinstance(values, tuple) else (values,)
    for value in values:
        if not isinstance(value, Tensor):
            raise TypeError(
                f"{name}: the {role} must be a Tensor or a tuple of Tensors, but one is {type(value).__name__}"
            )
    return values


def _like(model: Any, values: Sequence[Any]) -> Any:
    return tuple(values) if isinstance(model, tuple) else values[0]


class _Point:
    """func, recorded at its inputs."""

    def __init__(
        self, name: str, func: _Function, inputs: Any, create_graph: bool, strict: bool, scalar: bool = False
    ) -> None:
        self.name, self.create_graph, self.strict = name, create_graph, strict
        self.inputs = tuple(
            (t.view_as(t) if create_graph and (t.requires_grad or _C._is_exporting()) else t.detach()).requires_grad_()
            for t in _tensors(name, "inputs", inputs)
        )
        self.result = func(*self.inputs)
        self.outputs = _tensors(name, "function's outputs", self.result)
        if scalar and (isinstance(self.result, tuple) or self.result.numel() != 1):
            raise RuntimeError(f"{name}: the function must return a single Tensor with a single element")

    def vectors(self, v: Any, models: _Tensors) -> _Tensors:
        if v is None and len(models) == 1 and models[0].numel() == 1:
            return (_C.ones_like(models[0]),)
        vectors = () if v is None else _tensors(self.name, "vector v", v)
        if [t.shape for t in vectors] != [t.shape for t in models]:
            raise RuntimeError(
                f"{self.name}: v must have sizes {[list(t.shape) for t in models]}, "
                f"not {[list(t.shape) for t in vectors]}"
            )
        return vectors

    def filled(self, found: Sequence[Tensor | None], zeros: Callable[[int], Tensor]) -> _Tensors:
        for i, t in enumerate(found):
            if self.strict and (t is None or (self.create_graph and not t.requires_grad)):
                raise RuntimeError(
                    f"{self.name}: derivative {i} is independent of the inputs, which strict=True does not allow"
                )
        return tuple(zeros(i).requires_grad_(self.create_graph) if t is None else t for i, t in enumerate(found))

    def pull(self, outputs: Sequence[Any], inputs: _Tensors, vectors: Sequence[Any], last: bool = True) -> Any:
        """Before the last step, a missing result stays None and the graph is always kept."""
        live = [(t, v) for t, v in zip(outputs, vectors, strict=True) if t is not None and t.requires_grad]
        if self.strict and len(live) < len(outputs):
            raise RuntimeError(f"{self.name}: a value is independent of the inputs, which strict=True does not allow")
        found = _grad(
            [t for t, _ in live], inputs, [v for _, v in live], True, self.create_graph or not last, allow_unused=True
        )
        return self.filled(found, lambda i: _C.zeros_like(inputs[i])) if last else found

    def push(self, outputs: Sequence[Any], models: _Tensors, vectors: _Tensors) -> _Tensors:
        """A vjp is linear in its vector, and its own vjp with respect to that is the jvp."""
        probes = tuple(_C.zeros_like(t, requires_grad=True) for t in models)
        return self.pull(self.pull(outputs, self.inputs, probes, last=False), probes, vectors)

    def gradient(self) -> Any:
        return self.pull(self.outputs, self.inputs, [None], last=False)

    def value(self) -> Any:
        return _like(self.result, [t if self.create_graph else t.detach() for t in self.outputs])


@enable_grad()
def vjp(
    func: _Function, inputs: Any, v: Any = None, create_graph: bool = False, strict: bool = False
) -> tuple[Any, Any]:
    """A function's value, and `v` times its Jacobian."""
    point = _Point("vjp", func, inputs, create_graph, strict)
    return point.value(), _like(inputs, point.pull(point.outputs, point.inputs, point.vectors(v, point.outputs)))


@enable_grad()
def jvp(
    func: _Function, inputs: Any, v: Any = None, create_graph: bool = False, strict: bool = False
) -> tuple[Any, Any]:
    """A function's value, and its Jacobian times `v`."""
    point = _Point("jvp", func, inputs, create_graph, strict)
    return point.value(), _like(point.result, point.push(point.outputs, point.outputs, point.vectors(v, point.inputs)))


@enable_grad()
def vhp(
    func: _Function, inputs: Any, v: Any = None, create_graph: bool = False, strict: bool = False
) -> tuple[Any, Any]:
    """A scalar function's value, and `v` times its Hessian."""
    point = _Point("vhp", func, inputs, create_graph, strict, scalar=True)
    return point.value(), _like(inputs, point.pull(point.gradient(), point.inputs, point.vectors(v, point.inputs)))


@enable_grad()
def hvp(
    func: _Function, inputs: Any, v: Any = None, create_graph: bool = False, strict: bool = False
) -> tuple[Any, Any]:
    """A scalar function's value, and its Hessian times `v`."""
    point = _Point("hvp", func, inputs, create_graph, strict, scalar=True)
    return point.value(), _like(inputs, point.push(point.gradient(), point.inputs, point.vectors(v, point.inputs)))


def _forward_jacobian(func: _Function, inputs: Any) -> Any:
    tensors = _tensors("jacobian", "inputs", inputs)
    return jacfwd(func, tuple(range(len(tensors))) if isinstance(inputs, tuple) else 0)(*tensors)


def _check_options(name: str, strategy: str, create_graph: bool, strict: bool, vectorize: bool) -> None:
    if strategy not in ("reverse-mode", "forward-mode"):
        raise AssertionError(f"{name}: the strategy must be 'reverse-mode' or 'forward-mode', not {strategy!r}")
    if strategy == "forward-mode" and (create_graph or not vectorize):
        raise NotImplementedError(f"{name}: the forward-mode strategy needs vectorize=True and create_graph=False")
    if strict and vectorize:
        raise RuntimeError(f"{name}: strict=True can't be used with vectorize=True")


def jacobian(
    func: _Function,
    inputs: Any,
    create_graph: bool = False,
    strict: bool = False,
    vectorize: bool = False,
    strategy: str = "reverse-mode",
) -> Any:
    """For tuples, result[i][j] belongs to output i and input j."""
    _check_options("jacobian", strategy, create_graph, strict, vectorize)
    if strategy == "forward-mode":
        return _forward_jacobian(func, inputs)
    with enable_grad():
        point = _Point("jacobian", func, inputs, create_graph, strict)
        pairs = [(output, input) for output in point.outputs for input in point.inputs]
        found = _C._jacobian_blocks(point.outputs, point.inputs, vectorize, create_graph)
        blocks = point.filled(found, lambda i: pairs[i][1].new_zeros(pairs[i][0].shape + pairs[i][1].shape))
    count = len(point.inputs)
    return _like(point.result, [_like(inputs, blocks[i : i + count]) for i in range(0, len(blocks), count)])


def hessian(
    func: _Function,
    inputs: Any,
    create_graph: bool = False,
    strict: bool = False,
    vectorize: bool = False,
    outer_jacobian_strategy: str = "reverse-mode",
) -> Any:
    """The second derivatives of a scalar function, with a block for each pair of inputs."""
    _check_options("hessian", outer_jacobian_strategy, create_graph, strict, vectorize)

    @enable_grad()
    def gradient(*tensors: Tensor) -> Any:
        point = _Point("hessian", func, tuple(t.requires_grad_() for t in tensors), True, strict, scalar=True)
        return _like(inputs, point.pull(point.outputs, point.inputs, [None]))

    return jacobian(gradient, inputs, create_graph, strict, vectorize, outer_jacobian_strategy)
