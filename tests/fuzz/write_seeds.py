"""Writes the fuzzers' seeds into the folders program, safetensors and einsum of the current one."""

import sys
from pathlib import Path

import rushlight as torch
from rushlight.safetensors import save_file

sys.path.append(str(Path(__file__).resolve().parents[1] / "python"))
from test_export import MODELS, Wrap  # noqa: E402

EQUATIONS = [
    "ij,jk->ik;23,34",
    "ii;33",
    "...i,...i->...;213,43",
    "bi,ioj,bj->bo;23,324,24",
    "A a, ->aA;20,",
    "iij->j;221",
]

for number, function in enumerate(MODELS.values()):
    shapes = ({0: torch.export.Dim("rows", min=3)},) if number % 2 else None
    program = torch.export.export(Wrap(function), (torch.randn(4, 3).double(),), dynamic_shapes=shapes)
    torch.export.save(program, path := f"safetensors/program-{number}")
    text = torch.safetensors.load_file_with_metadata(path)[1]["rushlight.program"]
    Path(f"program/model-{number}").write_text(text)

for dtype in (torch.bool, torch.uint8, torch.int64, torch.bfloat16, torch.float32, torch.complex64):
    tensors = {"matrix": torch.ones(2, 3), "empty": torch.ones(0, 2), 'é\n"': torch.ones(())}
    save_file({name: t.to(dtype) for name, t in tensors.items()}, f"safetensors/{dtype}", {"key": "value"})

for number, equation in enumerate(EQUATIONS):
    Path(f"einsum/equation-{number}").write_text(equation)
