"""Running a function so that the modes outside it, such as make_fx's, see no write.

The program's tensors are still written, unseen, so autograd and Python find in them what they always do. Beside each
storage that is written stands a value that is never changed, only replaced, and the modes see calls on that:

    y[0].add_(1)      select(y, 0, 0) -> add -> select_scatter(y, ...), which stands for y from then on
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from .. import _C
from .._C import Tensor
from . import dispatch
from .overloads import aten


class _View(NamedTuple):
    """How a view was made from the layout `parent`. `position` says which it is, if the call made several."""

    parent: Any
    func: Any
    options: list[Any]
    position: int | None

    def of(self, parent: Tensor, copies: bool) -> Tensor:
        func = _copying(self.func) if copies else self.func
        args, kwargs = func._schema.spell([parent, *self.options])
        made = func(*args, **kwargs)
        return made if self.position is None else made[self.position]

    def put(self, parent: Tensor, new: Tensor, old: Tensor, copies: bool) -> Tensor:
        """The parent, with `new` in the place of this view of it. `old` has the view's layout."""

        def call(func: Any, *args: Any) -> Tensor:
            return (_copying(func) if copies else func)(new, *args)

        name, options = self.func._opname, self.options
        if self.func is aten.view.dtype:
            return call(self.func, parent.dtype)
        if name in ("view", "squeeze", "unsqueeze"):
            fits = new.is_contiguous() or copies
            return call(aten.view.default, parent.shape) if fits else aten.reshape.default(new, parent.shape)
        if name in ("t", "transpose", "_conj", "_neg_view"):
            return call(self.func, *options)
        if name == "permute":
            order = [d % new.dim() for d in options[0]]
            return call(self.func, [order.index(d) for d in range(new.dim())])
        if name in ("select", "slice", "diagonal"):
            return getattr(aten, f"{name}_scatter").default(parent, new, *options)
        if name == "unbind":
            return aten.select_scatter.default(parent, new, options[0], self.position)
        if name in ("split", "split_with_sizes"):
            start = options[0] * self.position if name == "split" else sum(options[0][: self.position])
            return aten.slice_scatter.default(parent, new, options[1], start, start + new.shape[options[1]])
        if name == "view_as_real":
            return aten.view_as_complex.default(new.contiguous())
        if name == "view_as_complex":
            return call(aten.view_as_real.default)
        if name == "expand":  # whose repeats can only all be given one value
            for dim, size in enumerate([1] * (new.dim() - parent.dim()) + list(parent.shape)):
                new = new if new.shape[dim] == size else aten.slice.Tensor(new, dim, 0, size)
            return aten.reshape.default(new, parent.shape)
        return aten.as_strided_scatter.default(parent, new, old.shape, old.stride(), old.storage_offset())


def _copying(func: Any) -> Any:
    return getattr(getattr(aten, f"{func._opname}_copy"), func._overloadname)


def _layout(t: Tensor) -> Any:
    return _C._describe_layout(t)[1]


class _Memory:
    """One storage: its root, which is the first tensor that was met on it, and the views that come from that."""

    def __init__(self, root: Tensor, copies: bool) -> None:
        self.root = root
        self.copies = copies
        self.tensors = {_layout(root): _C._unseen_alias(root)}  # the program's, by layout
        self.root_layout = _layout(root)
        self.views: dict[Any, _View] = {}
        self.values: dict[Any, Tensor] = {self.root_layout: root} if copies else {}  # what stands for them
        self.is_written = False

    def add_view(self, view: Tensor, how: _View) -> None:
        """Raw strides count from the start of the storage, so they are followed only from a root that is there."""
        if how.func._opname in ("as_strided", "unfold"):
            root = self.tensors[self.root_layout]
            if root.storage_offset() or not root.is_contiguous():
                return
            how = _View(
                self.root_layout, aten.as_strided.default, [view.shape, view.stride(), view.storage_offset()], None
            )
            if view.dtype is not root.dtype:
                return
        if _layout(view) not in self.tensors:
            self.tensors[_layout(view)] = _C._unseen_alias(view)
            self.views[_layout(view)] = how

    def value(self, layout: Any) -> Tensor:
        if not self.values:
            return self.root if layout == self.root_layout == _layout(self.root) else self.tensors[layout]
        if layout not in self.values:
            view = self.views[layout]
            self.values[layout] = view.of(self.value(view.parent), self.copies)
        return self.values[layout]

    def write(self, layout: Any, new: Tensor) -> None:
        while view := self.views.get(layout):
            new = view.put(self.value(view.parent), new, self.tensors[layout], self.copies)
            layout = view.parent
        root = self.tensors[layout]
        if new.stride() != root.stride() or new.storage_offset():  # its views must come out as the root's do
            new = aten.copy.default(self.value(layout), new)
        self.values = {layout: new}
        self.is_written = True


class _FunctionalMode:
    def __init__(self, copies: bool) -> None:
        self.copies = copies
        self.memories: dict[int, _Memory] = {}  # by storage
        self.made: dict[int, Tensor] = {}  # likewise: those that began inside the function
        self.detached: dict[int, Tensor] = {}  # by id

    @classmethod
    def is_infra_mode(cls) -> bool:
        return True

    def commit(self, storage: int) -> None:
        """Shows the one write that makes the storage itself hold its value again."""
        memory = self.memories.pop(storage, None)
        if memory and memory.is_written:
            root = memory.root if _layout(memory.root) == memory.root_layout else memory.tensors[memory.root_layout]
            aten.copy_.default(root, memory.value(memory.root_layout))

    def memory_of(self, t: Tensor) -> _Memory:
        storage, layout = _C._describe_layout(t)
        if storage in self.memories and layout not in self.memories[storage].tensors:
            self.commit(storage)
        return self.memories.get(storage) or self.memories.setdefault(storage, _Memory(t, self.copies))

    def value_of(self, t: Tensor) -> Tensor:
        storage, layout = _C._describe_layout(t)
        if storage not in self.memories or not self.memory_of(t).values:
            return t
        value = self.memories[storage].value(layout)
        return aten.detach.default(value) if id(t) in self.detached else value

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func is aten.native_batch_norm.default and args[5] and args[3] is not None:
            func = aten._native_batch_norm_legit.default  # which admits to its writes
        if func.is_view and func.namespace == "aten" and func is not aten.lift_fresh.default:
            return self.view(func, args, kwargs)
        if func._schema.is_mutable:
            return self.write(func, args, kwargs)
        args, kwargs = dispatch.map_tensors(self.value_of, (args, kwargs))
        result = func(*args, **kwargs)
        for t in dispatch.tensors_in([result]):
            self.made[_C._describe_layout(t)[0]] = _C._unseen_alias(t)
        return result

    def view(self, func: Any, args: Any, kwargs: Any) -> Any:
        memory = self.memory_of(args[0])
        with dispatch.only_modes([] if memory.values else dispatch.modes()):
            result = func(*args, **kwargs)
        options = func._schema.bind(args, kwargs)[1:]
        for index, view in enumerate(result) if isinstance(result, list) else [(None, result)]:
            if _C._describe_layout(view)[0] != _C._describe_layout(args[0])[0]:
                raise RuntimeError(f"functionalize: {func} has returned no view, so writes to it can't be followed")
            memory.add_view(view, _View(_layout(args[0]), func, options, index))
            if func is aten.detach.default:
                self.detached[id(view)] = view
        return result

    def write(self, func: Any, args: Any, kwargs: Any) -> Any:
        schema = func._schema
        values = schema.bind(args, kwargs)
        written = [value for argument, value in zip(schema.arguments, values, strict=True) if argument.is_write]
        pure = getattr(func, "_pure_form", None)
        if not pure:  # it is shown as the write that it is
            for t in dispatch.tensors_in(values):
                self.commit(_C._describe_layout(t)[0])
            return func(*args, **kwargs)
        inputs = [value for argument, value in zip(schema.arguments, values, strict=True) if not argument.is_out]
        pure_args, pure_kwargs = pure._schema.spell(dispatch.map_tensors(self.value_of, inputs))
        results = pure(*pure_args, **pure_kwargs)
        results = list(results) if isinstance(results, tuple) else [results]
        for dest, new in zip(written, results[-len(written) :], strict=True):
            self.store(dest, new, resizes=len(inputs) < len(values))
        returned = written if schema.returns[0].is_write else results[: -len(written)]
        return returned[0] if len(returned) == 1 else tuple(returned)

    def store(self, dest: Tensor, new: Tensor, resizes: bool) -> None:
        if not _C.can_cast(new.dtype, dest.dtype) or (new.shape != dest.shape and not resizes):
            raise RuntimeError(
                f"the result is {new.dtype} of shape {list(new.shape)}, which can't be written in place to "
                f"{dest.dtype} of shape {list(dest.shape)}"
            )
        if new.shape != dest.shape:
            self.commit(_C._describe_layout(dest)[0])
            aten.resize_.default(dest, new.shape)
        if new.dtype is not dest.dtype:
            new = aten._to_copy.default(new, dtype=dest.dtype)
        self.memory_of(dest).write(_layout(dest), new)
        with dispatch.only_modes([]):
            if 0 in dest.stride():  # it is expanded, and has been filled
                once = tuple(slice(None) if step else slice(1) for step in dest.stride())
                dest, new = dest[once], new[once]
            dest.copy_(new)

    def finish(self) -> None:
        """What came from outside is written once. For the rest, a tracer is told what stands for it."""
        for storage, memory in list(self.memories.items()):
            if storage not in self.made and memory.is_written:
                self.commit(storage)
                memory.values = {memory.root_layout: memory.tensors[memory.root_layout]}
                memory.is_written = False
            for mode in dispatch.modes() if memory.values else ():
                if hasattr(mode, "_redirect"):
                    mode._redirect(storage, functools.partial(_stand_in, memory), memory.is_written)


def _stand_in(memory: _Memory, t: Tensor) -> Tensor | None:
    return memory.value(_layout(t)) if _layout(t) in memory.tensors else None


def call_without_writes(function: Callable[[], Any], copies: bool) -> Any:
    """With `copies`, the modes see no views either."""
    if not dispatch.modes():  # nothing could tell the difference
        return function()
    mode = _FunctionalMode(copies)
    with dispatch.only_modes([*dispatch.modes(), mode]):
        result = function()
    _C._beneath_autograd(mode.finish)
    return result
