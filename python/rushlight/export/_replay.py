"""From a graph to a Program: the graph runs on the example under a capture, so it may call whatever a model may."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from .. import _C, random
from .._C import Tensor
from .._capture import named
from ..amp import autocast
from ..fx import GraphModule, Interpreter, Node
from . import _containers, _origins
from ._graph import Lifted
from ._recorded import INPUT, Recorded, Slot
from .graph_signature import InputKind, OutputKind

# Runs a graph on its inputs. Returns the outputs, and by position the new value of each input that it would write.
Evaluate = Callable[[GraphModule, list[Any]], tuple[Sequence[Any], dict[int, Tensor]]]


class Replay(Interpreter):
    """Tells the capture where each node came from. A node that an edit added goes with the one before it."""

    def run_node(self, n: Node) -> Any:
        if "nn_module_stack" in n.meta:
            _C._set_origin(_origins.origin_of(n.meta["nn_module_stack"]), n.stack_trace)
        return super().run_node(n)

    def get_attr(self, target: Any, args: Any, kwargs: Any) -> Any:
        member = super().get_attr(target, args, kwargs)
        return (lambda *inputs: Replay(member).run(*inputs)) if isinstance(member, GraphModule) else member


def _as_it_is(module: GraphModule, inputs: list[Any]) -> tuple[Sequence[Any], dict[int, Tensor]]:
    return Replay(module).run(*inputs), {}


def _write_back(target: Tensor, value: Tensor) -> None:
    if target.requires_grad and target.is_leaf:  # so the model wrote to it unseen by autograd
        with _C.no_grad():
            target.copy_(value)
    else:
        target.copy_(value)


def _guesses(slots: list[Slot]) -> Iterator[list[Any]]:
    """Inputs for a Program whose example is not known."""

    def guess(slot: Slot, make: Callable[..., Tensor]) -> Any:
        if slot.dtype is None:
            return slot.shape[0]
        return make(slot.shape).to(slot.dtype).requires_grad_(slot.requires_grad)

    generator = _C.Generator().manual_seed(0)
    for make in _C.zeros, _C.ones, lambda shape: _C.rand(shape, generator=generator) * 2:
        yield [guess(slot, make) for slot in slots]


class _Recorder:
    def __init__(self, before: Recorded, lifted: Lifted, tensors: dict[str, Tensor], evaluate: Evaluate | None) -> None:
        self.before, self.module, self.tensors, self.evaluate = before, lifted.module, tensors, evaluate
        self.signature = lifted.signature
        specs = self.signature.input_specs
        self.leaves = list(_containers.leaves(before.notes["inputs"]))
        if len(specs) != len(self.module.graph.find_nodes(op="placeholder")):
            raise RuntimeError("the exported graph's placeholders no longer match graph_signature.input_specs")
        if sum(spec.kind is InputKind.USER_INPUT for spec in specs) != len(self.leaves):
            raise RuntimeError("an edit can't add or remove the inputs of an exported graph; export its module anew")
        self.state = [spec for spec in specs if spec.kind is not InputKind.USER_INPUT]
        for spec in self.state:
            if spec.target not in tensors:
                raise RuntimeError(f"the exported graph takes '{spec.target}', which is not in state_dict or constants")

    def _feed(self, stand_ins: Sequence[Any]) -> list[Any]:
        state, inputs = iter(stand_ins), stand_ins[len(self.state) :]
        leaves = (value if position is None else inputs[position] for _, position, value in self.leaves)
        return [next(leaves if s.kind is InputKind.USER_INPUT else state) for s in self.signature.input_specs]

    def _run(self, stand_ins: Sequence[Any]) -> tuple[list[Any], tuple[str, ...], str]:
        inputs, specs = self._feed(stand_ins), self.signature.output_specs
        positions = {spec.target or spec.arg.name: i for i, spec in enumerate(self.signature.input_specs)}
        mutated = {
            i: positions[spec.target or ""] for i, spec in enumerate(specs) if spec.kind is not OutputKind.USER_OUTPUT
        }
        given = list(inputs)
        for position in mutated.values():  # backward may need the value that is about to be overwritten
            if inputs[position].is_floating_point() or inputs[position].is_complex():
                given[position] = named.block(named.INITIAL_VALUE, [inputs[position]], inputs[position].clone)
        outputs, written = (self.evaluate or _as_it_is)(self.module, given)
        if not isinstance(outputs, tuple | list) or len(outputs) != len(specs):
            raise RuntimeError("the exported graph must return a tuple that matches graph_signature.output_specs")

        _C._set_origin("")
        written |= {position: outputs[i] for i, position in mutated.items()}
        for position, value in sorted(written.items()):
            named.block(named.WRITE_BACK, [inputs[position], value], lambda: _write_back(inputs[position], value))  # noqa: B023

        results: list[Any] = []
        own = [output for i, output in enumerate(outputs) if i not in mutated]
        names = {spec.target for spec in self.state}
        notes = {
            **self.before.notes,
            "outputs": _containers.refilled(self.before.notes["outputs"], own, results),
            "tied": {name: owner for name, owner in self.before.notes["tied"].items() if owner in names},
            "transient": sorted({*self.before.notes["transient"], *self.signature.non_persistent_buffers}),
            "is_functional": bool(written),
        }
        is_same = len(results) == len(self.before.output_names)
        return results, self.before.output_names if is_same else (), json.dumps(notes)

    def record(self, examples: list[Any]) -> Recorded:
        state = [(spec.kind.value, spec.target, self.tensors[spec.target or ""], ()) for spec in self.state]
        inputs = []
        for slot, example in zip(self.before.inputs, examples, strict=True):
            inputs.append((INPUT, slot.name, example, slot.rules))
        stream = random.get_rng_state()
        try:
            with _C.inference_mode(False), autocast("cpu", enabled=False):  # the graph has its own casts
                return Recorded(_C._capture(self.before.dims, (*state, *inputs), self._run))
        finally:
            random.set_rng_state(stream)


def record_graph(
    before: Recorded,
    lifted: Lifted,
    tensors: dict[str, Tensor],
    examples: list[Any] | None,
    evaluate: Evaluate | None = None,
) -> Recorded:
    """The Program of a graph that came from `before`. `tensors` has its state by name, and `examples` its inputs."""
    recorder = _Recorder(before, lifted, tensors, evaluate)
    if examples is not None:
        return recorder.record(examples)
    errors = []
    for guess in _guesses(before.inputs):
        try:
            return recorder.record(guess)
        except (RuntimeError, IndexError, ValueError) as error:
            errors.append(error)
    raise RuntimeError(
        f"the graph fails on made-up inputs; if it needs real ones, set example_inputs: {errors[0]}"
    ) from errors[0]
