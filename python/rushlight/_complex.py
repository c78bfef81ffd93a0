"""The members of Tensor that concern complex numbers and are not ops."""

from __future__ import annotations

from . import _C, _values
from ._C import Tensor


def is_conj(input: Tensor) -> bool:
    return input.is_conj()


def is_neg(input: Tensor) -> bool:
    return input.is_neg()


def _is_complex(self: Tensor) -> bool:
    return self.dtype.is_complex


def _cfloat(self: Tensor, *, memory_format: _values.memory_format = _values.preserve_format) -> Tensor:
    return self.to(_C.complex64, memory_format=memory_format)


def _cdouble(self: Tensor, *, memory_format: _values.memory_format = _values.preserve_format) -> Tensor:
    return self.to(_C.complex128, memory_format=memory_format)


def _as_complex(self: Tensor) -> complex:
    return complex(self.item())


def _set_real(self: Tensor, value: Tensor | float) -> None:
    _C.real(self)[...] = value


def _set_imag(self: Tensor, value: Tensor | float) -> None:
    _C.imag(self)[...] = value


def _hermitian_transpose(self: Tensor) -> Tensor:
    if self.ndim > 2:
        raise RuntimeError(f"H: the input must be a matrix, but has shape {list(self.shape)}; use mH for a batch")
    return self.adjoint()


_MEMBERS = {
    "is_complex": _is_complex,
    "cfloat": _cfloat,
    "cdouble": _cdouble,
    "__complex__": _as_complex,
    "real": property(_C.real, _set_real),
    "imag": property(_C.imag, _set_imag),
    "H": property(_hermitian_transpose),
    "mH": property(_C.adjoint),
}
for _name, _member in _MEMBERS.items():
    setattr(Tensor, _name, _member)
