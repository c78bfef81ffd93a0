"""GraphModule: a Module whose forward is generated from a Graph."""

from __future__ import annotations

import copy
import itertools
import linecache
import os
import re
import textwrap
import weakref
from collections.abc import Callable, Mapping
from typing import Any

from .._C import Tensor
from ..nn.modules.module import Module
from ..nn.parameter import Parameter
from ._names import fetch
from .graph import Graph, PythonCode, _BoxedCodeGen, _PyTreeCodeGen

__all__ = ["GraphModule"]

_USER_PRESERVED_ATTRIBUTES_KEY = "_user_preserved_attributes"
_file_numbers = itertools.count()
_get_attr = fetch


def _define(code: PythonCode, name: str) -> Callable[..., Any]:
    """For as long as the function lives, tracebacks, debuggers and `inspect` can show its lines."""
    file, scope = f"<generated forward {next(_file_numbers)}>", dict(code.globals)
    exec(compile(code.src, file, "exec", dont_inherit=True), scope)
    function = scope.pop(name)
    linecache.cache[file] = len(code.src), None, code.src.splitlines(keepends=True), file
    weakref.finalize(function, linecache.cache.pop, file, None)
    return function


def _owner_of(module: Module, target: str) -> tuple[Module, str]:
    """The module that is to hold a member, with empty ones made on the way to it, and the member's name there."""
    *path, name = target.split(".")
    for step in path:
        if getattr(module, step, None) is None:
            setattr(module, step, Module())
        module = getattr(module, step)
    return module, name


def _assign_attr(from_obj: Any, to_module: Module, target: str, persistent: bool = True) -> None:
    owner, name = _owner_of(to_module, target)
    if getattr(owner, name, owner) is from_obj:  # it came along with a module around it
        return
    if isinstance(from_obj, Tensor) and not isinstance(from_obj, Parameter):
        owner.register_buffer(name, from_obj, persistent)
    else:
        setattr(owner, name, from_obj)


def _copy_attr(from_module: Module, to_module: Module, target: str) -> None:
    path, _, name = target.rpartition(".")
    source = fetch(from_module, path)
    persistent = name not in getattr(source, "_non_persistent_buffers_set", ())
    _assign_attr(getattr(source, name), to_module, target, persistent)


class _CodeOnlyModule(Module):
    """A plain module around another's attributes."""

    def __init__(self, body: dict[str, Any]) -> None:
        super().__init__()
        self.__dict__.update(body)


def _blank(kind: type[GraphModule], name: str) -> GraphModule:
    module = kind.__new__(kind)
    type(module).__name__ = name
    return module


class GraphModule(Module):
    """It shares with `root`, a module or a dict by path, the members that the graph names.

    After an edit of `graph`, call recompile(). Each instance has a class of its own, which holds its forward.
    """

    _graph: Graph
    meta: dict[str, Any]

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        shared = cls._shared_class()
        return super().__new__(type(shared.__name__, (shared,), {"_is_private": True, "__module__": shared.__module__}))

    @classmethod
    def _shared_class(cls) -> Any:
        return cls.__base__ if "_is_private" in vars(cls) else cls

    def __init__(self, root: Module | Mapping[str, Any], graph: Graph, class_name: str = "GraphModule") -> None:
        super().__init__()
        type(self).__name__ = class_name
        targets = [node.target for node in graph.nodes if node.op in ("get_attr", "call_module") and node.target]
        if isinstance(root, Module):
            self.training = root.training
            for target in targets:
                _copy_attr(root, self, target)
        elif isinstance(root, Mapping):
            for target in sorted(targets, key=lambda path: path.count(".")):  # a module before its members
                if target not in root:
                    raise RuntimeError(f"GraphModule: the graph refers to {target}, which root does not have")
                _assign_attr(root[target], self, target)
        else:
            raise RuntimeError(f"GraphModule: root must be a Module or a dict, not {type(root).__name__}")
        self.graph = graph
        self.meta = {}

    # ---- The graph and its code

    @property
    def graph(self) -> Graph:
        """The graph that forward runs. Assigning one recompiles."""
        return self._graph

    @graph.setter
    def graph(self, g: Graph) -> None:
        if not isinstance(g, Graph):
            raise AssertionError(f"GraphModule: expected a Graph, not {type(g).__name__}")
        self._graph = g
        g.owning_module = self
        self.recompile()

    @property
    def code(self) -> str:
        """The source of forward."""
        return self._code

    @property
    def _boxed_call(self) -> bool:
        return isinstance(self._graph._codegen, _BoxedCodeGen)

    def recompile(self) -> PythonCode:
        """Writes forward again from the graph. Call it after an edit."""
        codegen = self._graph._codegen
        if isinstance(codegen, _PyTreeCodeGen):
            self._in_spec, self._out_spec = codegen.pytree_info.in_spec, codegen.pytree_info.out_spec
        code = self._graph.python_code("self")
        type(self).forward = _define(code, codegen._func_name)
        self._code = code.src
        return code

    def print_readable(
        self,
        print_output: bool = True,
        include_stride: bool = False,
        include_device: bool = False,
        colored: bool = False,
    ) -> str:
        """The code as a class, with each value's dtype and shape where they are known, and then its subgraphs."""
        text = _readable(self, self._get_name(), include_stride=include_stride, include_device=include_device)
        if colored:  # dims the labels, the comments, and the statements that drop values
            text = re.sub(r'(?m): "[a-z]\w*\[.*?"|^ *# .*|;  .* = None$', "\x1b[2m\\g<0>\x1b[0m", text)
        if print_output:
            print(text)
        return text

    def to_folder(self, folder: str | os.PathLike[str], module_name: str = "FxModule") -> None:
        """Writes a package with the code as a class of that name, which loads the members from pickles beside it."""
        from pathlib import Path

        from . import _folder

        _folder.write(self, Path(folder), module_name)

    def __str__(self) -> str:
        return f"{self!r}{self._code}"

    # ---- Submodules

    def add_submodule(self, target: str, m: Module) -> bool:
        """False if something on the path is not a module."""
        member: Any = self
        for step in target.split(".")[:-1]:
            member = getattr(member, step, None)
            if not (member is None or isinstance(member, Module)):
                return False
        owner, name = _owner_of(self, target)
        owner.add_module(name, m)
        return True

    def delete_submodule(self, target: str) -> bool:
        """False if there is none."""
        try:
            self.get_submodule(target)
        except AttributeError:
            return False
        path, _, name = target.rpartition(".")
        delattr(self.get_submodule(path), name)
        return True

    def delete_all_unused_submodules(self) -> None:
        """Keeps the members that nodes name, what is inside them, and the modules on the way to them."""
        named = {node.target for node in self._graph.nodes if node.op in ("get_attr", "call_module")}
        on_the_way = {path for target in named for path in _prefixes(target)}
        for path, _ in list(self.named_modules(remove_duplicate=False)):
            if path and path not in on_the_way and named.isdisjoint(_prefixes(path)):
                self.delete_submodule(path)

    # ---- Copies

    def __reduce__(self) -> tuple[Any, ...]:
        return _blank, (self._shared_class(), type(self).__name__), self.__getstate__()

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        return {**state, "_tracer_cls": None} if "_tracer_cls" in state else state  # it may be a local class

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self.graph = self._graph

    def __deepcopy__(self, memo: dict[int, Any]) -> GraphModule:
        twin = memo[id(self)] = _blank(self._shared_class(), type(self).__name__)
        twin.__setstate__(copy.deepcopy(self.__getstate__(), memo))
        return twin

    def __copy__(self) -> GraphModule:
        twin = GraphModule(self, self._graph, type(self).__name__)
        twin.meta = self.meta
        return twin


def _prefixes(path: str) -> list[str]:
    return list(itertools.accumulate(path.split("."), "{}.{}".format))


def _readable(module: GraphModule, name: str, **details: bool) -> str:
    parts = [module.graph.python_code("self", verbose=True, **details).src.strip("\n") + "\n"]
    parts += [
        _readable(child, key, **details) for key, child in module.named_children() if isinstance(child, GraphModule)
    ]
    return f"class {name}(torch.nn.Module):\n" + textwrap.indent("\n".join(parts), "    ")
