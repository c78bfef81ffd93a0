"""A GraphModule as a Python package."""

from __future__ import annotations

import textwrap
from pathlib import Path
from typing import Any

from .. import serialization
from ._names import is_identifier, torch

_TEMPLATE = """\
import os

import torch

_saved = os.path.join(os.path.dirname(__file__), "members.pt")
globals().update(torch.load(os.path.join(os.path.dirname(__file__), "globals.pt"), weights_only=False))


class {name}(torch.nn.Module):
    def __init__(self):
        super().__init__()
        members = torch.load(_saved, weights_only=False)
{members}

{forward}
"""


def write(module: Any, folder: Path, name: str) -> None:
    if not is_identifier(name):
        raise ValueError(f"to_folder: module_name must be an identifier, not {name!r}")
    code = module.graph.python_code("self")
    read = {node.target.partition(".")[0] for node in module.graph.nodes if node.op == "get_attr" and node.target}
    keys = [
        *module._modules,
        *module._parameters,
        *module._buffers,
        *read,
        *vars(module).keys() & {"_in_spec", "_out_spec"},
    ]
    members = {key: getattr(module, key) for key in keys}
    lines = [
        f"self.register_buffer({key!r}, members[{key!r}], {key not in module._non_persistent_buffers_set})"
        if key in module._buffers
        else f"setattr(self, {key!r}, members[{key!r}])"
        for key in members
    ]
    modules = {key: value for key, value in code.globals.items() if isinstance(value, type(torch))}
    imports = "".join(f"import {value.__name__} as {key}\n" for key, value in modules.items() if value is not torch)
    source = _TEMPLATE.format(
        name=name,
        members=textwrap.indent("\n".join([*lines, f"self.training = {module.training}"]), " " * 8),
        forward=textwrap.indent(code.src.strip(), " " * 4),
    )
    folder.mkdir(exist_ok=True)
    serialization.save(members, folder / "members.pt")
    serialization.save({key: value for key, value in code.globals.items() if key not in modules}, folder / "globals.pt")
    (folder / "module.py").write_text(imports + source, encoding="utf-8")
    (folder / "__init__.py").write_text(f"from .module import {name}\n", encoding="utf-8")
