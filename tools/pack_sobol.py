"""Writes python/rushlight/_data/sobol.bin from SciPy's copy of Joe and Kuo's table new-joe-kuo-6.21201.

Each coordinate but the first has two little-endian numbers. Three bytes hold its primitive polynomial, of degree d.
The next d (d - 1) / 2 bits, in whole bytes, hold its first d direction numbers. Number k, from 0, is odd and below
2 ** (k + 1), so it takes k bits.
"""

import importlib.resources
from pathlib import Path

import numpy


def main() -> None:
    with (importlib.resources.files("scipy.stats") / "_sobol_direction_numbers.npz").open("rb") as file:
        table = dict(numpy.load(file))
    packed = bytearray()
    for polynomial, numbers in zip(table["poly"][1:].tolist(), table["vinit"][1:].tolist(), strict=True):
        degree = polynomial.bit_length() - 1
        free_bits = sum(numbers[k] // 2 << k * (k - 1) // 2 for k in range(degree))
        packed += polynomial.to_bytes(3, "little") + free_bits.to_bytes((degree * (degree - 1) // 2 + 7) // 8, "little")
    (Path(__file__).resolve().parents[1] / "python/rushlight/_data/sobol.bin").write_bytes(packed)


if __name__ == "__main__":
    main()
