"""Exchanging channels for pixels."""

from __future__ import annotations

from ..._C import Tensor
from .. import functional as F
from ._settings import _Settings

__all__ = ["PixelShuffle", "PixelUnshuffle"]


class PixelShuffle(_Settings):
    """Moves channels into height and width, each of which grows by the factor."""

    _shown = ("upscale_factor",)

    def __init__(self, upscale_factor: int) -> None:
        super().__init__()
        self.upscale_factor = upscale_factor

    def forward(self, input: Tensor) -> Tensor:
        return F.pixel_shuffle(input, self.upscale_factor)


class PixelUnshuffle(_Settings):
    """Moves height and width, each of which shrinks by the factor, into channels."""

    _shown = ("downscale_factor",)

    def __init__(self, downscale_factor: int) -> None:
        super().__init__()
        self.downscale_factor = downscale_factor

    def forward(self, input: Tensor) -> Tensor:
        return F.pixel_unshuffle(input, self.downscale_factor)
