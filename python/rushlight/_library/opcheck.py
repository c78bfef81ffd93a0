"""opcheck: whether a custom op does what its schema and its rules say."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

from .. import _C, autograd, compiler, random
from .._C import Tensor
from ..testing import assert_close
from .fake_impl import dynamic_sizes_of
from .operators import Operator, defined_operator
from .registering import name_of


class OpCheckError(Exception):
    """One of opcheck's tests has failed."""


def _mapped(function: Callable[[Tensor], Tensor], value: Any) -> Any:
    if isinstance(value, (list, tuple)):
        return [_mapped(function, item) for item in value]
    return function(value) if isinstance(value, Tensor) else value


def _tensors(value: Any) -> list[Tensor]:
    if isinstance(value, (list, tuple)):
        return [t for item in value for t in _tensors(item)]
    return [value] if isinstance(value, Tensor) else []


def _is_unchanged(a: Tensor, b: Tensor) -> bool:
    return a.shape == b.shape and bool(((a == b) | (a.isnan() & b.isnan())).all())


class _Checks:
    """Each test works on copies of the arguments."""

    def __init__(self, operator: Operator, values: list[Any], tolerances: dict[str, Any]) -> None:
        self.operator = operator
        self.schema = operator.overload._schema
        self.values = values
        self.tolerances = tolerances

    def copies(self, keeps_grad: bool = False) -> list[Any]:
        return _mapped(lambda t: t.detach().clone().requires_grad_(keeps_grad and t.requires_grad), self.values)

    def call(self, *values: Any) -> Any:
        args, kwargs = self.schema.spell(values)
        return self.operator.overload(*args, **kwargs)

    def test_schema(self) -> None:
        values = self.copies()
        result = self.call(*values)
        results = [result] if len(self.schema.returns) == 1 else list(result or ())
        for argument, before, after in zip(self.schema.arguments, self.values, values, strict=True):
            if not argument.is_write and not all(map(_is_unchanged, _tensors(before), _tensors(after))):
                raise RuntimeError(f"it wrote to '{argument.name}', but its schema doesn't say so")
        named = [*zip(self.schema.arguments, values, strict=True), *zip(self.schema.returns, results, strict=True)]
        for position in range(len(values), len(named)):
            declared, value = named[position]
            for other, earlier in named[:position]:
                pairs = itertools.product(_tensors(value), _tensors(earlier))
                if any(_C._is_alias_of(*pair) for pair in pairs) and not (declared.alias_info and other.alias_info):
                    source = f"'{other.name}'" if other.name else "another result"
                    raise RuntimeError(f"a result is an alias of {source}, but its schema doesn't say so")

    def test_autograd_registration(self) -> None:
        if self.operator.is_transparent and any(t.requires_grad for t in _tensors(self.values)):
            if any(t.dtype.is_floating_point or t.dtype.is_complex for t in _tensors(self.call(*self.copies()))):
                raise AssertionError("an input requires grad, but it has no derivative; see register_autograd")

    def fake_results(self, dynamic_size: int) -> list[Tensor]:
        with dynamic_sizes_of(dynamic_size):
            return _tensors(self.call(*_mapped(lambda t: t.detach().to("meta"), self.values)))

    def test_faketensor(self) -> None:
        real, fakes, others = _tensors(self.call(*self.copies())), self.fake_results(2), self.fake_results(3)
        if len(fakes) != len(real):
            raise RuntimeError(f"its fake gives {len(fakes)} tensors, but its kernel {len(real)}")
        for position, (t, fake, other) in enumerate(zip(real, fakes, others, strict=True)):
            fixed = [d for d in range(fake.dim()) if fake.shape[d] == other.shape[d]]
            fits = (t.dtype, t.dim()) == (fake.dtype, fake.dim()) and all(t.shape[d] == fake.shape[d] for d in fixed)
            if fits and t.numel() and len(fixed) == t.dim():
                fits = all(t.stride(d) == fake.stride(d) for d in fixed if t.shape[d] > 1)
            if not fits:
                found, wanted = (f"{x.dtype}, shape {tuple(x.shape)} and strides {x.stride()}" for x in (fake, t))
                raise RuntimeError(f"result {position} of its fake has {found}, but that of its kernel {wanted}")

    def outcome(self, function: Callable[..., Any]) -> list[Any]:
        """The results, the arguments afterwards, and the gradients."""
        leaves = self.copies(keeps_grad=True)
        values = _mapped(Tensor.clone, leaves)
        results = _tensors(function(*values))
        terms = [t.abs().sum() for t in results if t.requires_grad]
        wanted = [t for t in _tensors(leaves) if t.requires_grad]
        grads = autograd.grad(terms, wanted, materialize_grads=True) if terms else ()
        return [results, _tensors(values), list(grads)]

    def test_aot_dispatch_dynamic(self) -> None:
        self.fake_results(2)
        state = random.get_rng_state()
        expected = self.outcome(self.call)
        random.set_rng_state(state)
        assert_close(self.outcome(compiler.compile(self.call)), expected, equal_nan=True, **self.tolerances)

    test_aot_dispatch_static = test_aot_dispatch_dynamic


_DEFAULT_TESTS = ("test_schema", "test_autograd_registration", "test_faketensor", "test_aot_dispatch_dynamic")


def opcheck(
    op: Any,
    args: Sequence[Any],
    kwargs: dict[str, Any] | None = None,
    *,
    test_utils: str | Sequence[str] = _DEFAULT_TESTS,
    raise_exception: bool = True,
    atol: float | None = None,
    rtol: float | None = None,
) -> dict[str, Any]:
    """Checks a custom op on one example, and returns "SUCCESS" or an exception for each test.

    The tests are that it writes and aliases only as its schema says, that it has a derivative if one is needed, that
    its fake agrees with its kernel, and that it gives the same results and gradients when compiled. Whether the
    derivative is right is for `torch.autograd.gradcheck` to say.
    """
    names = [test_utils] if isinstance(test_utils, str) else list(test_utils)
    if unknown := [name for name in names if not (name.startswith("test_") and hasattr(_Checks, name))]:
        raise ValueError(f"opcheck: there are no tests called {unknown}")
    if isinstance(op, str):
        raise ValueError("opcheck: expected an operator, not its name")
    operator = defined_operator(name_of(op))
    checks = _Checks(operator, operator.overload._schema.bind(args, kwargs or {}), {"atol": atol, "rtol": rtol})
    outcomes: dict[str, Any] = {}
    for name in names:
        try:
            getattr(checks, name)()
            outcomes[name] = "SUCCESS"
        except Exception as error:
            if raise_exception:
                raise OpCheckError(f"opcheck({operator.name}): {name} failed: {error}") from error
            outcomes[name] = error
    return outcomes
