"""Schedules that rise and fall. Each sets the rate outright, and some move the momentum the other way."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

from ..optimizer import Optimizer, StateDict
from ._base import LRScheduler, may_follow_a_replay, per_group, require_optimizer, set_rate, state_of_callable
from ._decays import half_cosine

_PerGroup = float | list[float]


class CosineAnnealingWarmRestarts(LRScheduler):
    """Half cosines, the first T_0 epochs long and each T_mult times the last. step() takes fractional epochs."""

    def __init__(
        self, optimizer: Optimizer, T_0: int, T_mult: int = 1, eta_min: float = 0.0, last_epoch: int = -1
    ) -> None:
        if not (isinstance(T_0, int) and isinstance(T_mult, int) and T_0 > 0 and T_mult > 0):
            raise ValueError(f"T_0 and T_mult must be positive integers, not {T_0} and {T_mult}")
        if not isinstance(eta_min, int | float):
            raise ValueError(f"eta_min must be a number, not {type(eta_min).__name__}")
        self.T_0, self.T_i, self.T_mult, self.eta_min = T_0, T_0, T_mult, eta_min
        self.T_cur: float = last_epoch
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[Any]:
        height = half_cosine(self.T_cur / self.T_i)
        return [self.eta_min + (base - self.eta_min) * height for base in self.base_lrs]

    @may_follow_a_replay
    def step(self, epoch: float | None = None) -> None:
        if epoch is None and self.last_epoch >= 0:
            self.last_epoch, self.T_cur = self.last_epoch + 1, self.T_cur + 1
        elif epoch is not None and epoch < 0:
            raise ValueError(f"the epoch can't be negative, but is {epoch}")
        else:
            self.last_epoch, self.T_cur, self.T_i = math.floor(epoch or 0), epoch or 0, self.T_0
        if self.T_mult == 1:
            self.T_cur %= self.T_i
        while self.T_cur >= self.T_i:
            self.T_cur, self.T_i = self.T_cur - self.T_i, self.T_i * self.T_mult
        self._set_rates(self.get_lr)


class _WithMomentum(LRScheduler):
    def _prepare_momentum(self, optimizer: Optimizer, low: _PerGroup, high: _PerGroup, last_epoch: int) -> None:
        self.use_beta1 = "betas" in optimizer.defaults
        if not self.use_beta1 and "momentum" not in optimizer.defaults:
            raise ValueError("cycle_momentum needs an optimizer that has momentum or betas")
        self.base_momentums = per_group("base_momentum", low, optimizer)
        self.max_momentums = per_group("max_momentum", high, optimizer)
        if last_epoch == -1:
            for group, low, high in zip(optimizer.param_groups, self.base_momentums, self.max_momentums, strict=True):
                group.update(max_momentum=high, base_momentum=low)

    def _set_momentum(self, group: dict[str, Any], momentum: float) -> None:
        if self.use_beta1:
            group["betas"] = (momentum, *group["betas"][1:])
        else:
            group["momentum"] = momentum


class CyclicLR(_WithMomentum):
    """Triangles between base_lr and max_lr, whose height `mode` or `scale_fn` may shrink."""

    def __init__(
        self,
        optimizer: Optimizer,
        base_lr: _PerGroup,
        max_lr: _PerGroup,
        step_size_up: int = 2000,
        step_size_down: int | None = None,
        mode: str = "triangular",
        gamma: float = 1.0,
        scale_fn: Callable[[float], float] | None = None,
        scale_mode: str = "cycle",
        cycle_momentum: bool = True,
        base_momentum: _PerGroup = 0.8,
        max_momentum: _PerGroup = 0.9,
        last_epoch: int = -1,
    ) -> None:
        if scale_fn is None and mode not in ("triangular", "triangular2", "exp_range"):
            raise ValueError(f"CyclicLR: mode must be 'triangular', 'triangular2' or 'exp_range', not {mode!r}")
        base_lrs, self.max_lrs = per_group("base_lr", base_lr, optimizer), per_group("max_lr", max_lr, optimizer)
        if last_epoch == -1:
            for group, lr in zip(optimizer.param_groups, base_lrs, strict=True):
                set_rate(group, lr)
        self.total_size = float(step_size_up + (step_size_up if step_size_down is None else step_size_down))
        self.step_ratio = step_size_up / self.total_size
        self.mode, self.gamma, self._scale_fn_custom = mode, gamma, scale_fn
        self.scale_mode = scale_mode if scale_fn else "iterations" if mode == "exp_range" else "cycle"
        self.cycle_momentum = cycle_momentum
        if cycle_momentum:
            self._prepare_momentum(optimizer, base_momentum, max_momentum, last_epoch)
        super().__init__(optimizer, last_epoch)
        self.base_lrs = base_lrs

    @staticmethod
    def _triangular_scale_fn(x: float) -> float:
        return 1.0

    @staticmethod
    def _triangular2_scale_fn(x: float) -> float:
        return 0.5 ** (x - 1)

    @staticmethod
    def _exp_range_scale_fn(gamma: float, x: float) -> float:
        return gamma**x

    def _scale_of_mode(self) -> Callable[[float], float]:
        scale = getattr(self, f"_{self.mode}_scale_fn")
        return functools.partial(scale, self.gamma) if self.mode == "exp_range" else scale

    def scale_fn(self, x: float) -> float:
        """The factor on the cycle's height, for a count of cycles or of steps as `scale_mode` says."""
        return (self._scale_fn_custom or self._scale_of_mode())(x)

    def __getstate__(self) -> dict[str, Any]:
        """PyTorch's pickle holds the mode's function."""
        return {**vars(self), "_scale_fn_ref": None if self._scale_fn_custom else self._scale_of_mode()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({name: value for name, value in state.items() if name != "_scale_fn_ref"})

    def get_lr(self) -> list[Any]:
        finished, into = divmod(self.last_epoch, self.total_size)
        x = into / self.total_size
        height = x / self.step_ratio if x <= self.step_ratio else (1 - x) / (1 - self.step_ratio)
        height *= self.scale_fn(int(finished) + 1 if self.scale_mode == "cycle" else self.last_epoch)
        if self.cycle_momentum:
            groups = self.optimizer.param_groups
            for group, low, high in zip(groups, self.base_momentums, self.max_momentums, strict=True):
                self._set_momentum(group, high - (high - low) * height)
        return [low + (high - low) * height for low, high in zip(self.base_lrs, self.max_lrs, strict=True)]

    def state_dict(self) -> StateDict:
        return {**super().state_dict(), "_scale_fn_custom": state_of_callable(self._scale_fn_custom)}

    def load_state_dict(self, state_dict: StateDict) -> None:
        if state_dict["_scale_fn_custom"]:
            vars(self._scale_fn_custom).update(state_dict["_scale_fn_custom"])
        super().load_state_dict({**state_dict, "_scale_fn_custom": self._scale_fn_custom})


def _phase(end: float, start_lr: str, end_lr: str) -> dict[str, Any]:
    """Its other values are keys of a parameter group. The momentum is low just where the rate is at its peak."""
    start_momentum, end_momentum = ("base_momentum" if lr == "max_lr" else "max_momentum" for lr in (start_lr, end_lr))
    return dict(
        end_step=end, start_lr=start_lr, end_lr=end_lr, start_momentum=start_momentum, end_momentum=end_momentum
    )


class OneCycleLR(_WithMomentum):
    """Up to max_lr once, and then far down. Step it after each batch."""

    def __init__(
        self,
        optimizer: Optimizer,
        max_lr: _PerGroup,
        total_steps: int | None = None,
        epochs: int | None = None,
        steps_per_epoch: int | None = None,
        pct_start: float = 0.3,
        anneal_strategy: str = "cos",
        cycle_momentum: bool = True,
        base_momentum: _PerGroup = 0.85,
        max_momentum: _PerGroup = 0.95,
        div_factor: float = 25.0,
        final_div_factor: float = 1e4,
        three_phase: bool = False,
        last_epoch: int = -1,
    ) -> None:
        require_optimizer(optimizer)
        counts: list[Any] = [epochs, steps_per_epoch] if total_steps is None else [total_steps]
        if not all(isinstance(count, int) and count > 0 for count in counts):
            raise ValueError("OneCycleLR needs total_steps, or both epochs and steps_per_epoch, as positive integers")
        if not (isinstance(pct_start, float) and 0 <= pct_start <= 1):
            raise ValueError(f"OneCycleLR: pct_start must be a float in [0, 1], not {pct_start}")
        if anneal_strategy not in ("cos", "linear"):
            raise ValueError(f"OneCycleLR: anneal_strategy must be 'cos' or 'linear', not {anneal_strategy!r}")
        self.total_steps, self._anneal_func_type = math.prod(counts), anneal_strategy
        peak = pct_start * self.total_steps - 1
        self._schedule_phases = [
            _phase(peak, "initial_lr", "max_lr"),
            *[_phase(2 * peak, "max_lr", "initial_lr")] * three_phase,
            _phase(self.total_steps - 1, "initial_lr" if three_phase else "max_lr", "min_lr"),
        ]
        max_lrs = per_group("max_lr", max_lr, optimizer)
        if last_epoch == -1:
            for group, lr in zip(optimizer.param_groups, max_lrs, strict=True):
                group.update(initial_lr=lr / div_factor, max_lr=lr, min_lr=lr / div_factor / final_div_factor)
        self.cycle_momentum = cycle_momentum
        if cycle_momentum:
            self._prepare_momentum(optimizer, base_momentum, max_momentum, last_epoch)
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[Any]:
        step, start = self.last_epoch, 0.0
        if step > self.total_steps:
            raise ValueError(f"OneCycleLR was stepped {step} times, but total_steps is {self.total_steps}")
        for phase in self._schedule_phases:
            if step <= phase["end_step"] or phase is self._schedule_phases[-1]:
                break
            start = phase["end_step"]
        done = (step - start) / (phase["end_step"] - start) if phase["end_step"] != start else 1
        left = half_cosine(done) if self._anneal_func_type == "cos" else 1 - done

        def annealed(group: dict[str, Any], what: str) -> Any:
            first, last = group[phase[f"start_{what}"]], group[phase[f"end_{what}"]]
            return last + (first - last) * left

        if self.cycle_momentum:
            for group in self.optimizer.param_groups:
                self._set_momentum(group, annealed(group, "momentum"))
        return [annealed(group, "lr") for group in self.optimizer.param_groups]
