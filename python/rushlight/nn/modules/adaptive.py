"""Adaptive softmax (Grave and others, 2017): frequent classes in a head, and the rest in ever narrower clusters."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from ... import _C
from ..._C import Tensor
from .. import functional as F
from .container import ModuleList, Sequential
from .linear import Linear
from .module import Module

__all__ = ["AdaptiveLogSoftmaxWithLoss"]


class _ASMoutput(NamedTuple):
    output: Tensor
    loss: Tensor


class AdaptiveLogSoftmaxWithLoss(Module):
    """A softmax over many classes, in which the rare ones, past each of `cutoffs`, get smaller projections."""

    def __init__(
        self,
        in_features: int,
        n_classes: int,
        cutoffs: Sequence[int],
        div_value: float = 4.0,
        head_bias: bool = False,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        if not cutoffs or any(low >= high for low, high in pairwise([0, *cutoffs, n_classes])):
            raise ValueError(f"the cutoffs must rise from above 0 to below {n_classes}, but are {cutoffs}")
        self.in_features, self.n_classes, self.cutoffs = in_features, n_classes, [*cutoffs, n_classes]
        self.div_value, self.head_bias = div_value, head_bias
        self.shortlist_size, self.n_clusters = cutoffs[0], len(cutoffs)
        self.head_size = self.shortlist_size + self.n_clusters
        self.head, self.tail = Linear(in_features, self.head_size, head_bias, device, dtype), ModuleList()
        for i, (low, high) in enumerate(pairwise(self.cutoffs), 1):
            sizes = pairwise([in_features, int(in_features // div_value**i), high - low])
            self.tail.append(Sequential(*(Linear(a, b, False, device, dtype) for a, b in sizes)))

    def reset_parameters(self) -> None:
        """Draws the weights of the head and the clusters afresh."""
        for layer in self.modules():
            if isinstance(layer, Linear):
                layer.reset_parameters()

    def forward(self, input_: Tensor, target_: Tensor) -> _ASMoutput:
        """The log probability of each row's target, and the mean of their negatives, which is the loss."""
        if target_.ndim > 1 or input_.shape[:-1] != target_.shape:
            raise RuntimeError(f"expected a target for each row of the input {input_.shape}, not {target_.shape}")
        x, target = input_.reshape(-1, input_.shape[-1]), target_.reshape(-1)
        if ((target < 0) | (target >= self.n_classes)).any():
            raise RuntimeError(f"target values should be in [0, {self.n_classes - 1}]")
        losses, in_head = x.new_zeros(len(x)), target
        for i, (low, high) in enumerate(pairwise(self.cutoffs)):
            rows = ((target >= low) & (target < high)).nonzero().flatten()
            if len(rows):
                in_head = in_head.index_fill(0, rows, self.shortlist_size + i)
                losses = losses.index_add(
                    0, rows, F.cross_entropy(self.tail[i](x[rows]), target[rows] - low, reduction="none")
                )
        losses = losses + F.cross_entropy(self.head(x), in_head, reduction="none")
        return _ASMoutput(-losses.view(target_.shape), losses.mean())

    def log_prob(self, input: Tensor) -> Tensor:
        """The log probability of every class, for each row."""
        shortlist, *clusters = self.head(input).log_softmax(1).split([self.shortlist_size] + [1] * self.n_clusters, 1)
        tails = (share + tail(input).log_softmax(1) for share, tail in zip(clusters, self.tail, strict=True))
        return _C.cat([shortlist, *tails], 1)

    def predict(self, input: Tensor) -> Tensor:
        """The likeliest class for each row."""
        return self.log_prob(input).argmax(1)
