"""CodeGen: the calling convention of a graph's function, which is its first line and its last."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ..utils import _pytree as pytree
from . import _pytree as fx_pytree
from ._names import is_identifier
from ._source import Details, Text, Writer
from .node import Node

TransformCodeFunc = Callable[[list[str]], list[str]]


@dataclasses.dataclass
class PythonCode:
    src: str
    globals: dict[str, Any]


class CodeGen:
    """The plain convention: an argument for each placeholder. A subclass changes the source and process_* alike."""

    _body_transformer: TransformCodeFunc | None = None
    _func_name = "forward"

    def gen_fn_def(self, free_vars: list[str], maybe_return_annotation: str) -> str:
        """The source of the function up to its first node. `free_vars` are the placeholders' parameters."""
        return f"def {self._func_name}({', '.join(['self', *free_vars])}){maybe_return_annotation}:"

    def generate_output(self, output_args: Any) -> str:
        """The source of the return statement."""
        return f"return {output_args!r}"

    def process_inputs(self, *args: Any) -> Any:
        """The placeholders' values, from the arguments of a call."""
        return args

    def process_outputs(self, outputs: Any) -> Any:
        """The result of a call, from the output node's value."""
        return outputs

    def additional_globals(self) -> list[tuple[str, Any]]:
        """The names, with their values, that the source from this class's methods uses."""
        return []

    def _gen_python_code(self, nodes: Sequence[Node], root_module: str, verbose: Details | None) -> PythonCode:
        writer = Writer(nodes, root_module, verbose, dict(self.additional_globals()))
        body, annotation = [f"{line}\n" for line in writer.statements()], ""
        for output in (node for node in nodes if node.op == "output"):
            body.append(self.generate_output(writer.literal(output.args[0])))
            annotation = "" if output.type is None else f" -> {writer.annotation(output.type)}"
            break
        if self._body_transformer:
            body = self._body_transformer(body)
        lines = "".join(body).split("\n") if body else ["pass"]
        source = "\n    ".join([self.gen_fn_def(writer.signature(), annotation), *lines])
        return PythonCode(f"\n\n\n{source}\n", writer.globals)


def _variables(free_vars: list[str]) -> str:
    """The parameters without their annotations and defaults, as the left side of an assignment."""
    return f"[{', '.join(part.partition(':')[0].partition('=')[0].strip() for part in free_vars if part != '*')}]"


class _BoxedCodeGen(CodeGen):
    """One list of arguments, which the function empties, so that each is freed after its last use."""

    def gen_fn_def(self, free_vars: list[str], maybe_return_annotation: str) -> str:
        head = super().gen_fn_def(["args_list"], maybe_return_annotation)
        return f"{head}\n    {_variables(free_vars)} = args_list\n    args_list.clear()"

    def process_inputs(self, *args: Any) -> Any:
        values = tuple(args[0])
        args[0].clear()
        return values


class _PyTreeInfo(NamedTuple):
    """`in_spec` is the structure of the list of arguments, or of (args, kwargs), whose names `orig_args` gives."""

    orig_args: list[str]
    in_spec: pytree.TreeSpec
    out_spec: pytree.TreeSpec | None


class _PyTreeCodeGen(CodeGen):
    """Nested arguments and results, around a graph whose placeholders and outputs are their leaves."""

    def __init__(self, pytree_info: _PyTreeInfo) -> None:
        self.pytree_info = pytree_info

    def _keywords(self) -> list[str] | None:
        """None unless the structure is that of (args, kwargs)."""
        spec = self.pytree_info.in_spec
        kinds = [spec.type, *(child.type for child in spec.children())]
        if kinds != [tuple, tuple, dict]:
            return None
        args, kwargs = spec.children()
        is_call = args.num_children + kwargs.num_children == len(self.pytree_info.orig_args)
        return list(kwargs.context) if is_call else None

    def _nest(self, values: Sequence[Any]) -> Any:
        if (keywords := self._keywords()) is None:
            return list(values)
        count = len(values) - len(keywords)
        return tuple(values[:count]), dict(zip(keywords, values[count:], strict=True))

    def gen_fn_def(self, free_vars: list[str], maybe_return_annotation: str) -> str:
        names = [Text(name) for name in self.pytree_info.orig_args if name != "self"]
        if not all(map(is_identifier, names)):
            raise ValueError(f"the names of a graph's arguments must be identifiers, not {self.pytree_info.orig_args}")
        leaves = f"fx_pytree.tree_flatten_spec({self._nest(names)}, self._in_spec)"
        return f"{super().gen_fn_def([*names], maybe_return_annotation)}\n    {_variables(free_vars)} = {leaves}"

    def generate_output(self, output_args: Any) -> str:
        if self.pytree_info.out_spec is None:
            return super().generate_output(output_args)
        return f"return pytree.tree_unflatten({_as_leaves(output_args)!r}, self._out_spec)"

    def process_inputs(self, *args: Any) -> Any:
        return fx_pytree.tree_flatten_spec(self._nest(args), self.pytree_info.in_spec)

    def process_outputs(self, outputs: Any) -> Any:
        spec = self.pytree_info.out_spec
        return outputs if spec is None else pytree.tree_unflatten(_as_leaves(outputs), spec)

    def additional_globals(self) -> list[tuple[str, Any]]:
        return [("pytree", pytree), ("fx_pytree", fx_pytree)]


def _as_leaves(outputs: Any) -> Any:
    return outputs if isinstance(outputs, (list, tuple)) else [outputs]
