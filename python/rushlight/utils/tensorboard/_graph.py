"""A model's calls as a GraphDef, in which a node's name is its path through the submodules."""

from __future__ import annotations

import contextlib
from typing import Any

from tensorboard.compat.proto.graph_pb2 import GraphDef

from ... import _C
from ..._C import Tensor
from ...overrides import TorchFunctionMode
from .._pytree import tree_leaves


def _tensors_in(tree: Any) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, Tensor)]


class _Recorder(TorchFunctionMode):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.graph = GraphDef(versions={"producer": 22})
        self.scopes: list[str] = []
        self.members = {id(t): name for name, t in (*model.named_parameters(), *model.named_buffers())}
        self.makers: dict[int, tuple[str, Tensor]] = {}  # which keeps the tensors, and so their ids

    def add(self, name: str, op: str, inputs: list[str], results: list[Tensor]) -> None:
        node = self.graph.node.add(name=name, op=op, input=inputs)
        for index, result in enumerate(results):
            node.attr["_output_shapes"].list.shape.add(dim=[{"size": size} for size in result.shape])
            self.makers[id(result)] = f"{name}:{index}" if index else name, result

    def fresh_name(self, word: str) -> str:
        return "/".join([*self.scopes, f"{word}.{len(self.graph.node)}"])

    def maker(self, t: Tensor) -> str:
        if id(t) not in self.makers:
            name = self.fresh_name(self.members.get(id(t), "constant").rpartition(".")[2])
            self.add(name, "Parameter" if id(t) in self.members else "Constant", [], [t])
        return self.makers[id(t)][0]

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        op = (func.__self__ if func.__name__ == "__get__" else func).__name__.strip("_")
        if results := _tensors_in(args[0] if op == "setitem" else result):
            inputs = [self.maker(t) for t in _tensors_in((args, kwargs))]
            self.add(self.fresh_name(op), op, inputs, results)
        return result

    def follow(self, name: str, module: Any, cleanup: contextlib.ExitStack) -> None:
        scope = type(module).__name__ + f"[{name.rpartition('.')[2]}]" * bool(name)
        cleanup.enter_context(module.register_forward_pre_hook(lambda *_: self.scopes.append(scope)))
        cleanup.enter_context(module.register_forward_hook(lambda *_: self.scopes.__delitem__(-1)))
        cleanup.callback(setattr, module, "training", module.training)


def record(model: Any, inputs: Any, strict: bool) -> Any:
    arguments = () if inputs is None else inputs if isinstance(inputs, (tuple, list)) else (inputs,)
    recorder = _Recorder(model)
    for index, t in enumerate(_tensors_in(arguments)):
        recorder.add(f"input/{index}", "IO Node", [], [t])
    with contextlib.ExitStack() as cleanup:
        for name, module in model.named_modules():
            recorder.follow(name, module, cleanup)
        model.eval()
        with _C.no_grad(), recorder:
            result = model(*arguments)
    if strict and isinstance(result, dict):
        raise RuntimeError("add_graph: the model returns a dict, which needs use_strict_trace=False")
    for index, t in enumerate(_tensors_in(result)):
        recorder.add(f"output/{index}", "IO Node", [recorder.maker(t)], [])
    return recorder.graph
