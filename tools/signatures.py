"""Find the ops in the C sources and parse their signatures. src/call/op.h describes the language."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from pathlib import Path

INPUT_TYPES = ("Tensor", "Operand", "Scalar", "Tensor[]")
ATTRIBUTE_TYPES = ("int", "float", "bool", "int[]", "Dtype", "Format", "Generator", "str")
FLAGS = {"function", "method", "functional", "c", "private", "inplace", "mutator", "factory", "variadic", "verdict"}

STRINGS = r'((?:"[^"]*"\s*)+)'
DESCRIPTOR = re.compile(
    rf"^RUSH_(?:OP\(\s*(\w+),\s*|(?:PLAIN_)?(UNARY|BINARY|TERNARY)\(\s*(\w+),[\w\s,]*){STRINGS}",
    re.MULTILINE,
)
SIGNATURE = re.compile(r"(\w+)\((.*?)\)(?: -> (Tensor\[\]|\(.*\)))?(?: \[(.*)\])?")
PARAMETER = re.compile(r"(\w+(?:\[\])?)(\?)? (\w+)(?:=(.+))?")
POINTWISE_PARAMETERS = {
    "UNARY": "Tensor input",
    "BINARY": "Operand input, Operand other",
    "TERNARY": "Operand a, Operand b, Operand c",
}


@dataclass
class Parameter:
    type: str
    name: str
    optional: bool
    default: str | None
    keyword_only: bool
    in_short_form: bool

    @property
    def is_input(self) -> bool:
        return self.type in INPUT_TYPES


@dataclass
class Op:
    c_name: str
    name: str
    source: str
    parameters: list[Parameter]
    results: list[str] | None  # one unnamed result is [""]; None is a list of any length
    flags: set[str] = field(default_factory=set)
    aliases: list[str] = field(default_factory=list)
    foreach_names: list[str] = field(default_factory=list)

    @property
    def inputs(self) -> list[Parameter]:
        return [p for p in self.parameters if p.is_input and p.type != "Tensor[]"]

    @property
    def input_list(self) -> Parameter | None:
        return next((p for p in self.parameters if p.type == "Tensor[]"), None)

    @property
    def attributes(self) -> list[Parameter]:
        return [p for p in self.parameters if not p.is_input]

    @property
    def is_single(self) -> bool:
        return self.results == [""]

    @property
    def places(self) -> set[str]:
        """Where Python offers it: some of function, method and functional."""
        named = self.flags & {"function", "method", "functional"}
        if named or self.flags & {"private", "c"}:
            return named
        if "mutator" in self.flags:
            return {"method"}
        return {"function"} if "factory" in self.flags else {"function", "method"}

    @property
    def suffixes(self) -> list[str]:
        """Of its public names: "" for the op itself, and "_" for the in-place form."""
        if "mutator" in self.flags:
            return ["_"]
        return ["", "_"] if "inplace" in self.flags else [""]


def parse_parameters(text: str) -> list[Parameter]:
    items = [item.strip() for item in text.split(",")]
    parameters: list[Parameter] = []
    keyword_only, short = False, True
    for item in items:
        if item in ("*", "|"):
            keyword_only |= item == "*"
            short &= item == "*" and items[-1] == "|"  # a final | keeps even the keywords
            continue
        found = PARAMETER.fullmatch(item)
        if not found or found[1] not in INPUT_TYPES + ATTRIBUTE_TYPES:
            raise ValueError(f"bad parameter {item!r} in ({text})")
        if found[1] in INPUT_TYPES and found[4] not in (None, "None"):
            raise ValueError(f"an input's default can only be None: {item!r}")
        short &= found[4] is None or "|" in items
        parameters.append(Parameter(found[1], found[3], bool(found[2]), found[4], keyword_only, short))
    return parameters


def parse(c_name: str, signature: str, source: str) -> Op:
    found = SIGNATURE.fullmatch(signature)
    if not found:
        raise ValueError(f"bad signature for {c_name}: {signature!r}")
    results = None if found[3] == "Tensor[]" else (found[3] or "").strip("()").split(", ")
    op = Op(c_name, found[1], source, parse_parameters(found[2]), results)
    for tag in (found[4] or "").split():
        key, _, value = tag.partition("=")
        if key == "alias":
            op.aliases.append(value)
        elif key == "foreach":
            op.foreach_names.append(value or op.name)
        elif key == "name":
            op.name = value
        elif key == "other":
            op.parameters[1].name = value
        elif tag in FLAGS:
            op.flags.add(tag)
        else:
            raise ValueError(f"unknown tag {tag!r} on {c_name}")
    return op


def find_ops(root: Path) -> list[Op]:
    ops = []
    for path in sorted([*root.glob("src/kernels/pointwise/*.h"), *root.glob("src/ops/*/*.c")]):
        for spelled_out, arity, pointwise, strings in DESCRIPTOR.findall(path.read_text(encoding="utf-8")):
            text = "".join(re.findall(r'"([^"]*)"', strings))
            if pointwise:
                text = f"{re.sub('^prim_', '', pointwise)}({POINTWISE_PARAMETERS[arity]}) [{text}]"
            ops.append(parse(spelled_out or pointwise, text, f"{path.parent.name}: {path.stem}".replace("_", " ")))
    return ops
