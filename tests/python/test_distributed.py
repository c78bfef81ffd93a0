"""Jobs under mpiexec. The programs in ranks/ make their own assertions."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import rushlight as torch
from rushlight import distributed as dist

RANKS = Path(__file__).parent / "ranks"
RUSHLIGHT = sys.executable, "-m", "rushlight"
TEXT = "The quick brown fox jumps over the lazy dog.\n" * 30


@pytest.fixture
def job(tmp_path):
    """Returns the exit status and the output of `mpiexec -n ranks python -m rushlight ...`, which must not hang."""
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"], "/usr/sbin"])
    environment = {name: value for name, value in os.environ.items() if name != "OMP_NUM_THREADS"} | {"PATH": path}

    def job(ranks, *arguments, start=None):
        command = [*(start or ["mpiexec", "-n", ranks]), *RUSHLIGHT, *arguments]
        options = dict(cwd=tmp_path, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        with subprocess.Popen(list(map(str, command)), stdin=subprocess.DEVNULL, **options) as process:
            try:
                output = process.communicate(timeout=90)[0]
            finally:
                process.terminate()
        return process.returncode, output

    return job


def test_outside_a_job():
    assert not dist.is_available() and not dist.is_initialized()
    for call in dist.get_rank, dist.destroy_process_group, lambda: dist.init_process_group("nccl"):
        with pytest.raises(ValueError):
            call()
    layer, x = torch.nn.Linear(2, 2), torch.ones(2)
    with pytest.raises(ValueError, match="init_process_group"):
        torch.nn.parallel.DistributedDataParallel(layer)
    wrapped = torch.nn.DataParallel(layer, [0, 1])
    assert torch.equal(wrapped(x), torch.nn.parallel.data_parallel(layer, x)) and "module.bias" in wrapped.state_dict()


def test_without_mpi_the_error_says_what_to_install(run):
    code = "import sys, torch; sys.modules['mpi4py'] = None; torch.distributed.init_process_group('gloo')"
    assert "pip install 'rushlight[mpi]'" in run("rushlight", "-c", code, status=1)


def test_slurm_s_variables_give_the_rank(run):
    slurm = dict(PROCID="6", STEP_NUM_TASKS="7", LOCALID="0", STEP_TASKS_PER_NODE="3(x2),1", NODEID="2")
    code = "import os; print(*map(os.getenv, ['RANK', 'WORLD_SIZE', 'LOCAL_RANK', 'LOCAL_WORLD_SIZE']))"
    environment = os.environ | {f"SLURM_{name}": value for name, value in slurm.items()}
    assert run("rushlight", "-c", code, env=environment) == "6 7 0 1\n"


def test_messages_larger_than_mpi_can_count(job):
    status, output = job(3, RANKS / "collectives.py", 5)
    assert (status, output.count("passed")) == (0, 3), output


@pytest.mark.parametrize("program, ranks", [("collectives", 3), ("training", 2), ("training", 3)])
def test_program(job, program, ranks):
    status, output = job(ranks, RANKS / f"{program}.py")
    assert (status, output.count("passed")) == (0, ranks), output


START = "import os, sys, time, datetime, torch, torch.distributed as dist"
START += "; rank, x = int(os.environ['RANK']), torch.ones(2)"
JOIN = "dist.init_process_group()"
DDP = "torch.nn.parallel.DistributedDataParallel"


@pytest.mark.parametrize(
    "code, message",
    [
        (f"{JOIN}; rank and 1 / 0; time.sleep(99)", "ZeroDivisionError.*rank 1 failed"),
        (f"rank and 1 / 0; {JOIN}", "ZeroDivisionError"),
        (f"{JOIN}; rank and os.kill(os.getpid(), 9); dist.barrier()", "(?i)signal 9|killed"),
        (f"{JOIN}; rank and sys.exit('no data'); dist.barrier()", "no data"),
        (f"{JOIN}; rank and sys.exit(); dist.all_reduce(x)", "rank 0 is in all_reduce.*rank 1 is exiting"),
        (f"rank or {JOIN}", "rank 0 is in init_process_group, but rank 1 is exiting"),
        (f"{JOIN}; rank or dist.recv(x, 1)", "recv: rank 1 has exited"),
        (f"{JOIN}; dist.all_reduce(x[rank:])", r"\(2 x float32, SUM\), but rank 1 is in all_reduce\(1 x"),
        (f"{JOIN[:-1]}timeout=datetime.timedelta(0, 0.5)); rank and time.sleep(99); dist.barrier()", "timed out"),
        (f"{JOIN}; {DDP}(torch.nn.Linear(2, 2 + rank))", r"rank 0 has weight .*\[2, 2\].* rank 1 has .*\[3, 2\]"),
        (f"{JOIN}; m = {DDP}(torch.nn.Linear(2, 1)); rank or m(x).backward(); dist.barrier()", "backward.*barrier"),
    ],
    ids="raises raises_early dies exits_badly exits exits_early never_sends sizes stalls models uneven".split(),
)
def test_a_fault_in_one_rank_ends_the_job(job, code, message):
    status, output = job(2, "-c", f"{START}; {code}")
    assert status != 0 and re.search(message, output, re.DOTALL), output


def losses(output):
    return re.findall(r"(?:step \S+ |validation) loss \S+", output)


def test_gpt_resumes_after_a_death_in_the_middle_of_a_checkpoint(job, root, tmp_path):
    (tmp_path / "text").write_text(TEXT)
    gpt = root / "examples/gpt.py", "--text", "text", "--steps", 6
    status, whole = job(2, *gpt, "--save", "whole")
    assert status == 0 and len(losses(whole)) == 7, whole

    # After the first checkpoint, writing a file of that size is fatal.
    dying = """
import resource, runpy, signal, sys, torch
def save_once(*arguments, save=torch.save):
    save(*arguments)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))
torch.save = save_once
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
"""
    resumable = *gpt, "--save", "resumed", "--checkpoint", "checkpoint", "--every", 2
    status, cut = job(2, "-c", dying, *resumable)
    assert status != 0 and losses(cut) == losses(whole)[:4], cut
    status, rest = job(2, *resumable)
    assert status == 0 and losses(rest) == losses(whole)[2:], rest
    assert (tmp_path / "resumed").read_bytes() == (tmp_path / "whole").read_bytes()


def test_over_tcp_between_two_hosts(job):
    isolated = ["unshare", "--map-root-user", "--net", "--mount"]
    has_tools = shutil.which("unshare") and shutil.which("ip", path=os.environ["PATH"] + ":/usr/sbin")
    if not has_tools or subprocess.run([*isolated, "true"]).returncode:
        pytest.skip("needs unshare, ip, and permission to make namespaces")
    status, output = job(2, RANKS / "training.py", start=[*isolated, RANKS / "two_hosts.sh"])
    assert (status, output.count("passed")) == (0, 2), output
    sent = [int(count) for count in re.findall(r"sent (\d+)", output)]
    assert len(sent) == 2 and min(sent) > 54 * 600 * 8  # steps, parameters and bytes
