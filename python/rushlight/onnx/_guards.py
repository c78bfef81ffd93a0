"""Letting a free size be 1, although the model branched on that.

Attention code often asks whether a length is over 1, only to take a shortcut. The guard that this leaves would make a
file refuse a single token. So the example is cut down to that size, and where the graph then gives the model's results
in spite of some guards, those are waived for a size of 1.
"""

from __future__ import annotations

import operator
from typing import Any

from .. import _C, random
from .._C import Tensor
from .._capture.symbols import sym_max, sym_min
from .._decomp._rules import aten
from ..export import ExportedProgram, export
from ..export._recorded import Slot
from ..export.graph_signature import ConstantArgument, InputKind, OutputKind
from ..fx import Interpreter, Node
from ..nn import Module


class _Unguarded(Interpreter):
    """Runs a Program's graph, and lists the guards that fail."""

    def __init__(self, program: ExportedProgram) -> None:
        super().__init__(program.graph_module)
        self.program = program
        self.failed: list[Node] = []

    def run_node(self, n: Node) -> Any:
        if n.target is not aten._assert_scalar.default:
            return super().run_node(n)
        if not self.fetch_args_kwargs_from_env(n)[0][0]:
            self.failed.append(n)
        return None

    def results(self, inputs: list[Any]) -> Any:
        tensors, rest = self.program.constants | self.program.state_dict, iter(inputs)

        def value(spec: Any) -> Any:
            if isinstance(spec.arg, ConstantArgument):
                return spec.arg.value
            return next(rest) if spec.kind is InputKind.USER_INPUT else tensors[spec.target]

        return self.run(*map(value, self.program.graph_signature.input_specs))


def _cut(slot: Slot, t: Any, dims: tuple[int, ...]) -> Any:
    """Floats get noise, since different branches may well agree on an example of zeros or ones."""
    sizes = slot.sizes(dict.fromkeys(dims, 1))
    if not isinstance(t, Tensor):
        return sizes[0]
    t = t[tuple(map(slice, sizes))]
    return t + _C.rand(t.shape, dtype=t.dtype, generator=_C.Generator().manual_seed(0)) if t.is_floating_point() else t


def _is_close(a: Any, b: Any) -> bool:
    if not (isinstance(a, Tensor) and isinstance(b, Tensor)):
        return type(a) is type(b) and bool(a == b)
    if (a.shape, a.dtype) != (b.shape, b.dtype):
        return False
    if not a.is_floating_point() or not a.numel():
        return _C.equal(a, b)
    return _C.allclose(a, b, 1e-4, 1e-5 * float(b.nan_to_num(0, 0, 0).abs().max()))


def _needless_guards(model: Module, program: ExportedProgram, inputs: list[Any]) -> list[Node]:
    run = _Unguarded(program)
    try:
        found = run.results(inputs)
        if not run.failed:
            return []
        expected = _Unguarded(export(model, *program._last.arguments(inputs))).results(inputs)
    except Exception:  # at this size the graph or the model is in error, so the guards are needed
        return []
    return run.failed if len(found) == len(expected) and all(map(_is_close, found, expected)) else []


def _waive(guard: Node, conditions: list[tuple[Node, int, int]]) -> None:
    """For runs in which each of these inputs has that size along that axis."""

    def call(example: Any, target: Any, *args: Any) -> Node:
        node = guard.graph.call_function(target, args)
        node.meta["val"] = example
        return node

    with guard.graph.inserting_before(guard):
        all_hold: Any = True
        for source, axis, size in conditions:
            own = call(size, aten.sym_size.int, source, axis) if isinstance(source.meta["val"], Tensor) else source
            all_hold = call(True, sym_min, all_hold, call(True, operator.eq, own, size))
        guard.update_arg(0, call(True, sym_max, guard.args[0], all_hold))


def allow_single_elements(model: Module, program: ExportedProgram, names: dict[str, str]) -> None:
    """Edits the graph of a lowered Program. `names` are the user's for its dims."""
    recorded, signature = program._last, program.graph_signature
    has_guards = bool(program.graph.find_nodes(op="call_function", target=aten._assert_scalar.default))
    if not has_guards or any(spec.kind is not OutputKind.USER_OUTPUT for spec in signature.output_specs):
        return
    sizes = {dim: size for dim, size in recorded.example_dims().items() if recorded.dims[dim][1] <= 1 < size}
    labels = {dim: names.get(recorded.dims[dim][0], recorded.dims[dim][0]) for dim in sizes}
    # Dims may have to be equal if they have one name, or one size in the example.
    groups = {tuple(other for other in sizes if key[other] == key[dim]) for key in (labels, sizes) for dim in sizes}
    pairs = zip(signature.input_specs, program.graph.find_nodes(op="placeholder"), strict=True)
    sources = [node for s, node in pairs if s.kind is InputKind.USER_INPUT and not isinstance(s.arg, ConstantArgument)]
    examples, stream = recorded.flat_inputs(*program.example_inputs), random.get_rng_state()
    for dims in sorted(groups):
        with _C.no_grad():
            inputs = [_cut(slot, t, dims) for slot, t in zip(recorded.inputs, examples, strict=True)]
            guards = _needless_guards(model, program, inputs)
        conditions = [
            (node, axis, scale + offset)
            for node, slot in zip(sources, recorded.inputs, strict=True)
            for axis, dim, scale, offset in slot.rules
            if dim in dims
        ]
        for guard in guards:
            _waive(guard, conditions)
    random.set_rng_state(stream)
