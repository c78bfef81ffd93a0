"""One operation on enough data for its inner loop to matter."""

from parts import Workload, floats
from stopwatch import Program


def square_product(side: int) -> Program:
    left, right = floats("left", side, side), floats("right", side, side)
    return lambda: left @ right


def matmul_64() -> Program:
    return square_product(64)


def matmul_1024() -> Program:
    return square_product(1024)


def tanh_1m() -> Program:
    return floats("vector", 2**20).tanh


def softmax_rows() -> Program:
    table = floats("table", 4096, 256)
    return lambda: table.softmax(dim=1)


def sum_columns() -> Program:
    table = floats("table", 4096, 256)
    return lambda: table.sum(dim=0)


WORKLOADS: list[Workload] = [matmul_64, matmul_1024, tanh_1m, softmax_rows, sum_columns]
