"""Windows under SciPy's names. Each has M samples, is periodic unless `sym`, and takes a factory's options."""

from __future__ import annotations

from collections.abc import Iterable
from math import pi
from typing import Any

from .. import _C
from .._C import Tensor
from .._values import strided

__all__ = [
    "bartlett",
    "blackman",
    "cosine",
    "exponential",
    "gaussian",
    "general_cosine",
    "general_hamming",
    "hamming",
    "hann",
    "kaiser",
    "nuttall",
]


def _require(name: str, M: int, options: dict[str, Any], **positive: float) -> None:
    if M < 0:
        raise ValueError(f"{name}: the length M must be non-negative, not {M}")
    if options.get("dtype") not in (None, _C.float32, _C.float64):
        raise ValueError(f"{name}: the dtype must be float32 or float64, not {options['dtype']}")
    if options.get("layout") not in (None, strided):
        raise ValueError(f"{name}: a window is a strided tensor, not {options['layout']}")
    for key, value in positive.items():
        if value <= 0:
            raise ValueError(f"{name}: {key} must be positive, not {value}")


def _span(M: int, sym: bool) -> int:
    """From the first sample to its mirror image."""
    return M - 1 if sym or M == 1 else M


def _offsets(M: int, center: float, options: dict[str, Any]) -> Tensor:
    return _C.linspace(-center, M - 1 - center, M, **options)


def bartlett(M: int, *, sym: bool = True, **options: Any) -> Tensor:
    """A triangular window of M points."""
    _require("bartlett", M, options)
    return _C.bartlett_window(M, not sym, **options)


def blackman(M: int, *, sym: bool = True, **options: Any) -> Tensor:
    """Blackman's window of M points."""
    _require("blackman", M, options)
    return _C.blackman_window(M, not sym, **options)


def general_hamming(M: int, *, alpha: float = 0.54, sym: bool = True, **options: Any) -> Tensor:
    """A raised cosine of M points, whose constant term is `alpha`."""
    _require("general_hamming", M, options)
    return _C.hamming_window(M, not sym, alpha, 1 - alpha, **options)


def hamming(M: int, *, sym: bool = True, **options: Any) -> Tensor:
    """Hamming's window of M points."""
    return general_hamming(M, sym=sym, **options)


def hann(M: int, *, sym: bool = True, **options: Any) -> Tensor:
    """Hann's window of M points."""
    return general_hamming(M, alpha=0.5, sym=sym, **options)


def kaiser(M: int, *, beta: float = 12.0, sym: bool = True, **options: Any) -> Tensor:
    """Kaiser's window of M points. A greater `beta` makes it narrower."""
    _require("kaiser", M, options)
    if beta < 0:
        raise ValueError(f"kaiser: beta must be non-negative, not {beta}")
    return _C.kaiser_window(M, not sym, beta, **options)


def cosine(M: int, *, sym: bool = True, **options: Any) -> Tensor:
    """A window of M points that is half a period of a sine."""
    _require("cosine", M, options)
    return (_offsets(M, _span(M, sym) / 2, options) * (pi / max(_span(M, sym) + 1, 1))).cos()


def exponential(M: int, *, center: float | None = None, tau: float = 1.0, sym: bool = True, **options: Any) -> Tensor:
    """A window of M points that decays from `center`, by a factor of e in every `tau`."""
    _require("exponential", M, options, tau=tau)
    if sym and center is not None:
        raise ValueError("exponential: a symmetric window can't be given a center")
    return (_offsets(M, _span(M, sym) / 2 if center is None else center, options).abs() / -tau).exp()


def gaussian(M: int, *, std: float = 1.0, sym: bool = True, **options: Any) -> Tensor:
    """A Gaussian window of M points."""
    _require("gaussian", M, options, std=std)
    return (_offsets(M, _span(M, sym) / 2, options).square() / (-2 * std * std)).exp()


def general_cosine(M: int, *, a: Iterable[float], sym: bool = True, **options: Any) -> Tensor:
    """A window of M points that is a sum of cosines with the weights `a`."""
    weights = list(a)
    _require("general_cosine", M, options, **{"the number of coefficients": len(weights)})
    if M <= 1:
        return _C.ones(M, **options)
    angles = _offsets(M, _span(M, sym) / 2, options) * (2 * pi / _span(M, sym))
    return _C.stack([weight * (k * angles).cos() for k, weight in enumerate(weights)]).sum(0)


def nuttall(M: int, *, sym: bool = True, **options: Any) -> Tensor:
    """Nuttall's four-term window of M points."""
    return general_cosine(M, a=[0.3635819, 0.4891775, 0.1365995, 0.0106411], sym=sym, **options)
