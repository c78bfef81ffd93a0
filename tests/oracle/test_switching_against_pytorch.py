"""Each library reads what the other writes, and both autocast alike."""

import io
import pickle
import subprocess
import sys
import zipfile

import pytest
import torch

import rushlight

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
PAIRS = pytest.mark.parametrize(("writer", "reader"), [(torch, rushlight), (rushlight, torch)])


def pass_on(value, writer, reader, zipped=True, **options):
    stream = io.BytesIO()
    writer.save(value, stream, _use_new_zipfile_serialization=zipped)
    return reader.load(io.BytesIO(stream.getvalue()), **options)


def samples(lib):
    grid = lib.arange(24.0).view(2, 3, 4)
    noted = lib.nn.Parameter(lib.ones(2))
    noted.note = 1
    names = "bool uint8 int8 int16 int32 int64 float16 bfloat16 float64".split()
    return [
        grid,
        grid.permute(2, 0, 1)[1:],
        noted,
        noted * 2,
        lib.ones(0, 2),
        *(grid.to(getattr(lib, n)) for n in names),
    ]


def facts(t):
    return type(t).__name__, str(t.dtype), t.tolist(), t.stride(), t.storage_offset(), t.requires_grad, t.__dict__


@PAIRS
@pytest.mark.parametrize("zipped", [True, False])
def test_tensors(writer, reader, zipped):
    tensors, plain = pass_on(
        [samples(writer), (writer.Size([1]), writer.int8, writer.device("cpu"))], writer, reader, zipped
    )
    assert [facts(t) for t in tensors] == [facts(t) for t in samples(reader)]
    assert plain == (reader.Size([1]), reader.int8, reader.device("cpu"))
    tensors[0].zero_()
    assert not tensors[1].any()


@pytest.mark.parametrize("limit", [zipfile.ZIP64_LIMIT, 8])
def test_pytorch_maps_our_files(tmp_path, monkeypatch, limit):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", limit)
    grid = rushlight.arange(4, dtype=rushlight.int32)
    rushlight.save([grid, grid.view(rushlight.int16)], tmp_path / "x")
    assert [t.tolist() for t in torch.load(tmp_path / "x", mmap=True)] == [[0, 1, 2, 3], [0, 0, 1, 0, 2, 0, 3, 0]]


MODELS = {
    "Sequential(Linear(4, 4), GELU(), LayerNorm(4), Dropout(), Linear(4, 2, bias=False), Softmax(-1))": (3, 4),
    "Sequential(Conv2d(2, 3, 2, padding=1), BatchNorm2d(3), ReLU(), MaxPool2d(2), Upsample(3), Flatten())": (
        2,
        2,
        4,
        4,
    ),
    "Sequential(ConvTranspose1d(2, 4, 2), GroupNorm(2, 4), AvgPool1d(2), RMSNorm(2), ReLU6())": (2, 2, 4),
    "TransformerEncoder(TransformerEncoderLayer(4, 2, 8, batch_first=True), 2)": (2, 3, 4),
    "LSTM(4, 3, 2, bidirectional=True)": (2, 3, 4),
    "GRU(4, 3)": (2, 3, 4),
    "GRUCell(4, 3)": (2, 4),
    "LSTMCell(4, 3)": (2, 4),
}


def output(model, lib, shape):
    lib.manual_seed(0)
    result = model(lib.randn(shape))
    return result[0] if isinstance(result, tuple) else result


@PAIRS
@pytest.mark.parametrize("code", MODELS)
def test_whole_models(writer, reader, code):
    model = eval(code, vars(writer.nn)).eval()
    twin = pass_on(model, writer, reader, weights_only=False)
    found, expected = output(twin, reader, MODELS[code]), output(model, writer, MODELS[code])
    torch.testing.assert_close(found.detach().numpy(), expected.detach().numpy())
    eval(code, vars(reader.nn)).load_state_dict(pass_on(model.state_dict(), writer, reader))


@PAIRS
def test_an_optimizer_resumes(writer, reader):
    def stepped(lib, state=None):
        weight = lib.nn.Parameter(lib.ones(2))
        optimizer, weight.grad = lib.optim.AdamW([weight], lr=0.1), lib.tensor([1.0, -2.0])
        if state:
            optimizer.load_state_dict(state)
        optimizer.step()
        return optimizer.state_dict()

    state = stepped(reader, pass_on(stepped(writer), writer, reader))["state"][0]
    assert (state["step"], state["exp_avg"].tolist()) == (2, pytest.approx([0.19, -0.38]))


def test_pytorchs_plain_pickles_open(tmp_path):
    (tmp_path / "x").write_bytes(pickle.dumps(torch.arange(4)[1:]))
    code = "import pickle; print(pickle.load(open('x', 'rb')))"
    assert (
        subprocess.check_output([sys.executable, "-m", "rushlight", "-c", code], cwd=tmp_path) == b"tensor([1, 2, 3])\n"
    )


@pytest.mark.parametrize("code", [code for code in MODELS if "LSTM" not in code])  # PyTorch's depend on the CPU
def test_models_under_autocast(code):
    def run(lib):
        lib.manual_seed(1)
        model = eval(code, vars(lib.nn)).eval()
        with lib.autocast("cpu"):
            return output(model, lib, MODELS[code]).detach()

    found, expected = run(rushlight), run(torch)
    assert str(found.dtype) == str(expected.dtype)
    torch.testing.assert_close(found.float().numpy(), expected.float().numpy(), rtol=0.05, atol=0.05)


@pytest.mark.parametrize(
    "code",
    """x@h x.mm(x) lib.addmm(x,x,h) lib.einsum('ij,jk',x,x) lib.einsum('ij->j',x) lib.einsum('ij,ij->ij',x,x)
    lib.tensordot(x,x,1) x.mv(x[0]) x[0].dot(x[0]) x[0].outer(x[0]) lib.cat([x,h]) h.sum() h.prod() h.softmax(0) h.exp()
    F.linear(h,x,x[0]) F.layer_norm(h,[2],x[0],x[0]) F.rms_norm(h,[2],x[0]) F.mse_loss(h,x) F.mse_loss(h,h)
    F.cross_entropy(h,lib.tensor([0,1])) F.batch_norm(h,x[0],x[1].abs(),x[0],x[0]) F.group_norm(h,1,x[0],x[0])
    F.scaled_dot_product_attention(x,h,x) F.binary_cross_entropy_with_logits(h,x) F.prelu(x,x[0])
    F.pad(h,(1,1),'reflect') lib.linalg.inv(h) lib.linalg.norm(h) lib.linalg.vecdot(x,x) lib.fft.rfft(h) lib.cdist(h,h)
    lib.linalg.svdvals(h) lib.linalg.multi_dot([x,x]) lib.inner(x,x) F.bilinear(x,x,x.expand(2,2,2))
    lib.linalg.matrix_power(x,2) lib.linalg.matmul(x,x)""".split(),
)
def test_dtypes_under_autocast(code):
    def run(lib):
        x = lib.tensor([[2.0, 1.0], [0.5, 3.0]])
        with lib.autocast("cpu"):
            return str(eval(code, {"lib": lib, "F": lib.nn.functional, "x": x, "h": x.bfloat16()}).dtype)

    assert run(rushlight) == run(torch)
