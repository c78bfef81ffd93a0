"""A storage may grow or move, and may be seen conjugated. Every tensor over it goes on seeing every write."""

import numpy as np
import pytest

import rushlight as torch
from rushlight import nn

MOVES = {
    "resize_": lambda t: t.resize_(100_000),
    "resize_as_": lambda t: t.resize_as_(torch.empty(100_000)),
    "share_memory_": lambda t: t.share_memory_(),
    "the storage's resize_": lambda t: t.untyped_storage().resize_(400_000),
    "the storage's share_memory_": lambda t: t.untyped_storage().share_memory_(),
}


@pytest.mark.parametrize("wrap", [lambda f: f, torch.compile])
@pytest.mark.parametrize("move", MOVES)
def test_views_follow_a_storage_that_moves(move, wrap):
    @wrap
    def run(t):
        view = t.add_(1)[1:3]
        MOVES[move](t)
        t[1] = 50
        view[1] = 60
        return view

    view = run(t := torch.arange(4.0))
    assert view.tolist() == [50, 60] and t[:4].tolist() == [1, 50, 60, 4]


def test_out_grows_the_storage_that_it_is_a_view_of():
    torch.arange(1000.0, out=(whole := torch.zeros(2))[:0])
    assert whole.tolist() == [0, 1]


def test_tied_weights_stay_tied_when_shared():
    model = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2))
    model[1].weight = nn.Parameter(model[0].weight.detach().t())
    model.share_memory()
    model[0].weight.detach().fill_(3)
    assert model[1].weight.is_shared() and model[1].weight.sum() == 12


@pytest.mark.parametrize("move", ["resize_", "share_memory_"])
def test_memory_that_an_array_shows_does_not_move(move):
    array = (t := torch.ones(2)).numpy()
    with pytest.raises(RuntimeError, match="NumPy"):
        MOVES[move](t)
    t[0] = 5
    assert array.tolist() == [5, 1]


def test_an_arrays_memory_does_not_grow():
    with pytest.raises(RuntimeError):
        torch.from_numpy(np.ones(2)).resize_(9)


# ---- Conjugates

WRITES = [
    lambda t: t.mul_(2j),
    lambda t: t.add_(torch.tensor([1j, 2])),
    lambda t: t.fill_(1 + 1j),
    lambda t: t.copy_(torch.tensor([3j, 4 - 1j])),
    lambda t: t.__setitem__(0, 5j),
    lambda t: t.__setitem__(torch.tensor([1]), torch.tensor([5j])),
    lambda t: t.imag.add_(1),
    lambda t: t.real.zero_(),
    lambda t: t.index_add_(0, torch.tensor([0]), torch.tensor([1j])),
    lambda t: torch.mul(torch.tensor([1j, 2j]), 3, out=t),
]


@pytest.mark.parametrize("wrap", [lambda f: f, torch.compile])
@pytest.mark.parametrize("write", WRITES)
def test_a_write_through_a_conjugate_reaches_the_base(write, wrap):
    base = torch.tensor([1 + 2j, 3 - 4j])
    write(expected := base.conj().resolve_conj())
    wrap(lambda t: write(t.conj()))(base)
    assert torch.equal(base.conj(), expected)


def test_a_write_through_a_conjugate_has_its_gradient():
    def function(z):
        copy = z.clone()
        copy.conj()[0].mul_(z[1])
        return copy.conj()

    assert torch.autograd.gradcheck(function, torch.randn(2, dtype=torch.complex128, requires_grad=True))


def test_an_optimizer_writes_a_conjugated_parameter():
    parameter = (base := torch.tensor([1 + 2j])).conj().requires_grad_()
    parameter.grad = torch.tensor([1 + 1j]).conj()
    torch.optim.SGD([parameter], lr=1).step()
    assert base.tolist() == [1j]


@pytest.mark.parametrize("show", [torch.view_as_real, np.from_dlpack])
def test_a_conjugates_memory_is_not_shown_as_its_values(show):
    with pytest.raises((RuntimeError, BufferError), match="conj"):
        show(torch.tensor([1j]).conj())


def test_an_array_of_a_conjugate_takes_no_write():
    array = torch.tensor([1j]).conj().numpy()
    assert array.tolist() == [-1j] and not array.flags.writeable


# ---- Meta


@pytest.mark.parametrize(
    "call",
    [torch.add, torch.matmul, torch.Tensor.add_, nn.functional.linear, lambda a, b: torch.cat([a, b])],
)
def test_meta_does_not_mix_with_the_cpu(call):
    with pytest.raises(RuntimeError, match="meta"):
        call(torch.ones(2, 2), torch.ones(2, 2, device="meta"))


def test_a_cpu_scalar_mixes_with_meta():
    assert (torch.ones(2, device="meta") * torch.tensor(2.0)).is_meta
