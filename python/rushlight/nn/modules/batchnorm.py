"""Batch normalisation as modules."""

from __future__ import annotations

from typing import Any

from ... import _C
from ..._C import Tensor
from .. import functional as F, init
from ..parameter import Parameter
from .module import Module

__all__ = ["BatchNorm1d", "BatchNorm2d", "BatchNorm3d", "SyncBatchNorm"]


class _NormBase(Module):
    _version = 2
    _ranks: tuple[int, ...]
    weight: Parameter | None
    bias: Parameter | None
    running_mean: Tensor | None
    running_var: Tensor | None
    num_batches_tracked: Tensor | None

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: Any = None,
        dtype: Any = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__()
        self.num_features, self.eps, self.momentum = num_features, eps, momentum
        self.affine, self.track_running_stats = affine, track_running_stats
        ones = _C.ones(num_features, device=device, dtype=dtype)
        self.register_parameter("weight", Parameter(ones.clone()) if affine else None)
        self.register_parameter("bias", Parameter(_C.zeros_like(ones)) if affine and bias else None)
        count = ones.new_zeros((), dtype=_C.int64)
        for name, start in {
            "running_mean": _C.zeros_like(ones),
            "running_var": ones,
            "num_batches_tracked": count,
        }.items():
            self.register_buffer(name, start if track_running_stats else None)

    def reset_running_stats(self) -> None:
        """Sets the running mean to 0, the running variance to 1 and the count of batches to 0."""
        for buffer, value in (self.running_mean, 0), (self.running_var, 1), (self.num_batches_tracked, 0):
            if buffer is not None and self.track_running_stats:
                buffer.fill_(value)

    def reset_parameters(self) -> None:
        """Resets the running statistics, and sets the weight to 1 and the bias to 0."""
        self.reset_running_stats()
        for parameter, value in (self.weight, 1), (self.bias, 0):
            if parameter is not None:
                init.constant_(parameter, value)

    def _load_from_state_dict(
        self, state_dict: Any, prefix: str, local_metadata: Any, *args: Any, **kwargs: Any
    ) -> None:
        """Checkpoints from before version 2 have no count of batches."""
        if self.num_batches_tracked is not None and (local_metadata.get("version") or 0) < 2:
            count = _C.tensor(0) if self.num_batches_tracked.is_meta else self.num_batches_tracked
            state_dict.setdefault(f"{prefix}num_batches_tracked", count)
        super()._load_from_state_dict(state_dict, prefix, local_metadata, *args, **kwargs)

    def _check_input_dim(self, input: Tensor) -> None:
        if input.ndim not in self._ranks:
            wanted = " or ".join(f"{rank}D" for rank in self._ranks)
            raise ValueError(f"{type(self).__name__}: expected {wanted} input (got {input.ndim}D input)")

    def extra_repr(self) -> str:
        return (
            f"{self.num_features}, eps={self.eps}, momentum={self.momentum}, affine={self.affine}, "
            f"bias={self.bias is not None}, track_running_stats={self.track_running_stats}"
        )


class _BatchNorm(_NormBase):
    def forward(self, input: Tensor) -> Tensor:
        self._check_input_dim(input)
        mean, variance, count, momentum = self.running_mean, self.running_var, self.num_batches_tracked, self.momentum
        if self.training and not self.track_running_stats:
            mean = variance = None
        elif self.training and count is not None:
            count.add_(1)
            if momentum is None and mean is not None and variance is not None:
                return self._count_every_batch_alike(input, mean, variance, count)
        own = self.training or (mean is None and variance is None)
        return F.batch_norm(input, mean, variance, self.weight, self.bias, own, momentum or 0.0, self.eps)

    def _count_every_batch_alike(self, input: Tensor, mean: Tensor, variance: Tensor, count: Tensor) -> Tensor:
        """The count stays a tensor, since compile and export can't read it."""
        latest = mean.clone(), variance.clone()
        output = F.batch_norm(input, *latest, self.weight, self.bias, True, 1.0, self.eps)
        for running, value in zip((mean, variance), latest, strict=True):
            running.add_((value - running) / count)
        return output


class BatchNorm1d(_BatchNorm):
    """Normalizes each channel of sequences by the batch's statistics in training, and by running ones otherwise."""

    _ranks = (2, 3)


class BatchNorm2d(_BatchNorm):
    """Normalizes each channel of images by the batch's statistics in training, and by running ones otherwise."""

    _ranks = (4,)


class BatchNorm3d(_BatchNorm):
    """Normalizes each channel of volumes by the batch's statistics in training, and by running ones otherwise."""

    _ranks = (5,)


class SyncBatchNorm(_BatchNorm):
    """Batch normalisation in one process. As in PyTorch on a CPU, it refuses to train across several."""

    _ranks = (2, 3, 4, 5)

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        process_group: Any = None,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(num_features, eps, momentum, affine, track_running_stats, device, dtype)
        self.process_group = process_group

    def forward(self, input: Tensor) -> Tensor:
        from ... import distributed

        if self.training and distributed.is_initialized() and distributed.get_world_size(self.process_group) > 1:
            raise ValueError("SyncBatchNorm: statistics can't be shared between processes; use BatchNorm or GroupNorm")
        return super().forward(input)

    @classmethod
    def convert_sync_batchnorm(cls, module: Module, process_group: Any = None) -> Module:
        """The module, with a SyncBatchNorm on the same tensors in the place of each batch norm."""
        if isinstance(module, _BatchNorm):
            twin = cls(module.num_features, process_group=process_group)
            vars(twin).update(vars(module))
            return twin
        for name, child in list(module.named_children()):
            module.add_module(name, cls.convert_sync_batchnorm(child, process_group))
        return module
