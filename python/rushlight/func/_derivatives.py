from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from .. import _C, _tree
from .._C import Tensor
from ._vmap import chunk_code, randomness_code

_Function = Callable[..., Any]
_Argnums = int | tuple[int, ...]


def _require_tensors(name: str, role: str, leaves: list[Any]) -> None:
    for leaf in leaves:
        if not isinstance(leaf, Tensor):
            kind = ValueError if role == "inputs" else RuntimeError
            raise kind(f"{name}: the {role} must be Tensors, but one is {type(leaf).__name__}")


def _like(name: str, role: str, values: Any, structure: _tree.Structure) -> list[Any]:
    leaves: list[Any] = []
    if not _tree.spread(values, structure, leaves, whole=True):
        raise RuntimeError(f"{name}: the {role} must have the same structure as what they belong to")
    _require_tensors(name, role, leaves)
    return leaves


def _writable(value: Any) -> Any:
    """With its tensors at the transform's level, so that what is written into one keeps its derivative."""
    if isinstance(value, Tensor):
        return _C._at_this_level(value)
    leaves: list[Any] = []
    structure = _tree.flatten(value, leaves)
    if not any(isinstance(leaf, Tensor) for leaf in leaves):
        return value
    return _tree.unflatten(structure, [_C._at_this_level(x) if isinstance(x, Tensor) else x for x in leaves])


class _Flat:
    """A function of some of its arguments, as C sees it: from a tuple of tensors to a list of them."""

    outputs: _tree.Structure  # these three are set by a call
    count: int
    aux: _tree.Structure

    def __init__(
        self,
        name: str,
        func: _Function,
        args: Sequence[Any],
        kwargs: dict[str, Any],
        argnums: _Argnums | None,
        has_aux: bool,
    ) -> None:
        self.name, self.func, self.args, self.kwargs, self.has_aux = name, func, args, kwargs, has_aux
        self.is_single = isinstance(argnums, int)
        numbers = range(len(args)) if argnums is None else (argnums,) if isinstance(argnums, int) else argnums
        valid = all(isinstance(n, int) and -len(args) <= n < len(args) for n in numbers)
        self.positions = [n % len(args) for n in numbers] if valid else []
        if not self.positions or len(set(self.positions)) < len(self.positions):
            raise RuntimeError(
                f"{name}: argnums={argnums} must name different ones of the {len(args)} positional inputs"
            )
        self.tensors: list[Any] = []
        chosen = tuple(args[i] for i in self.positions)
        self.inputs = _tree.flatten(chosen[0] if self.is_single else chosen, self.tensors)
        _require_tensors(name, "inputs", self.tensors)

    def __call__(self, tensors: tuple[Any, ...]) -> tuple[list[Any], int]:
        args = [arg if i in self.positions else _writable(arg) for i, arg in enumerate(self.args)]
        chosen = _tree.unflatten(self.inputs, tensors)
        for position, value in zip(self.positions, (chosen,) if self.is_single else chosen, strict=True):
            args[position] = value
        result = self.func(*args, **(self.kwargs and _writable(self.kwargs)))
        if self.has_aux and not (isinstance(result, tuple) and len(result) == 2):
            raise RuntimeError(f"{self.name}: with has_aux=True, the function must return a tuple (output, aux)")
        leaves: list[Any] = []
        self.outputs = _tree.flatten(result[0] if self.has_aux else result, leaves)
        self.count = len(leaves)
        self.aux = _tree.flatten(result[1], leaves) if self.has_aux else None
        _require_tensors(self.name, "outputs and aux", leaves)
        return leaves, len(leaves) - self.count

    def output(self, results: Sequence[Any]) -> Any:
        return _tree.unflatten(self.outputs, results)

    def with_aux(self, results: Sequence[Any], *values: Any) -> Any:
        if self.has_aux:
            return (*values, _tree.unflatten(self.aux, results[self.count :]))
        return values if len(values) > 1 else values[0]


def grad_and_value(func: _Function, argnums: _Argnums = 0, has_aux: bool = False) -> _Function:
    """A function that returns (gradient, value), or (gradient, (value, aux))."""

    @functools.wraps(func, updated=())
    def differentiated(*args: Any, **kwargs: Any) -> Any:
        flat = _Flat("grad", func, args, kwargs, argnums, has_aux)
        grads, results = _C._grad_of(flat, flat.tensors)
        return _tree.unflatten(flat.inputs, grads), flat.with_aux(results, results[0])

    return differentiated


def grad(func: _Function, argnums: _Argnums = 0, has_aux: bool = False) -> _Function:
    """A function that returns func's gradient, or (gradient, aux)."""
    both = grad_and_value(func, argnums, has_aux)

    @functools.wraps(func, updated=())
    def differentiated(*args: Any, **kwargs: Any) -> Any:
        gradient, value = both(*args, **kwargs)
        return (gradient, value[1]) if has_aux else gradient

    return differentiated


def vjp(func: _Function, *primals: Any, has_aux: bool = False) -> Any:
    """func's output, and a function from its cotangents to those of the primals."""
    flat = _Flat("vjp", func, primals, {}, None, has_aux)
    tape, results = _C._record_tape(flat, flat.tensors)

    def pull_back(cotangents: Any, retain_graph: bool = True, create_graph: bool | None = None) -> Any:
        create = _C.is_grad_enabled() if create_graph is None else create_graph
        leaves = _like("vjp", "cotangents", cotangents, flat.outputs)
        return _tree.unflatten(flat.inputs, _C._pull_back(tape, leaves, retain_graph, create))

    return flat.with_aux(results, flat.output(results), pull_back)


def jvp(func: _Function, primals: Any, tangents: Any, *, strict: bool = False, has_aux: bool = False) -> Any:
    """func's output, and its derivative along the tangents."""
    if not isinstance(primals, tuple):
        raise RuntimeError(f"jvp: the primals must be a tuple, not {type(primals).__name__}")
    flat = _Flat("jvp", func, primals, {}, None, has_aux)
    pushed, results = _C._jvp(flat, flat.tensors, _like("jvp", "tangents", tangents, flat.inputs), strict)
    return flat.with_aux(results, flat.output(results), flat.output(pushed))


def linearize(func: _Function, *primals: Any) -> tuple[Any, _Function]:
    """func's output, and its jvp at these primals. func runs once: the jvp is the transpose of its vjp."""
    output, pull_back = vjp(func, *primals)
    leaves: list[Any] = []
    structure = _tree.flatten(output, leaves)
    _, push_forward = vjp(pull_back, _tree.unflatten(structure, map(_C.zeros_like, leaves)))
    return output, lambda *tangents: push_forward(tangents)[0]


def _jacobian(
    name: str, func: _Function, argnums: _Argnums, has_aux: bool, randomness: int, chunk_size: int
) -> _Function:
    @functools.wraps(func, updated=())
    def differentiated(*args: Any) -> Any:
        flat = _Flat(name, func, args, {}, argnums, has_aux)
        blocks, results = _C._jacobian(flat, flat.tensors, name == "jacfwd", randomness, chunk_size)
        remaining = iter(blocks)
        return flat.with_aux(results, flat.output([_tree.unflatten(flat.inputs, remaining) for _ in range(flat.count)]))

    return differentiated


def jacrev(
    func: _Function, argnums: _Argnums = 0, *, has_aux: bool = False, chunk_size: int | None = None
) -> _Function:
    """The Jacobian by reverse mode: the cheaper way when the outputs have fewer elements."""
    return _jacobian("jacrev", func, argnums, has_aux, 0, chunk_code(chunk_size))


def jacfwd(func: _Function, argnums: _Argnums = 0, has_aux: bool = False, *, randomness: str = "error") -> _Function:
    """The Jacobian by forward mode: the cheaper way when the inputs have fewer elements."""
    return _jacobian("jacfwd", func, argnums, has_aux, randomness_code(randomness), 0)


def hessian(func: _Function, argnums: _Argnums = 0) -> _Function:
    """A function that gives the second derivatives of `func`, by forward mode over reverse mode."""
    return jacfwd(jacrev(func, argnums), argnums)
