"""The base class, and the schedulers that combine others."""

from __future__ import annotations

import bisect
import functools
import types
import warnings
from collections.abc import Callable, Sequence
from typing import Any

from ... import _C
from ..._C import Tensor
from ..optimizer import Optimizer, StateDict


def require_optimizer(optimizer: Optimizer) -> Optimizer:
    if not isinstance(optimizer, Optimizer):
        raise TypeError(f"a scheduler needs an Optimizer, not {type(optimizer).__name__}")
    return optimizer


def snapshot(value: Any) -> Any:
    return value.clone() if isinstance(value, Tensor) else value


def set_rate(group: dict[str, Any], lr: Any) -> None:
    if isinstance(group["lr"], Tensor):
        group["lr"].fill_(lr)
    else:
        group["lr"] = lr


def per_group(name: str, value: Any, optimizer: Optimizer) -> list[Any]:
    count = len(require_optimizer(optimizer).param_groups)
    values = list(value) if isinstance(value, list | tuple) else [snapshot(value) for _ in range(count)]
    if len(values) != count:
        raise ValueError(f"{name} needs one value for each of {count} parameter groups, but has {len(values)}")
    return values


def state_of_callable(function: Any) -> dict[str, Any] | None:
    """A callable object's attributes are saved. A function is not."""
    is_object = hasattr(function, "__dict__") and not isinstance(function, types.FunctionType | types.MethodType)
    return dict(vars(function)) if is_object else None


def may_follow_a_replay(step: Callable[..., None]) -> Callable[..., None]:
    """A compiled function that ends with this step is replayed without it, and the step is then taken."""

    @functools.wraps(step)
    def stepped(self: LRScheduler, *args: Any, **kwargs: Any) -> None:
        if args or kwargs:
            return step(self, *args, **kwargs)
        return _C._call_last(step, self)

    return stepped


class LRScheduler:
    """A subclass gives get_lr(): each group's rate at `last_epoch`."""

    _is_initial = False  # true during the step that __init__ takes
    _get_lr_called_within_step = False

    def __init__(self, optimizer: Optimizer, last_epoch: int = -1) -> None:
        self.optimizer = require_optimizer(optimizer)
        for i, group in enumerate(optimizer.param_groups):
            if last_epoch == -1:
                group.setdefault("initial_lr", snapshot(group["lr"]))
            elif "initial_lr" not in group:
                raise KeyError(f"param_groups[{i}] has no 'initial_lr', which resuming from last_epoch needs")
        self.base_lrs = [snapshot(group["initial_lr"]) for group in optimizer.param_groups]
        self.last_epoch = last_epoch
        self._initial_step()

    def _initial_step(self) -> None:
        self._step_count, self._is_initial = 0, True
        self.step()
        self._is_initial = False

    def get_lr(self) -> list[Any]:
        """Works out each group's rate for `last_epoch`. It is for step() to call; read rates with get_last_lr."""
        raise NotImplementedError(f"{type(self).__name__} has no get_lr()")

    def get_last_lr(self) -> list[Any]:
        """The rate that each group was last given."""
        return self._last_lr

    @may_follow_a_replay
    def step(self, epoch: int | None = None) -> None:
        """Moves one step along the schedule, and sets each group's rate. Call it after the optimizer's step."""
        built_in = hasattr(self.optimizer, "_rule")  # others may step without telling
        if self._step_count == 1 and built_in and not self.optimizer._opt_called:
            warnings.warn(
                "call optimizer.step() before lr_scheduler.step(), or the first rate is skipped", stacklevel=3
            )
        self._step_count += 1
        if epoch is not None:
            warnings.warn("step(epoch) is deprecated; call step() with no argument", stacklevel=3)
        self._go_to(epoch)

    def _go_to(self, epoch: int | None) -> None:
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        self._set_rates(self.get_lr if epoch is None else getattr(self, "_get_closed_form_lr", self.get_lr))

    def _set_rates(self, rates: Any) -> None:
        self._get_lr_called_within_step = True  # subclasses written for PyTorch warn unless it is
        try:
            for group, lr in zip(self.optimizer.param_groups, rates(), strict=True):
                set_rate(group, lr)
        finally:
            self._get_lr_called_within_step = False
        self._last_lr = self._current_rates()

    def _current_rates(self) -> list[Any]:
        return [snapshot(group["lr"]) for group in self.optimizer.param_groups]

    def state_dict(self) -> StateDict:
        """Everything about the scheduler but its optimizer."""
        return {name: value for name, value in vars(self).items() if name != "optimizer"}

    def load_state_dict(self, state_dict: StateDict) -> None:
        """Resumes from what state_dict() gave."""
        vars(self).update(state_dict)


class _LRScheduler(LRScheduler):
    """The base class's older name."""


class _Combination(LRScheduler):
    def __init__(self, schedulers: Sequence[LRScheduler], optimizer: Optimizer | None) -> None:
        name = type(self).__name__
        if not schedulers:
            raise ValueError(f"{name} needs at least one scheduler")
        self.optimizer = optimizer or schedulers[0].optimizer
        for i, scheduler in enumerate(schedulers):
            if not hasattr(scheduler, "optimizer"):
                raise TypeError(f"{name}: item {i} is a {type(scheduler).__name__}, not a scheduler")
            if getattr(scheduler, "_needs_metric", False):
                raise ValueError(f"{name} can't hold {type(scheduler).__name__}, whose step() needs a metric")
            if scheduler.optimizer is not self.optimizer:
                raise ValueError(f"{name}: all schedulers must have the same optimizer, but item {i} has another")
        self._schedulers = list(schedulers)

    def state_dict(self) -> StateDict:
        return {**super().state_dict(), "_schedulers": [part.state_dict() for part in self._schedulers]}

    def load_state_dict(self, state_dict: StateDict) -> None:
        for part, state in zip(self._schedulers, state_dict["_schedulers"], strict=True):
            part.load_state_dict(state)
        super().load_state_dict({**state_dict, "_schedulers": self._schedulers})


class ChainedScheduler(_Combination):
    """Steps all the schedulers, so that their effects multiply."""

    def __init__(self, schedulers: Sequence[LRScheduler], optimizer: Optimizer | None = None) -> None:
        super().__init__(schedulers, optimizer)
        self._last_lr = self._current_rates()

    @may_follow_a_replay
    def step(self) -> None:
        for part in self._schedulers:
            part.step()
        self._last_lr = self._current_rates()


def _take_back_first_step(scheduler: LRScheduler) -> None:
    if isinstance(scheduler, _Combination):
        for part in scheduler._schedulers:
            _take_back_first_step(part)
    else:
        scheduler.last_epoch -= 1


class SequentialLR(_Combination):
    """Runs each scheduler in turn, starting the next from its beginning at each milestone."""

    def __init__(
        self, optimizer: Optimizer, schedulers: list[LRScheduler], milestones: list[int], last_epoch: int = -1
    ) -> None:
        super().__init__(schedulers, optimizer)
        if len(milestones) != len(schedulers) - 1:
            raise ValueError(f"SequentialLR needs {len(schedulers) - 1} milestones, not {len(milestones)}")
        self._milestones, self.last_epoch = milestones, last_epoch + 1
        for group in optimizer.param_groups:
            set_rate(group, group["initial_lr"])
        _take_back_first_step(self)
        first = schedulers[bisect.bisect_right(milestones, 0)]  # one that ends at step 0 never runs
        first._initial_step()
        self._last_lr = first.get_last_lr()

    @may_follow_a_replay
    def step(self) -> None:
        self.last_epoch += 1
        passed = bisect.bisect_right(self._milestones, self.last_epoch)
        current = self._schedulers[passed]
        if passed and self._milestones[passed - 1] == self.last_epoch:
            current._go_to(0)
        else:
            current.step()
        self._last_lr = current.get_last_lr()
