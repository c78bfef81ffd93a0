"""Checking derivatives against central differences. Use float64 or complex128 inputs."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import Any

from .. import _C
from .._C import Tensor
from . import forward_ad
from .function import Function

__all__ = ["GradcheckError", "gradcheck", "gradgradcheck"]


class GradcheckError(RuntimeError):
    """A derivative disagrees with finite differences."""


def _as_tuple(values: Any) -> tuple[Any, ...]:
    return tuple(values) if isinstance(values, (tuple, list)) else (values,)


def _real(result: Any) -> list[Tensor]:
    tensors = (
        _C.view_as_real(t.resolve_conj()) if t.is_complex() else t for t in _as_tuple(result) if isinstance(t, Tensor)
    )
    return [t for t in tensors if t.is_floating_point()]


def _on_pairs(func: Callable[..., Any], inputs: tuple[Any, ...]) -> tuple[Callable[..., Any], tuple[Any, ...]]:
    """The same function and inputs, with each complex input that requires grad given as pairs of real numbers."""
    pairs = {
        id(t): _C.view_as_real(t.detach().resolve_conj()).requires_grad_() for t in _wanted(inputs) if t.is_complex()
    }

    def of_pairs(*values: Any) -> Any:
        return func(*(_C.complex(*v.unbind(-1)) if id(t) in pairs else v for v, t in zip(values, inputs, strict=True)))

    return of_pairs if pairs else func, tuple(pairs.get(id(t), t) for t in inputs)


def _wanted(inputs: tuple[Any, ...]) -> list[Tensor]:
    return [t for t in inputs if isinstance(t, Tensor) and t.requires_grad]


def _numerical(call: Callable[[], list[Tensor]], input: Tensor, eps: float) -> list[Tensor]:
    """Perturbs the input's own memory, which also reaches a function that has captured it, such as a module."""
    data, columns = input.data, []
    for index in _C.ones_like(data).nonzero().tolist():
        element, sides = data[tuple(index)], []
        original = element.clone()
        for step in eps, -eps:
            element.copy_(original + step)
            try:
                sides.append([t.detach().clone() for t in call()])
            finally:
                element.copy_(original)
        columns.append([(above - below) / (2 * eps) for above, below in zip(*sides, strict=True)])
    return [_C.stack(parts, -1) for parts in zip(*columns, strict=True)]


def _forward(func: Callable[..., Any], inputs: tuple[Any, ...], input: Tensor) -> list[Tensor]:
    columns = []
    for direction in _C.eye(input.numel(), dtype=input.dtype):
        with forward_ad.dual_level():
            dual = forward_ad.make_dual(input.detach(), direction.view(input.shape))
            pairs = map(forward_ad.unpack_dual, _real(func(*(dual if t is input else t for t in inputs))))
            columns.append([_C.zeros_like(primal) if tangent is None else tangent for primal, tangent in pairs])
    return [_C.stack(parts, -1) for parts in zip(*columns, strict=True)]


def _batched_forward(func: Callable[..., Any], inputs: tuple[Any, ...], input: Tensor) -> Any:
    def of_input(values: tuple[Tensor, ...]) -> tuple[list[Any], int]:
        return _real(func(*(values[0] if t is input else t for t in inputs))), 0

    return _C._jacobian(of_input, [input.detach()], True, 0, 0)[0]


class _NoGradient(Function):
    @staticmethod
    def forward(ctx: Any, input: Tensor) -> Tensor:
        return input.clone()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> None:
        return None


def _absent_means_zero(outputs: list[Tensor], inputs: list[Tensor]) -> bool:
    ends = [_NoGradient.apply(t).sum() for t in outputs if t.requires_grad]
    grads = _C._grad(ends, inputs, retain_graph=True, allow_unused=True) if ends else ()
    return not any(grad is not None and grad.any() for grad in grads)


def _agree(found: Tensor | None, expected: Tensor | None, rtol: float, atol: float) -> bool:
    if expected is None:
        return found is None
    found = _C.zeros_like(expected) if found is None else found.reshape_as(expected)
    return _C.allclose(found.double(), expected.double(), rtol, atol)


@_C.enable_grad()
def gradcheck(
    func: Callable[..., Any],
    inputs: Any,
    *,
    eps: float = 1e-6,
    atol: float = 1e-5,
    rtol: float = 1e-3,
    raise_exception: bool = True,
    nondet_tol: float = 0.0,
    check_undefined_grad: bool = True,
    check_grad_dtypes: bool = False,
    check_batched_grad: bool = False,
    check_batched_forward_grad: bool = False,
    check_forward_ad: bool = False,
    check_backward_ad: bool = True,
    fast_mode: bool = False,
) -> bool:
    """Compares whole Jacobians, with fast_mode too."""

    def fail(message: str) -> bool:
        if raise_exception:
            raise GradcheckError(message)
        return False

    func, inputs = _on_pairs(func, _as_tuple(inputs))
    if not _wanted(inputs):
        raise ValueError("gradcheck: at least one input must be a Tensor with requires_grad=True")
    if any(t.dtype is not _C.float64 for t in _wanted(inputs)):
        warnings.warn("gradcheck: an input is not float64, so the check will probably fail", stacklevel=3)
    outputs = _real(func(*inputs))
    checked = [o for o, t in enumerate(outputs) if t.requires_grad] or range(len(outputs))
    for i, input in enumerate(_wanted(inputs)):
        numerical = _numerical(lambda: _real(func(*inputs)), input, eps)
        ways: dict[str, Any] = {}
        if check_backward_ad:
            ways["reverse mode"] = _C._jacobian_blocks(outputs, [input], False, False)
        if check_batched_grad:
            ways["batched reverse mode"] = _C._jacobian_blocks(outputs, [input], True, False)
        if check_forward_ad:
            ways["forward mode"] = _forward(func, inputs, input)
        if check_batched_forward_grad:
            ways["batched forward mode"] = _batched_forward(func, inputs, input)
        for way, o in ((way, o) for way in ways for o in checked if input.numel()):
            if not _agree(ways[way][o], numerical[o], rtol, atol):
                return fail(
                    f"Jacobian mismatch for output {o} with respect to input {i}, in {way}:\n"
                    f"numerical: {numerical[o]}\nanalytical: {ways[way][o]}"
                )
        again = _C._jacobian_blocks(outputs, [input], False, False) if check_backward_ad else ()
        if not all(_agree(block, ways["reverse mode"][o], 0, nondet_tol) for o, block in enumerate(again)):
            return fail(f"backward is not reentrant: two runs differ by more than nondet_tol for input {i}")
    if check_backward_ad and check_grad_dtypes and (live := [t for t in outputs if t.requires_grad]):
        grads = _C._grad(live, _wanted(inputs), list(map(_C.ones_like, live)), True, materialize_grads=True)
        if any(grad.dtype is not t.dtype for grad, t in zip(grads, _wanted(inputs), strict=True)):
            return fail("a gradient's dtype differs from its input's")
    if check_backward_ad and check_undefined_grad and not _absent_means_zero(outputs, _wanted(inputs)):
        return fail("backward must give zeros or None when the gradients of the outputs are undefined")
    return True


@_C.enable_grad()
def gradgradcheck(
    func: Callable[..., Any],
    inputs: Any,
    grad_outputs: Any = None,
    *,
    check_fwd_over_rev: bool = False,
    check_rev_over_rev: bool = True,
    **options: Any,
) -> bool:
    """gradcheck, on the function from the inputs and the cotangents to the gradients."""
    inputs = _as_tuple(inputs)
    if grad_outputs is None:
        grad_outputs = [(2 * _C.rand_like(t) - 1).requires_grad_() for t in _real(func(*inputs)) if t.requires_grad]
    learns = [isinstance(t, Tensor) and t.requires_grad for t in inputs]

    def gradients(*values: Any) -> tuple[Tensor, ...]:
        own = tuple(t.requires_grad_() if flag else t for t, flag in zip(values, learns, strict=False))
        outputs = [t for t in _real(func(*own)) if t.requires_grad]
        return _C._grad(outputs, _wanted(own), values[len(own) :], create_graph=True, materialize_grads=True)

    return gradcheck(
        gradients,
        inputs + tuple(_real(grad_outputs)),
        check_forward_ad=check_fwd_over_rev,
        check_backward_ad=check_rev_over_rev,
        **options,
    )
