"""The table of stand-ins: each row imports and behaves as its kind says, and --check and the manual report it."""

import importlib
import pickle
import re
import shutil
import sys

import pytest

import rushlight as torch
from rushlight import _lacking, _stand_ins
from rushlight._stand_ins import kinds


def load(owner):
    if owner.startswith("torch.ops."):
        return getattr(torch.ops, owner.removeprefix("torch.ops."))
    return torch.Tensor if owner == "torch.Tensor" else importlib.import_module(owner.replace("torch", "rushlight", 1))


def entries(*wanted):
    return [
        pytest.param(owner, name, row.kind, id=f"{owner}.{name}")
        for row in _stand_ins.TABLE
        for owner in row.owners
        for name in row.names
        if not wanted or type(row.kind) in wanted
    ]


TESTED_KINDS = set()


def for_each(*wanted):
    TESTED_KINDS.update(wanted)
    return pytest.mark.parametrize("owner, name, kind", entries(*wanted))


def member(owner, name):
    return getattr(torch.ones(1) if owner == "torch.Tensor" else load(owner), name)


# ---- Each kind


@for_each(kinds.FailingFunction, kinds.FailingClass)
def test_use_raises(owner, name, kind):
    with pytest.raises(kind.error, match=f"^{name}: {re.escape(kind.reason)}"):
        member(owner, name)(torch.ones(1), option=1)


@for_each(kinds.FailingClass)
def test_a_class_can_be_derived_from_and_has_no_instances(owner, name, kind):
    class Derived(member(owner, name)):
        def __init__(self):
            pass

    assert not isinstance(torch.ones(1), member(owner, name))
    with pytest.raises(kind.error, match=name):
        Derived()


@pytest.mark.parametrize("name", [name for name in _lacking.NAMES if not _stand_ins.find("torch.Tensor", name)])
def test_a_missing_member_is_absent(name):
    for holder in torch.Tensor, torch.nn.Parameter, torch.ones(1):
        assert name not in dir(holder)
        with pytest.raises(AttributeError, match=f"^Rushlight has no Tensor.{name}$"):
            getattr(holder, name)


@for_each(kinds.NamedDtype)
def test_no_tensor_has_a_named_dtype(owner, name, kind):
    with pytest.raises(TypeError, match=f"no tensors of torch.{name}"):
        torch.ones(1, dtype=member(owner, name))


@for_each(kinds.Constant, kinds.Setting)
def test_a_value_can_be_read(owner, name, kind):
    assert member(owner, name) == kind.value


@for_each(kinds.Returns)
def test_a_question_gets_its_answer(owner, name, kind):
    assert member(owner, name)() == member(owner, name)(0, device=None) == kind.value


@for_each(kinds.ReturnsArgument)
def test_the_argument_comes_back(owner, name, kind):
    t = torch.ones(1)
    function = getattr(load(owner), name)
    assert function(t, 0) is function(fn=t) is t
    with pytest.raises(TypeError, match=name):
        function()


@for_each(kinds.Switch)
def test_a_switch_is_remembered(owner, name, kind):
    write, read = (member(owner, each) for each in _stand_ins.find(owner, name).names)
    before = read()
    write(not before)
    flipped = read()
    write(enabled=before)
    assert (flipped, read()) == (not before, before)


@for_each(kinds.EmptyClass)
def test_an_empty_class_has_instances(owner, name, kind):
    assert isinstance(member(owner, name)(0, dim=1), member(owner, name))


@for_each(kinds.EmptyBlock)
def test_an_empty_block_hides_nothing(owner, name, kind):
    with pytest.raises(ZeroDivisionError), member(owner, name)(None):
        divmod(1, 0)
    assert member(owner, name)(None)(divmod)(7, 2) == (3, 1)


@for_each(kinds.NeverRaised)
def test_an_exception_can_be_named(owner, name, kind):
    with pytest.raises(kind.base, match="why"):
        raise member(owner, name)("why")


@for_each(kinds.Choices)
def test_choices_can_be_named(owner, name, kind):
    assert [choice.name for choice in member(owner, name)] == kind.members


def raises_for_a_gpu(function, *arguments):
    with pytest.raises(RuntimeError, match="CPU only"):
        function(*arguments)
    return True


WRITTEN = {
    "torch.cuda.set_device": lambda f: f(-1) is None and raises_for_a_gpu(f, 0),
    "torch.cuda.device": lambda f: f(None)(abs)(-1) == 1 and raises_for_a_gpu(f, "cuda:0"),
    "torch.cuda.set_rng_state_all": lambda f: f([]) is None and raises_for_a_gpu(f, [torch.ones(1)]),
    "torch.backends.cudnn.flags": lambda f: f(benchmark=True)(lambda: torch.backends.cudnn.benchmark)(),
    "torch._C.DispatchKey": lambda keys: keys.AutocastCPU != keys.AutocastCUDA,
    "torch._C.DispatchKeySet": lambda f: f("a") | f("b") == {"a", "b"},
    "torch.onnx.symbolic_helper.parse_args": lambda f: f("v", "i")(abs) is abs,
}


@for_each(kinds.Written)
def test_one_with_code_of_its_own(owner, name, kind):
    assert WRITTEN[f"{owner}.{name}"](member(owner, name))


def test_each_kind_in_use_is_tested():
    assert {type(row.kind) for row in _stand_ins.TABLE if row.names} <= TESTED_KINDS


# ---- The table as a whole


def test_no_name_has_two_rows():
    names = [entry.id for entry in entries()]
    assert sorted(names) == sorted(set(names))


def test_every_module_imports_under_either_name(run):
    code = """if True:
        import importlib, sys
        for name in sys.argv[1:]:
            module = importlib.import_module(name)
            assert module is sys.modules["rushlight" + name[5:]] is eval(name, {"torch": sys.modules["torch"]})
        print(len(sys.argv) - 1)
    """
    modules = sorted(filter(_stand_ins.is_module, _stand_ins.ROWS), reverse=True)  # children before their parents
    assert run("rushlight", "-c", code, *modules) == f"{len(modules)}\n"


def test_no_row_outlives_its_implementation():
    for owner, name, kind in (entry.values for entry in entries()):
        if not isinstance(kind, kinds.Setting):
            found = getattr(load(owner), name)
            found = found.default._implementation if owner.startswith("torch.ops.") else found
            assert found is _stand_ins.find(owner, name).objects()[name], f"{owner}.{name}"


def test_no_member_of_tensor_is_defined_twice(run):
    code = """if True:
        import importlib.util, sys
        sys.modules["rushlight"] = importlib.util.module_from_spec(importlib.util.find_spec("rushlight"))
        from rushlight._C import Tensor
        in_c = set(vars(Tensor))
        from rushlight._lacking import NAMES
        from rushlight._tensor_members import _Members, _NoMembers
        in_python = set(vars(_Members)) - set(vars(_NoMembers))
        print(in_c & in_python, (in_c | in_python) & set(NAMES))
    """
    assert run(sys.executable, "-c", code) == "set() set()\n"


@pytest.mark.parametrize(
    "use, result",
    [
        ("t.is_cuda", "False"),
        ("t.pin_memory() is t", "True"),
        ("torch.Tensor.get_device(t)", "-1"),
        ("torch.qint8", "torch.qint8"),
        ("torch._C._get_tracing_state()", "None"),
        ("'Event' in dir(torch)", "True"),
        ("__import__('rushlight.jit').jit.is_tracing()", "False"),
    ],
)
def test_the_table_loads_on_first_use(run, use, result):
    code = f"import sys, rushlight as torch; t = torch.ones(1); print('rushlight._stand_ins' in sys.modules, {use})"
    assert run(sys.executable, "-c", code) == f"False {result}\n"


def test_a_member_can_be_mocked_before_the_table_loads(run):
    code = """if True:
        import rushlight as torch, unittest.mock
        with unittest.mock.patch.object(torch.Tensor, "is_cuda", True):
            import rushlight.cuda
            print(torch.ones(1).is_cuda)
        print(torch.ones(1).is_cuda)
    """
    assert run(sys.executable, "-c", code) == "True\nFalse\n"


def test_functions_and_classes_pickle_by_name():
    present = (entry.values for entry in entries() if not isinstance(entry.values[2], kinds.Constant))
    values = [getattr(load(owner), name) for owner, name, _ in present]
    assert all(loaded is value for loaded, value in zip(pickle.loads(pickle.dumps(values)), values, strict=True))


def test_a_stand_in_module_lacks_other_names():
    with pytest.raises(AttributeError, match="Rushlight has no torch.distributed.fsdp.absent"):
        torch.distributed.fsdp.absent  # noqa: B018
    with pytest.raises(ModuleNotFoundError):
        importlib.import_module("rushlight.xpu.absent")
    assert "xpu" in dir(torch) and torch.Event is torch.cuda.Event


def test_a_subclass_may_define_a_missing_member():
    class Named(torch.Tensor):
        name = "mine"

    assert Named().name == "mine" and "name" in dir(Named) and "name" in dir(Named())
    assert torch.Tensor.__mro__ == (torch.Tensor, object)


def test_one_line_adds_a_module(run, root, tmp_path):
    package = shutil.copytree(root / "python/rushlight", tmp_path / "rushlight", ignore=lambda *_: ["__pycache__"])
    (package / "far").mkdir()  # as an earlier version's caches might leave behind
    table = package / "_stand_ins/table.py"
    row = 'Row("torch.far.away torch.hub.inner", "call", FailingFunction(NO_GPU)),'
    table.write_text(table.read_text().replace("TABLE = (", "TABLE = (" + row))
    (tmp_path / "app.py").write_text("import torch.hub.inner\nfrom torch.far.away import call\ncall()")
    assert "RuntimeError: call: there is no GPU" in run("rushlight", "app.py", status=1)
    assert "app.py:2: torch.far.away.call is a stand-in: it raises" in run("rushlight", "--check", "app.py")


# ---- Reports

PROGRAM = """\
import torch, torch.distributed.fsdp
from torch.jit import CompilationUnit
torch.backends.cudnn.benchmark = torch.cuda.is_available()
torch.backends.cudnn.mine = torch.ones(1).cuda(), torch.cuda.amp.autocast, torch.jit.script
"""


def test_check_reports_a_stand_in_as_one(run, tmp_path):
    (tmp_path / "a.py").write_text(PROGRAM)
    assert run("rushlight", "--check", "a.py").splitlines() == [
        "a.py:1: torch.distributed.fsdp is a stand-in: it is a module with nothing but stand-ins",
        "a.py:2: torch.jit.CompilationUnit is a stand-in: it raises, because Rushlight has no TorchScript; scripted "
        "code runs as Python",
        "a.py:3: torch.backends.cudnn.benchmark is a stand-in: it can be set, to no effect",
        "a.py:3: torch.cuda.is_available is a stand-in: it always returns False",
        "a.py:4: Tensor.cuda is a stand-in, if this is a tensor: it raises, because there is no GPU to use: Rushlight "
        "runs on the CPU only",
        "missing names: 0; stand-ins: 5; files checked: 1",
    ]


def test_check_and_the_manual_know_every_row(run, root, tmp_path):
    listed = [entry.values for entry in entries()]
    (tmp_path / "a.py").write_text("\n".join(["import torch", *(f"{owner}.{name}" for owner, name, _ in listed)]))
    report = run("rushlight", "--check", "a.py").splitlines()[:-1]
    manual = (root / "docs/names.md").read_text(encoding="utf-8")
    for line, (owner, name, kind) in zip(report, listed, strict=True):
        assert line.endswith(f"{owner}.{name} is a stand-in: it {kind.effect}")
        assert re.search(rf"^\| `{owner}` \|.*`{name}`.*\| {re.escape(kind.effect)} \|$", manual, re.MULTILINE)
