"""Seeded random programs, as source text, and everything that can be observed of a run of one."""

import copy
import random
import re

import numpy as np

import rushlight as torch

SHAPES = [(3, 4), (1, 5), (6, 1), (4, 4), (2, 3, 4), (70, 130), (130, 70), (2, 67, 65), (9000,), (3000, 3), ()]
SHAPES += [(1, 1), (2, 1, 4), (1, 3, 1), (3, 1, 1, 4), (2, 3, 1, 4), (1, 4, 5), (5, 17, 16)]

# Each gives an array the same shape again, in another layout.
LAYOUTS = [
    torch.tensor,
    torch.tensor,
    torch.from_numpy,
    lambda a: torch.tensor(a.T.copy()).permute(list(reversed(range(a.ndim)))),
    lambda a: torch.from_numpy(np.asarray(a, order="F")),
    lambda a: torch.tensor(np.pad(a, 1) if a.ndim else a)[(slice(1, -1),) * a.ndim],
    lambda a: torch.tensor(np.stack([a, a], -1))[..., 1],
    lambda a: torch.tensor(a[:1] if a.ndim else a).expand(a.shape),
]

COPIES = ["{a}.detach().clone()", "{a}.detach().t().clone().t() if {a}.ndim < 3 else {a}.detach().mT.contiguous().mT"]
COPIES += ["torch.stack([{a}.detach()] * 2, -1)[..., 1]"]

POINTWISE = [
    "{a} + {b}",
    "{a} * {b}",
    "{a} - {k} * {b}",
    "{a} / ({b}.abs() + 1)",
    "{a} * {k}",
    "{a}.tanh()",
    "{a}.sin() * {a}.sin()",
    "{a}.relu()",
    "{a} ** 2",
    "torch.maximum({a}, {b})",
    "torch.where({a} > 0.125, {a}, {b})",
    "({a} < 0.25) * {b}",
    "{a}.clamp(-0.5, 0.7)",
    "torch.nn.functional.gelu({a})",
    "{a}.clone()",
    "{a}.contiguous()",
    "{a}.detach()",
    "torch.zeros_like({a})",
    "torch.full_like({a}, {k})",
    "(({a} > 0.3).long() * 3 + 1).to({a}.dtype)",
    "{a}.flip(0)",
    "torch.cat([{a}, {b}], {d})",
    "torch.stack([{a}, {b} * 2], {d})",
    "torch.rand_like({a})",
    "torch.nn.functional.dropout({a}, 0.3)",
    "{a}[torch.arange(2) * 2]",
    "{a} * torch.tensor(np.full({a}.shape[-1:], {k}, np.float32))",
    "{a} + torch.from_numpy(np.arange({a}.numel(), dtype=np.float32)).view({a}.shape)",
    "{a} - torch.as_tensor(np.full((2, 3), {k}, np.float32).T)[1, 1]",
]
ROUNDING = [
    "{a}.half().to({a}.dtype)",
    "({a}.bfloat16() * 3).to({a}.dtype)",
    "({a} * 9).int().to({a}.dtype)",
    "(({a} > 0) & ~({b} > 0.5)) * {a}",
    "(({a} * 99).to(torch.int8) * ({b} * 99).to(torch.int8)).to({a}.dtype)",
    "({a}.half() * {b}.half() + 0.1).tanh().to({a}.dtype)",
]
VIEWS = [
    "{a}.transpose(0, -1)",
    "{a}[1:]",
    "{a}[:-1]",
    "{a}[..., ::2]",
    "{a}[..., :1]",
    "{a}[0]",
    "{a}.reshape(-1)",
    "{a}.reshape(2, -1)",
    "{a}.unsqueeze({d})",
    "{a}[:1].expand_as({a})",
    "{a}.data",
    "{a}[:, -1:]",
    "{a}[None]",
    "{a}.movedim(0, -1)",
    "{a}.unsqueeze({d}).expand(*[[2, *{a}.shape], [*{a}.shape, 2]][{d}])",
    "{a}[{i}]",
    "{a}[..., {i}]",
]
SUMS = [
    "{a}.mean({d})",
    "{a}.sum({d}, keepdim=True) / 50",
    "({a} * {b}).mean()",
    "({a} * {k}).amax({d})",
    "{a}.softmax({d})",
    "{a} @ {b}.transpose(-1, -2) / 50",
    "({a}.transpose(-1, -2) @ {b} / 50).tanh()",
    "({a} @ {b}.transpose(-1, -2) + {a}[..., :1]).relu() / 50",
    "{a}[..., :1] @ {b}[..., :1, :]",
    "{a}[:, -1:] @ {b}.transpose(-1, -2)[None] / 50",
    "{a}[..., -1:, :] @ {b}[:1].transpose(-1, -2) / 50",
    "{a}[:1] @ {b}.transpose(-1, -2)[..., :1] / 50",
    "({a}[:, None] @ {b}.transpose(-1, -2)[None] / 50).tanh()",
    "torch.nn.functional.linear({a}, {b}.flatten(0, -2)[:3], {b}.flatten()[:1]) / 50",
    "torch.nn.functional.scaled_dot_product_attention({a}[..., -1:, :], {b}[:1], {b}[:1])",
    "torch.autograd.grad({a}.sin().sum(), x0, create_graph=True)[0] / 50",
]
WRITES = [
    "{a}.add_({b})",
    "{a}.mul_({k})",
    "{a}.copy_({b})",
    "{a}.zero_()",
    "{a}.tanh_()",
    "{a}[0] = {k}",
    "{a}[1:] = {a}[:-1] * 0.5",
    "{a}.masked_fill_({b} > 0.2, {k})",
    "{a}.uniform_()",
    "{a}[{i}] = {k}",
    "{a}[{i}] += {b}[0]",
    "{a}[..., {i}].mul_({k})",
]
PYTHON = [
    "torch._dynamo.graph_break()",
    "{a}.tolist()",
    "{a}.detach().numpy()",
    "{a}.register_hook(lambda g: g if g is None else g * 2)",
    "{a}.retain_grad()",
    "{a}.sin().mean().backward(retain_graph=True)",
]
INDICES = ["torch.tensor(0)", "torch.tensor(-1)", "-(x1.flatten()[0] > 0).long()"]
MODES = ["torch.no_grad()", "torch.enable_grad()", "torch.set_grad_enabled(False)"]


class Program:
    """`exact` programs have no sums, so every way of running them gives the same bits. `pure` ones can be exported.
    `emittable` ones also take no gradients, and write no input."""

    def __init__(self, seed, pure=False, emittable=False):
        rng = random.Random(seed)
        self.seed, self.exact = seed, rng.random() < 0.35
        self.shape = rng.choice(SHAPES)
        self.layouts = [torch.tensor if emittable else rng.choice(LAYOUTS) for _ in range(3)]
        kinds = [POINTWISE] * 5 + [VIEWS, VIEWS, WRITES, WRITES] + ([ROUNDING] if self.exact else [SUMS] * 3)
        kinds += [] if pure else [PYTHON]
        scope = {"torch": torch, "np": np, **{f"x{i}": x for i, x in enumerate(self.inputs())}}
        names, lines = ["x0", "x1", "x2"], []
        if emittable:
            lines = [f"{name} = {rng.choice(COPIES).format(a=name)}" for name in names]
            exec("\n".join(lines), scope)
        for _ in range(rng.choice([8, 20, 40, 100])):
            kind = rng.choice(kinds)
            a, b = (rng.choice(names[-4:] if rng.random() < 0.7 else names) for _ in range(2))
            k, d, i = rng.choice([0.5, -1.5, 2, 0.0]), rng.choice([0, -1]), rng.choice(INDICES)
            line = rng.choice(kind).format(a=a, b=b, k=k, d=d, i=i)
            name = None if kind in (WRITES, PYTHON) else f"x{len(names)}"
            line = f"{name} = {line}" if name else line
            line = f"with {rng.choice(MODES)}: {line}" if rng.random() < 0.1 else line
            picks_in_place = kind is WRITES and "[" in line and 0 in scope[a].stride()  # which static code refuses
            if emittable and re.search(r"autograd|= x\d+\[(\.\.\., )?(torch.tensor|-\()|\)\]\.", line):
                continue
            if (pure and (".data" in line or picks_in_place)) or not self._takes(line, scope, a, b):
                continue
            lines.append(line)
            names += [name] * bool(name)
        kept = [name for name in names[3:-1] if rng.random() < 0.2] + names[-1:]
        self._define("\n    ".join(["def program(x0, x1, x2):", *lines, f"return {', '.join(kept)},"]))

    def cut_short(self, share):
        """A program that starts like this one."""
        lines = self.source.splitlines()[:-1]
        lines = lines[: max(2, int(share * len(lines)))]
        last = re.findall(r"\b(x\d+) = ", "x2 = " + "\n".join(lines))[-1]
        other = copy.copy(self)
        other._define("\n".join([*lines, f"    return {last} * 3,"]))
        return other

    def _define(self, source):
        exec(source, scope := {"torch": torch, "np": np})
        self.source, self.function = source, scope["program"]

    @staticmethod
    def _takes(line, scope, a, b):
        try:
            if np.prod(np.broadcast_shapes(scope[a].shape, scope[b].shape)) > 30000:
                return False
            if "@" in line and max([*scope[a].shape, *scope[b].shape, 0]) > 200:
                return False
            exec(line, scope)
        except (RuntimeError, IndexError, ValueError):
            return False
        return True

    def inputs(self, turn=0):
        rng = np.random.default_rng([self.seed, turn])
        dtype = np.float32 if self.exact else np.float64
        x0, x1, x2 = (lay_out(np.array(rng.uniform(-1, 1, self.shape), dtype)) for lay_out in self.layouts)
        return x0.detach().requires_grad_(), x1, x2

    def observe(self, function, turn=0, versions=True):
        """Facts that must be equal, values, and gradients, which may come from sums."""
        torch.manual_seed(turn)
        inputs = self.inputs(turn)
        tensors = [*inputs, *function(*inputs)]
        facts = [(t.shape, t.stride(), t.dtype, t.requires_grad, t._version if versions else None) for t in tensors]
        values = [np.array(t.tolist()) for t in tensors]
        try:
            sum(t.sin().sum() for t in tensors if t.requires_grad).backward()
        except RuntimeError as error:
            facts.append(str(error).partition(": it is at version")[0])
        grads = [np.array(t.grad.tolist()) for t in tensors if t.grad is not None]
        storages = [t.untyped_storage().data_ptr() for t in tensors]
        facts += [[storages.index(s) for s in storages], len(grads), torch.rand(1).item()]
        return facts, values, grads

    def check(self, function, turn=0, versions=True):
        facts, values, grads = self.observe(function, turn, versions)
        expected = self.observe(self.function, turn, versions)
        assert facts == expected[0], self.source
        for actual, wanted in zip(values, expected[1], strict=True):
            if self.exact:
                assert actual.tobytes() == wanted.tobytes(), self.source
            np.testing.assert_allclose(actual, wanted, rtol=1e-9, atol=1e-9, err_msg=self.source)
        for actual, wanted in zip(grads, expected[2], strict=True):
            bound = (1e-4 if self.exact else 1e-9) * max(1, np.abs(wanted).max(initial=0))
            np.testing.assert_allclose(actual, wanted, rtol=0, atol=bound, err_msg=self.source)
