"""Sparse tensors against their dense twins. tests/c/cases/sparse.def checks their derivatives."""

import copy
import io
import pickle
from pathlib import Path

import pytest

import rushlight as torch
import rushlight.nn.functional as F
from rushlight import nn
from rushlight.fx.experimental.proxy_tensor import make_fx
from rushlight.testing import assert_close

DATA = Path(__file__).parent / "data"
LAYOUTS = pytest.mark.parametrize("layout", [torch.sparse_coo, torch.sparse_csr, torch.sparse_csc], ids=str)


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def thinned(*shape, dtype=torch.float64):
    return (torch.randn(*shape) * 3 * (torch.rand(*shape) < 0.4)).to(dtype)


SPARSE_RESULTS = [
    lambda a, b: a + b,
    lambda a, b: torch.sub(a, b, alpha=2) / 3,
    lambda a, b: a * b,
    lambda a, b: a * torch.arange(5),
    lambda a, b: torch.maximum(a, b).sqrt(),
    lambda a, b: (a**2 > 1) | b.isnan(),
    lambda a, b: a.clone().mul_(2).add_(b).relu_(),
    lambda a, b: a.float().t(),
    lambda a, b: a.clone().t_(),
    lambda a, b: a @ b.T,
    lambda a, b: a[1],
    lambda a, b: list(a)[2],
    lambda a, b: a[1:4, ::2],
    lambda a, b: a.index_select(1, torch.tensor([4, 0, 4])),
    lambda a, b: torch.cat([a, b], dim=1),
    lambda a, b: torch.stack([a, a], dim=0),
    lambda a, b: a.sum(1, keepdim=True),
    lambda a, b: torch.zeros_like(a).copy_(b),
    lambda a, b: a.clone().zero_(),
]
DENSE_RESULTS = [
    lambda a, b: torch.ones(4, 5) - a,
    lambda a, b: torch.add(a, torch.ones(4, 5), alpha=3),
    lambda a, b: torch.ones(4, 5, dtype=a.dtype).T.contiguous().T.sub_(a, alpha=2),
    lambda a, b: a.sum() + a.norm() + a[2, 3] + a.any() + a.equal(b),
    lambda a, b: a @ torch.ones(2, 3, 5, 2, dtype=a.dtype),
    lambda a, b: torch.ones(3, 2, 4, dtype=a.dtype) @ a,
    lambda a, b: torch.ones(4, dtype=a.dtype) @ a,
    lambda a, b: F.linear(a, b.to_dense(), torch.ones(4, dtype=a.dtype)),
    lambda a, b: F.linear(torch.ones(2, 3, 5, dtype=a.dtype), a),
    lambda a, b: torch.addmm(torch.full((4,), torch.nan, dtype=a.dtype), a, b.to_dense().T, beta=0, alpha=2),
    lambda a, b: torch.addmv(torch.ones(4, dtype=a.dtype), a, torch.ones(5, dtype=a.dtype), beta=3),
]


@LAYOUTS
def test_ops_mean_what_they_mean_on_dense_tensors(layout):
    a, b = thinned(4, 5), thinned(4, 5)
    for function in SPARSE_RESULTS + DENSE_RESULTS:
        found = function(a.to_sparse(layout=layout), b.to_sparse(layout=layout))
        line = f"line {function.__code__.co_firstlineno}"
        assert (found.layout is torch.strided) == (function in DENSE_RESULTS), line
        assert_close(found.to_dense(), function(a, b), equal_nan=True, msg=line)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.int32, torch.bfloat16, torch.complex64], ids=str)
def test_products_of_every_width(dtype):
    a = thinned(9, 40).round().to(dtype) * (1 + 2j if dtype.is_complex else 1)
    for width in (0, 1, 2, 7, 16, 33, 64, 125, 250):
        x = torch.randint(-2, 3, (40, width)).to(dtype)
        assert_close(a.to_sparse_csr() @ x, a @ x)
        assert_close(x.T @ a.T.to_sparse(), x.T @ a.T)


def test_extremes_and_sampled_products_of_every_width():
    a = thinned(9, 12)
    a[3] = 0
    for width in (1, 7, 33):
        x, y = torch.randn(12, width, dtype=a.dtype), torch.randn(9, width, dtype=a.dtype)
        terms = (a[:, :, None] * x).masked_fill(a[:, :, None] == 0, -torch.inf)
        assert_close(torch.sparse.mm(a.to_sparse_csr(), x, "amax"), terms.amax(1).nan_to_num(neginf=0))
        assert_close(torch.sparse.sampled_addmm(a.to_sparse_csr(), y, x.T).to_dense(), a + (y @ x.T) * (a != 0))


@pytest.mark.parametrize("size, spread", [(3, 3), (300, 300), (2**31, 2**31), (2**31, 500)])
def test_coalesce_of_many_entries(size, spread):
    index = torch.randint(spread, (2, 40_000))
    found = torch.sparse_coo_tensor(index, torch.ones(40_000), (size, size)).coalesce()
    keys, counts = (index[0] * size + index[1]).unique(return_counts=True)
    assert found.indices().equal(torch.stack([keys // size, keys % size])) and found.values().equal(counts.float())


@LAYOUTS
def test_batches_and_dense_dimensions(layout):
    x = torch.randn(2, 3, 4, 2) * (torch.rand(3, 4, 1) < 0.5)
    a = x.to_sparse(layout=layout, dense_dim=1)
    assert a.dense_dim() == 1
    for function in (lambda t: t.clone(), lambda t: t.transpose(1, 2), lambda t: t[1], lambda t: t[..., 0].sum(0)):
        assert_close(function(pickle.loads(pickle.dumps(a))).to_dense(), function(x))
    assert_close(a[..., 0] @ torch.ones(4, 3), x[..., 0] @ torch.ones(4, 3))


def test_writes_to_the_parts_are_seen():
    index, values = torch.tensor([[1, 0], [0, 1]]), torch.tensor([1.0, 2.0])
    a = torch.sparse_coo_tensor(index, values, (2, 2))
    assert a.to_dense().tolist() == [[0, 2], [1, 0]]
    index[0, 0], values[1] = 0, 5
    assert a.to_dense().tolist() == [[1, 5], [0, 0]]
    b = a.to_sparse_csc()
    b.values().mul_(2)
    b.row_indices().fill_(1)
    assert (b.to_dense().tolist(), a.to_dense().tolist()) == ([[0, 0], [2, 10]], [[1, 5], [0, 0]])


def test_bad_input_is_refused():
    good = torch.eye(2).to_sparse()
    for call, message in [
        (lambda: torch.sparse_coo_tensor([[0], [2]], [1.0], (2, 2)).to_dense(), "index 2 is out of bounds"),
        (lambda: torch.sparse_coo_tensor([[-1]], [1.0]), "index -1"),
        (lambda: torch.sparse_coo_tensor([[0, 1]], [1.0]), "nnz"),
        (lambda: torch.sparse_coo_tensor([[0]], [1.0], (2, 2)), "doesn't fit"),
        (lambda: torch.sparse_csr_tensor([0, 3, 2], [0, 1], [1.0, 1.0]) @ torch.ones(2), "never fall"),
        (lambda: torch.sparse_csc_tensor([0, 2], [1, 0], [1.0, 1.0], check_invariants=True), "sorted"),
        (lambda: torch.tensor([[[1, 1]], [[0, 1]]]).to_sparse_csr(), "as many entries"),
        (lambda: good @ torch.ones(3), "can't be multiplied"),
        (lambda: good.cos(), "zeros"),
        (lambda: good + 1, "zeros"),
        (lambda: good.view(4), "sparse"),
        (lambda: good[0].mul_(2), "no view"),
        (lambda: good.__setitem__((0, 0), 2), "can't be replaced"),
        (lambda: make_fx(lambda x: good @ x)(torch.ones(2)), "under make_fx"),
        (lambda: good.resize_(0), "sparse"),
        (lambda: good.add_(torch.ones(2, 2)), "dense"),
        (lambda: torch.vmap(torch.sin)(good), "sparse"),
    ]:
        with pytest.raises(RuntimeError, match=message):
            call()
    for read in (good.numpy, good.tolist, good.data_ptr, good.__dlpack__):
        with pytest.raises((TypeError, BufferError), match="sparse"):
            read()


def test_a_constant_matrix_goes_through_transforms_and_compile():
    dense, x = thinned(4, 4), torch.randn(3, 4, dtype=torch.float64)
    with torch.inference_mode():
        a = dense.to_sparse()
        a.t() @ x.T
    for transform in (torch.func.hessian, torch.compile, lambda f: lambda t: torch.vmap(torch.func.grad(f))(t[None])):
        found, expected = (transform(lambda t, m=m: (m @ (t + 1)).sin().sum())(x[0]) for m in (a, dense))
        assert_close(found, expected)


def test_compiled_steps_follow_changing_sparse_tensors():
    def train(wrap):
        torch.manual_seed(0)
        held, table = thinned(4, 4).to_sparse(), nn.Embedding(4, 2, sparse=True).double()
        optimizer, seen = torch.optim.SGD(table.parameters(), lr=0.01), []

        @wrap
        def step(a, ids):
            optimizer.zero_grad()
            loss = (held @ (a @ table(ids))).sin().sum()
            loss.backward()
            optimizer.step()
            return loss.detach()

        passing = wrap(lambda a, x: (a, x * 2))
        asking = wrap(lambda a, x: x * (1 + a.is_sparse))
        for i in range(10):
            a = thinned(4, 4).to_sparse(layout=torch.sparse_coo if i < 8 else torch.sparse_csr)
            seen += [step(a, torch.randint(4, (4,))), passing(a, torch.ones(1))[0].to_dense(), asking(a, torch.ones(1))]
            held.mul_(0.9)
        return seen

    assert_close(train(torch.compile), train(lambda function: function))


def test_a_sparse_leaf_gets_a_dense_gradient_only_from_ordinary_ops():
    a = torch.eye(2).to_sparse().requires_grad_()
    torch.sparse.mm(a, torch.ones(2, 1)).sum().backward()
    assert a.grad.is_sparse and a.grad.to_dense().tolist() == [[1, 0], [0, 1]]
    ((a @ torch.ones(2)).sum() + a.sum()).backward()
    assert a.grad.tolist() == [[3, 2], [2, 3]]


@pytest.mark.parametrize("mode", ["sum", "mean", "max"])
def test_sparse_gradients_of_lookups_are_the_dense_ones(mode):
    table, ids = torch.randn(9, 3, requires_grad=True), torch.tensor([[1, 8, 1], [0, 4, 8]])
    for function in (
        lambda sparse: F.embedding(ids, table, padding_idx=-1, sparse=sparse),
        lambda sparse: F.embedding_bag(ids, table, mode=mode, padding_idx=8, sparse=sparse),
        lambda sparse: torch.gather(table, 0, ids, sparse_grad=sparse),
    ):
        found, expected = (torch.autograd.grad(function(sparse).square().sum(), table)[0] for sparse in (True, False))
        assert found.is_sparse
        assert_close(found.to_dense(), expected)


@pytest.mark.parametrize("momentum", [0, 0.9])
def test_a_sparse_parameter_learns_in_its_pattern(momentum):
    start, x = thinned(3, 3), torch.randn(3, 2, dtype=torch.float64)
    a, b = nn.Parameter(start.to_sparse_csr()), nn.Parameter(start.clone())
    optimizer = torch.optim.SGD([a, b], lr=0.01, momentum=momentum)
    for _ in range(3):
        optimizer.zero_grad(set_to_none=False)
        (torch.sparse.mm(a, x).square() + ((b * (start != 0)) @ x).square()).sum().backward()
        nn.utils.clip_grad_norm_([a, b], 1.0)
        optimizer.step()
    assert_close(a.to_dense(), b.detach())


@LAYOUTS
def test_a_module_holds_them(layout):
    model = nn.Module()
    model.weight = nn.Parameter(thinned(3, 3).to_sparse(layout=layout))
    twin, stream = copy.deepcopy(model).float(), io.BytesIO()
    twin.weight.data.zero_()
    torch.save(model.state_dict(), stream)
    stream.seek(0)
    twin.load_state_dict(torch.load(stream))
    assert_close(twin.weight, model.weight.float())


def test_stored_files():
    expected = torch.tensor([[0.0, 2.0, 0.0], [3.0, 0.0, 4.0]])
    for found in (torch.load(DATA / "sparse-pytorch-2.13.pt"), pickle.loads((DATA / "sparse-v1.pickle").read_bytes())):
        assert [t.layout for t in found] == [torch.sparse_coo, torch.sparse_csr, torch.sparse_csc]
        assert all(t.to_dense().equal(expected) for t in found)


def test_printing():
    a = torch.tensor([[0.0, 2.0, 0.0], [3.0, 0.0, 4.0]])
    assert repr(a.to_sparse()) == (
        "tensor(indices=tensor([[0, 1, 1],\n                       [1, 0, 2]]),\n       values=tensor([2., 3., 4.]),\n"
        "       size=(2, 3), nnz=3, layout=torch.sparse_coo)"
    )
    assert repr(a.int().to_sparse_csc()) == (
        "tensor(ccol_indices=tensor([0, 1, 2, 3]),\n       row_indices=tensor([1, 0, 1]),\n"
        "       values=tensor([3, 2, 4]), size=(2, 3), nnz=3, dtype=torch.int32,\n       layout=torch.sparse_csc)"
    )


def test_zeros_of_a_huge_size_take_no_memory():
    assert torch.zeros(10**9, 10**9, layout=torch.sparse_coo).t()._nnz() == 0


@pytest.mark.parametrize("name, expected", [("sum", [2, 4]), ("prod", [0, 4]), ("mean", [1, 4]), ("amin", [0, 4])])
def test_masked_reductions(name, expected):
    x, mask = torch.tensor([[0.0, 2.0, 9.0], [3.0, 0.0, 4.0]]), torch.tensor([[1, 1, 0], [0, 0, 1]]).bool()
    for t in (x, x.to_sparse()):
        assert getattr(torch.masked, name)(t, 1, mask=mask).to_dense().tolist() == expected


def test_segment_reduce():
    x, lengths = torch.tensor([[1.0, 2.0], [3.0, 3.0], [3.0, 4.0]]), torch.tensor([0, 3])
    for reduce, expected in [("sum", [9, 11]), ("mean", [3, 11 / 3]), ("min", [1, 2]), ("prod", [18, 48])]:
        found = torch.segment_reduce(x, reduce, lengths=lengths, initial=2)
        assert_close(found, torch.tensor([[2.0, 2.0], expected]))
    assert torch._segment_reduce(x, "max", offsets=torch.tensor([1, 1, 2])).tolist() == [[-torch.inf] * 2, [3, 3]]
    by_row = torch.segment_reduce(x, "sum", lengths=torch.tensor([[1, 1], [2, 0], [0, 2]]), axis=1)
    assert by_row.tolist() == [[1, 2], [6, 0], [0, 7]]
    with pytest.raises(RuntimeError, match="must end"):
        torch.segment_reduce(x, "sum", lengths=torch.tensor([1, 1]))


def test_a_large_scatter_of_rows_adds_in_order():
    index, rows = torch.randint(50, (40_000,)), torch.randn(40_000, 33)
    found = torch.zeros(50, 33).scatter_add_(0, index[:, None].expand_as(rows), rows)
    expected = torch.zeros(50, 33)
    for start in range(0, 40_000, 1000):  # each small enough for one thread
        expected.index_add_(0, index[start : start + 1000], rows[start : start + 1000])
    assert found.equal(expected)
