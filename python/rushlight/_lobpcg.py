"""Knyazev's locally optimal block preconditioned conjugate gradients. The matrices are only multiplied by, and a
callback sees each step."""

from __future__ import annotations

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from . import _C, linalg
from ._C import Tensor
from ._limits import finfo


def _times(matrix: Tensor | None, vectors: Tensor) -> Tensor:
    return vectors if matrix is None else matrix @ vectors


def _eigenpairs(a: Tensor, b: Tensor | None, largest: bool) -> tuple[Tensor, Tensor]:
    """Of a dense problem, with the wanted ones first."""
    if b is None:
        values, vectors = linalg.eigh(a)
    else:
        inverse = linalg.inv(linalg.cholesky(b))
        values, vectors = linalg.eigh(inverse @ a @ inverse.mT)
        vectors = inverse.mT @ vectors
    return (values.flip(-1), vectors.flip(-1)) if largest else (values, vectors)


def _iterate(
    A: Tensor,
    B: Tensor | None,
    X: Tensor,
    iK: Tensor | None,
    k: int,
    niter: int,
    tol: float,
    largest: bool,
    tracker: Any,
) -> tuple[Tensor, Tensor]:
    n, basis = X.size(-1), X
    a_norm, b_norm = (_times(matrix, X).norm() / X.norm() for matrix in (A, B))
    state = SimpleNamespace(iparams=dict(k=k, n=n, niter=niter), tvars={}, ivars={}, bvars=dict(force_stop=False))
    step = 0
    while True:
        # Householder's QR keeps the basis orthonormal even when the new directions all but vanish.
        q = linalg.qr(basis).Q
        values, mixture = _eigenpairs(q.mT @ (A @ q), None if B is None else q.mT @ (B @ q), largest)
        state.E, state.X = values[:n], q @ mixture[:, :n]
        state.R = A @ state.X - _times(B, state.X) * state.E
        errors = state.R.norm(dim=0) / (state.X.norm(dim=0) * (a_norm + state.E.abs() * b_norm))
        state.tvars.update(rerr=errors)
        state.ivars.update(istep=step, converged_count=int((~(errors >= tol)).cumprod(0).sum()))
        if tracker:
            tracker(state)
        if state.ivars["converged_count"] >= k or step == niter or state.bvars["force_stop"]:
            return state.E[:k], state.X[:, :k]
        last_move = [q[:, n:] @ mixture[n:, :n]] if step else []
        basis, step = _C.cat([state.X, _times(iK, state.R), *last_move], 1), step + 1


@_C._overridable
def lobpcg(
    A: Tensor,
    k: int | None = None,
    B: Tensor | None = None,
    X: Tensor | None = None,
    n: int | None = None,
    iK: Tensor | None = None,
    niter: int | None = None,
    tol: float | None = None,
    largest: bool | None = None,
    method: str | None = None,
    tracker: Callable[[Any], None] | None = None,
) -> tuple[Tensor, Tensor]:
    """The `k` largest, or smallest, eigenvalues of A x = e B x, and their vectors, for a symmetric A and a definite B.

    It improves `n` vectors at once, starting from `X`, for up to `niter` steps (-1 for no limit). `iK` is a
    preconditioner. Both methods, "ortho" and "basic", keep the basis orthogonal. Where a gradient is needed, the
    matrices are made dense, and decomposed in full.
    """
    if A.ndim < 2 or A.size(-1) != A.size(-2) or (B is not None and B.shape != A.shape):
        raise ValueError(f"lobpcg: A must be square, and B of its shape, but A is {tuple(A.shape)}")
    if method not in (None, "ortho", "basic"):
        raise ValueError(f"lobpcg: the method must be 'ortho' or 'basic', not {method!r}")
    k = k if k is not None else 1 if X is None else X.size(-1)
    n = X.size(-1) if X is not None else k if n is None else n
    largest = largest is None or largest
    if not 1 <= k <= n <= A.size(-1) // 3:
        raise ValueError(f"lobpcg: it needs 1 <= k <= n <= rows / 3, but they are {k}, {n} and {A.size(-1)}")
    if _C.is_grad_enabled() and (A.requires_grad or (B is not None and B.requires_grad)):
        identity = _C.eye(A.size(-1), dtype=A.dtype)
        values, vectors = _eigenpairs(A @ identity, None if B is None else B @ identity, largest)
        return values[..., :k], vectors[..., :k]
    if A.ndim > 2:
        parts = [[None] * len(A) if t is None else t.expand(*A.shape[:-2], -1, -1) for t in (B, X, iK)]
        found = [
            lobpcg(a, k, b, x, n, ik, niter, tol, largest, method, tracker)
            for a, b, x, ik in zip(A, *parts, strict=True)
        ]
        return _C.stack([values for values, _ in found]), _C.stack([vectors for _, vectors in found])
    start = _C.randn(len(A), n, dtype=A.dtype) if X is None else X
    tol = finfo(A.dtype).eps ** 0.5 if tol is None else tol
    return _iterate(A, B, start, iK, k, 1000 if niter is None else niter, tol, largest, tracker)
