"""Large calls run a piece at a time. They must give PyTorch's values and strides all the same."""

import sys
from pathlib import Path

import numpy as np
import pytest

import rushlight

torch = pytest.importorskip("torch")
sys.path.append(str(Path(__file__).resolve().parents[2] / "bench"))
growth = pytest.importorskip("growth")

# These have no result, or one that is arbitrary or hangs on a rounding.
UNSPECIFIED = """grad( step( clip( chain( qr( poisson( mode( put_((i,), x.put_
unpool multinomial cross( kron cdist(m,""".split()
CALLS = [call for _, call in growth.cases("") if not any(part in call for part in UNSPECIFIED)]
MORE = """F.max_pool1d(line, 5, 3, 2, 2, True, True)|F.max_pool2d(x.view(1, 12, -1, 500), 3, 2, 1, 1, True, True)
F.max_pool3d(volume, 3, 2, 1, 1, False, True)|F.adaptive_max_pool2d(x.view(1, 12, -1, 500), 77, True)
F.max_pool1d(x[None], 3, 2, 1)|F.avg_pool1d(line, 5, 2, 2, True, False)|F.adaptive_avg_pool1d(line, 99999)
F.interpolate(line.double(), scale_factor=0.7, mode='linear')|u[::2].amax()|u.view(4, -1).amin(0)
u.view(-1, 4).sum(1)|h.view(3, -1, 4).mean((0, 2))|h.view(2, -1).argmin(1)|m.any(0)|m.norm(0)
hm.logsumexp((0, 1))|m.norm(-1, 0, True)|F.mse_loss(m, m[0], reduction='none')
F.l1_loss(h, h.flip(0), reduction='sum')|F.linear(hm[:5], hm, h[: len(hm)])
F.linear(hm[:40], hm, h[: len(hm)])|hm.view(4, -1, 1000) @ hm[:1000, :7]|hm[:9] @ hm.T|torch.frac(x, out=y)
torch.logit(m, out=y[:0])|x[1:].frac_()|m[i[:1200, None], i[:1000]]
torch.cross(m.view(-1, 3), x.view(-1, 3), 1)|x.index_put_((i,), y, True)|F.group_norm(h.view_as(image), 4)"""
CALLS += MORE.replace("\n", "|").split("|")


def results(library, call, transposed):
    scope = {"torch": library, "F": library.nn.functional, "N": 1_200_000}
    torch.manual_seed(0)
    for name, make in growth.OPERANDS.items():
        if name in compile(call, "call", "eval").co_names:
            t = eval(make, {"torch": torch, "N": scope["N"]})
            dtype = getattr(library, str(t.dtype)[6:])
            t = library.tensor((t.float() if t.dtype == torch.bfloat16 else t).numpy()).to(dtype)
            scope[name] = t.transpose(0, -1).contiguous().transpose(0, -1) if transposed else t
    library.manual_seed(0)
    found, flat = [eval(call, scope)], []
    for item in found:
        (found.extend if isinstance(item, tuple | list) else flat.append)(item)
    return flat


def as_array(t):
    return np.asarray(t) if isinstance(t, bool) else (t.double() if t.is_floating_point() else t).detach().numpy()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("call", CALLS)
def test_large_call(call, transposed):
    if transposed and ("view" in call or not {"m", "hm", "image"} & set(compile(call, "call", "eval").co_names)):
        pytest.skip("there is nothing to transpose")
    for ours, theirs in zip(results(rushlight, call, transposed), results(torch, call, transposed), strict=True):
        assert str(getattr(ours, "dtype", "")) == str(getattr(theirs, "dtype", ""))
        expected = as_array(theirs)
        tolerance = 2e-2 if "16" in str(getattr(theirs, "dtype", "")) else 1e-3
        scale = np.abs(expected[np.isfinite(expected)]).mean() if expected.dtype.kind in "fc" else 0
        np.testing.assert_allclose(as_array(ours), expected, tolerance * bool(scale), tolerance * np.nan_to_num(scale))
