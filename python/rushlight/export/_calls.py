"""Reading the call that a named block's text spells. It evaluates nothing: it looks up operators and constants."""

from __future__ import annotations

import ast
import math
from collections.abc import Sequence
from typing import Any

from .. import _ops
from . import _containers


def _operator(path: str) -> Any:
    namespace, _, name = path.partition(".")
    if path == "higher_order.auto_functionalized":
        return getattr(_ops.find_namespace(namespace), name)
    if (found := _ops.find(f"{namespace}::{name}")) is None:
        raise RuntimeError(f"this Program calls torch.ops.{path}, which is not defined")
    return found


def _read(node: ast.expr, operands: Sequence[Any]) -> Any:
    match node:
        case ast.Name("inf" | "nan" as name):
            return getattr(math, name)
        case ast.Name(name):
            return operands[int(name[1:])]
        case ast.List(items):
            return [_read(item, operands) for item in items]
        case ast.UnaryOp(ast.USub(), operand):
            return -_read(operand, operands)
        case ast.Call(ast.Name("device" | "complex" as kind), [ast.Constant(text)]):
            return _containers._decode({kind: text})
        case ast.Attribute(ast.Name("torch"), name):
            return _containers._decode({"name": name})
        case ast.Attribute():
            return _operator(ast.unparse(node))
    return ast.literal_eval(node)


def call_in(text: str, operands: Sequence[Any]) -> tuple[Any, tuple[Any, ...], dict[str, Any]]:
    """The target and the arguments that a block's text spells."""
    try:
        head, _, rest = text.partition("(")
        call: Any = ast.parse(f"f({rest}", mode="eval").body
        args = tuple(_read(value, operands) for value in call.args)
        return _operator(head), args, {keyword.arg: _read(keyword.value, operands) for keyword in call.keywords}
    except (SyntaxError, ValueError, LookupError, AttributeError, TypeError) as error:
        raise RuntimeError(f"the Program is damaged: {text[:200]!r} spells no call") from error
