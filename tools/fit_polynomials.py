"""Print Chebyshev fits. Needs mpmath.

fit_polynomials.py           src/kernels/simd/polynomials.h, for the vector math
fit_polynomials.py bessel    src/kernels/pointwise/bessel_polynomials.h
"""

import sys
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


def fine_log_tail(z: Any) -> Any:
    return (log_tail(z) - mp.mpf(2) / 3) / z


def atan_tail(z: Any) -> Any:
    return (mp.atan(mp.sqrt(z)) / mp.sqrt(z) - 1) / z


def asin_tail(z: Any) -> Any:
    return (mp.asin(mp.sqrt(z)) / mp.sqrt(z) - 1) / z


def erfinv_ratio(w: Any) -> Any:
    x = mp.sqrt(-mp.expm1(-w))
    return mp.erfinv(x) / x


def lgamma_ratio(t: Any) -> Any:
    return mp.loggamma(2 + t) / t if abs(t) > 1e-30 else mp.digamma(2)


def stirling_tail(z: Any) -> Any:
    x = 1 / mp.sqrt(z)
    return (mp.loggamma(x) - (x - 0.5) * mp.log(x) + x - mp.log(2 * mp.pi) / 2) * x


def digamma_tail(z: Any) -> Any:
    x = 1 / mp.sqrt(z)
    return (mp.digamma(x) - mp.log(x) + 1 / (2 * x)) / z


def trigamma_tail(z: Any) -> Any:
    x = 1 / mp.sqrt(z)
    return (mp.psi(1, x) - 1 / x - z / 2) * x**3


FITS = [
    Fit("exp", "exp(r) = 1 + r + r^2 P(r)", exp_tail, (-0.3467, 0.3467), {32: 5, 64: 11}),
    Fit("log", "2 atanh(s) = 2 s + s^3 P(s^2)", log_tail, (0, 0.02944), {32: 3, 64: 7}),
    Fit("sin", "sin(r) = r + r^3 P(r^2)", sin_tail, (0, 0.63), {32: 4, 64: 7}),
    Fit("cos", "cos(r) = 1 - r^2 / 2 + r^4 P(r^2)", cos_tail, (0, 0.63), {32: 3, 64: 6}),
    Fit("erf", "erf(x) = x + x P(x^2)", erf_tail, (0, 1), {32: 7, 64: 13}),
    Fit("erfc", "erfc(x) = exp(-x^2) t P(2 t - 1), t = 2 / (2 + x)", erfc_ratio, (-0.88, 1), {32: 11, 64: 26}),
    Fit("fine_log", "2 atanh(s) = 2 s + 2 s^3 / 3 + s^5 P(s^2)", fine_log_tail, (0, 0.02944), {32: 3, 64: 8}),
    Fit("atan", "atan(x) = x + x^3 P(x^2)", atan_tail, (0, 1), {32: 9, 64: 21}),
    Fit("asin", "asin(x) = x + x^3 P(x^2)", asin_tail, (0, 0.25), {32: 6, 64: 13}),
    Fit(
        "erfinv",
        "erfinv(x) = x P(w - 3.125), w = -log(1 - x^2)",
        lambda u: erfinv_ratio(u + 3.125),
        (-3.125, 3.125),
        {32: 11, 64: 25},
    ),
    Fit(
        "far_erfinv",
        "erfinv(x) = x P(sqrt(w) - 4.25)",
        lambda u: erfinv_ratio((u + 4.25) ** 2),
        (-1.75, 1.76),
        {32: 12, 64: 32},
    ),
    Fit("lgamma", "lgamma(2 + t) = t P(t)", lgamma_ratio, (-0.5, 0.5), {32: 9, 64: 18}),
    Fit("stirling", "lgamma(x) = Stirling's formula + P(1 / x^2) / x", stirling_tail, (0, 1 / 64), {32: 2, 64: 6}),
    Fit("digamma", "digamma(x) = log(x) - 1 / (2 x) + P(1 / x^2) / x^2", digamma_tail, (0, 1 / 64), {32: 2, 64: 6}),
    Fit("trigamma", "trigamma(x) = 1 / x + 1 / (2 x^2) + P(1 / x^2) / x^3", trigamma_tail, (0, 1 / 64), {32: 3, 64: 7}),
]


def bessel_fits(order: int) -> list[Fit]:
    def near_i(z: Any) -> Any:
        return mp.besseli(order, mp.sqrt(z)) / mp.sqrt(z) ** order

    def far_i(u: Any) -> Any:
        x = 16 / (u + 1)
        return mp.besseli(order, x) * mp.exp(-x) * mp.sqrt(x)

    def near_k(z: Any) -> Any:
        x = mp.sqrt(z)
        return (mp.besselk(order, x) + (-1) ** order * mp.log(x / 2) * mp.besseli(order, x)) * x**order

    def far_k(u: Any) -> Any:
        x = 4 / (u + 1)
        return mp.besselk(order, x) * mp.exp(x) * mp.sqrt(x)

    i, k = f"I{order}(x)", f"K{order}(x)"
    return [
        Fit(f"near_i{order}", f"{i} = {'x ' * order}P(x^2)", near_i, (0, 64), {64: 16}),
        Fit(f"far_i{order}", f"{i} = exp(x) P(16 / x - 1) / sqrt(x)", far_i, (-1, 1), {64: 24}),
        Fit(f"near_k{order}", f"{k} = P(x^2){(' -', ' / x +')[order]} log(x / 2) {i}", near_k, (0, 4), {64: 11}),
        Fit(f"far_k{order}", f"{k} = exp(-x) P(4 / x - 1) / sqrt(x)", far_k, (-1, 1), {64: 24}),
    ]


def print_fits(fits: list[Fit], bits: int, element: str) -> None:
    for fit in fits:
        found = [repr(float(c)) for c in mp.chebyfit(fit.function, fit.interval, fit.terms[bits])]
        print(f"// {fit.meaning}, for P's argument in {list(fit.interval)}")
        print(f"static const {element} {fit.name}_polynomial[] = {{")
        for start in range(0, len(found), 4):
            print("    " + ", ".join(found[start : start + 4]) + ",")
        print("};")


def main() -> None:
    print("// Printed by tools/fit_polynomials.py. Coefficients run from the highest power down.")
    print("#pragma once\n\n// clang-format off")
    if sys.argv[1:] == ["bessel"]:
        print_fits(bessel_fits(0) + bessel_fits(1), 64, "double")
    else:
        for bits, directive in ((32, "#if ELEM_BITS == 32"), (64, "#else")):
            print(directive)
            print_fits(FITS, bits, "elem")
        print("#endif")
    print("// clang-format on")


if __name__ == "__main__":
    main()
