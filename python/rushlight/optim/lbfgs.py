from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .. import _C
from .._C import Tensor
from ._line_search import Point, strong_wolfe
from .optimizer import Optimizer, ParamsT

__all__ = ["LBFGS"]


def _real(t: Tensor) -> Tensor:
    return _C.view_as_real(t) if t.is_complex() else t


class _Problem:
    """The parameters as one vector, and the loss as a function of it."""

    def __init__(self, parameters: list[Tensor], closure: Callable[[], Any]) -> None:
        self.parameters, self.closure = parameters, closure
        self.parts = [_real(p.detach()) for p in parameters]
        self.sizes = [part.numel() for part in self.parts]
        self.evaluations = 0

    def evaluate(self) -> tuple[Any, float, Tensor]:
        """What the closure returns, the same as a number, and the gradient."""
        self.evaluations += 1
        with _C.enable_grad():
            loss = self.closure()
        grads = [
            _real(_C.zeros_like(p) if p.grad is None else p.grad.resolve_conj()).reshape(-1) for p in self.parameters
        ]
        return loss, float(loss.detach() if isinstance(loss, Tensor) else loss), _C.cat(grads)

    def move(self, direction: Tensor, t: float) -> None:
        for part, piece in zip(self.parts, direction.split(self.sizes), strict=True):
            part.add_(piece.view_as(part), alpha=t)

    def search(self, direction: Tensor, start: Point, t: float, retries: int) -> Point:
        origin = [part.clone() for part in self.parts]

        def probe(t: float) -> Point:
            self.move(direction, t)
            try:
                _, loss, grad = self.evaluate()
            finally:
                for part, value in zip(self.parts, origin, strict=True):
                    part.copy_(value)
            return Point(t, loss, grad.dot(direction).item(), grad)

        return strong_wolfe(probe, start, t, direction.abs().max().item(), retries)


def _remember(state: dict[str, Any], grad: Tensor, history_size: int) -> None:
    """Adds the last move and the change of gradient that it caused, if they show a positive curvature."""
    change, move = grad - state["prev_flat_grad"], state["d"] * state["t"]
    curvature = change.dot(move)
    if curvature.item() > 1e-10:
        for key, newest in (("old_dirs", change), ("old_stps", move), ("ro", curvature.reciprocal())):
            state[key].append(newest)
            del state[key][: max(len(state[key]) - history_size, 0)]
        state["H_diag"] = curvature / change.dot(change)


def _direction(state: dict[str, Any], grad: Tensor) -> Tensor:
    """The two-loop recursion: minus the gradient, times the inverse Hessian that the history implies."""
    history = list(zip(state["old_dirs"], state["old_stps"], map(float, state["ro"]), strict=True))
    d, weights = -grad, []
    for change, move, rho in reversed(history):
        weights.append(rho * move.dot(d).item())
        d.add_(change, alpha=-weights[-1])
    d.mul_(state["H_diag"])
    for change, move, rho in history:
        d.add_(move, alpha=weights.pop() - rho * change.dot(d).item())
    return d


class LBFGS(Optimizer):
    """Limited-memory BFGS. One step is up to `max_iter` iterations, and calls its closure in each."""

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1,
        max_iter: int = 20,
        max_eval: int | None = None,
        tolerance_grad: float = 1e-7,
        tolerance_change: float = 1e-9,
        history_size: int = 100,
        line_search_fn: str | None = None,
    ) -> None:
        if not float(lr) >= 0:
            raise ValueError(f"LBFGS: invalid learning rate {lr}; it must be at least 0")
        limits = dict(max_iter=max_iter, max_eval=max_iter * 5 // 4 if max_eval is None else max_eval)
        tolerances = dict(tolerance_grad=tolerance_grad, tolerance_change=tolerance_change)
        super().__init__(
            params, dict(lr=lr, **limits, **tolerances, history_size=history_size, line_search_fn=line_search_fn)
        )
        if len(self.param_groups) != 1:
            raise ValueError("LBFGS treats all its parameters as one vector, so it can't have several groups")

    @property
    def _params(self) -> list[Tensor]:
        return self.param_groups[0]["params"]

    def step(self, closure: Callable[[], Any]) -> Any:  # type: ignore[override]
        """Takes up to `max_iter` iterations, and returns the first loss. `closure` must clear the gradients, compute
        the loss, call backward and return the loss."""
        group, state = self.param_groups[0], self.state[self._params[0]]
        if group["line_search_fn"] not in (None, "strong_wolfe"):
            raise RuntimeError(f"LBFGS: line_search_fn must be 'strong_wolfe' or None, not {group['line_search_fn']!r}")
        state.setdefault("func_evals", 0)
        state.setdefault("n_iter", 0)
        problem = _Problem(self._params, closure)
        first_loss, loss, grad = problem.evaluate()
        with _C.no_grad():
            self._iterate(problem, loss, grad, group, state)
        state["func_evals"] += problem.evaluations
        return first_loss

    def _iterate(
        self, problem: _Problem, loss: float, grad: Tensor, group: dict[str, Any], state: dict[str, Any]
    ) -> None:
        tolerance = group["tolerance_change"]
        for left in reversed(range(group["max_iter"])):
            if grad.abs().max().item() <= group["tolerance_grad"]:
                return
            state["n_iter"] += 1
            t = float(group["lr"])
            if state["n_iter"] == 1:
                state.update(old_dirs=[], old_stps=[], ro=[], H_diag=1)
                t *= min(1.0, grad.abs().sum().reciprocal().item())  # no curvature is known yet
            else:
                _remember(state, grad, group["history_size"])
            d = _direction(state, grad)
            state.update(d=d, t=t, prev_flat_grad=grad, prev_loss=loss)
            slope = grad.dot(d).item()
            if slope > -tolerance:
                return
            if group["line_search_fn"]:
                retries = group["max_eval"] - problem.evaluations
                state["t"], loss, _, grad = problem.search(d, Point(0, loss, slope, grad), t, retries)
            problem.move(d, state["t"])
            if left and not group["line_search_fn"]:
                _, loss, grad = problem.evaluate()
            stalled = d.abs().max().item() * abs(state["t"]) <= tolerance or abs(loss - state["prev_loss"]) < tolerance
            if stalled or problem.evaluations >= group["max_eval"]:
                return
