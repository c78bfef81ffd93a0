"""Operator schemas, and the objects under torch.ops."""

import copy
import pickle

import pytest

import rushlight as torch
from rushlight import _ops
from rushlight._schemas import parse_schema


@pytest.mark.parametrize(
    "text",
    [
        "aten::add_.Tensor(Tensor(a!) self, Tensor other, *, Scalar alpha=1) -> Tensor(a!)",
        "aten::split.Tensor(Tensor(a -> *) self, SymInt split_size, int dim=0) -> Tensor(a)[]",
        'f(Tensor?[] indices, int[2] stride=[1, 2], int[1]? dim=None, str mode="a, (b") -> (Tensor values, int)',
        "ns::nothing() -> ()",
    ],
)
def test_a_schema_prints_as_it_was_written(text):
    assert str(parse_schema(text)) == text


@pytest.mark.parametrize(
    "text",
    ["f(Tensor x)", "f(Tensr x) -> ()", "f(int x, int x) -> ()", "f(int x=1, int y) -> ()", "f(int x='a') -> ()", ""],
)
def test_a_bad_schema_is_refused(text):
    with pytest.raises(RuntimeError, match="can't read the schema"):
        parse_schema(text)


def test_a_schema_checks_and_shortens_a_call():
    schema, x = parse_schema("f(Tensor(a!) x, int[2] size=1, float p=2, *, bool on=False) -> ()"), torch.ones(1)
    assert (schema.is_mutable, str(schema.arguments[1].type), schema.arguments[1].N) == (True, "List[int]", 2)
    assert schema.bind([x], {"p": 3.0})[1:] == [[1, 1], 3.0, False]
    assert schema.spell(schema.bind([x, (1, 1), 2.0], {"on": True})) == ((x,), {"on": True})
    for args, kwargs in [([], {}), ([1], {}), ([x, "a"], {}), ([x], {"x": x}), ([x], {"q": 1}), ([x, 1, 2, True], {})]:
        with pytest.raises(RuntimeError, match="Declaration"):
            schema.bind(args, kwargs)


def test_registered_overloads_are_found_called_and_removed():
    by_int = _ops.register(_ops.OpOverload("schemas::scale.int(Tensor x, int n) -> Tensor", lambda x, n: x * n))
    by_name = _ops.register(_ops.OpOverload("schemas::scale(Tensor x, str s) -> Tensor", lambda x, s: x * len(s)))
    packet, x = torch.ops.schemas.scale, torch.ones(1)
    assert (packet.overloads(), packet.int.overloadpacket) == (["int", "default"], packet)
    assert (packet(x, 2).item(), packet(x, s="abc").item()) == (2, 3)
    assert _ops.find("schemas::scale.int") is copy.deepcopy(by_int) is pickle.loads(pickle.dumps(by_int))
    with pytest.raises(RuntimeError, match="no overload"):
        packet(x, 1.5)
    _ops.unregister(by_int)
    _ops.unregister(by_name)
    assert not hasattr(torch.ops.schemas, "scale")
