"""Fake tensors pass for tensors on the CPU, and have a layout and no data. An op on them runs on meta tensors."""

from __future__ import annotations

import contextlib
import threading
import weakref
from collections.abc import Iterator
from typing import Any

from .. import _C, _values
from .._aten import dispatch
from .._aten.overloads import aten
from .._C import Tensor
from .._ops import Tag
from ..nn.parameter import Parameter
from ..utils._python_dispatch import TorchDispatchMode, is_traceable_wrapper_subclass, transform_subclass

_META = _values.device("meta")


class UnsupportedFakeTensorException(RuntimeError):
    """A tensor can't be made fake."""


class _NeedsValues(RuntimeError):
    reason = ""

    def __init__(self, func: Any) -> None:
        super().__init__(f"{func}: {self.reason}, and a fake tensor has none")
        self.func = func


class DataDependentOutputException(_NeedsValues):
    """An op such as item() was called on a fake tensor."""

    reason = "the result is read from a tensor's values"


class DynamicOutputShapeException(_NeedsValues):
    """An op such as nonzero() was called on a fake tensor."""

    reason = "the result's size depends on a tensor's values"


class FakeTensor(Tensor):
    """Has the layout of `elem`. One that was made from a Python number remembers it, in `constant`."""

    __torch_function__ = _C._disabled_torch_function_impl
    fake_mode: FakeTensorMode
    constant: Tensor | None = None

    def __new__(cls, fake_mode: FakeTensorMode, elem: Tensor, device: Any = "cpu", *, _owner: Any = None) -> Any:
        made = _C._make_outline(cls, elem, _owner, _values._is_meta(device))
        made.fake_mode = fake_mode
        return made

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        pass

    @property
    def fake_device(self) -> _values.device:
        """The device that it claims to be on."""
        return self.device

    @staticmethod
    def from_tensor(t: Tensor, fake_mode: FakeTensorMode) -> Tensor:
        """The same as `fake_mode.from_tensor(t)`."""
        return fake_mode.from_tensor(t)

    @classmethod
    def __torch_dispatch__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        first = next(t for t in dispatch.tensors_in((*args, *kwargs.values())) if isinstance(t, FakeTensor))
        return first.fake_mode._answer(func, types, args, kwargs)

    def tolist(self) -> Any:
        if self.dim() == 0:
            return self.item()
        return [row.tolist() for row in self]


def _storage(t: Tensor) -> int:
    return _C._describe_layout(t)[0]


def _known_value(t: Tensor) -> Any:
    """A write of unknown values spoils a constant, and with it all its views."""
    value = getattr(t, "constant", None)
    if value is None or hasattr(value if value._base is None else value._base, "_is_spoilt"):
        return None
    return value


def _written(func: Any, args: Any, kwargs: Any) -> list[Tensor]:
    values = func._schema.place(args, kwargs) if func._schema.is_mutable else ()
    return list(dispatch.tensors_in(v for a, v in zip(func._schema.arguments, values, strict=False) if a.is_write))


def _has_dynamic_shape(func: Any, args: Any, kwargs: Any) -> bool:
    if func is aten.index.Tensor:
        return any(index is not None and index.dtype in (_C.bool, _C.uint8) for index in args[1])
    return Tag.dynamic_output_shape in func.tags and kwargs.get("output_size") is None


class _Outer(threading.local):
    def __init__(self) -> None:
        self.fake_modes: list[list[FakeTensorMode]] = []  # for each block, the one that it has replaced


_outer = _Outer()


class FakeTensorMode(TorchDispatchMode):
    """Within its block, factories make fake tensors. It is the last mode to see a call, whenever it was entered."""

    _hides_values = True

    def __init__(
        self,
        *,
        allow_fallback_kernels: bool = True,
        allow_non_fake_inputs: bool = False,
        shape_env: Any = None,
        static_shapes: bool | None = None,
    ) -> None:
        """No op here needs a fallback kernel. Sizes are plain integers, so there can be no `shape_env`."""
        if shape_env is not None or static_shapes is False:
            raise NotImplementedError("FakeTensorMode: sizes are fixed; torch.export traces with free ones")
        self.allow_fallback_kernels = allow_fallback_kernels
        self.allow_non_fake_inputs = allow_non_fake_inputs
        self.shape_env = None
        self.static_shapes = True
        # By storage: the tensors on it that have been made fake, and their fakes.
        self._made: dict[int, list[tuple[weakref.ref[Tensor], weakref.ref[Tensor]]]] = {}

    @classmethod
    def is_infra_mode(cls) -> bool:
        return True

    def __enter__(self) -> FakeTensorMode:
        _outer.fake_modes.append(_replace_fake_mode([self]))
        return self

    def __exit__(self, *exception: object) -> None:
        _replace_fake_mode(_outer.fake_modes.pop())

    def __deepcopy__(self, memo: dict[int, Any]) -> FakeTensorMode:
        return self

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_made": {}}

    def is_our_fake(self, t: object) -> bool:
        """Whether it is a fake tensor of this mode."""
        return isinstance(t, FakeTensor) and t.fake_mode is self

    # ---- Making fakes

    def from_tensor(self, tensor: Tensor, *, static_shapes: bool | None = None) -> Any:
        """A fake with the tensor's layout and requires_grad. Tensors that share memory get fakes that share it."""
        if static_shapes is False:
            raise NotImplementedError("from_tensor: sizes are fixed; torch.export traces with free ones")
        if self.is_our_fake(tensor):
            return tensor
        with dispatch.only_modes([]), _C.DisableTorchFunction():
            pairs: list[tuple[Any, Any]] = [(real(), fake()) for real, fake in self._made.get(_storage(tensor), ())]
            pairs = [(r, f) for r, f in pairs if r is not None and f is not None and _storage(r) == _storage(tensor)]
            for real, fake in pairs:
                if real is tensor and _C._describe_layout(real)[1] == _C._describe_layout(fake)[1]:
                    return fake
            fake = self._with_history(self._outline(tensor, pairs[0][1] if pairs else None), tensor)
            self._made[_storage(tensor)] = [(weakref.ref(r), weakref.ref(f)) for r, f in (*pairs, (tensor, fake))]
            return fake

    def _outline(self, tensor: Tensor, owner: Tensor | None = None) -> Any:
        if is_traceable_wrapper_subclass(tensor):
            return transform_subclass(tensor, lambda name, inner: self.from_tensor(inner))
        return FakeTensor(self, tensor, tensor.device, _owner=owner)

    def _with_history(self, fake: Any, tensor: Tensor) -> Any:
        if isinstance(tensor, Parameter):
            fake._is_param = True
        if tensor.is_leaf or 0 in tensor.stride():
            fake.requires_grad_(tensor.requires_grad)
            fake.grad = self.from_tensor(tensor.grad) if tensor.is_leaf and tensor.grad is not None else None
            return fake
        with _C.enable_grad():
            return fake.copy_(self._outline(tensor).requires_grad_())

    # ---- Answering

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        # Our own kernels are given tables that the library has made.
        is_lifted = func in (aten.lift_fresh.default, aten.lift_fresh_copy.default) or func.namespace == "rushlight"
        for t in dispatch.tensors_in((*args, *kwargs.values())):
            if not (is_lifted or self.allow_non_fake_inputs or t.dim() == 0 or t.is_meta or _C._has_dispatch(t)):
                raise AssertionError(
                    f"{func} was given a real tensor of shape {list(t.shape)} in a FakeTensorMode; convert it with "
                    "from_tensor(), or make the mode with allow_non_fake_inputs=True"
                )
        return self._answer(func, types, args, kwargs)

    def _answer(self, func: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if not all(issubclass(kind, FakeTensor) for kind in types):
            return NotImplemented  # a wrapper takes itself apart first
        tensors = list(dispatch.tensors_in((*args, *kwargs.values())))
        with dispatch.only_modes([]):
            values = [_known_value(t) if isinstance(t, FakeTensor) else t if t.numel() <= 1 else None for t in tensors]
            are_known = bool(values) and all(v is not None and not v.is_meta for v in values)
            if Tag.data_dependent_output in func.tags:
                if not are_known:
                    raise DataDependentOutputException(func)
                return self._on_values(func, args, kwargs)
            if _has_dynamic_shape(func, args, kwargs):
                raise DynamicOutputShapeException(func)
            result = self._on_meta(func, args, kwargs, tensors)
            self._follow_constants(func, args, kwargs, result, are_known)
            return result

    def _on_values(self, func: Any, args: Any, kwargs: Any) -> Any:
        def value_of(t: Any) -> Any:
            return t.constant if isinstance(t, FakeTensor) else t.detach().clone()

        args, kwargs = dispatch.map_tensors(value_of, (args, kwargs))
        return func(*args, **kwargs)

    def _follow_constants(self, func: Any, args: Any, kwargs: Any, result: Any, are_known: bool) -> None:
        results = list(dispatch.tensors_in([result]))
        if are_known and Tag.nondeterministic_seeded not in func.tags and all(t.numel() <= 1 for t in results):
            for fake, value in zip(results, dispatch.tensors_in([self._on_values(func, args, kwargs)]), strict=True):
                if isinstance(fake, FakeTensor):
                    fake.constant = value
            return
        changed = _written(func, args, kwargs) + [args[0]] * func.is_view if args else []
        for value in filter(lambda v: v is not None, map(_known_value, changed)):
            (value if value._base is None else value._base)._is_spoilt = True

    def _on_meta(self, func: Any, args: Any, kwargs: Any, tensors: list[Tensor]) -> Any:
        twins: dict[int, Tensor] = {}  # by the id of the argument
        firsts: dict[int, Tensor] = {}  # by its storage
        for t in tensors:
            if id(t) not in twins:
                twins[id(t)] = _C._make_outline(Tensor, t, firsts.get(_storage(t)), True)
                firsts.setdefault(_storage(t), twins[id(t)])
        meta_args, meta_kwargs = dispatch.map_tensors(lambda t: twins[id(t)], (args, kwargs))
        device = kwargs.get("device") or ("meta" if any(t.is_meta for t in tensors) else "cpu")
        if any(argument.name == "device" and argument.kwarg_only for argument in func._schema.arguments):
            meta_kwargs["device"] = _META
        result = func(*meta_args, **meta_kwargs)

        written = {id(twins[id(t)]): t for t in _written(func, args, kwargs)}
        owners = {_storage(twins[id(t)]): t for t in tensors if isinstance(t, FakeTensor)}

        def as_fake(meta: Tensor) -> Tensor:
            if id(meta) in written:
                _C._copy_layout(written[id(meta)], meta)
                return written[id(meta)]
            fake = FakeTensor(self, meta, device, _owner=owners.get(_storage(meta)))
            owners.setdefault(_storage(meta), fake)
            return fake

        return dispatch.map_tensors(as_fake, result)


def _replace_fake_mode(fake_modes: list[FakeTensorMode]) -> list[FakeTensorMode]:
    """Each list has one mode or none."""
    stack = dispatch.modes()
    dispatch.set_modes([*fake_modes, *(mode for mode in stack if not isinstance(mode, FakeTensorMode))])
    return [mode for mode in stack if isinstance(mode, FakeTensorMode)]


@contextlib.contextmanager
def unset_fake_temporarily() -> Iterator[FakeTensorMode | None]:
    """Within the block, factories make real tensors."""
    before = _replace_fake_mode([])
    try:
        yield next(iter(before), None)
    finally:
        _replace_fake_mode(before)


def maybe_get_fake_mode(t: object) -> FakeTensorMode | None:
    """The mode of a fake tensor, or of a wrapper around fakes."""
    if is_traceable_wrapper_subclass(t):
        return maybe_get_fake_mode(getattr(t, t.__tensor_flatten__()[0][0]))  # type: ignore[attr-defined]
    return t.fake_mode if isinstance(t, FakeTensor) else None


def is_fake(x: object) -> bool:
    """Whether it is a fake tensor, or a wrapper around fakes."""
    return maybe_get_fake_mode(x) is not None
