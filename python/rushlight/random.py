"""The default generator."""

from __future__ import annotations

from ._C import Generator, Tensor, default_generator

__all__ = ["default_generator", "get_rng_state", "initial_seed", "manual_seed", "seed", "set_rng_state"]


def manual_seed(seed: int) -> Generator:
    """From here on, random ops give the numbers that PyTorch gives on a CPU after the same call."""
    return default_generator.manual_seed(int(seed))


def seed() -> int:
    """Seeds the default generator unpredictably, and returns the seed."""
    return default_generator.seed()


def initial_seed() -> int:
    """The seed that the default generator was last given."""
    return default_generator.initial_seed()


class fork_rng:
    """After the block, the default generator is as it was before."""

    def __init__(self, devices: object = None, enabled: bool = True, *, device_type: str = "cuda") -> None:
        self.enabled = enabled

    def __enter__(self) -> None:
        self.state = get_rng_state()

    def __exit__(self, *exception: object) -> None:
        if self.enabled:
            set_rng_state(self.state)


def get_rng_state() -> Tensor:
    """The state of the default generator, as bytes in a tensor."""
    return default_generator.get_state()


def set_rng_state(new_state: Tensor) -> None:
    """Gives the default generator a state from get_rng_state."""
    default_generator.set_state(new_state)
