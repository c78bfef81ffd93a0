"""Comparing tensors in tests."""

from __future__ import annotations

import cmath
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from . import _C, _values
from ._C import Tensor

__all__ = ["assert_allclose", "assert_close", "make_tensor"]

_TOLERANCES = {  # relative, absolute; other dtypes must match exactly
    "float16": (1e-3, 1e-5),
    "bfloat16": (1.6e-2, 1e-5),
    "float32": (1.3e-6, 1e-5),
    "float64": (1e-7, 1e-7),
    "complex64": (1.3e-6, 1e-5),
    "complex128": (1e-7, 1e-7),
}


class _Mismatch(Exception):
    pass


def _is_sequence(value: object) -> bool:
    return isinstance(value, Sequence) and not isinstance(value, str)


def _pairs(actual: Any, expected: Any, path: str) -> Iterator[tuple[Any, Any, str]]:
    where = f" at item {path}" if path else ""
    if _is_sequence(actual) and _is_sequence(expected):
        if len(actual) != len(expected):
            raise _Mismatch(f"The sequences{where} differ in length: {len(actual)} != {len(expected)}")
        keys: Any = range(len(actual))
    elif isinstance(actual, Mapping) and isinstance(expected, Mapping):
        if actual.keys() != expected.keys():
            raise _Mismatch(f"The mappings{where} differ in the keys {list(actual.keys() ^ expected.keys())}")
        keys = actual
    else:
        yield actual, expected, path
        return
    for key in keys:
        yield from _pairs(actual[key], expected[key], f"{path}[{key!r}]")


def _number(value: Any) -> Any:
    """The Python number for one of its own or NumPy's; otherwise None."""
    if type(value).__module__ == "numpy" and type(value).__name__ != "ndarray" and hasattr(value, "item"):
        value = value.item()
    return value if isinstance(value, (int, float, complex)) else None


def _tolerances(rtol: float | None, atol: float | None, *dtypes: str) -> tuple[float, float]:
    if rtol is not None and atol is not None:
        return rtol, atol
    relative, absolute = zip(*(_TOLERANCES.get(dtype, (0.0, 0.0)) for dtype in dtypes), strict=True)
    return max(relative), max(absolute)


def _compare_numbers(a: Any, b: Any, rtol: Any, atol: Any, equal_nan: bool, check_dtype: bool) -> None:
    if isinstance(a, bool) != isinstance(b, bool):
        raise TypeError(f"assert_close: can't compare a {type(a).__name__} with a {type(b).__name__}")
    if check_dtype and type(a) is not type(b):
        raise _Mismatch(f"The (d)types do not match: {type(a)} != {type(b)}.")
    rtol, atol = _tolerances(rtol, atol, *("int64" if isinstance(x, int) else "float64" for x in (a, b)))
    if a == b or (equal_nan and cmath.isnan(a) and cmath.isnan(b)):
        return
    if isinstance(a, bool) or not (cmath.isfinite(a - b) and abs(a - b) <= atol + rtol * abs(b)):
        raise _Mismatch(
            f"Scalars are not {'close' if rtol or atol else 'equal'}!\n\nExpected {b} but got {a}.\n"
            f"Absolute difference: {abs(a - b)} (up to {atol} allowed, plus {rtol} of the expected value)"
        )


def _worst(kind: str, differences: Tensor, close: Tensor, allowed: float) -> str:
    flat = differences.masked_fill(close, -1).flatten()
    position = rest = int(flat.argmax())
    index: list[int] = []
    for size in reversed(close.shape):
        rest, place = divmod(rest, size)
        index.insert(0, place)
    return f"Greatest {kind} difference: {flat[position].item()} at index {tuple(index)} (up to {allowed} allowed)"


def _comparable(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """Two sparse tensors are compared at the positions that either stores."""
    if _values.strided in (a.layout, b.layout):
        return (a, b) if a.layout is b.layout else (a.to_dense(), b.to_dense())
    either = a.to_sparse_coo().bool() + b.to_sparse_coo().bool()
    return a.sparse_mask(either).values(), b.sparse_mask(either).values()


def _compare_tensors(a: Tensor, b: Tensor, rtol: Any, atol: Any, equal_nan: bool, checked: list[str]) -> None:
    for name in checked:
        first, second = (t.stride() if name == "stride()" else getattr(t, name) for t in (a, b))
        if first != second:
            raise _Mismatch(f"The values for attribute '{name}' do not match: {first} != {second}.")
    if not (a.is_cpu and b.is_cpu):
        return  # a meta tensor has no values
    a, b = _comparable(a.detach(), b.detach())
    rtol, atol = _tolerances(rtol, atol, a.dtype._name, b.dtype._name)
    common = _C.promote_types(a.dtype, b.dtype)
    a, b = a.detach().to(common), b.detach().to(common)
    exact = not (rtol or atol or common.is_floating_point or common.is_complex)
    close = a == b if exact else _C.isclose(a, b, rtol, atol, equal_nan)
    if close.all():
        return
    if not common.is_complex:
        a, b = a.double(), b.double()
    wrong, gap = int((~close).sum()), (a - b).abs()
    raise _Mismatch(
        f"{'Tensor-likes' if a.ndim else 'Scalars'} are not {'close' if rtol or atol else 'equal'}!\n\n"
        f"Mismatched elements: {wrong} / {a.numel()} ({wrong / a.numel():.1%})\n"
        f"{_worst('absolute', gap, close, atol)}\n{_worst('relative', gap / b.abs(), close, rtol)}"
    )


def _as_tensors(a: Any, b: Any, allow_subclasses: bool) -> tuple[Tensor, Tensor]:
    related = type(a) is type(b) or (allow_subclasses and (isinstance(a, type(b)) or isinstance(b, type(a))))
    if related and isinstance(a, Tensor) and isinstance(b, Tensor):
        return a, b
    if related and type(a).__module__.startswith("numpy"):
        return _C.tensor(a, device="cpu"), _C.tensor(b, device="cpu")
    raise TypeError(f"assert_close: can't compare a {type(a).__name__} with a {type(b).__name__}")


def assert_close(
    actual: Any,
    expected: Any,
    *,
    allow_subclasses: bool = True,
    rtol: float | None = None,
    atol: float | None = None,
    equal_nan: bool = False,
    check_device: bool = True,
    check_dtype: bool = True,
    check_layout: bool = True,
    check_stride: bool = False,
    msg: str | Callable[[str], str] | None = None,
) -> None:
    """Asserts |actual - expected| <= atol + rtol |expected|, for tensors, arrays, numbers and nests of them."""
    __tracebackhide__ = True
    if (rtol is None) != (atol is None):
        raise ValueError("assert_close: give both rtol and atol, or neither")
    wanted = {"layout": check_layout, "stride()": check_stride, "device": check_device, "dtype": check_dtype}
    checked = ["shape", *(name for name, check in wanted.items() if check)]
    path = ""
    try:
        for a, b, path in list(_pairs(actual, expected, "")):  # noqa: B007  # the message needs it
            if a is None or b is None:
                if a is not b:
                    raise _Mismatch(f"None mismatch: {a} is not {b}")
            elif _number(a) is not None and _number(b) is not None:
                _compare_numbers(_number(a), _number(b), rtol, atol, equal_nan, check_dtype)
            else:
                _compare_tensors(*_as_tensors(a, b, allow_subclasses), rtol, atol, equal_nan, checked)
    except _Mismatch as mismatch:
        text = f"{mismatch}\n\nThe failure occurred for item {path}" if path else str(mismatch)
        raise AssertionError(text if msg is None else msg(text) if callable(msg) else msg) from None


def assert_allclose(
    actual: Any,
    expected: Any,
    rtol: float | None = None,
    atol: float | None = None,
    equal_nan: bool = True,
    msg: str = "",
) -> None:
    """The older assert_close, which takes any two dtypes, and has wider tolerances."""
    actual = _C.as_tensor(actual)
    if rtol is None and atol is None:
        rtol, atol = {_C.float16: (1e-3, 1e-3), _C.float32: (1e-4, 1e-5), _C.float64: (1e-5, 1e-8)}.get(
            actual.dtype, (0, 0)
        )
    expected = expected if isinstance(expected, Tensor) else _C.tensor(expected, dtype=actual.dtype)
    assert_close(actual, expected, rtol=rtol, atol=atol, equal_nan=equal_nan, check_dtype=False, msg=msg or None)


def make_tensor(
    *shape: Any,
    dtype: _values.dtype,
    device: str | _values.device,
    low: float | None = None,
    high: float | None = None,
    requires_grad: bool = False,
    noncontiguous: bool = False,
    exclude_zero: bool = False,
    memory_format: _values.memory_format | None = None,
) -> Tensor:
    """Uniform in [low, high), by default from -9 to 9 as far as the dtype reaches."""
    from ._limits import finfo, iinfo

    if noncontiguous and memory_format is not None:
        raise ValueError("make_tensor: noncontiguous and memory_format exclude each other")
    inexact = dtype.is_floating_point or dtype.is_complex
    if requires_grad and not inexact:
        raise ValueError(f"make_tensor: a tensor of {dtype} can't require grad")
    low, high = -9 if low is None else low, 10 - inexact if high is None else high
    if not low < high:
        raise ValueError(f"make_tensor: low must be below high, but they are {low} and {high}")
    result = _C.empty(*shape or [()], dtype=dtype, device=device)
    if inexact:
        result.uniform_(max(low, finfo(dtype).min), min(high, finfo(dtype).max))
    else:
        least, most = (0, 1) if dtype is _C.bool else (iinfo(dtype).min, iinfo(dtype).max)
        result.random_(int(-(-max(low, least) // 1)), int(-(-min(high, most + 1) // 1)))
    if exclude_zero:
        result[result == 0] = finfo(dtype).tiny if inexact else 1
    if noncontiguous and result.numel() > 1:
        result = _C.stack([result, result], -1).select(-1, 0).detach()
    return result.to(memory_format=memory_format).requires_grad_(requires_grad)
