"""What has been registered for each custom op. C has its descriptor, and calls the `run_` methods as its rules."""

from __future__ import annotations

import contextlib
import inspect
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from .. import _C, _ops, _tree, _values
from .._C import Tensor
from .._schemas import parse_schema
from ..autograd.function import FunctionCtx, _VmapInfo
from ..func._vmap import RANDOMNESS
from . import arguments
from .arguments import Call, Slot

Function = Callable[..., Any]
Undo = Callable[[], None]

# The keys that each rule is looked for under, the first choice first. Those in lower case are not dispatch keys.
_EXPLICIT = ("CompositeExplicitAutogradNonFunctional", "CompositeExplicitAutograd")
_KERNEL = ("CPU", *_EXPLICIT)
_FAKE = ("fake", "Meta")
_COMPOSITION = ("AutogradCPU", "Autograd", "CompositeImplicitAutograd")
DISPATCH_KEYS = frozenset({*_KERNEL, *_COMPOSITION, "Meta", "AutocastCPU"})


class Rule:
    """A user's function that takes the operator's arguments, after `leading` others."""

    def __init__(self, function: Function, leading: int = 0) -> None:
        if not callable(function):
            raise TypeError(f"an operator's rule must be callable, not {type(function).__name__}")
        self.function = function
        self.leading = leading
        self._takes_all: bool | None = None

    def takes_all(self, args: Sequence[Any], kwargs: dict[str, Any]) -> bool:
        """Whether it has a name for every argument. If not, it doesn't get those that are at their defaults."""
        if self._takes_all is None:
            self._takes_all = False
            with contextlib.suppress(TypeError, ValueError):
                signature = inspect.signature(self.function)
                signature.bind(*[None] * self.leading, *args, **kwargs)
                kinds = {parameter.kind for parameter in signature.parameters.values()}
                self._takes_all = inspect.Parameter.VAR_POSITIONAL not in kinds
        return self._takes_all


class _Context(FunctionCtx):
    """The ctx of one call."""

    _operator: Operator
    _formula: Function
    _lengths: Sequence[int]
    _result_lengths: Sequence[int]

    def _backward(self, saved: tuple[Any, ...], grads: tuple[Any, ...]) -> list[Any]:
        operator = self._operator
        given = arguments.arrange_results(operator.results, self._result_lengths, grads)
        given = [grad if slot.type == "Tensor" else None for slot, grad in zip(operator.results, given, strict=True)]
        before, self._saved = self._saved, saved
        try:
            found = _tree.as_tuple(self._formula(self, *given))
        finally:
            self._saved = before

        positional = operator.overload._schema.positional
        if len(found) > positional or any(slot.type == "Tensor" for slot in self._required(len(found))):
            raise RuntimeError(f"the backward of {operator.name} returned {len(found)} gradients, not {positional}")
        flat: list[Any] = []
        lengths = iter(self._lengths)
        for position, slot in enumerate(operator.parameters):
            grad = found[position] if position < len(found) else None
            if slot.type == "text":
                continue
            count = max(next(lengths), 0) if slot.is_list else 1
            items = [None] * count if grad is None or slot.type != "Tensor" else grad if slot.is_list else [grad]
            if not isinstance(items, (list, tuple)) or len(items) != count:
                raise RuntimeError(f"the backward of {operator.name} must give a list of {count} for '{slot.name}'")
            flat += items
        return flat

    def _required(self, start: int) -> list[Slot]:
        """The parameters from there on that have no default, or that need a gradient."""
        schema = self._operator.overload._schema
        rows = zip(self._operator.parameters, schema.arguments, self.needs_input_grad, strict=False)
        return [slot for slot, argument, needs in list(rows)[start:] if needs or not argument.has_default_value()]


class Operator:
    """Rules may be registered before it is defined. The latest under each key is the one in force."""

    overload: _ops.OpOverload
    parameters: list[Slot]
    results: list[Slot]

    def __init__(self, name: str) -> None:
        self.name = name
        self.definer: Callable[[], object] = lambda: None  # a weak reference to what has defined it
        self.is_strict = False  # as custom_op makes it: no result is an alias, and a gradient needs a formula
        self.disabled_keys: set[str] = set()
        self._registered: dict[Any, list[Any]] = {}
        self._schema_text: str | None = None
        self._returns_tuple = False

    # ---- Registering

    def define(self, schema: str, tags: Iterable[_ops.Tag]) -> Undo:
        """`schema` starts at its arguments."""
        text, tuples = re.subn(r"->\s*\(\s*(\([^()]*\))\s*\)\s*$", r"-> \1", self.name + schema)
        overload = _ops.OpOverload(parse_schema(text), self.call, tags)
        overload._dispatch_rule = self.find
        self._schema_text = text
        self._returns_tuple = bool(tuples)
        self.overload = overload
        self.publish()
        _ops.register(overload)

        def undo() -> None:
            if self.overload is overload:
                _ops.unregister(overload)
                self.definer = lambda: None

        return undo

    def register(self, key: Any, rule: Any) -> Undo:
        stack = self._registered.setdefault(key, [])
        stack.append(rule)

        def undo() -> None:
            stack[:] = [other for other in stack if other is not rule]
            self.publish()

        try:
            self.publish()
        except Exception:
            undo()
            raise
        return undo

    def forget_rules(self) -> None:
        self._registered = {}
        self.disabled_keys = set()

    def find(self, *keys: Any) -> Any:
        stacks = (self._registered.get(key) for key in keys if key not in self.disabled_keys)
        return next((stack[-1] for stack in stacks if stack), None)

    def publish(self) -> None:
        """Gives C a descriptor for the rules that there are now."""
        if self._schema_text is None:
            return
        self._kernel = self.find(*_KERNEL)
        self._fake: Any = self.find(*_FAKE) or (None if self.is_strict else self.find(*_EXPLICIT))
        self._composition = None if self.find("autograd") else self.find(*_COMPOSITION)
        if not self._kernel:
            self._kernel = self.find("autograd") and self.find("CompositeImplicitAutograd")
        # With no formula, the gradient is that of the kernel's own calls.
        self.is_transparent = bool(self._kernel) and not (self.is_strict or self.find("autograd", *_COMPOSITION))
        self._handle, parameters, results = _C._define_op(
            self._schema_text,
            self,
            kernel=bool(self._kernel),
            fake=bool(self._fake),
            compose=bool(self._composition or self.is_transparent),
            backward=bool(self.find("autograd")),
            vmap=bool(self.find("vmap")),
            may_alias=not self.is_strict,
            autocast=self.find("autocast"),
        )
        self.parameters = [Slot(*slot) for slot in parameters]
        self.results = [Slot(*slot) for slot in results]

    # ---- Calling

    def call(self, *args: Any, **kwargs: Any) -> Any:
        """The implementation of its overload, which has checked the arguments."""
        values: Any = self.overload._schema.place(args, kwargs)
        half = _C._get_autocast()
        if half is not None and (rule := self.find("AutocastCPU")):
            _C._set_autocast(None)
            try:
                return self.apply(rule, values)
            finally:
                _C._set_autocast(half)
        loans: list[int] = []
        try:
            items = _C._call_op(self._handle, *arguments.flatten(self.parameters, self._with_devices(values), loans))
        finally:
            arguments.end_loans(loans)
        return self.unflatten_results(items)

    def _with_devices(self, values: list[Any]) -> list[Any]:
        for position, argument in enumerate(self.overload._schema.arguments):
            if isinstance(values[position], str) and argument.type.spelling.startswith("Device"):
                values[position] = _values.device(values[position])
        return values

    def _split(self, values: Sequence[Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        count = self.overload._schema.positional
        names = (slot.name for slot in self.parameters[count:])
        return tuple(values[:count]), dict(zip(names, values[count:], strict=True))

    def _arguments_for(self, rule: Rule, values: Sequence[Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        args, kwargs = self._split(values)
        return (args, kwargs) if rule.takes_all(args, kwargs) else self.overload._schema.spell(values)

    def apply(self, rule: Rule, values: Sequence[Any]) -> Any:
        args, kwargs = self._arguments_for(rule, values)
        return rule.function(*args, **kwargs)

    def spell(self, call: Call) -> tuple[_ops.OpOverload, tuple[Any, ...], dict[str, Any]]:
        """A call as a mode or a graph shows it."""
        return self.overload, *self.overload._schema.spell(arguments.unflatten(self.parameters, call))

    def _each_result(self, result: Any) -> Sequence[Any]:
        if len(self.results) == 1 and not self._returns_tuple:
            return [result]
        values = () if result is None else result
        if not isinstance(values, (tuple, list)) or len(values) != len(self.results):
            found = f"{len(values)} values" if isinstance(values, (tuple, list)) else type(result).__name__
            raise RuntimeError(f"{self.name} returned {found}, which doesn't fit its schema {self.overload._schema}")
        return values

    def flatten_results(self, result: Any) -> list[Any]:
        return arguments.flatten_results(self.name, self.results, self._each_result(result))

    def unflatten_results(self, items: Sequence[Any]) -> Any:
        values = arguments.arrange_results(self.results, arguments.result_lengths(self.results, items), items)
        return values[0] if len(values) == 1 and not self._returns_tuple else tuple(values) or None

    # ---- The rules

    def _run(self, rule: Rule, call: Call) -> list[Any]:
        return self.flatten_results(self.apply(rule, arguments.unflatten(self.parameters, call)))

    def run_kernel(self, call: Call) -> list[Any]:
        return self._run(self._kernel, call)

    def run_fake(self, call: Call) -> list[Any]:
        return self._run(self._fake, call)

    def run_composition(self, call: Call) -> list[Any]:
        is_meta = any(isinstance(value, Tensor) and value.is_meta for value in call[0])
        return self._run(self._composition or (is_meta and self._fake) or self._kernel, call)

    def run_setup(self, call: Call, outputs: Sequence[Any], needs_grad: Sequence[bool]) -> tuple[Any, ...]:
        ctx = _Context()
        ctx._operator = self
        ctx._formula, setup_context = self.find("autograd")
        ctx._lengths = call[1]
        ctx._result_lengths = arguments.result_lengths(self.results, outputs)
        needs = self._split(arguments.arrange(self.parameters, call[1], needs_grad))[0]
        ctx.needs_input_grad = tuple(flags or False for flags in needs)
        if setup_context:
            inputs, keywords = self._split(arguments.unflatten(self.parameters, call))
            extra = {"keyword_only_inputs": keywords} if keywords else {}
            setup_context(ctx=ctx, inputs=inputs, output=self.unflatten_results(outputs), **extra)
        saved, _, dirty, non_differentiable = ctx._take_marks()
        if dirty:
            raise RuntimeError(f"{self.name} has a backward, so it can't write to an input or mark one dirty")
        return ctx, saved, non_differentiable, ctx._materialize

    def run_vmap(self, call: Call, batched: Sequence[bool], size: int, randomness: int) -> list[Any]:
        rule = self.find("vmap")
        args, kwargs = self._arguments_for(rule, arguments.unflatten(self.parameters, call))
        in_dims = arguments.arrange(self.parameters, call[1], [0 if flag else None for flag in batched])
        info = _VmapInfo(size, RANDOMNESS[randomness])
        result, out_dims = rule.function(info, tuple(in_dims[: len(args)]), *args, **kwargs)
        return self.flatten_results(_with_batch_in_front(result, out_dims, size))


def _with_batch_in_front(result: Any, dims: Any, size: int) -> Any:
    if isinstance(result, (tuple, list)):
        each = dims if isinstance(dims, (tuple, list)) else [dims] * len(result)
        return [_with_batch_in_front(item, dim, size) for item, dim in zip(result, each, strict=True)]
    if not isinstance(result, Tensor):
        return result
    return result.expand(size, *result.shape) if dims is None else result.movedim(dims, 0)


_operators: dict[str, Operator] = {}


def operator_named(name: str) -> Operator:
    """The one for `namespace::name` or `namespace::name.overload`, which may still be undefined."""
    if not isinstance(name, str) or not re.fullmatch(r"\w+::\w+(\.\w+)?", name, re.ASCII):
        raise ValueError(f"an operator's name must be 'namespace::name', not {name!r}")
    name = name.removesuffix(".default")
    if name.startswith(("aten::", "rushlight::")):
        raise NotImplementedError(f"{name}: Rushlight's own ops can't be replaced or given other rules")
    return _operators.get(name) or _operators.setdefault(name, Operator(name))


def defined_operator(name: str) -> Operator:
    """For a Program's statement, whose `spell` and `unflatten_results` take graph nodes as well as values."""
    if _ops.find(name) is None:
        raise RuntimeError(f"the custom op {name} is not defined; import the module that defines it")
    return operator_named(name)
