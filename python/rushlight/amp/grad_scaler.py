"""Loss scaling, which keeps small float16 gradients from rounding to zero."""

from __future__ import annotations

import math
import warnings
from typing import Any

from .. import _C, _tree
from .._C import Tensor

__all__ = ["GradScaler"]

_FLOAT32_MAX = 3.4028234663852886e38


class GradScaler:
    """The scale shrinks after a step with a gradient that is not finite, and grows after a run of good ones."""

    def __init__(
        self,
        device: str = "cuda",
        init_scale: float = 2.0**16,
        growth_factor: float = 2.0,
        backoff_factor: float = 0.5,
        growth_interval: int = 2000,
        enabled: bool = True,
    ) -> None:
        if enabled and str(device) != "cpu":
            warnings.warn(f"GradScaler: {device!r} is not available, so scaling is disabled", stacklevel=2)
        self._enabled = enabled and str(device) == "cpu"
        if self._enabled and not backoff_factor < 1 < growth_factor:
            raise AssertionError("GradScaler: growth_factor must be above 1, and backoff_factor below 1")
        self._scale, self._growth_tracker = float(init_scale), 0
        self._growth_factor, self._backoff_factor = growth_factor, backoff_factor
        self._growth_interval = growth_interval
        # Since the last update, by the id of an optimizer:
        self._finite: dict[int, bool] = {}
        self._stepped: set[int] = set()

    def scale(self, outputs: Any) -> Any:
        """Multiplies a loss, or each in a nest of them, by the scale, so that small gradients don't underflow."""
        if not self._enabled:
            return outputs
        leaves: list[Any] = []
        structure, factor = _tree.flatten(outputs, leaves), _C.tensor(self._scale, dtype=_C.float32)
        if not all(isinstance(leaf, Tensor) for leaf in leaves):
            raise ValueError("GradScaler.scale: expected a Tensor, or a list or tuple of them")
        return _tree.unflatten(structure, (leaf * factor for leaf in leaves))

    def unscale_(self, optimizer: Any) -> None:
        """Divides the gradients by the scale, so that they can be clipped. `step` does it if this hasn't."""
        if not self._enabled:
            return
        if id(optimizer) in self._finite:
            raise RuntimeError("GradScaler: unscale_() or step() has been called on this optimizer since update()")
        grads = [p.grad for group in optimizer.param_groups for p in group["params"] if p.grad is not None]
        if any(grad.dtype is _C.float16 for grad in grads):
            raise ValueError("GradScaler: float16 gradients can't be unscaled; keep the parameters in float32")
        with _C.no_grad():
            verdicts = [grad.mul_(1 / self._scale).isfinite().all() for grad in grads]
        self._finite[id(optimizer)] = all(verdicts)

    def step(self, optimizer: Any, *args: Any, **kwargs: Any) -> Any:
        """optimizer.step(), unless a gradient is not finite."""
        if not self._enabled:
            return optimizer.step(*args, **kwargs)
        if "closure" in kwargs:
            raise RuntimeError("GradScaler.step: a closure is not supported")
        if id(optimizer) in self._stepped:
            raise RuntimeError("GradScaler: step() has been called on this optimizer since update()")
        if id(optimizer) not in self._finite:
            self.unscale_(optimizer)
        self._stepped.add(id(optimizer))
        return optimizer.step(*args, **kwargs) if self._finite[id(optimizer)] else None

    def update(self, new_scale: float | Tensor | None = None) -> None:
        """Lowers the scale if a gradient overflowed, and raises it after enough steps with none. Call it after
        step()."""
        if not self._enabled:
            return
        if new_scale is not None:
            self._scale = float(new_scale)
        elif not self._finite:
            raise AssertionError("GradScaler.update: no gradients have been checked; call step() first")
        elif not all(self._finite.values()):
            self._scale, self._growth_tracker = max(self._scale * self._backoff_factor, math.ulp(0)), 0
        else:
            self._growth_tracker = (self._growth_tracker + 1) % self._growth_interval
            if not self._growth_tracker and self._scale * self._growth_factor <= _FLOAT32_MAX:
                self._scale *= self._growth_factor
        self._finite, self._stepped = {}, set()

    def is_enabled(self) -> bool:
        """Whether it scales at all. A disabled scaler only passes calls on."""
        return self._enabled

    def get_scale(self) -> float:
        """The present scale, or 1 if disabled."""
        return self._scale if self._enabled else 1.0

    def get_growth_factor(self) -> float:
        """What multiplies the scale after a run of steps with no overflow."""
        return self._growth_factor

    def get_backoff_factor(self) -> float:
        """What multiplies the scale after an overflow."""
        return self._backoff_factor

    def get_growth_interval(self) -> int:
        """How many steps with no overflow raise the scale."""
        return self._growth_interval

    def set_growth_factor(self, new_factor: float) -> None:
        """Sets what multiplies the scale after a run of steps with no overflow."""
        self._growth_factor = new_factor

    def set_backoff_factor(self, new_factor: float) -> None:
        """Sets what multiplies the scale after an overflow."""
        self._backoff_factor = new_factor

    def set_growth_interval(self, new_interval: int) -> None:
        """Sets how many steps with no overflow raise the scale."""
        self._growth_interval = new_interval

    _SAVED = ("scale", "growth_factor", "backoff_factor", "growth_interval", "_growth_tracker")

    def state_dict(self) -> dict[str, Any]:
        """The scale and its schedule. It is empty if the scaler is disabled."""
        return {key: getattr(self, "_" + key.lstrip("_")) for key in self._SAVED if self._enabled}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Resumes from what state_dict() gave."""
        if self._enabled and not state_dict:
            raise RuntimeError("GradScaler: the state dict is empty, so it came from a disabled scaler")
        vars(self).update({"_" + key.lstrip("_"): state_dict[key] for key in self._SAVED if self._enabled})
