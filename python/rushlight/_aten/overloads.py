"""torch.ops.aten, and torch.ops.rushlight for the ops of ours that ATen lacks. An operator is made on first use."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from .. import _C, _ops
from .._C import Tensor
from .._ops import OpOverload, Tag
from .._schemas import Argument, FunctionSchema, parse_schema
from . import dispatch, ours, respellings, table, written
from .pairing import Pairing, pair

aten: Any = _ops.find_namespace("aten")
own: Any = _ops.find_namespace("rushlight")


class Call(NamedTuple):
    overload: AtenOverload
    args: tuple[Any, ...]
    kwargs: dict[str, Any]


class _Shortcut(NamedTuple):
    """Our op, and the calls of an overload that mean the same to it: by their count of arguments, and keywords."""

    function: Callable[..., Any]
    counts: range
    keywords: frozenset[str]


class AtenOverload(OpOverload):
    """One of the built-in overloads. `compute` takes a value for each argument."""

    def __init__(self, schema: FunctionSchema, compute: Callable[..., Any], tags: list[Tag], is_composite: bool):
        super().__init__(schema, self._call_compute, tags)
        self._compute = compute
        self._is_composite = is_composite
        self._shortcut: _Shortcut | None = None
        self._pairing: Pairing | None = None  # if it is one op of ours, out of place
        self._aliases = self.is_view or schema.is_mutable

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """A graph makes these calls in its inner loop, so one that our op takes as it is goes there unchecked."""
        short = self._shortcut
        if short and len(args) in short.counts and short.keywords.issuperset(kwargs):
            values = (*args, *kwargs.values()) if kwargs else args
            if _C._is_unwatched(*values) and not _C._is_overridden(*values):
                try:
                    result = short.function(*args, **kwargs)
                    return _tidy(self._schema, result) if isinstance(result, tuple) else result
                except TypeError:
                    pass  # the schema says why, or else fills in what the op wants
        return super().__call__(*args, **kwargs)

    def _run_call(self, values: list[Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return self(*args, **kwargs) if self._shortcut else self._run(values)

    def _reads_back(self, args: Sequence[Any], kwargs: dict[str, Any]) -> bool:
        """Whether this call is one of ours whose spelling is this overload, so that export need not note its name."""
        if self._pairing is None:
            return False
        op, keywords = self._pairing.op, self._pairing.to_ours(self._schema.bind(args, kwargs))
        values = [keywords.pop(parameter.name, parameter.default) for parameter in op.parameters]
        call = None if any(keywords.values()) else find_spelling(op.c_name, values, False, composite=True)
        return call is not None and call.overload is self

    def _call_compute(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._compute(*self._schema.bind(args, kwargs))

    def _run(self, values: list[Any]) -> Any:
        """Where autograd has nothing to do, a mode sees this very overload, and not the ops of ours that it is."""
        if self._is_composite or not _C._goes_straight_down(self._aliases, *values):
            return super()._run(values)
        return _C._beneath_autograd(functools.partial(dispatch.dispatch, self, *self._schema.spell(values)))

    def _can_decompose(self) -> bool:
        return self._is_composite

    def decompose(self, /, *args: Any, **kwargs: Any) -> Any:
        """Runs a composite operator as the ops that it is made of. For any other, returns NotImplemented."""
        return self._implementation(*args, **kwargs) if self._is_composite else NotImplemented

    def _kinds(self) -> list[str]:
        return [argument.type.annotation_str for argument in self._schema.arguments if not argument.is_out]

    def _sibling(self, name: str, has_out: bool = False) -> AtenOverload | None:
        """The overload of that operator which takes what this one takes."""
        packet = getattr(_ops.find_namespace(self.namespace), name, None)
        for other in packet.op_overloads() if packet else ():
            if other._kinds() == self._kinds() and has_out == any(a.is_out for a in other._schema.arguments):
                return other
        return None

    @functools.cached_property
    def _in_place_form(self) -> AtenOverload | None:
        return self._sibling(self._opname.removesuffix("_functional") + "_")

    @functools.cached_property
    def _out_form(self) -> AtenOverload | None:
        return self._sibling(self._opname, has_out=True)

    @functools.cached_property
    def _pure_form(self) -> AtenOverload | None:
        """Of one that writes: the one that returns the new values instead."""
        stem = self._opname.removesuffix("_")
        return next((o for o in map(self._sibling, (stem, f"{stem}_functional")) if o and o is not self), None)


# ---- What an overload does


def _tidy(schema: FunctionSchema, result: Any) -> Any:
    """Several results are a plain tuple, and any number a list."""
    if not isinstance(result, tuple):
        return result
    return list(result) if len(schema.returns) == 1 else tuple(result)


@functools.cache
def _pairings(row: table.Row) -> list[Pairing]:
    found = (pair(row.schema, op) for op in ours.named(row.ours))
    return sorted(filter(None, found), key=Pairing.distance)


def _by_pairing(row: table.Row, in_place: bool) -> Callable[..., Any]:
    pairing = _pairings(row)[0]
    function = ours.function(pairing.op.c_name, in_place)
    return lambda *values, **out: _tidy(row.schema, function(**pairing.to_ours(values), **out))


def _into_outs(origin: table.Row) -> Callable[..., Any]:
    compute = _computation(origin)
    count = len(origin.schema.arguments)

    def run(*values: Any) -> Any:
        outs = values[count:]
        if len(outs) == 1 and _is_paired(origin):
            return compute(*values[:count], out=outs[0])
        results = compute(*values[:count])
        for result, out in zip(results if len(outs) > 1 else [results], outs, strict=True):
            _C.clone(result, out=out)
        return outs if len(outs) > 1 else outs[0]

    return run


def _copied(result: Any) -> Any:
    return [*map(_copied, result)] if isinstance(result, list) else result.clone(memory_format=written.CONTIGUOUS)


def _call_public(row: table.Row, *values: Any) -> Any:
    torch: Any = sys.modules["rushlight"]
    prefix, _, rest = row.name.partition("_")
    if prefix in ("special", "linalg"):
        function = getattr(getattr(torch, prefix), rest)
    else:
        function = next(getattr(h, row.name) for h in (Tensor, torch, torch.nn.functional) if hasattr(h, row.name))
    args, kwargs = row.schema.spell(values)
    return function(*args, **kwargs)


def _refuse_gpu(row: table.Row, *values: Any) -> Any:
    raise NotImplementedError(f"aten::{row.name} runs only on a GPU, and Rushlight has none")


def _is_paired(row: table.Row) -> bool:
    return not (written.find(row.name, row.overload) or row.flags & {"public", "gpu"})


def _computation(row: table.Row) -> Callable[..., Any]:
    if row.form != "out" and (function := written.find(row.name, row.overload)):
        return function
    if not row.origin and row.flags & {"public", "gpu"}:
        return functools.partial(_call_public if "public" in row.flags else _refuse_gpu, row)
    if not row.origin:
        return _by_pairing(row, in_place=row.name.endswith("_") and not row.name.endswith("__"))
    if row.form == "out":
        return _into_outs(row.origin)
    if row.form == "in place" and _is_paired(row.origin):
        return _by_pairing(row.origin, in_place=True)
    compute = _computation(row.origin)
    if row.form == "in place":
        return lambda first, *rest: first.copy_(compute(first.clone(), *rest))
    if row.form == "pure":
        return lambda first, *rest: compute(first.clone(), *rest)
    return lambda *values: _copied(compute(*values))


def _shortcut(row: table.Row) -> _Shortcut | None:
    stated = row.origin if row.origin and row.form == "in place" else row
    if stated.form or not (_is_paired(row) and _is_paired(stated)):
        return None
    pairing = _pairings(stated)[0]
    positional = pairing.pairs[: row.schema.positional]
    same = [p is not None and not p.keyword_only and pairing.places[i] == i for i, (_, p) in enumerate(positional)]
    least = sum(not argument.has_default_value() for argument, _ in positional)
    keywords = frozenset(a.name for a, p in pairing.pairs if p and p.name == a.name)
    function = ours.function(pairing.op.c_name, row.schema.is_mutable)
    return _Shortcut(function, range(least, [*same, False].index(False) + 1), keywords)


def _tags(row: table.Row) -> Iterator[Tag]:
    ops = ours.named(row.ours)
    schema = row.schema
    facts = {
        Tag.core: "core" in row.flags,
        Tag.dynamic_output_shape: "dynamic" in row.flags,
        Tag.data_dependent_output: row.name in ("equal", "allclose", "item", "_local_scalar_dense"),
        Tag.inplace: schema.is_mutable and row.name.endswith("_"),
        Tag.inplace_view: row.name in ("resize_", "detach_") or (row.form == "in place" and ops[0].is_view),
        Tag.out: row.form == "out",
        Tag.pointwise: "pointwise" in row.flags or any(op.is_pointwise for op in ops),
        Tag.nondeterministic_seeded: "random" in row.flags
        or any(p.type == "Generator" for op in ops for p in op.parameters),
        Tag.view_copy: row.form == "copy",
        Tag.pt2_compliant_tag: True,
    }
    return (tag for tag, holds in facts.items() if holds)


def _define(name: str) -> None:
    for row in table.rows_of(name):
        overload = AtenOverload(row.schema, _computation(row), list(_tags(row)), "composite" in row.flags)
        overload._shortcut = _shortcut(row)
        if _is_paired(row) and not (row.origin or row.schema.is_mutable):
            overload._pairing = _pairings(row)[0]
        _ops.register(overload)


# ---- torch.ops.rushlight

# A private primitive trusts its caller. So it takes only the layouts and options that a call from the library has had.
_vouched: set[tuple[str, str]] = set()


def _outline(c_name: str, values: Sequence[Any]) -> tuple[str, str]:
    def describe(value: Any) -> Any:
        if isinstance(value, list):
            return [*map(describe, value)]
        if isinstance(value, Tensor):
            return value.shape, value.dtype
        return None if isinstance(value, _C.Generator) else value

    return c_name, repr([*map(describe, values)])


def vouch(c_name: str, values: Sequence[Any]) -> None:
    """For a call that the library has made."""
    _vouched.add(_outline(c_name, values))


def _define_own(name: str) -> None:
    c_name = name.removesuffix("_")
    in_place = name != c_name
    op = ours.find(c_name)
    names = [p.name for p in op.parameters]

    def compute(*values: Any) -> Any:
        if not (op.is_public or op.is_pointwise or _outline(c_name, values) in _vouched):
            raise RuntimeError(f"rushlight::{c_name} is a private kernel: it takes only the shapes it was traced with")
        return _tidy(schema, ours.function(c_name, in_place)(**dict(zip(names, values, strict=True))))

    alias = "(a!)" if in_place else "(a)" if op.is_view else ""
    schema = parse_schema(f"rushlight::{name}{table.signature_of(op, alias, first_name='input')}")
    schema.takes_numbers = True
    tags = [Tag.pointwise] * op.is_pointwise + [Tag.nondeterministic_seeded] * op.is_random + [Tag.inplace] * in_place
    _ops.register(AtenOverload(schema, compute, tags, is_composite=not op.is_primitive))


aten._source = table.Names(), _define
own._source = ours.C_NAMES, _define_own
# Modes compare calls with these, though here a tensor answers them by itself.
_ops.register(OpOverload("prim::device(Tensor a) -> Device", lambda a: a.device))
_ops.register(OpOverload("prim::layout(Tensor a) -> Layout", lambda a: a.layout))

# ---- From a call of ours to ATen's


@functools.cache
def _spellings(c_name: str, in_place: bool) -> list[tuple[AtenOverload, Pairing]]:
    """ATen's names that are not ours come first, since they are the more general; but not its private ones."""
    op = ours.find(c_name)
    others = table.other_names(op.name)
    names = [*(n for n in others if n[0] != "_"), op.name, *(n for n in others if n[0] == "_")]
    names += [f"{op.name}_functional"] * (not in_place)
    found = []
    for name in names:
        for row in table.rows_of(name + "_" * in_place):
            stated = row.origin if row.origin and row.form in ("in place", "pure") else row
            for pairing in _pairings(stated) if not stated.form else ():
                if pairing.op is op:
                    found.append((getattr(getattr(aten, row.name), row.overload or "default"), pairing))
    return found


def _example(value: Any) -> Any:
    """What a node of a graph stands for."""
    if isinstance(value, (list, tuple)):
        return [*map(_example, value)]
    return value.meta["val"] if type(value).__name__ == "Node" else value


def find_spelling(c_name: str, values: Sequence[Any], in_place: bool, composite: bool) -> Call | None:
    """The ATen call that is the same as ours. With `composite`, it may be one that a mode would never see."""
    if respell := respellings.BY_OP.get(c_name):
        name, *args = respell(*values)
        overload: Any = name and not in_place and _ops.find(f"aten::{name}")
        if overload and (composite or not overload._is_composite):
            return Call(overload, *overload._schema.spell(overload._schema.place(args, {})))
        return None
    examples = _example(values)
    found = None
    for overload, pairing in _spellings(c_name, in_place):
        schema = overload._schema
        checked = pairing.to_aten(examples) if composite or not overload._is_composite else None
        if checked is None or schema.complaint(checked):
            continue
        pairs = zip(schema.arguments, checked, strict=True)
        is_exact = all("Tensor" in a.type.spelling for a, value in pairs if isinstance(value, Tensor))
        if is_exact or not found:  # a tensor passes for a number only if no overload takes it as a tensor
            found = Call(
                overload, *schema.spell(list(map(Argument.normal, schema.arguments, pairing.to_aten(values) or ())))
            )
        if is_exact:
            break
    return found


def own_call(c_name: str, values: Sequence[Any], in_place: bool = False) -> Call:
    overload = getattr(own, c_name + "_" * in_place).default
    return Call(overload, *overload._schema.spell(values))


def spell(c_name: str, values: Sequence[Any], in_place: bool = False) -> Call:
    """One overload for a call of our op, with a value for each of its parameters, that has the same results.

    It is ATen's if ATen has one. Tensors and sizes may be symbols, or nodes of a graph.
    """
    return find_spelling(c_name, values, in_place, composite=True) or own_call(c_name, values, in_place)
