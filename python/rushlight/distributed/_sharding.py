"""Rushlight does not shard models. But where torch.distributed is available, libraries such as transformers import the
names for that as they load, to test what they are given. So inside a job, and only there, those names can be imported:
nothing is an instance of their classes, and using one is an error."""

from __future__ import annotations

import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, NoReturn

_PLACEMENTS = "Placement Partial Replicate Shard _StridedShard"
_NAMES = {
    "_composable": "",
    "_composable.fsdp": "fully_shard",
    "_functional_collectives": "all_to_all_single_autograd wait_tensor",
    "algorithms": "",
    "algorithms.join": "Join",
    "device_mesh": "DeviceMesh init_device_mesh",
    "fsdp": "CPUOffloadPolicy FSDPModule FullyShardedDataParallel MixedPrecisionPolicy fully_shard",
    "fsdp.fully_sharded_data_parallel": "FullyShardedDataParallel",
    "tensor": f"DeviceMesh DTensor distribute_tensor {_PLACEMENTS}",
    "tensor._utils": "compute_local_shape_and_global_offset",
    "tensor.placement_types": _PLACEMENTS,
}


class _Refused:
    def __new__(cls, *arguments: Any, **options: Any) -> NoReturn:
        raise NotImplementedError(f"{cls.__name__}: Rushlight does not shard models; use DistributedDataParallel")


class _Placement:
    """Only says how a tensor would be split, and libraries make some in advance."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        self.arguments, self.options = arguments, options


def offer_names() -> None:
    names = {name for listed in _NAMES.values() for name in listed.split()}
    classes = {name: type(name, (_Placement if name in _PLACEMENTS.split() else _Refused,), {}) for name in names}
    for path, listed in _NAMES.items():
        module = sys.modules[f"{__package__}.{path}"] = ModuleType(f"{__package__}.{path}")
        spec = ModuleSpec(module.__name__, None, is_package=True)
        vars(module).update(
            {name: classes[name] for name in listed.split()}, __spec__=spec, __file__=__file__, __path__=[]
        )
        parent, _, child = module.__name__.rpartition(".")
        setattr(sys.modules[parent], child, module)
