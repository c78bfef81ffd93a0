"""Print src/kernels/polynomials.h: Chebyshev fits for the vector math. Needs mpmath."""

from collections.abc import Callable
from typing import Any, NamedTuple

import mpmath as mp

mp.mp.dps = 60


class Fit(NamedTuple):
    name: str
    meaning: str
    function: Callable[[Any], Any]
    interval: tuple[float, float]
    terms: dict[int, int]  # bits of the float type -> number of coefficients


def exp_tail(r: Any) -> Any:
    return mp.hyp1f1(1, 3, r) / 2


def log_tail(z: Any) -> Any:
    return 2 * (mp.atanh(mp.sqrt(z)) / mp.sqrt(z) - 1) / z


def sin_tail(z: Any) -> Any:
    return (mp.sinc(mp.sqrt(z)) - 1) / z


def cos_tail(z: Any) -> Any:
    return (mp.cos(mp.sqrt(z)) - 1 + z / 2) / z**2


def erf_tail(z: Any) -> Any:
    return mp.erf(mp.sqrt(z)) / mp.sqrt(z) - 1


def erfc_ratio(u: Any) -> Any:
    t = (1 + u) / 2
    x = 2 / t - 2
    return mp.erfc(x) * mp.exp(x * x) / t


FITS = [
    Fit("exp", "exp(r) = 1 + r + r^2 P(r)", exp_tail, (-0.3467, 0.3467), {32: 5, 64: 11}),
    Fit("log", "2 atanh(s) = 2 s + s^3 P(s^2)", log_tail, (0, 0.02944), {32: 3, 64: 7}),
    Fit("sin", "sin(r) = r + r^3 P(r^2)", sin_tail, (0, 0.63), {32: 4, 64: 7}),
    Fit("cos", "cos(r) = 1 - r^2 / 2 + r^4 P(r^2)", cos_tail, (0, 0.63), {32: 3, 64: 6}),
    Fit("erf", "erf(x) = x + x P(x^2)", erf_tail, (0, 1), {32: 7, 64: 13}),
    Fit("erfc", "erfc(x) = exp(-x^2) t P(2 t - 1), t = 2 / (2 + x)", erfc_ratio, (-0.88, 1), {32: 11, 64: 26}),
]


def main() -> None:
    print("// Printed by tools/fit_polynomials.py. Coefficients run from the highest power down.")
    print("#pragma once\n\n// clang-format off")
    for bits, directive in ((32, "#if ELEM_BITS == 32"), (64, "#else")):
        print(directive)
        for fit in FITS:
            found = [repr(float(c)) for c in mp.chebyfit(fit.function, fit.interval, fit.terms[bits])]
            print(f"// {fit.meaning}, for P's argument in {list(fit.interval)}")
            print(f"static const elem {fit.name}_polynomial[] = {{")
            for start in range(0, len(found), 4):
                print("    " + ", ".join(found[start : start + 4]) + ",")
            print("};")
    print("#endif\n// clang-format on")


if __name__ == "__main__":
    main()
