"""Ways to run a function beneath __torch_dispatch__, each of which must give what plain eager code gives."""

import rushlight as torch
from rushlight._subclasses import FakeTensorMode
from rushlight.fx.experimental.proxy_tensor import make_fx
from rushlight.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing
from rushlight.utils._pytree import tree_leaves, tree_map_only


class Log(TorchDispatchMode):
    def __init__(self):
        self.calls = []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        self.calls.append((func, args, kwargs))
        return func(*args, **kwargs)

    def names(self):
        return [str(func).removeprefix("aten.").removesuffix(".default") for func, _, _ in self.calls]


class Boxed(torch.Tensor):
    def __new__(cls, inner):
        layout = inner.shape, inner.stride(), inner.storage_offset()
        return torch.Tensor._make_wrapper_subclass(cls, *layout, dtype=inner.dtype, device=inner.device)

    def __init__(self, inner):
        self.inner = inner

    def __repr__(self):
        return f"Boxed({self.inner})"

    def __tensor_flatten__(self):
        return ["inner"], None

    @staticmethod
    def __tensor_unflatten__(parts, context, size, stride):
        return Boxed(parts["inner"])

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        plain_args, plain_kwargs = unboxed((args, kwargs))
        result = tree_map_only(torch.Tensor, cls, func(*plain_args, **plain_kwargs))
        return return_and_correct_aliasing(func, args, kwargs, result)


def unboxed(tree):
    return tree_map_only(Boxed, lambda t: t.inner, tree)


def copies(tensors):
    return [t.detach().clone() for t in tensors]


def eagerly(function, tensors):
    return function(*copies(tensors))


def under_a_mode(function, tensors):
    inputs = copies(tensors)
    with Log():
        return function(*inputs)


def on_wrappers(function, tensors):
    return unboxed(function(*map(Boxed, copies(tensors))))


def on_fakes(function, tensors):
    mode = FakeTensorMode()
    inputs = [mode.from_tensor(t) for t in tensors]
    with mode:
        return function(*inputs)


def _traced(function, tensors):
    graph = make_fx(function)(*[t.flip(0) for t in tensors])
    torch.manual_seed(0)
    return graph


def as_a_graph(function, tensors):
    return _traced(function, tensors)(*copies(tensors))


def as_a_functional_graph(function, tensors, remove="mutations"):
    graph = _traced(torch.func.functionalize(function, remove=remove), tensors)
    writes = [n for n in graph.graph.nodes if hasattr(n.target, "_schema") and n.target._schema.is_mutable]
    assert all(n.target is torch.ops.aten.copy_.default and n.args[0].op != "call_function" for n in writes), writes
    return graph(*copies(tensors))


def as_a_graph_without_views(function, tensors):
    return as_a_functional_graph(function, tensors, "mutations_and_views")


ROUTES = under_a_mode, on_wrappers, on_fakes, as_a_graph, as_a_functional_graph, as_a_graph_without_views


def with_gradients(function):
    """Also returns the inputs, and the gradients of those that are floating point."""

    def both(*tensors):
        leaves = [t.requires_grad_() for t in tensors if t.is_floating_point() or t.is_complex()]
        inputs = [t.clone() for t in tensors]
        results = [t for t in tree_leaves(function(*inputs)) if torch.is_tensor(t)]
        losses = [(t * t.conj() + t).real.sum() for t in results if t.requires_grad]
        grads = torch.autograd.grad(losses, leaves, allow_unused=True) if losses else ()
        return results, inputs, [grad for grad in grads if grad is not None]

    return both


def check(route, function, tensors):
    torch.manual_seed(0)
    expected = tree_leaves(eagerly(function, tensors))
    torch.manual_seed(0)
    found = tree_leaves(route(function, tensors))
    assert len(found) == len(expected)
    for ours, theirs in zip(found, expected, strict=True):
        if not torch.is_tensor(theirs):
            assert ours == theirs
        elif route is on_fakes:
            assert (ours.shape, ours.dtype, ours.device) == (theirs.shape, theirs.dtype, theirs.device)
        else:
            torch.testing.assert_close(ours, theirs, equal_nan=True)
