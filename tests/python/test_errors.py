"""Bad input raises PyTorch's exception type, names the op and the values, and changes nothing."""

import pytest

import rushlight as torch
import rushlight.nn.functional as F

T = torch.tensor

CASES = [
    (lambda m: m + m.t(), RuntimeError, r"add: shapes \[2, 3\] and \[3, 2\]"),
    (lambda m: m @ m, RuntimeError, r"matmul: shapes \[2, 3\] and \[2, 3\]"),
    (lambda m: m @ m.t().double(), RuntimeError, "matmul: .*float32 and float64"),
    (lambda m: m.sum(2), IndexError, "sum: dimension 2"),
    (lambda m: m.sum("a"), TypeError, "sum.*'dim' must be ints"),
    (lambda m: m.sum(wrong=1), TypeError, "sum.*'wrong'"),
    (lambda m: m.view(4, -1), RuntimeError, r"view: shape \[4, -1\]"),
    (lambda m: m.t().view(6), RuntimeError, "view: .*reshape"),
    (lambda m: m[2], IndexError, "index 2 .* size 2"),
    (lambda m: m[:, T([0, -4])], IndexError, "index -4 .* dimension 1"),
    (lambda m: m[0, 0, 0], IndexError, "too many indices"),
    (lambda m: m[::-1], ValueError, "step"),
    (lambda m: m.__setitem__(T([0, 5]), 7.0), IndexError, "index 5"),
    (lambda m: m.scatter_(1, T([[0], [3]]), 7.0), RuntimeError, "scatter: index 3"),
    (lambda m: m[0].expand(2, 3).add_(1), RuntimeError, "add: more than one element"),
    (lambda m: m.sub_(m[0]), RuntimeError, "sub: some elements"),
    (lambda m: m.long().add_(0.5), RuntimeError, "add: .*float32.*int64"),
    (lambda m: m.long() // 0, RuntimeError, "floor_divide: ZeroDivisionError"),
    (lambda m: m.byte().fill_(300), RuntimeError, "fill: .*300"),
    (lambda m: m.as_strided((3,), (2**40,)), RuntimeError, "as_strided: .*out of bounds"),
    (lambda m: m.repeat(1, 2**62), RuntimeError, "repeat: .*overflows"),
    (lambda m: m.view([2, 3] + [1] * 70), RuntimeError, "at most 64 dimensions"),
    (lambda m: torch.empty(2**40, 2**40), RuntimeError, "empty: .*overflows"),
    (lambda m: torch.empty(2**60), RuntimeError, "empty: out of memory"),
    (lambda m: F.cross_entropy(m, T([0, 3])), IndexError, "cross_entropy: target 3"),
    (lambda m: F.cross_entropy(m, T([0])), ValueError, "cross_entropy: .*batch_size"),
    (lambda m: F.embedding(T([-1]), m), IndexError, "embedding: index -1"),
    (lambda m: F.layer_norm(m, (2,)), RuntimeError, r"layer_norm: .*\[2, 3\].*\[2\]"),
    (lambda m: T([[1, 2], [3]]), ValueError, "tensor: .*length 2"),
    (lambda m: m.to("cuda"), RuntimeError, "CPU only"),
    (lambda m: torch.no_such_name, AttributeError, "Rushlight has no torch.no_such_name"),
]


@pytest.mark.parametrize("misuse, kind, message", CASES, ids=[case[2] for case in CASES])
def test_error(misuse, kind, message):
    m = torch.ones(2, 3)
    with pytest.raises(kind, match=message):
        misuse(m)
    assert (m.tolist(), m._version) == ([[1] * 3] * 2, 0)


def test_a_list_that_contains_itself():
    data = []
    data.append(data)
    with pytest.raises(ValueError, match="too many dimensions"):
        T(data)


def test_labels_changed_behind_autograd_s_back_are_checked_again():
    labels = T([0, 1])
    loss = F.cross_entropy(torch.ones(2, 3, requires_grad=True), labels)
    labels.data.fill_(10**9)
    with pytest.raises(IndexError, match="target 1000000000"):
        loss.backward()
