"""Schedules that mostly scale the rate that the last step left, so they chain and respect changes from outside."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

from ..optimizer import Optimizer, StateDict
from ._base import LRScheduler, per_group, state_of_callable


class _ByFunction(LRScheduler):
    def __init__(
        self,
        optimizer: Optimizer,
        lr_lambda: Callable[[int], float] | list[Callable[[int], float]],
        last_epoch: int = -1,
    ) -> None:
        self.lr_lambdas = per_group("lr_lambda", lr_lambda, optimizer)
        for function in self.lr_lambdas:
            if not callable(function):
                raise TypeError(f"lr_lambda must be callable, not {type(function).__name__}")
        super().__init__(optimizer, last_epoch)

    def state_dict(self) -> StateDict:
        return {**super().state_dict(), "lr_lambdas": [state_of_callable(f) for f in self.lr_lambdas]}

    def load_state_dict(self, state_dict: StateDict) -> None:
        for function, state in zip(self.lr_lambdas, state_dict["lr_lambdas"], strict=True):
            if state:
                vars(function).update(state)
        super().load_state_dict({**state_dict, "lr_lambdas": self.lr_lambdas})

    def _scaled(self, rates: list[Any]) -> list[Any]:
        return [lr * function(self.last_epoch) for lr, function in zip(rates, self.lr_lambdas, strict=True)]


class LambdaLR(_ByFunction):
    """The initial rate times lr_lambda(epoch)."""

    def get_lr(self) -> list[Any]:
        return self._scaled(self.base_lrs)


class MultiplicativeLR(_ByFunction):
    """The last rate times lr_lambda(epoch)."""

    def get_lr(self) -> list[Any]:
        return self._current_rates() if self._is_initial else self._scaled(self._current_rates())


class _Scaling(LRScheduler):
    def _change(self, epoch: int) -> float:
        """The factor from the epoch before to this one."""
        return self._total(epoch) / self._total(epoch - 1) if epoch else self._total(0)

    def _total(self, epoch: int) -> float:
        """The factor from the initial rate."""
        raise NotImplementedError

    def get_lr(self) -> list[Any]:
        factor = self._change(self.last_epoch)
        return [lr * factor for lr in self._current_rates()]

    def _get_closed_form_lr(self) -> list[Any]:
        factor = self._total(self.last_epoch)
        return [lr * factor for lr in self.base_lrs]


class StepLR(_Scaling):
    """Multiplies the rate by `gamma` every `step_size` steps."""

    def __init__(self, optimizer: Optimizer, step_size: int, gamma: float = 0.1, last_epoch: int = -1) -> None:
        self.step_size, self.gamma = step_size, gamma
        super().__init__(optimizer, last_epoch)

    def _change(self, epoch: int) -> float:
        return self.gamma if epoch and epoch % self.step_size == 0 else 1

    def _total(self, epoch: int) -> float:
        return self.gamma ** (epoch // self.step_size)


class MultiStepLR(_Scaling):
    """Multiplies the rate by `gamma` at each of the `milestones`."""

    def __init__(
        self, optimizer: Optimizer, milestones: Iterable[int], gamma: float = 0.1, last_epoch: int = -1
    ) -> None:
        self.milestones, self.gamma = Counter(milestones), gamma
        super().__init__(optimizer, last_epoch)

    def _change(self, epoch: int) -> float:
        return self.gamma ** self.milestones.get(epoch, 0)

    def _total(self, epoch: int) -> float:
        return self.gamma ** sum(count for at, count in self.milestones.items() if at <= epoch)


class ExponentialLR(_Scaling):
    """Multiplies the rate by `gamma` at each step."""

    def __init__(self, optimizer: Optimizer, gamma: float, last_epoch: int = -1) -> None:
        self.gamma = gamma
        super().__init__(optimizer, last_epoch)

    def _change(self, epoch: int) -> float:
        return 1 if self._is_initial else self.gamma

    def _total(self, epoch: int) -> float:
        return self.gamma**epoch


class ConstantLR(_Scaling):
    """Scales the rate by `factor` for the first `total_iters` steps."""

    def __init__(self, optimizer: Optimizer, factor: float = 1 / 3, total_iters: int = 5, last_epoch: int = -1) -> None:
        if not 0 <= factor <= 1:
            raise ValueError(f"ConstantLR: factor must be in [0, 1], not {factor}")
        self.factor, self.total_iters = factor, total_iters
        super().__init__(optimizer, last_epoch)

    def _change(self, epoch: int) -> float:
        return self.factor if epoch == 0 else 1 / self.factor if epoch == self.total_iters else 1

    def _total(self, epoch: int) -> float:
        return self.factor if epoch < self.total_iters else 1


class LinearLR(_Scaling):
    """Moves a factor of the rate from `start_factor` to `end_factor`, over `total_iters` steps."""

    def __init__(
        self,
        optimizer: Optimizer,
        start_factor: float = 1 / 3,
        end_factor: float = 1.0,
        total_iters: int = 5,
        last_epoch: int = -1,
    ) -> None:
        if not (0 < start_factor <= 1 and 0 <= end_factor <= 1):
            raise ValueError(f"LinearLR: the factors must be in (0, 1] and [0, 1], not {start_factor} and {end_factor}")
        self.start_factor, self.end_factor, self.total_iters = start_factor, end_factor, total_iters
        super().__init__(optimizer, last_epoch)

    def _change(self, epoch: int) -> float:
        return 1 if epoch and (self._is_initial or epoch > self.total_iters) else super()._change(epoch)

    def _total(self, epoch: int) -> float:
        done = min(epoch / self.total_iters, 1) if epoch and self.total_iters else 0
        return self.start_factor * (1 - done) + self.end_factor * done


class PolynomialLR(_Scaling):
    """Lowers the rate to 0 as a power of the share of `total_iters` that is left."""

    def __init__(self, optimizer: Optimizer, total_iters: int = 5, power: float = 1.0, last_epoch: int = -1) -> None:
        self.total_iters, self.power = total_iters, power
        super().__init__(optimizer, last_epoch)

    def _change(self, epoch: int) -> float:
        left = self.total_iters - epoch
        return 1 if self._is_initial or left < 0 else (left / (left + 1)) ** self.power

    def _total(self, epoch: int) -> float:
        return max(1 - epoch / self.total_iters, 0) ** self.power


def half_cosine(fraction: float) -> float:
    """Falls from 1 to 0 as its argument goes from 0 to 1."""
    return (1 + math.cos(math.pi * fraction)) / 2


class CosineAnnealingLR(LRScheduler):
    """Lowers the rate to `eta_min` along half a cosine, over `T_max` steps."""

    def __init__(self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0, last_epoch: int = -1) -> None:
        self.T_max, self.eta_min = T_max, eta_min
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[Any]:
        rates, floor = self._current_rates(), self.eta_min
        if self._is_initial:
            return rates
        now, before = half_cosine(self.last_epoch / self.T_max), half_cosine((self.last_epoch - 1) / self.T_max)
        if before == 0:  # rising from the bottom, where there is nothing to scale
            return [lr + (base - floor) * now for lr, base in zip(rates, self.base_lrs, strict=True)]
        return [floor + (lr - floor) * (now / before) for lr in rates]

    def _get_closed_form_lr(self) -> list[Any]:
        height = half_cosine(self.last_epoch / self.T_max)
        return [self.eta_min + (base - self.eta_min) * height for base in self.base_lrs]
