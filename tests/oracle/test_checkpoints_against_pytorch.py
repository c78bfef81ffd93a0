"""Each library reads what the other writes."""

import io

import pytest
import torch

import rushlight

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


def test_pytorch_maps_our_files(tmp_path):
    grid = rushlight.arange(4, dtype=rushlight.int32)
    rushlight.save([grid, grid.view(rushlight.int16)], tmp_path / "x")
    assert [t.tolist() for t in torch.load(tmp_path / "x", mmap=True)] == [[0, 1, 2, 3], [0, 0, 1, 0, 2, 0, 3, 0]]
