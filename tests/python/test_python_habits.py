"""The meta device, tensor subclasses, and what libraries expect of Module."""

import copy
import io
import pickle
import threading

import pytest

import rushlight as torch
from rushlight import nn
from rushlight.testing import assert_close


def small_model():
    return nn.Sequential(nn.Embedding(5, 4), nn.LayerNorm(4), nn.Linear(4, 2))


# ---- The meta device


def test_meta_tensors_have_shapes_and_no_data():
    huge = torch.randn(10**6, 10**6, device="meta", requires_grad=True)
    result = (huge @ huge[:, :3]).relu().half()
    assert (result.shape, result.dtype, result.device) == ((10**6, 3), torch.float16, torch.device("meta"))
    assert repr(result[0]).startswith("tensor(..., device='meta', size=(3,), dtype=torch.float16, grad_fn=")
    result.sum().backward()
    assert huge.grad.is_meta and not huge.is_cpu and huge.data_ptr() == 0
    for read in (torch.Tensor.tolist, torch.Tensor.cpu, torch.Tensor.item, lambda t: torch.ones(1).copy_(t)):
        with pytest.raises(NotImplementedError, match="meta"):
            read(huge[0, :1].detach())


def test_moving_between_devices():
    real, meta = torch.ones(2, requires_grad=True), torch.ones(2, device="meta")
    assert real.to("cpu") is real.cpu() is real and meta.to("meta") is meta
    assert real.to(meta).is_meta and real.to("meta", torch.float64).requires_grad
    assert torch.zeros_like(meta, device="cpu").tolist() == meta.new_zeros(2, device="cpu").tolist() == [0, 0]
    made = [
        torch.ones_like(real, device="meta"),
        meta.new_ones(1),
        meta.new_tensor([1]),
        torch.as_tensor(1, None, "meta"),
    ]
    made += [copy.deepcopy(meta[1:]), pickle.loads(pickle.dumps(meta))]
    stream = io.BytesIO()
    torch.save([meta, real], stream)
    made += torch.load(io.BytesIO(stream.getvalue()), map_location="meta")
    assert all(t.is_meta for t in made)


def test_the_default_device():
    real, elsewhere = torch.arange(3.0), []
    with torch.device("meta"):
        assert torch.get_default_device().type == "meta" and torch.arange(3).is_meta and torch.tensor([1]).is_meta
        assert torch.ones(1, device="cpu").is_cpu and torch.zeros_like(real).is_cpu and real.var().item() == 1
        with torch.device("cpu"):
            assert torch.ones(1).is_cpu
        thread = threading.Thread(target=lambda: elsewhere.append(torch.ones(1).is_cpu))
        thread.start(), thread.join()
        assert elsewhere == [True] and torch.ones(1).is_meta
    torch.set_default_device("meta")
    made = torch.ones(1)
    torch.set_default_device(None)
    assert made.is_meta and torch.ones(1).is_cpu
    with pytest.raises(RuntimeError, match="CPU only"), torch.device("cuda"):
        pass


def test_a_model_built_on_meta():
    source, tokens = small_model(), torch.tensor([1, 2])
    state = torch.get_rng_state()
    with torch.device("meta"):
        assigned, emptied = small_model(), small_model()
    assert torch.equal(state, torch.get_rng_state()) and assigned(tokens.to("meta")).shape == (2, 2)
    with pytest.raises(NotImplementedError, match="to_empty"):
        assigned.cpu()
    with pytest.warns(UserWarning, match="assign=True"):
        assigned.load_state_dict(source.state_dict())
    assigned.load_state_dict(source.state_dict(), assign=True)
    emptied.to_empty(device="cpu").load_state_dict(source.state_dict())
    assert_close([assigned(tokens), emptied(tokens)], [source(tokens)] * 2)
    source.register_buffer("count", torch.tensor(1))
    assert source.to(torch.float64).count.dtype == torch.int64 and source.to("meta").count.is_meta


# ---- Subclasses


class Tagged(torch.Tensor):
    pass


@pytest.mark.parametrize(
    "code",
    "t+1 1-t p*t -t t@t t>0 t[0] p[t.long()] t.T t.data t.double() t.to(torch.int8) t.sum() t.clone() t.max(0).values "
    "torch.cat([p,t]) torch.add(p,other=t) t.split(1)[0] next(iter(t)) nn.functional.relu(t) nn.Linear(2,2)(t) "
    "t+p.numpy() copy.deepcopy(t) pickle.loads(pickle.dumps(t))".split(),
)
def test_results_keep_the_subclass(code):
    p = torch.eye(2)
    result, expected = (eval(code, globals(), {"t": t, "p": p}) for t in (p.as_subclass(Tagged), p))
    assert type(result) is Tagged and ("Linear" in code or result.tolist() == expected.tolist())


def test_a_subclass_keeps_its_history():
    leaf = torch.ones(3, requires_grad=True)
    doubled = leaf.as_subclass(Tagged) * 2
    doubled[:1].mul_(5)
    doubled.sum().backward()
    assert leaf.grad.tolist() == [10, 2, 2] and type(nn.Parameter(leaf) * 2) is torch.Tensor
    assert repr(torch.eye(2).as_subclass(Tagged)) == "Tagged([[1., 0.],\n        [0., 1.]])"
    assert (doubled == None) is False  # noqa: E711


def test_torch_function_sees_each_call_once():
    seen = []

    class Logged(torch.Tensor):
        @classmethod
        def __torch_function__(cls, func, types, args=(), kwargs=None):
            seen.append(func)
            return super().__torch_function__(func, types, args, kwargs)

    t = Logged([1.0, 2.0])
    t[0] = torch.mean(t * 2).float()
    assert seen == [torch.Tensor.mul, torch.mean, torch.Tensor.float, torch.Tensor.__setitem__]
    with torch._C.DisableTorchFunctionSubclass():
        assert type(t + 1) is torch.Tensor
    with pytest.raises(TypeError, match="Logged"):
        t + torch.ones(2).as_subclass(Tagged)


def test_a_class_that_is_no_tensor_can_take_over():
    class Symbol:
        @classmethod
        def __torch_function__(cls, func, types, args=(), kwargs=None):
            return func.__name__, kwargs

    assert torch.stack([Symbol()], dim=1) == ("stack", {"dim": 1}) and (torch.ones(1) + Symbol())[0] == "add"
    assert torch.overrides.has_torch_function([1, Symbol()]) and not torch.overrides.is_tensor_like(1)


# ---- Module


class Versioned(nn.Module):
    _version = 2

    def __init__(self):
        super().__init__()
        self.scale, self.scratch = nn.Parameter(torch.ones(1)), nn.Buffer(torch.ones(1), persistent=False)
        self.note = None

    def get_extra_state(self):
        return self.note

    def set_extra_state(self, state):
        self.note = state

    def _load_from_state_dict(self, state, prefix, metadata, *rest):
        if metadata.get("version", 1) < 2:
            state[prefix + "scale"] = state.pop(prefix + "gain")
        super()._load_from_state_dict(state, prefix, metadata, *rest)


def test_a_module_can_load_its_own_way():
    model = nn.Sequential(Versioned())
    assert list(model.state_dict()) == ["0.scale", "0._extra_state"] and len(list(model.buffers())) == 1
    model.load_state_dict(model.state_dict())
    model.load_state_dict({"0.gain": torch.tensor([3.0]), "0._extra_state": "old"})
    assert (model[0].scale.item(), model[0].note) == (3, "old")
    with pytest.raises(RuntimeError, match="Unexpected.*0.other"):
        model.load_state_dict({"0.gain": torch.tensor([4.0]), "0._extra_state": 1, "0.other": 1})
    assert model[0].scale.item() == 3


def test_state_dict_hooks():
    model, calls = nn.Linear(1, 1), []
    model.register_state_dict_pre_hook(lambda module, prefix, keep_vars: calls.append("pre"))
    model.register_state_dict_post_hook(lambda module, state, prefix, metadata: state.update(b=state.pop("bias")))
    model.register_load_state_dict_pre_hook(lambda module, state, *rest: state.update(bias=state["b"]))
    model.register_load_state_dict_post_hook(lambda module, keys: keys.unexpected_keys.remove("b"))
    state = model.state_dict()
    assert (list(state), calls, model.load_state_dict(state)) == (["weight", "b"], ["pre"], ([], []))
    assert [name for name, _ in model._named_members(lambda m: m._parameters.items(), "top")] == [
        "top.weight",
        "top.bias",
    ]


def test_hooks_that_are_global_old_or_always_called():
    model, seen = small_model(), []
    with nn.modules.module.register_module_forward_hook(lambda module, args, result: seen.append(type(module))):
        model(torch.tensor([1]))
    model(torch.tensor([1]))
    assert seen == [nn.Embedding, nn.LayerNorm, nn.Linear, nn.Sequential]
    model.set_submodule("1", nn.Tanh())
    model[1].register_backward_hook(lambda module, grad_input, grad_output: (grad_input[0] * 0,))
    model(torch.tensor([1])).sum().backward()
    assert not model[0].weight.grad.any() and model[2].weight.grad.any()
    model.register_forward_hook(lambda module, args, result: seen.append(result), always_call=True)
    with pytest.raises(IndexError):
        model(torch.tensor([9]))
    assert seen[-1] is None


def test_lazy_layers_become_ordinary_ones():
    def build():
        return nn.Sequential(
            nn.LazyConv1d(4, 2, groups=2), nn.LazyBatchNorm1d(), nn.Flatten(), nn.LazyLinear(3)
        ).double()

    model, x = build(), torch.ones(2, 6, 3, dtype=torch.float64).cumsum(0)
    optimizer, unused = torch.optim.SGD(model.parameters(), lr=1), copy.deepcopy(model)
    with pytest.raises(ValueError, match="no shape yet"):
        model[0].weight * 2
    model(x)[0].sum().backward()
    before = model[3].bias.detach().clone()
    optimizer.step()
    assert_close(model[3].bias, before - 1)
    assert [type(model[i]) for i in (0, 1, 3)] == [nn.Conv1d, nn.BatchNorm1d, nn.Linear] and model[3].in_features == 8
    assert type(model[1].running_mean) is torch.Tensor and not model[0]._forward_pre_hooks
    unused.load_state_dict(build().state_dict())
    unused.load_state_dict(model.state_dict())
    assert_close(unused(x), model(x))
    assert nn.LazyInstanceNorm1d()(x.float()).shape == nn.LazyConvTranspose1d(6, 1)(x.float()).shape


def test_versions_results_and_forked_generators():
    assert (2, 2) < torch.__version__ and "2.2.1" <= torch.__version__ < "2.14" and torch.__version__ >= "2.13.0"
    best = torch.ones(2).max(0)
    assert type(pickle.loads(pickle.dumps(best))) is torch.return_types.max is type(torch.max(torch.ones(2), 0))
    with torch.random.fork_rng():
        drawn = torch.rand(1)
    assert torch.rand(1) == drawn and torch.is_storage(drawn.untyped_storage())


HOGWILD = """
import torch, torch.multiprocessing as mp

def work(rank, model, private):
    model.bias.data[rank] = rank + 1
    private += 1
    assert rank < 2

if __name__ == "__main__":
    model, private = torch.nn.Linear(1, 3).share_memory(), torch.zeros(1)
    for method in "spawn", "fork":
        model.bias.data.zero_()
        mp.start_processes(work, (model, private), nprocs=2, start_method=method)
        print(model.bias.tolist(), private.item(), model.bias.is_shared(), private.is_shared())
    mp.start_processes(work, (model, private), nprocs=3, start_method="fork")
"""


def test_processes_can_share_a_model(run, tmp_path):
    (tmp_path / "hogwild.py").write_text(HOGWILD)
    output = run("rushlight", "hogwild.py", status=1)
    assert (
        output.startswith("[1.0, 2.0, 0.0] 2.0 True True\n[1.0, 2.0, 0.0] 4.0 True True\n")
        and "process 2 raised" in output
    )


def test_a_node_shows_an_empty_shape_as_python_s_one_empty_tuple():
    """A second one corrupts the interpreter's free lists when it dies."""
    node = torch.ones((), requires_grad=True).sum().grad_fn
    assert id(node._saved_self_sym_sizes) == id(tuple(range(0)))
