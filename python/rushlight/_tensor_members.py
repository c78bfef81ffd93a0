"""The one class body of Tensor in Python: the members that are about Python and not about numbers.

The extension makes the type, with the ops as its methods. `_lacking.py` lists the members that it goes without.
"""

from __future__ import annotations

import sys

from . import _C, _functions, _lacking, _loading, _tensor, _values
from ._C import Tensor
from ._tensor import _TYPES

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator, Sequence
    from typing import Any

    _Self: Any = Tensor  # so that a type checker takes `self` for a tensor
else:
    _Self = object


_DTYPES = {key: kind.dtype for kind in _TYPES.values() for key in (kind, f"torch.{kind.__name__}")}


def _copy_values(t: Tensor, memo: dict[int, Any]) -> Tensor:
    """Within one deepcopy, tensors that share a storage get copies that share one."""
    import copy

    if _C._in_transform() or t.is_conj() or t.is_neg() or t.layout is not _values.strided:
        return t.clone()
    storage = _loading.storages().UntypedStorage._of(t)
    if id(storage) in memo or not t.is_contiguous() or t.nbytes != len(storage):
        return copy.deepcopy(storage, memo)._tensor(t.dtype, t.storage_offset(), t.shape, t.stride())
    twin = t.clone()
    memo[id(storage)] = storage._of(twin)
    memo.setdefault(id(memo), []).append(storage)  # where deepcopy keeps alive what it has the id of
    return twin


def _own_version(func: Any) -> Any:
    """PyTorch, if it is in the process, hands over a call of its own that meets our tensors. Our namesake takes it."""
    pytorch = sys.modules.get("torch")
    name = pytorch.overrides.resolve_name(func) if pytorch and not hasattr(pytorch, "__rushlight__") else None
    if not name:
        return func
    found: Any = sys.modules[__package__]
    for part in name.split(".")[1:]:
        found = getattr(found, part)
    return found


def _set_real(self: Tensor, value: Tensor | float) -> None:
    _C.real(self)[...] = value


def _set_imag(self: Tensor, value: Tensor | float) -> None:
    _C.imag(self)[...] = value


def _hermitian_transpose(self: Tensor) -> Tensor:
    """A view of a matrix's conjugate transpose."""
    if self.ndim > 2:
        raise RuntimeError(f"H: the input must be a matrix, but has shape {list(self.shape)}; use mH for a batch")
    return self.adjoint()


# They make or describe the object itself, which is no business of a __torch_function__.
_NOT_OVERRIDDEN = "__array_wrap__ __copy__ __dir__ __reduce_ex__ __torch_function__ _describe as_subclass".split()
# What they give belongs to the tensor already, so it keeps its class.
_HELD_TENSORS = Tensor.grad, Tensor._grad, Tensor._base  # type: ignore[attr-defined]


class _NoMembers:
    """Has only what Python puts in every class."""


def _add_to_tensor(body: type) -> None:
    for name, member in vars(body).items():
        if name in vars(_NoMembers):
            continue
        if getattr(member, "__qualname__", None) == f"{body.__name__}.{name}":
            member.__module__ = "rushlight"  # errors and pickles call a method by its public name
            member.__qualname__ = f"Tensor.{name}"
            member = member if name in _NOT_OVERRIDDEN else _C._overridable(member)
        setattr(Tensor, name, member)


class _Members(_Self):
    # ---- Copying and pickling

    def __copy__(self) -> Tensor:
        twin = Tensor._make_subclass(type(self), self, self.requires_grad)
        twin.__dict__.update(self.__dict__)
        return twin

    def __deepcopy__(self, memo: dict[int, Any]) -> Tensor:
        import copy
        import copyreg

        if not self.is_leaf:
            raise RuntimeError(
                "deepcopy: only leaf tensors can be copied, and this one has a grad_fn; detach() it first"
            )
        if _C._is_hollow(self):  # its values are in its attributes
            twin = memo[id(self)] = _C._make_outline(type(self), self, None, self.is_meta)
            twin.requires_grad = self.requires_grad
        else:
            values = _copy_values(Tensor._make_subclass(Tensor, self), memo)
            twin = memo[id(self)] = Tensor._make_subclass(type(self), values, self.requires_grad)
        twin.grad = copy.deepcopy(self.grad, memo)
        if self.__dict__:
            twin.__dict__.update(copy.deepcopy(self.__dict__, memo))
        for name in copyreg._slotnames(type(self)):  # type: ignore[attr-defined]
            if hasattr(self, name):
                setattr(twin, name, copy.deepcopy(getattr(self, name), memo))
        return twin

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        if _C._is_hollow(self):
            from . import _utils

            return _utils._reduce_wrapper(self)
        plain = Tensor._make_subclass(Tensor, self)
        if plain.layout is not _values.strided:
            from . import _sparse

            arguments = type(self), self.requires_grad, *_sparse.fields_of(plain)
            return _tensor._unpickle_sparse, (_tensor.SPARSE_PICKLE_VERSION, *arguments), self.__dict__ or None
        if not plain.is_cpu:
            from . import _utils

            layout = plain.dtype, tuple(plain.shape), plain.stride(), self.requires_grad
            return _utils._rebuild_from_type_v2, (
                _utils._rebuild_meta_tensor_no_storage,
                type(self),
                layout,
                self.__dict__,
            )
        head = type(self), plain.dtype, list(plain.shape)
        if plain.is_contiguous():
            return _tensor._unpickle, (1, *head, _C._to_bytes(plain), self.requires_grad), self.__dict__ or None
        dense = plain.clone()
        fields = *head, _C._to_bytes(_C._storage_of(dense)), self.requires_grad, dense.stride()
        return _tensor._unpickle, (_tensor.PICKLE_VERSION, *fields), self.__dict__ or None

    # ---- Storage

    def untyped_storage(self) -> Any:
        """The bytes that this tensor views, all of them."""
        return _loading.storages().UntypedStorage._of(self)

    def storage(self) -> Any:
        """The memory that this tensor views, as elements of its dtype."""
        return _loading.storages().TypedStorage(wrap_storage=_Members.untyped_storage(self), dtype=self.dtype)

    def set_(self, source: Any = None, storage_offset: int = 0, size: Any = None, stride: Any = None) -> Tensor:
        """Makes the tensor show another's memory, or a storage, which grows if it must."""
        source = self.new_empty(0) if source is None else source
        if getattr(source, "dtype", None) not in (None, self.dtype):
            raise RuntimeError(f"set_: expected a source of {self.dtype}, not {source.dtype}")
        if size is not None or not isinstance(source, Tensor):
            owner = source if isinstance(source, Tensor) else source._vector
            size = [owner.nbytes // self.itemsize] if size is None else size
            stride = stride or _C.empty(size, device="meta").stride()
            offset = owner.storage_offset() + storage_offset
            if all(size) and len(size) == len(stride):
                last = offset + sum((length - 1) * step for length, step in zip(size, stride, strict=True))
                _C._grow_storage(owner, (last + 1) * self.itemsize)
            source = _C._tensor_over(owner, self.dtype, offset, size, stride)
        return _C._take_layout(self, source, True)

    def is_set_to(self, tensor: Tensor) -> bool:
        """Whether the two have the same storage, offset, shape and strides."""
        ours, theirs = ((_C._storage_id(t), t.storage_offset(), t.shape, t.stride()) for t in (self, tensor))
        return ours == theirs

    def resize_(self, *size: Any, memory_format: Any = None) -> Tensor:
        """Keeps the storage's first elements. A storage that grows takes all of its tensors along."""
        wanted = _C.empty(*size, dtype=self.dtype, device="meta", memory_format=memory_format)
        if wanted.shape == self.shape and memory_format is None and not self.requires_grad:
            return self
        return _C._take_layout(self, wanted, False)

    def resize_as_(self, the_template: Tensor, *, memory_format: Any = None) -> Tensor:
        """resize_ to the shape of another tensor."""
        if memory_format is _values.preserve_format:
            like = _C.empty_like(the_template, device="meta")
            formats = _values.contiguous_format, _values.channels_last, _values.channels_last_3d
            memory_format = next((f for f in formats if like.is_contiguous(memory_format=f)), formats[0])
        return _Members.resize_(self, the_template.shape, memory_format=memory_format)

    def as_strided_(self, size: Sequence[int], stride: Sequence[int], storage_offset: int | None = None) -> Tensor:
        """Makes the tensor show another window of its own storage."""
        return _C._take_layout(self, self.detach().as_strided(size, stride, storage_offset), True)

    def storage_type(self) -> Any:
        """FloatStorage, or its like for this dtype."""
        return _loading.storages()._KINDS[self.dtype]

    def dim_order(self, *, ambiguity_check: Any = False) -> tuple[int, ...]:
        """The dimensions, from the outermost in memory. The check, if asked for, is that only one order fits, or only
        one of a list of memory formats."""
        orders = {_values.contiguous_format: tuple(range(self.ndim))}
        if self.ndim in (4, 5):
            orders[_values.channels_last if self.ndim == 4 else _values.channels_last_3d] = 0, *range(2, self.ndim), 1
        allowed = ambiguity_check if isinstance(ambiguity_check, list) and ambiguity_check else list(orders)
        fitting = [order for f, order in orders.items() if f in allowed and self.is_contiguous(memory_format=f)]
        has_ties = 1 in self.shape or len(set(self.stride())) < self.ndim
        if len(fitting) > 1 and ambiguity_check or ambiguity_check is True and has_ties:
            raise RuntimeError(f"dim_order: shape {list(self.shape)} and strides {self.stride()} fit several orders")
        return (
            fitting[0] if fitting else tuple(sorted(range(self.ndim), key=lambda d: (-self.stride(d), -self.size(d))))
        )

    def module_load(self, other: Tensor, assign: bool = False) -> Tensor:
        """What a module's member becomes when `other` is loaded into it."""
        return (other if assign else self.copy_(other)).detach()

    def dequantize(self) -> Tensor:
        """As float32, since no tensor is quantized."""
        return self.float()

    _cdata = property(id)  # a tensor has one object
    _typed_storage = storage

    def _is_view(self) -> bool:
        return self._base is not None

    def is_shared(self) -> bool:
        """Whether the storage is in memory that other processes can map."""
        return _C._shared_file(self) is not None

    def share_memory_(self) -> Tensor:
        """Moves the storage, with all of its tensors, to memory that other processes can write."""
        from . import _sharing

        _sharing.share(self)
        return self

    # ---- Python's protocols, NumPy's and DLPack's

    __array_priority__ = 1000  # so that a NumPy scalar times a tensor comes here

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        array = self.numpy()
        if copy is False and dtype is not None and array.dtype != dtype:
            raise ValueError(f"a {self.dtype} tensor can't become an array of {dtype} without a copy")
        return array.astype(array.dtype if dtype is None else dtype, copy=bool(copy))

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Tensor:
        t = _C.as_tensor(array, device="cpu")
        return t.as_subclass(type(self)) if _C._overrides(self) else t

    def __dlpack_device__(self) -> tuple[int, int]:
        from .utils.dlpack import DLDeviceType

        if self.is_meta:
            raise ValueError("__dlpack_device__: DLPack has no meta device")
        return DLDeviceType.kDLCPU, 0

    def __dir__(self) -> list[str]:
        return _lacking.without_missing(self, object.__dir__(self))

    def __contains__(self, element: Tensor | float) -> bool:
        return bool(self.eq(element).any())

    def __reversed__(self) -> Iterator[Tensor] | Tensor:
        return self.flip(0) if self.ndim else self

    def __format__(self, specification: str) -> str:
        if self.ndim == 0 and type(self) is Tensor and not self.is_meta and not self.is_sparse:
            return format(self.item(), specification)
        return object.__format__(self, specification)

    def _describe(self, text: str | None) -> str:
        """The repr of a subclass, from that of a plain tensor; or of a tensor with no data, which has none."""
        if self.layout is not _values.strided:
            from . import _sparse

            text = _sparse.describe(self)
        elif text is None:
            notes = [f"device='{self.device}'"] * self.is_meta + [f"size={tuple(self.shape)}"]
            if self.dtype is not _C.get_default_dtype():
                notes.append(f"dtype={self.dtype}")
            if self.grad_fn:
                notes.append(f"grad_fn=<{self.grad_fn.name()}>")
            elif self.requires_grad:
                notes.append("requires_grad=True")
            text = f"tensor(..., {', '.join(notes)})"
        is_plain = type(self) is Tensor or type(self).__torch_function__ is _C._disabled_torch_function_impl
        if is_plain and not _C._has_dispatch(self):
            return text
        name = type(self).__name__
        return name + text.removeprefix("tensor").replace("\n" + " " * len("tensor"), "\n" + " " * len(name))

    # ---- Subclasses

    @classmethod
    def __torch_function__(cls: Any, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        """The call as usual, with results of this class."""
        if not all(issubclass(cls, kind) for kind in types):
            return NotImplemented
        if getattr(func, "__name__", None) == "__get__" and func.__self__ in _HELD_TENSORS:
            return _C._disabled_torch_function_impl(func, types, args)
        return _C._call_as(cls, _own_version(func), tuple(args), kwargs or {})

    @staticmethod
    def _make_wrapper_subclass(
        cls: type[Tensor],
        size: Sequence[int],
        strides: Sequence[int] | None = None,
        storage_offset: int | None = None,
        memory_format: Any = None,
        dtype: _values.dtype | None = None,
        layout: Any = _values.strided,
        device: Any = None,
        pin_memory: bool = False,
        requires_grad: bool = False,
    ) -> Any:
        """An instance of `cls` with a layout and no memory. Its __torch_dispatch__ answers every op on it."""
        if layout not in (None, _values.strided) or pin_memory:
            raise NotImplementedError("_make_wrapper_subclass: the layout must be torch.strided, and nothing is pinned")
        if strides is None and memory_format is not None:
            with _tensor._NoDispatch():
                strides = _C.empty(size, device="meta", memory_format=memory_format).stride()
        wrapper = _C._make_wrapper(cls, size, strides, storage_offset or 0, dtype, device)
        with _C.DisableTorchFunction():
            return Tensor.requires_grad_(wrapper) if requires_grad else wrapper

    def as_subclass(self, cls: type[Tensor]) -> Tensor:
        """An alias whose class is `cls`. Gradients flow through it."""
        return _C._as_subclass(self, cls)

    # ---- New tensors like this one

    def new(self, *arguments: Any, device: Any = None) -> Tensor:
        """A tensor of this dtype and device: uninitialized if given sizes, or filled from the data given."""
        return _C._typed_tensor(self.dtype, arguments).to(self.device if device is None else device)

    def new_tensor(self, data: Any, *, dtype: _values.dtype | None = None, **options: Any) -> Tensor:
        """A copy of `data`, by default with this tensor's dtype and device."""
        return _C.tensor(data, dtype=dtype or self.dtype, **{"device": self.device, **options})

    def new_empty_strided(
        self, size: Sequence[int], stride: Sequence[int], *, dtype: _values.dtype | None = None, **options: Any
    ) -> Tensor:
        """An uninitialized tensor with this shape and strides, by default with this tensor's dtype and device."""
        return _C.empty_strided(size, stride, dtype=dtype or self.dtype, **{"device": self.device, **options})

    # ---- Complex numbers

    H = property(_hermitian_transpose)
    # With no doc of its own, a property would read the op's, and so load every op's description at import.
    mH = property(_C.adjoint, doc="A view of the conjugate transpose of the last two dimensions.")
    real = property(_C.real, _set_real, doc="A view of the real parts.")
    imag = property(_C.imag, _set_imag, doc="A view of the imaginary parts.")

    def chalf(self, *, memory_format: _values.memory_format = _values.preserve_format) -> Tensor:
        """The tensor as complex32."""
        return self.to(_C.complex32, memory_format=memory_format)

    def cfloat(self, *, memory_format: _values.memory_format = _values.preserve_format) -> Tensor:
        """The tensor as complex64."""
        return self.to(_C.complex64, memory_format=memory_format)

    def cdouble(self, *, memory_format: _values.memory_format = _values.preserve_format) -> Tensor:
        """The tensor as complex128."""
        return self.to(_C.complex128, memory_format=memory_format)

    def __complex__(self) -> complex:
        return complex(self.item())

    # ---- Sparse tensors

    def to_sparse(
        self, sparse_dim: int | None = None, *, layout: Any = None, blocksize: Any = None, dense_dim: int | None = None
    ) -> Tensor:
        """The same values in a sparse layout, by default COO. The last `dense_dim` dimensions stay dense."""
        from . import _sparse

        return _sparse.to_sparse(self, sparse_dim, layout, blocksize, dense_dim)

    def sparse_resize_(self, size: Sequence[int], sparse_dim: int, dense_dim: int) -> Tensor:
        """Gives a COO tensor another size. If it has entries, only its sparse dimensions may change, and only grow."""
        if not self._nnz():
            return _Members.sparse_resize_and_clear_(self, size, sparse_dim, dense_dim)
        shrinks = any(new < old for new, old in zip(size, self.shape, strict=False))
        if shrinks or (sparse_dim, dense_dim) != (self.sparse_dim(), self.dense_dim()):
            raise RuntimeError("sparse_resize_: a tensor that has entries can only grow, in the dimensions that it has")
        grown = _C._functional.sparse_coo_tensor(self._indices(), self._values(), size, False, self.is_coalesced())
        return _C._take_layout(self, grown, True)

    def sparse_resize_and_clear_(self, size: Sequence[int], sparse_dim: int, dense_dim: int) -> Tensor:
        """Gives a COO tensor another size, and no entries."""
        if not self.is_sparse or len(size) != sparse_dim + dense_dim:
            raise RuntimeError("sparse_resize_and_clear_: needs a COO tensor, and a size for each dimension")
        parts = _C.empty(sparse_dim, 0, dtype=_C.int64), _C.empty(0, *size[sparse_dim:], dtype=self.dtype)
        return _C._take_layout(self, _C._functional.sparse_coo_tensor(*parts, size), True)

    def resize_as_sparse_(self, the_template: Tensor) -> Tensor:
        """`sparse_resize_` to another tensor's size."""
        return _Members.sparse_resize_(self, the_template.shape, the_template.sparse_dim(), the_template.dense_dim())

    # ---- Functions that are methods too

    histogram = _functions.histogram
    is_nonzero = _functions.is_nonzero
    is_same_size = _functions.is_same_size
    is_signed = _functions.is_signed
    lu = _tensor.lu
    narrow_copy = _functions.narrow_copy
    nonzero = _tensor.nonzero
    unique = _functions.unique
    unique_consecutive = _functions.unique_consecutive

    # ---- Old spellings, and the rest

    __div__ = Tensor.__truediv__
    __rdiv__ = Tensor.__rtruediv__

    def apply_(self, callable: Callable[[Any], Any]) -> Tensor:
        """Replaces each element with a Python function of it. Autograd can't follow this."""
        if self.requires_grad:
            raise RuntimeError("apply_: the tensor requires grad; detach() it first")
        return self.copy_(_C.tensor([callable(x) for x in self.flatten().tolist()], dtype=self.dtype).view(self.shape))

    def type(self, dtype: Any = None, non_blocking: bool = False) -> Any:
        """The name of the tensor's type, such as "torch.FloatTensor". Given a dtype or such a type, converts to it."""
        if dtype is None:
            return f"torch.{'sparse.' * self.is_sparse}{_TYPES[self.dtype].__name__}"
        return self.to(dtype=_C.get_default_dtype() if dtype is Tensor else _DTYPES.get(dtype, dtype))


_add_to_tensor(_Members)
_loading.after_import("multiprocessing.reduction", "rushlight._sharing", "send_tensors_shared")
