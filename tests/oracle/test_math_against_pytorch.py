"""The general ops against PyTorch 2.13: values, dtypes, strides and the kinds of errors."""

import numpy as np
import pytest
from test_against_pytorch import agree, lines

SPECIAL = [0.0, -0.0, 1e-300, 0.25, -0.5, 1, -1, 2, -3, -2.5, 9.5, 30, -26.25, 700, np.inf, -np.inf, np.nan]


@pytest.mark.parametrize("line", lines("math_programs.txt"))
def test_one_line_program(line):
    def program(torch):
        rng = np.random.default_rng(0)
        x, m = rng.standard_normal((2, 3, 4), "f"), rng.standard_normal((3, 4), "f")
        arrays = {"x": x, "m": m, "n": np.where(m > 0.9, np.nan, m), "e": np.zeros((0, 3), "f"), "s": np.array(SPECIAL)}
        arrays.update(i=rng.integers(0, 4, (3, 4)), big=rng.integers(0, 20, 5000))
        return eval(line, {"torch": torch, "np": np, **{name: torch.tensor(array) for name, array in arrays.items()}})

    agree(program)
