"""What the extension borrows from other packages. It imports this module when it first needs one of them."""

from __future__ import annotations

import os
from importlib.util import find_spec

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_NORMS = ("backward", "ortho", "forward")  # that make a forward transform unscaled, over root n, and over n


def lapack_path() -> bytes | None:
    """The library in the scipy-openblas32 wheel. Importing the package would make its symbols global."""
    package = find_spec("scipy_openblas32")
    for root in (package and package.submodule_search_locations) or ():
        folder = os.path.join(root, "lib")
        for name in os.listdir(folder) if os.path.isdir(folder) else ():
            if name.startswith(("libscipy_openblas", "scipy_openblas")) and name.endswith((".so", ".dylib", ".dll")):
                return os.fsencode(os.path.join(folder, name))
    return None


def transform(source: Any, result: Any, axis: int, n: int, inverse: int, scaling: int) -> None:
    """One Fourier transform, as src/ops/signal/fft.h describes it. Each array comes as the arguments of ndarray."""
    import numpy

    source, result = numpy.ndarray(*source), numpy.ndarray(*result)
    function: Any
    if source.dtype == result.dtype:
        function = numpy.fft.ifft if inverse else numpy.fft.fft
    else:
        function = numpy.fft.irfft if inverse else numpy.fft.rfft
    norm = _NORMS[2 - scaling if inverse else scaling]
    with numpy.errstate(all="ignore"):
        if numpy.__version__.startswith("1."):
            result[...] = function(source, n, axis, norm)
        else:
            function(source, n, axis, norm, out=result)


def convert_array(array: Any, kind: str | None) -> Any:
    """An array or a scalar of a dtype that no tensor has, as an array of that kind."""
    if not array.dtype.isnative:
        raise ValueError(f"can't convert an array of {array.dtype}, whose byte order is not the machine's")
    if kind is None or array.dtype.kind not in "ufc":
        raise TypeError(
            f"can't convert an array of {array.dtype}; the supported dtypes are bool, integers, float16 to "
            "float64, complex64 and complex128" + ", so pass dtype=" * (array.dtype.kind in "ufc")
        )
    return array.astype(kind)
