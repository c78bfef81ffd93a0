"""Points that fill the unit cube more evenly than random ones."""

from __future__ import annotations

from pathlib import Path

from . import _C, _values
from ._C import Tensor

__all__ = ["SobolEngine"]

_BITS = 30
_TABLE = Path(__file__).with_name("_data") / "sobol.bin"  # tools/pack_sobol.py gives the format


def _direction_numbers(dimension: int) -> list[list[int]]:
    """For each coordinate, the fractions that its points are exclusive sums of, in units of 2 ** -_BITS."""
    rows = [[1] * _BITS]
    with open(_TABLE, "rb") as file:
        for _ in range(dimension - 1):
            polynomial = int.from_bytes(file.read(3), "little")
            degree = polynomial.bit_length() - 1
            free_bits = int.from_bytes(file.read((degree * (degree - 1) // 2 + 7) // 8), "little")
            row = [(free_bits >> k * (k - 1) // 2) % 2**k * 2 + 1 for k in range(degree)]
            lags = [lag for lag in range(1, degree + 1) if polynomial >> (degree - lag) & 1]
            while len(row) < _BITS:
                number = row[-degree]
                for lag in lags:
                    number ^= row[-lag] << lag
                row.append(number)
            rows.append(row)
    return [[number << (_BITS - 1 - k) for k, number in enumerate(row)] for row in rows]


class SobolEngine:
    """Sobol's sequence in `dimension` coordinates, with Joe and Kuo's direction numbers.

    `scramble` applies a random triangular map and a random shift to the bits. `seed` makes those repeatable.
    """

    MAXBIT = _BITS
    MAXDIM = 21201

    def __init__(self, dimension: int, scramble: bool = False, seed: int | None = None) -> None:
        if not 1 <= dimension <= self.MAXDIM:
            raise ValueError(f"SobolEngine: the dimension must be from 1 to {self.MAXDIM}, not {dimension}")
        self.dimension, self.scramble, self.seed = dimension, scramble, seed
        self.sobolstate = _C.tensor(_direction_numbers(dimension), device="cpu")
        self.shift = self.sobolstate.new_zeros(dimension)
        self.num_generated = 0
        if scramble:
            self._scramble()

    def _scramble(self) -> None:
        generator = None if self.seed is None else _C.Generator().manual_seed(self.seed)
        places = _C.arange(_BITS, device="cpu")
        self.shift = (_C.randint(2, (self.dimension, _BITS), generator=generator, device="cpu") << places).sum(-1)
        mixing = _C.randint(2, (self.dimension, _BITS, _BITS), generator=generator, device="cpu").tril()
        mixing.diagonal(0, 1, 2).fill_(1)
        digits = self.sobolstate.unsqueeze(-1) >> places.flip(0) & 1  # the first is the most significant
        self.sobolstate = ((digits @ mixing.mT & 1) << places.flip(0)).sum(-1)

    def draw(self, n: int = 1, out: Tensor | None = None, dtype: _values.dtype | None = None) -> Tensor:
        """The next `n` points, as rows."""
        first = self.num_generated
        self.fast_forward(n)
        index = _C.arange(first, first + n, device="cpu").unsqueeze(-1)
        gray_code = index ^ index >> 1
        points = self.shift.repeat(n, 1)
        for bit in range(max(first + n - 1, 0).bit_length()):
            points ^= (gray_code >> bit & 1) * self.sobolstate[:, bit]
        result = (points.double() / 2**_BITS).to(dtype or _C.get_default_dtype())
        return result if out is None else _C.clone(result.to(out.dtype), out=out)

    def draw_base2(self, m: int, out: Tensor | None = None, dtype: _values.dtype | None = None) -> Tensor:
        """The next `2 ** m` points. The number drawn must then be a power of two, as the sequence's balance needs."""
        total = self.num_generated + 2**m
        if total & (total - 1):
            raise ValueError(f"draw_base2: 2**{m} more points make {total}, which is not a power of 2; use draw()")
        return self.draw(2**m, out, dtype)

    def reset(self) -> SobolEngine:
        """Goes back to the first point."""
        self.num_generated = 0
        return self

    def fast_forward(self, n: int) -> SobolEngine:
        """Skips `n` points."""
        if not 0 <= n <= 2**_BITS - self.num_generated:
            raise ValueError(f"SobolEngine: can't advance by {n}, with {2**_BITS - self.num_generated} points left")
        self.num_generated += n
        return self

    def __repr__(self) -> str:
        options = ", scramble=True" * bool(self.scramble) + f", seed={self.seed}" * (self.seed is not None)
        return f"SobolEngine(dimension={self.dimension}{options})"
