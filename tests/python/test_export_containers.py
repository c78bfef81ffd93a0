"""Dataclasses and registered classes around a Program's inputs and outputs."""

import dataclasses
import enum

import pytest
from command import Model
from test_export import reloaded

import rushlight as torch
from rushlight.export import Dim, export
from rushlight.utils import _pytree as pytree


@dataclasses.dataclass
class Span:
    low: torch.Tensor
    high: torch.Tensor | None = None


class Bag:
    def __init__(self, items, label):
        self.items, self.label = items, label


@pytest.fixture
def registered():
    torch.export.register_dataclass(Span, serialized_type_name="tests.Span")
    pytree.register_pytree_node(Bag, lambda bag: (bag.items, bag.label), Bag, serialized_type_name="tests.Bag")
    yield
    pytree._deregister_pytree_node(Span)
    pytree._deregister_pytree_node(Bag)


def test_a_dataclass_needs_no_registration():
    model = Model(lambda m, s: Span(s.low - 1, s.low + 1))
    module = export(model, (Span(torch.zeros(2)),), dynamic_shapes=(Span({0: Dim("n")}),)).module()
    result = module(Span(torch.ones(3)))
    assert (type(result), result.low.tolist(), result.high.tolist()) == (Span, [0] * 3, [2] * 3)


def test_registered_classes_survive_a_file(registered):
    model = Model(lambda m, bag: Bag([Span(bag.items[0].low * 2), bag.items[1]], bag.label + "!"))
    shapes = torch.export.ShapesCollection()
    shapes[low := torch.ones(2)] = {0: Dim("n")}
    module = reloaded(export(model, (Bag([Span(low), 3], "a"),), dynamic_shapes=shapes)).module()
    result = module(Bag([Span(torch.ones(3)), 3], "a"))
    assert (result.label, result.items[0].low.tolist(), result.items[0].high) == ("a!", [2] * 3, None)
    for wrong in Bag([Span(low), 3], "b"), Bag([Span(low, low), 3], "a"), Bag([Span(low), 4], "a"):
        with pytest.raises(RuntimeError, match="must be"):
            module(wrong)


def test_an_enum_is_fixed_and_no_file_holds_it():
    Mode = enum.Enum("Mode", "UP DOWN")
    program = export(Model(lambda m, x, mode: x + 1 if mode is Mode.UP else x - 1), (torch.zeros(()), Mode.UP))
    assert program.module()(torch.ones(()), Mode.UP) == 2
    with pytest.raises(RuntimeError, match="must be"):
        program.module()(torch.ones(()), Mode.DOWN)
    with pytest.raises(NotImplementedError, match="Mode, which a file can't hold"):
        reloaded(program)


def test_shapes_for_variadic_arguments_come_flat_or_as_one():
    model, n = Model(lambda m, a, b: torch.cat([a, b])), Dim("n")
    more = torch.export.AdditionalInputs()
    more.add((torch.ones(5), torch.ones(2)))
    for shapes in ([n], None), (([n], None),), {"inputs": ({0: n}, None)}, more:
        module = export(model, (torch.ones(3), torch.ones(2)), dynamic_shapes=shapes).module()
        assert module(torch.ones(7), torch.ones(2)).shape == (9,)
        with pytest.raises(RuntimeError, match="must be 2"):
            module(torch.ones(3), torch.ones(3))
