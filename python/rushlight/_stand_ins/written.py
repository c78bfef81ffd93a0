"""The few stand-ins that need code of their own. Each has a row in the table, which gives it its name."""

from __future__ import annotations

import sys

from .kinds import Block

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import Any

NO_GPU = RuntimeError, "there is no GPU to use: Rushlight runs on the CPU only"


def _refuse_gpu(name: str) -> None:
    error, reason = NO_GPU
    raise error(f"{name}: {reason}")


def cuda_set_device(device: Any) -> None:
    """A negative index selects nothing."""
    if not (isinstance(device, int) and device < 0):
        _refuse_gpu("set_device")


def cuda_device(device: Any) -> Block:
    if device is not None:
        cuda_set_device(device)
    return Block()


def cuda_set_rng_state_all(new_states: Iterable[Any]) -> None:
    if list(new_states):
        _refuse_gpu("set_rng_state_all")


class CudnnFlags(Block):
    def __init__(
        self, enabled: bool = False, benchmark: bool = False, *, deterministic: bool = False, allow_tf32: bool = True
    ) -> None:
        self._asked = dict(enabled=enabled, benchmark=benchmark, deterministic=deterministic, allow_tf32=allow_tf32)
        self._outer: list[dict[str, Any]] = []  # a stack, since a decorated function may call itself

    def __enter__(self) -> None:
        settings = vars(sys.modules["rushlight.backends.cudnn"])
        self._outer.append({name: settings[name] for name in self._asked})
        settings.update(self._asked)

    def __exit__(self, *exception: object) -> None:
        vars(sys.modules["rushlight.backends.cudnn"]).update(self._outer.pop())


class DispatchKey:
    AutocastCPU = "AutocastCPU"
    AutocastCUDA = "AutocastCUDA"
    AutocastXPU = "AutocastXPU"


def dispatch_key_set(key: str) -> frozenset[str]:
    return frozenset([key])


def onnx_parse_args(*arg_descriptors: str) -> Callable[[Any], Any]:
    return lambda function: function
