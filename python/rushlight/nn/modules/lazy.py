"""Layers that learn the size of their input from the first call, or from a state dict, and then become ordinary."""

from __future__ import annotations

from typing import Any

from ... import _C, _values
from ..._C import Tensor
from ..parameter import UninitializedBuffer, UninitializedParameter, is_lazy
from . import batchnorm, conv, instancenorm, linear
from .module import Module

__all__ = [
    "LazyBatchNorm1d",
    "LazyBatchNorm2d",
    "LazyBatchNorm3d",
    "LazyConv1d",
    "LazyConv2d",
    "LazyConv3d",
    "LazyConvTranspose1d",
    "LazyConvTranspose2d",
    "LazyConvTranspose3d",
    "LazyInstanceNorm1d",
    "LazyInstanceNorm2d",
    "LazyInstanceNorm3d",
    "LazyLinear",
]


class LazyModuleMixin(Module):
    """Comes before the other base. A class gives `initialize_parameters`, which gets the first call's arguments."""

    cls_to_become: type[Module] | None = None

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._load_hook = self._register_load_state_dict_pre_hook(self._lazy_load_hook)
        self._initialize_hook = self.register_forward_pre_hook(self._infer_parameters, with_kwargs=True)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if handle := self.__dict__.pop("_first_call", None):  # from a pickle with one hook, which is not bound
            self._initialize_hook, self._forward_pre_hooks[handle.id] = handle, self._infer_parameters
            self._load_hook = self._register_load_state_dict_pre_hook(self._lazy_load_hook)

    def has_uninitialized_params(self) -> bool:
        """Whether a parameter or buffer is still waiting for its shape."""
        return any(map(is_lazy, (*self._parameters.values(), *self._buffers.values())))

    def _infer_parameters(self, module: Any, args: Any, kwargs: Any = None) -> None:
        module.initialize_parameters(*args, **(kwargs or {}))
        if module.has_uninitialized_params():
            raise RuntimeError(f"{self._get_name()}: initialize_parameters has left a member without a shape")
        for handle in "_initialize_hook", "_load_hook":
            module.__dict__.pop(handle).remove()
        module.__class__ = module.cls_to_become or module.__class__

    def _save_to_state_dict(self, destination: dict[str, Any], prefix: str, keep_vars: bool) -> None:
        super()._save_to_state_dict(destination, prefix, keep_vars)
        destination.update({prefix + name: t for name, t in self._persistent_tensors().items() if is_lazy(t)})

    def _lazy_load_hook(self, state_dict: dict[str, Any], prefix: str, *rest: Any) -> None:
        own: Any
        for name, own in self._persistent_tensors().items():
            if is_lazy(own) and isinstance(given := state_dict.get(prefix + name), Tensor) and not is_lazy(given):
                own.materialize(given.shape)


class _Layer(LazyModuleMixin):
    """Takes the arguments of the ordinary layer, but for the first, which is the size."""

    _size_name = "num_features"
    _size_dim = 1

    def __init__(self, *args: Any, device: Any = None, **kwargs: Any) -> None:
        with _values.device("meta"):  # where initialising draws no random numbers
            super().__init__(0, *args, **kwargs)
        registries: list[Any] = [self._parameters, self._buffers]
        for registry, kind in zip(registries, (UninitializedParameter, UninitializedBuffer), strict=True):
            for name, t in registry.items():
                if t is not None:  # the count of batches has a shape already
                    registry[name] = kind(device=device, dtype=t.dtype) if t.ndim else _C.tensor(0, device=device)

    def _shape(self, name: str, size: int) -> tuple[int, ...]:
        return (size,)

    def initialize_parameters(self, input: Tensor, *args: Any, **kwargs: Any) -> None:
        """Gives the parameters their shapes, from the first input, and their first values."""
        size = input.shape[self._size_dim]
        setattr(self, self._size_name, size)
        if self.has_uninitialized_params():
            member: Any
            for name, member in self._persistent_tensors().items():
                if is_lazy(member):
                    member.materialize(self._shape(name, size))
            self.reset_parameters()


class LazyLinear(_Layer, linear.Linear):
    """A Linear that takes `in_features` from its first input."""

    cls_to_become, _size_name, _size_dim = linear.Linear, "in_features", -1

    def _shape(self, name: str, size: int) -> tuple[int, ...]:
        return (self.out_features, size) if name == "weight" else (self.out_features,)


class _Convolution(_Layer):
    _size_name = "in_channels"

    def _shape(self, name: str, size: int) -> tuple[int, ...]:
        if size % self.groups:
            raise ValueError(f"{self._get_name()}: {size} input channels don't divide into {self.groups} groups")
        first, second = (size, self.out_channels) if self.transposed else (self.out_channels, size)
        return (first, second // self.groups, *self.kernel_size) if name == "weight" else (self.out_channels,)


class _InstanceNorm(_Layer):
    def __init__(
        self,
        eps: float = 1e-5,
        momentum: float = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        **rest: Any,
    ) -> None:
        super().__init__(eps, momentum, affine, track_running_stats, **rest)


def _lazy(kind: type, ordinary: type, size_dim: int) -> type:
    members = {"cls_to_become": ordinary, "_size_dim": size_dim, "__module__": __name__}
    members["__doc__"] = f"{ordinary.__name__}, with the number of channels of its first input."
    return type(f"Lazy{ordinary.__name__}", (kind, ordinary), members)


LazyConv1d = _lazy(_Convolution, conv.Conv1d, -2)
LazyConv2d = _lazy(_Convolution, conv.Conv2d, -3)
LazyConv3d = _lazy(_Convolution, conv.Conv3d, -4)
LazyConvTranspose1d = _lazy(_Convolution, conv.ConvTranspose1d, -2)
LazyConvTranspose2d = _lazy(_Convolution, conv.ConvTranspose2d, -3)
LazyConvTranspose3d = _lazy(_Convolution, conv.ConvTranspose3d, -4)
LazyBatchNorm1d = _lazy(_Layer, batchnorm.BatchNorm1d, 1)
LazyBatchNorm2d = _lazy(_Layer, batchnorm.BatchNorm2d, 1)
LazyBatchNorm3d = _lazy(_Layer, batchnorm.BatchNorm3d, 1)
LazyInstanceNorm1d = _lazy(_InstanceNorm, instancenorm.InstanceNorm1d, -2)
LazyInstanceNorm2d = _lazy(_InstanceNorm, instancenorm.InstanceNorm2d, -3)
LazyInstanceNorm3d = _lazy(_InstanceNorm, instancenorm.InstanceNorm3d, -4)
