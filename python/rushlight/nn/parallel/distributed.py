from __future__ import annotations

import contextlib
import itertools
import zlib
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ... import _C
from ..._C import Tensor
from ..._values import device
from ..modules.module import Module

if TYPE_CHECKING:
    from ...distributed import ProcessGroup

__all__ = ["DistributedDataParallel"]

_BROADCAST_BYTES = 64 << 20


def _tensors_in(output: Any) -> Iterator[Tensor]:
    if isinstance(output, Tensor):
        yield output
    elif isinstance(output, Mapping | list | tuple):
        for item in output.values() if isinstance(output, Mapping) else output:
            yield from _tensors_in(item)


class DistributedDataParallel(Module):
    """Starts every rank with rank 0's weights, and makes backward leave each the average of all their gradients.

    Parameters that some ranks don't use are always found, since that costs nothing here, and PyTorch's options for
    speed and memory have nothing to choose between.
    """

    def __init__(
        self,
        module: Module,
        device_ids: Sequence[Any] | None = None,
        output_device: Any = None,
        dim: int = 0,
        broadcast_buffers: bool = True,
        init_sync: bool = True,
        process_group: ProcessGroup | None = None,
        bucket_cap_mb: float | None = None,
        find_unused_parameters: bool = False,
        check_reduction: bool = False,
        gradient_as_bucket_view: bool = False,
        static_graph: bool = False,
    ) -> None:
        super().__init__()
        devices = [d for d in (*(device_ids or ()), output_device) if d is not None]
        if any(isinstance(d, int) or device(d).type != "cpu" for d in devices):
            raise ValueError(
                f"DistributedDataParallel: the module is on the CPU, so it can't use the devices {devices}"
            )
        self.module, self.device_ids, self.output_device, self.dim = module, None, None, dim
        self.broadcast_buffers, self.find_unused_parameters = broadcast_buffers, find_unused_parameters
        self.bucket_bytes_cap = int((25 if bucket_cap_mb is None else bucket_cap_mb) * 2**20)
        self.parameters_to_ignore = set(getattr(module, "_ddp_params_and_buffers_to_ignore", ()))
        self.require_backward_grad_sync = self.require_forward_param_sync = True
        self._connect(process_group, init_sync)

    def _shared(self, named: Iterator[tuple[str, Any]]) -> dict[str, Tensor]:
        return {name: t for name, t in named if name not in self.parameters_to_ignore}

    def _connect(self, group: ProcessGroup | None, synchronize: bool) -> None:
        from ...distributed._world import resolve
        from ._reducer import Reducer

        self.process_group = resolve(group)
        state = self._shared(self.module.named_parameters())
        trained = [p for p in state.values() if p.requires_grad]
        if synchronize:
            state |= self._shared(self.module.named_buffers()) if self.broadcast_buffers else {}
            self._require_same_model(state)
            self._broadcast(list(state.values()))
        if not trained:
            raise RuntimeError("DistributedDataParallel is not needed: the module has no parameter that requires grad")
        self._reducer = Reducer(trained, self.process_group, self.bucket_bytes_cap)

    def _require_same_model(self, state: dict[str, Tensor]) -> None:
        from ...distributed import all_gather_object

        def everyone_s(value: Any) -> list[Any]:
            all_gather_object(values := [None] * self.process_group.size(), value, self.process_group)
            return values

        lines = [f"{name} ({t.dtype} {list(t.shape)}, requires_grad={t.requires_grad})" for name, t in state.items()]
        if len(set(everyone_s(zlib.crc32(repr(lines).encode())))) == 1:
            return
        ranks = self.process_group.ranks
        for entries in itertools.zip_longest(*everyone_s(lines), fillvalue="nothing more"):
            for rank, entry in zip(ranks, entries, strict=True):
                if entry != entries[0]:
                    raise RuntimeError(
                        f"DistributedDataParallel needs the same model on every rank, but rank {ranks[0]} has "
                        f"{entries[0]} where rank {rank} has {entry}"
                    )

    def _broadcast(self, tensors: list[Tensor]) -> None:
        from ...distributed._collectives import broadcast_together
        from ._reducer import in_buckets

        for bucket in in_buckets([t.data for t in tensors], _BROADCAST_BYTES, _BROADCAST_BYTES):
            broadcast_together(bucket, 0, self.process_group)

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        averages = _C.is_grad_enabled() and self.require_backward_grad_sync
        if _C.is_grad_enabled():
            self._reducer.prepare(averages)
        if self.broadcast_buffers and self.require_forward_param_sync:
            if buffers := self._shared(self.module.named_buffers()):
                self._broadcast(list(buffers.values()))
        self.require_forward_param_sync = averages
        output = self.module(*inputs, **kwargs)
        for t in _tensors_in(output if averages else None):
            if t.grad_fn is not None:  # so that a second pass over a retained graph is averaged too
                t.register_hook(self._reducer.arm)
        return output

    @contextlib.contextmanager
    def no_sync(self) -> Iterator[None]:
        """The gradients of forward passes made here add up on each rank, until a pass outside averages them all."""
        before, self.require_backward_grad_sync = self.require_backward_grad_sync, False
        try:
            yield
        finally:
            self.require_backward_grad_sync = before

    def __getstate__(self) -> dict[str, Any]:
        from ...distributed import group

        if self.process_group is not group.WORLD:
            raise RuntimeError("DistributedDataParallel can be pickled or copied only with the default process group")
        return {
            name: value for name, value in super().__getstate__().items() if name not in ("process_group", "_reducer")
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._connect(None, False)
