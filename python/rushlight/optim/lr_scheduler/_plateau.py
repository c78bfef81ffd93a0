from __future__ import annotations

import math
import warnings
from typing import SupportsFloat

from ..._C import Tensor
from ..optimizer import Optimizer
from ._base import LRScheduler, per_group, require_optimizer, set_rate


class ReduceLROnPlateau(LRScheduler):
    """Scales the rate by `factor` once a metric has failed to improve for more than `patience` steps."""

    _needs_metric = True

    def __init__(
        self,
        optimizer: Optimizer,
        mode: str = "min",
        factor: float = 0.1,
        patience: int = 10,
        threshold: float = 1e-4,
        threshold_mode: str = "rel",
        cooldown: int = 0,
        min_lr: float | list[float] = 0,
        eps: float = 1e-8,
    ) -> None:
        if factor >= 1:
            raise ValueError(f"ReduceLROnPlateau: factor must be below 1, not {factor}")
        if mode not in ("min", "max"):
            raise ValueError(f"ReduceLROnPlateau: mode must be 'min' or 'max', not {mode!r}")
        if threshold_mode not in ("rel", "abs"):
            raise ValueError(f"ReduceLROnPlateau: threshold_mode must be 'rel' or 'abs', not {threshold_mode!r}")
        self.optimizer = require_optimizer(optimizer)
        self.mode, self.threshold, self.threshold_mode = mode, threshold, threshold_mode
        self.factor, self.patience, self.cooldown, self.eps = factor, patience, cooldown, eps
        self.min_lrs = per_group("min_lr", min_lr, optimizer)
        self.default_min_lr = None if isinstance(min_lr, list | tuple) else min_lr
        self.best = self.mode_worse = math.inf if mode == "min" else -math.inf
        self.last_epoch = self.cooldown_counter = self.num_bad_epochs = 0
        self._last_lr = self._current_rates()

    @property
    def in_cooldown(self) -> bool:
        """Whether the rate fell so lately that bad epochs are not yet counted."""
        return self.cooldown_counter > 0

    def _improves(self, value: float) -> bool:
        margin = -self.threshold if self.mode == "min" else self.threshold
        bar = self.best * (1 + margin) if self.threshold_mode == "rel" else self.best + margin
        return value < bar if self.mode == "min" else value > bar

    def step(self, metrics: SupportsFloat, epoch: int | None = None) -> None:
        """Notes this epoch's metric, and lowers the rates if it has not improved for more than `patience` epochs."""
        value = float(metrics.detach() if isinstance(metrics, Tensor) else metrics)
        if epoch is not None:
            warnings.warn("step(metrics, epoch) is deprecated; pass only the metric", stacklevel=2)
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        if self._improves(value):
            self.best, self.num_bad_epochs = value, 0
        else:
            self.num_bad_epochs += 1
        if self.in_cooldown:
            self.cooldown_counter, self.num_bad_epochs = self.cooldown_counter - 1, 0
        if self.num_bad_epochs > self.patience:
            self._reduce()
            self.cooldown_counter, self.num_bad_epochs = self.cooldown, 0
        self._last_lr = self._current_rates()

    def _reduce(self) -> None:
        if len(self.min_lrs) != len(self.optimizer.param_groups):
            if self.default_min_lr is None:
                raise RuntimeError("ReduceLROnPlateau: a parameter group was added; add its floor to min_lrs too")
            self.min_lrs = per_group("min_lr", self.default_min_lr, self.optimizer)
        for group, floor in zip(self.optimizer.param_groups, self.min_lrs, strict=True):
            lower = max(float(group["lr"]) * self.factor, floor)
            if float(group["lr"]) - lower > self.eps:
                set_rate(group, lower)
