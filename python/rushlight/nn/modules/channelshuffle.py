"""Dealing channels out among groups."""

from __future__ import annotations

from ..._C import Tensor
from .. import functional as F
from ._settings import _Settings

__all__ = ["ChannelShuffle"]


class ChannelShuffle(_Settings):
    """Interleaves `groups` groups of channels."""

    _shown = ("groups",)

    def __init__(self, groups: int) -> None:
        super().__init__()
        self.groups = groups

    def forward(self, input: Tensor) -> Tensor:
        return F.channel_shuffle(input, self.groups)
