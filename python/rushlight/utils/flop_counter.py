"""Counting the floating-point operations of matrix products and convolutions, by operator and by module."""

from __future__ import annotations

import functools
import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

from .._aten.dispatch import map_tensors
from .._aten.overloads import aten
from .._ops import OpOverloadPacket
from ._python_dispatch import TorchDispatchMode
from ._pytree import tree_leaves
from .module_tracker import ModuleTracker

__all__ = ["FlopCounterMode", "register_flop_formula"]

_Formula = Callable[..., int]
_Shape = Sequence[int]
flop_registry: dict[Any, _Formula] = {}  # by packet; each takes the call's arguments, and its result as out_val


def shape_wrapper(formula: _Formula) -> _Formula:
    """Gives the formula shapes in the place of tensors, and the result's as `out_shape`."""

    @functools.wraps(formula)
    def of_tensors(*args: Any, out_val: Any = None, **kwargs: Any) -> int:
        args, kwargs, out_shape = map_tensors(lambda t: t.shape, (args, kwargs, out_val))
        return formula(*args, out_shape=out_shape, **kwargs)

    return of_tensors


def register_flop_formula(targets: Any, get_raw: bool = False) -> Callable[[_Formula], _Formula]:
    """A decorator for the count of one packet of overloads, or of several. With `get_raw` it is given tensors."""

    def register(formula: _Formula) -> _Formula:
        formula = formula if get_raw else shape_wrapper(formula)
        for target in tree_leaves(targets):
            if not isinstance(target, OpOverloadPacket):
                raise ValueError(f"register_flop_formula: expected a packet such as torch.ops.aten.mm, not {target!r}")
            if target in flop_registry:
                raise RuntimeError(f"register_flop_formula: {target} already has a formula")
            flop_registry[target] = formula
        return formula

    return register


@register_flop_formula([aten.mm, aten.bmm])
def _product(a: _Shape, b: _Shape, **rest: Any) -> int:
    return 2 * math.prod(a) * b[-1]


@register_flop_formula([aten.addmm, aten.baddbmm])
def _added_product(start: _Shape, a: _Shape, b: _Shape, **rest: Any) -> int:
    return 2 * math.prod(a) * b[-1]


def conv_flop_count(x_shape: _Shape, w_shape: _Shape, out_shape: _Shape, transposed: bool = False) -> int:
    """Each weight is used once for each pixel of the image on the convolution's narrow side."""
    return 2 * x_shape[0] * math.prod((x_shape if transposed else out_shape)[2:]) * math.prod(w_shape)


@register_flop_formula(aten.convolution)
def _convolution(x: _Shape, w: _Shape, *options: Any, out_shape: _Shape, **rest: Any) -> int:
    return conv_flop_count(x, w, out_shape, transposed=options[4])


@register_flop_formula(aten.convolution_backward)
def _convolution_backward(grad: _Shape, x: _Shape, w: _Shape, *options: Any, **rest: Any) -> int:
    transposed, groups, wanted = options[4], options[6], options[7]
    return conv_flop_count(x, w, grad, transposed) * (wanted[0] + wanted[1] * groups)  # as PyTorch counts the weight's


def _scaled(count: int, power: int) -> str:
    return f"{count / 1000**power:.3f}{('', 'K', 'M', 'B', 'T')[power]}"


class _CountingMode(TorchDispatchMode):
    def __init__(self, counter: FlopCounterMode) -> None:
        self.counter = counter

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **kwargs or {})
        return self.counter._count_flops(func.overloadpacket, result, args, kwargs or {})


class FlopCounterMode:
    """Counts within its block, and prints a table at the end if `display`. `depth` limits the modules in the table.

    `custom_mapping` gives more formulas, by packet. `mods` is not needed: every module that runs is counted.
    """

    def __init__(
        self, mods: Any = None, depth: int = 2, display: bool = True, custom_mapping: dict[Any, Any] | None = None
    ) -> None:
        custom = {
            op: f if getattr(f, "_get_raw", False) else shape_wrapper(f) for op, f in (custom_mapping or {}).items()
        }
        self.flop_registry = flop_registry | custom
        self.flop_counts: dict[str, dict[Any, int]] = defaultdict(lambda: defaultdict(int))
        self.depth = depth
        self.display = display
        self.mod_tracker = ModuleTracker()
        self.mode = _CountingMode(self)

    def get_total_flops(self) -> int:
        """Over all modules and operators."""
        return sum(self.flop_counts["Global"].values())

    def get_flop_counts(self) -> dict[str, dict[Any, int]]:
        """By the module's name, with "Global" for all, and then by operator."""
        return {name: dict(counts) for name, counts in self.flop_counts.items()}

    def get_table(self, depth: int | None = None) -> str:
        """Each module down to that depth, with its operators under it."""
        depth = self.depth if depth is None else depth
        total = self.get_total_flops()
        power = min(max((len(str(total)) - 2) // 3, 0), 4)
        names = sorted(name for name in self.flop_counts if name != "Global" and name.count(".") < depth)
        has_root = any(sum(self.flop_counts[name].values()) == total for name in names)
        rows = [("Module", "FLOP", "% Total")]
        for name in names if has_root else ["Global", *names]:
            indent = " " * (0 if name == "Global" else name.count(".") + (not has_root))
            counts = self.flop_counts[name]
            lines = [(name, sum(counts.values())), *((f" - {op}", count) for op, count in counts.items())]
            rows += [(indent + text, _scaled(n, power), f"{n / (total or 1):.2%}") for text, n in lines]
        widths = [max(len(cell) for cell in column) for column in zip(*rows, strict=True)]
        rows.insert(1, ("-" * widths[0], "-" * widths[1], "-" * widths[2]))
        return "\n".join(f"{name:<{widths[0]}}  {n:>{widths[1]}}  {share:>{widths[2]}}" for name, n, share in rows)

    def _count_flops(self, packet: Any, out: Any, args: Any, kwargs: Any) -> Any:
        if formula := self.flop_registry.get(packet):
            count = formula(*args, **kwargs, out_val=out)
            for name in self.mod_tracker.parents:
                self.flop_counts[name][packet] += count
        return out

    def __enter__(self) -> FlopCounterMode:
        self.flop_counts.clear()
        self.mod_tracker.__enter__()
        self.mode.__enter__()
        return self

    def __exit__(self, *exception: object) -> None:
        self.mode.__exit__(*exception)
        self.mod_tracker.__exit__(*exception)
        if self.display:
            print(self.get_table())
