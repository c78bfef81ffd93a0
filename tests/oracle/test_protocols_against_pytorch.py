"""A subclass that overrides a method sees the calls that PyTorch would make to it, and no others."""

import copy
import inspect
import pickle
import warnings
from collections import OrderedDict

import pytest
from test_distributions_against_pytorch import CASES as DISTRIBUTIONS

import rushlight

torch = pytest.importorskip("torch")

SPECIAL = """getattr setattr delattr getitem setitem delitem iter len contains iadd call getstate setstate""".split()
# What subclasses are known to override, besides the public names.
PRIVATE = """_apply _call_impl _get_name _load_from_state_dict _named_members _save_to_state_dict _validate_sample _call
    _inverse _inv_call _extended_shape _get_checked_instance _get_closed_form_lr _initial_step _new""".split()


def is_overridable(name):
    if name.endswith("_extra_state"):  # overriding these is what turns them on
        return False
    return not name.startswith("_") or name in PRIVATE or name.strip("_") in SPECIAL and name.endswith("__")


def watched(base, model, calls):
    """A subclass of `base` that notes each call of a method that PyTorch's class, the model, has too."""

    def noting(name, function):
        return lambda self, *args, **kwargs: (calls.add(name), function(self, *args, **kwargs))[1]

    members = {}
    for name in filter(is_overridable, dir(model)):
        theirs, ours = inspect.getattr_static(model, name, None), inspect.getattr_static(base, name, None)
        if isinstance(theirs, property) and isinstance(ours, property):
            members[name] = type(ours)(noting(name, ours.fget)).setter(ours.fset)
        elif inspect.isfunction(theirs) and callable(ours) and not isinstance(ours, staticmethod):
            members[name] = noting(name, ours)
    return type(base.__name__, (base,), members)


def calls_of(t, path, arguments, action):
    calls, scope = set(), {"t": t, "nn": t.nn, "copy": copy, "pickle": pickle, "OrderedDict": OrderedDict}
    scope |= vars(t.distributions) | {"constraints": t.distributions.constraints}
    scope |= {"x": t.ones(2, 3) / 3, "a": t.ones(2, 3), "b": t.ones(2, 3), "p": t.ones(2, 3) / 2}
    scope |= {"m": t.eye(3).expand(2, 3, 3), "P": lambda: t.nn.Parameter(t.ones(3)), "L": lambda: t.nn.Linear(3, 3)}
    model = eval(path, {"t": torch, "nn": torch.nn, **vars(torch.distributions)})
    scope["kind"] = watched(eval(path, scope), model, calls)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        exec(f"o = kind({arguments})", scope)
        if action:
            calls.clear()
            exec(action, scope)
    return calls


MODULE = """o(x)|o.w = P()|o.weight = P()|o.bias = None|o.c = L()|o.c = L(); o.c = None|o.k = nn.Buffer(x)|o.n = 3
o.register_buffer('k', x); o.k = a|del o.bias|o.register_module('c', L())|o.register_parameter('w', P())|o.weight
o.c = L(); o.set_submodule('c', L())|o.get_parameter('weight')|o.register_buffer('k', x); o.get_buffer('k')
o.get_submodule('')|list(o.parameters())|list(o.buffers())|list(o.children())|list(o.modules())|o.apply(id)|o.train()
o.eval()|o.requires_grad_()|o.zero_grad()|o.state_dict()|o.load_state_dict(L().state_dict())|o.double()|o.cpu()|repr(o)
o.load_state_dict(L().state_dict(), assign=True)|o.to(t.float64)|o.share_memory()|o.to_empty(device='cpu')|o.half()
o.type(t.float64)|copy.deepcopy(o)|o.register_forward_hook(lambda *a: None); o(x)|nn.Sequential(o).state_dict()
nn.Sequential(o).train()|nn.Sequential(o).double()|list(nn.Sequential(o).parameters())|nn.Sequential(o).apply(id)
nn.Sequential(o).load_state_dict(nn.Sequential(L()).state_dict())"""
LIST = """o[0]|o[:1]|o[0] = {0}|del o[0]|o.append({0})|o.extend([{0}])|o += [{0}]|list(o)|len(o)|repr(o)
o.insert(0, {0})|o.pop(0)|o + o|o * 2|o(x)"""
DICT = """o['a']|o['c'] = {0}|del o['a']|o.pop('a')|o.clear()|o.update({{'c': {0}}})|list(o.keys())|list(o.values())
'a' in o|list(o.items())|list(o)|len(o)|repr(o)|o.get('a')|o.setdefault('c', {0})|o.popitem()|o.copy()
list(reversed(o))"""
OPTIMIZER = """o.step()|o.zero_grad()|o.state_dict()|o.load_state_dict(o.state_dict())|copy.deepcopy(o)
o.add_param_group({'params': P()})|t.optim.lr_scheduler.StepLR(o, 1).step()"""
SCHEDULER = "o.step()|o.step(3)|o.state_dict()|o.get_last_lr()"
DISTRIBUTION = """o.sample()|o.rsample()|o.log_prob(o.sample())|o.sample_n(2)|o.perplexity()|o.stddev|o.variance|o.mean
o.expand((4, *o.batch_shape))|o.cdf(o.sample())|o.entropy()|o.enumerate_support()"""
TRANSFORM = """o(x)|o.inv(x)|o.inv.inv(x)|o.inv.log_abs_det_jacobian(x, x)|o.with_cache()(x)|o.event_dim|o.inv.sign
d = TransformedDistribution(Normal(x, 1), o); d.log_prob(d.sample())|ComposeTransform([o, o]).inv(x)"""
SUBJECTS = [
    ("nn.Linear", "3, 3", MODULE),
    ("nn.Sequential", "L(), L()", LIST.format("L()")),
    ("nn.Sequential", "OrderedDict(a=L())", ""),
    ("nn.ModuleList", "[L(), L()]", LIST.format("L()")),
    ("nn.ModuleList", "", ""),
    ("nn.ParameterList", "[P(), P()]", LIST.format("P()")),
    ("nn.ParameterList", "", ""),
    ("nn.ModuleDict", "{'a': L()}", DICT.format("L()")),
    ("nn.ModuleDict", "", ""),
    ("nn.ParameterDict", "{'a': P()}", DICT.format("P()")),
    ("nn.ParameterDict", "", ""),
    *((f"t.optim.{name}", "[P()]", OPTIMIZER) for name in ("SGD", "Adam", "Adagrad")),
    ("t.optim.lr_scheduler.StepLR", "t.optim.SGD([P()]), 2", SCHEDULER),
    ("t.optim.lr_scheduler.CyclicLR", "t.optim.SGD([P()]), 0.1, 1", SCHEDULER),
    *((*case[:-1].split("(", 1), DISTRIBUTION) for case in DISTRIBUTIONS),
    ("ExpTransform", "", TRANSFORM),
    ("AffineTransform", "1.0, 2.0", TRANSFORM),
    ("ComposeTransform", "[ExpTransform()]", TRANSFORM),
]
# These only answer a question, so it changes nothing where we ask more often, or less.
QUESTIONS = {"__len__", "batch_shape", "event_shape", "_extended_shape", "param_shape", "extra_repr", "__getstate__"}
# It is harmless to read these where PyTorch does not.
READS = {"__getattr__", "__iter__", "mean", "variance", "scale", "probs", "domain", "codomain"}


@pytest.mark.parametrize("path, arguments, actions", SUBJECTS, ids=[f"{s[0]}({s[1]})" for s in SUBJECTS])
def test_overrides_are_called(path, arguments, actions):
    differences = []
    for action in {"", *actions.replace("\n", "|").split("|")}:
        try:
            expected = calls_of(torch, path, arguments, action)
        except (AttributeError, KeyError, RuntimeError, TypeError, ValueError):
            continue
        found = calls_of(rushlight, path, arguments, action)
        is_probe = "=" in action or "zero_grad" in action  # PyTorch asks __getattr__ only whether a name is taken
        if lacking := sorted(expected - found - QUESTIONS - ({"__getattr__"} if is_probe else set())):
            differences.append(f"{action or 'init'} does not call {lacking}")
        if extra := sorted(found - expected - QUESTIONS - READS):
            differences.append(f"{action or 'init'} also calls {extra}")
    assert not differences, "\n".join(sorted(differences))
