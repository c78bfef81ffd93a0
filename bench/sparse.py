"""Sparse products, coalesce and scatter_add on a random graph. Run it under each library, and compare the lines.

python bench/sparse.py [NODES EDGES FEATURES]
python -m rushlight bench/sparse.py [NODES EDGES FEATURES]
"""

import sys
from collections.abc import Callable, Iterator

import torch
from stopwatch import Program, take_reading

CONVERSIONS: dict[str, Callable[[torch.Tensor], torch.Tensor]] = {
    "coo": lambda matrix: matrix,
    "csr": lambda matrix: matrix.to_sparse_csr(),
    "csc": lambda matrix: matrix.to_sparse_csc(),
}


def product_and_backward(make_matrix: Callable[[], torch.Tensor], x: torch.Tensor, grad: torch.Tensor) -> Program:
    return lambda: torch.autograd.grad(torch.sparse.mm(make_matrix(), x), x, grad)[0]


def programs(nodes: int, edges: int, features: int) -> Iterator[tuple[str, Program]]:
    torch.manual_seed(0)
    index, weights, size = torch.randint(nodes, (2, edges)), torch.rand(edges), (nodes, nodes)
    x, grad = torch.randn(nodes, features, requires_grad=True), torch.randn(nodes, features)
    adjacency = torch.sparse_coo_tensor(index, weights, size).coalesce()
    for name, convert in CONVERSIONS.items():
        yield f"product and backward, {name}", product_and_backward(convert(adjacency).detach, x, grad)

    csr = adjacency.to_sparse_csr()
    parts = csr.crow_indices(), csr.col_indices(), csr.values(), size
    yield "the same, csr made anew each time", product_and_backward(lambda: torch.sparse_csr_tensor(*parts), x, grad)
    yield "coalesce", lambda: torch.sparse_coo_tensor(index, weights, size).coalesce().values()

    messages, targets = torch.randn(edges, features), index[1, :, None].expand(edges, features)
    yield "scatter_add of rows", lambda: torch.zeros(nodes, features).scatter_add_(0, targets, messages)
    yield "scatter_add of numbers", lambda: torch.zeros(nodes).scatter_add_(0, index[1], weights)


def main() -> None:
    print(f"torch {torch.__version__}, {torch.get_num_threads()} threads")
    for name, program in programs(*map(int, sys.argv[1:] or (100_000, 2_000_000, 64))):
        reading = take_reading(program, budget=1)
        print(f"{name:36}{reading['seconds'] * 1e3:9.1f} ms    sum of magnitudes {reading['value']:.5g}", flush=True)


if __name__ == "__main__":
    main()
