"""Averaging a model's weights over training: equally (SWA), or exponentially (EMA)."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from .. import _C
from .._C import Tensor
from ..nn import Module
from .lr_scheduler import LRScheduler
from .lr_scheduler._base import per_group
from .lr_scheduler._decays import half_cosine
from .optimizer import Optimizer

__all__ = [
    "SWALR",
    "AveragedModel",
    "get_ema_avg_fn",
    "get_ema_multi_avg_fn",
    "get_swa_avg_fn",
    "get_swa_multi_avg_fn",
    "update_bn",
]

# Each takes the average, the newest value and how many the average holds.
_Average = Callable[[Tensor, Tensor, Any], Tensor]
_AverageInPlace = Callable[[Sequence[Tensor], Sequence[Tensor], Any], None]


def _in_place(function: _Average) -> _AverageInPlace:
    def update(averages: Sequence[Tensor], values: Sequence[Tensor], count: Any) -> None:
        with _C.no_grad():
            for average, value in zip(averages, values, strict=True):
                average.copy_(function(average, value, count))

    return update


def get_swa_avg_fn() -> _Average:
    """An `avg_fn` for the plain mean."""
    return lambda average, value, count: average + (value - average) / (count + 1)


def get_ema_avg_fn(decay: float = 0.999) -> _Average:
    """An `avg_fn` for an exponential moving average."""
    if not 0 <= decay <= 1:
        raise ValueError(f"decay must be in [0, 1], not {decay}")
    return lambda average, value, count: (average * decay).add(value, alpha=1 - decay)


def get_swa_multi_avg_fn() -> _AverageInPlace:
    """A `multi_avg_fn` for the plain mean."""
    return _in_place(get_swa_avg_fn())


def get_ema_multi_avg_fn(decay: float = 0.999) -> _AverageInPlace:
    """A `multi_avg_fn` for an exponential moving average."""
    return _in_place(get_ema_avg_fn(decay))


class AveragedModel(Module):
    """A copy of `model` that holds the average of the weights shown to update_parameters()."""

    n_averaged: Tensor

    def __init__(
        self,
        model: Module,
        device: Any = None,
        avg_fn: _Average | None = None,
        multi_avg_fn: _AverageInPlace | None = None,
        use_buffers: bool = False,
    ) -> None:
        super().__init__()
        if avg_fn and multi_avg_fn:
            raise AssertionError("AveragedModel takes avg_fn or multi_avg_fn, not both")
        self.module = copy.deepcopy(model) if device is None else copy.deepcopy(model).to(device)
        self.register_buffer("n_averaged", _C.tensor(0))
        self.avg_fn, self.multi_avg_fn, self.use_buffers = avg_fn, multi_avg_fn, use_buffers

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """Runs the averaged copy."""
        return self.module(*args, **kwargs)

    def update_parameters(self, model: Module) -> None:
        """Takes the model's present parameters into the average."""
        copy_all = _in_place(lambda average, value, count: value)
        average = (self.multi_avg_fn or _in_place(self.avg_fn or get_swa_avg_fn())) if self.n_averaged else copy_all
        mine, theirs = (
            [t.detach() for t in (*m.parameters(), *(m.buffers() if self.use_buffers else ()))]
            for m in (self.module, model)
        )
        average(mine, theirs, self.n_averaged)
        if not self.use_buffers:
            copy_all(list(self.module.buffers()), list(model.buffers()), None)
        self.n_averaged.add_(1)


def update_bn(loader: Iterable[Any], model: Module, device: Any = None) -> None:
    """Measures each batch norm's running statistics afresh, over one pass of the loader."""
    from ..nn.modules.batchnorm import _BatchNorm

    momenta = {m: m.momentum for m in model.modules() if isinstance(m, _BatchNorm)}
    if not momenta:
        return
    was_training = model.training
    try:
        for norm in momenta:
            norm.reset_running_stats()
            norm.momentum = None
        model.train()
        with _C.no_grad():
            for batch in loader:
                inputs = batch[0] if isinstance(batch, list | tuple) else batch
                model(inputs if device is None else inputs.to(device))
    finally:
        for norm, momentum in momenta.items():
            norm.momentum = momentum
        model.train(was_training)


class SWALR(LRScheduler):
    """Anneals the rate to swa_lr, and keeps it there."""

    def __init__(
        self,
        optimizer: Optimizer,
        swa_lr: float,
        anneal_epochs: int = 10,
        anneal_strategy: str = "cos",
        last_epoch: int = -1,
    ) -> None:
        if anneal_strategy not in ("cos", "linear"):
            raise ValueError(f"SWALR: anneal_strategy must be 'cos' or 'linear', not {anneal_strategy!r}")
        if not isinstance(anneal_epochs, int) or anneal_epochs < 0:
            raise ValueError(f"SWALR: anneal_epochs must be an integer of at least 0, not {anneal_epochs}")
        for group, lr in zip(optimizer.param_groups, per_group("swa_lr", swa_lr, optimizer), strict=True):
            group["swa_lr"] = lr
        self._anneal_strategy, self.anneal_epochs = anneal_strategy, anneal_epochs
        super().__init__(optimizer, last_epoch)

    @staticmethod
    def _cosine_anneal(done: float) -> float:
        return 1 - half_cosine(done)

    @staticmethod
    def _linear_anneal(done: float) -> float:
        return done

    @property
    def anneal_func(self) -> Callable[[float], float]:
        """The curve, from 0 to 1, along which the rate moves to `swa_lr`."""
        return self._cosine_anneal if self._anneal_strategy == "cos" else self._linear_anneal

    def __getstate__(self) -> dict[str, Any]:
        """PyTorch's pickle holds the function."""
        return {**vars(self), "anneal_func": self.anneal_func}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({name: value for name, value in state.items() if name != "anneal_func"})

    def _gap(self, step: int) -> float:
        return 1 - self.anneal_func(min(max(step / self.anneal_epochs, 0), 1) if self.anneal_epochs else 1)

    def get_lr(self) -> list[Any]:
        now, before = self._gap(self._step_count - 1), self._gap(self._step_count - 2)
        return [g["swa_lr"] + (g["lr"] - g["swa_lr"]) * (now and now / before) for g in self.optimizer.param_groups]
