"""Rules that come from outside: LAPACK's, a launcher's, and a notebook's."""

import json
import os
import subprocess

import pytest
from command import ROOT

from rushlight._libraries import lapack_path

two_cpus = pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two CPUs")


def environment(**changes):
    return {name: value for name, value in {**os.environ, **changes}.items() if value is not None}


@two_cpus
def test_lapack_neither_overflows_a_small_stack_nor_keeps_the_threads(run):
    code = f"""if True:
        import ctypes, threading, torch
        count = ctypes.CDLL({os.fsdecode(lapack_path())!r}).scipy_openblas_get_num_threads
        threading.stack_size(1 << 20)
        for size in 600, 40:
            (thread := threading.Thread(target=torch.linalg.inv, args=[torch.randn(size, size)])).start(), thread.join()
            print(count())
    """
    assert run("rushlight", "-c", code, env=environment(OMP_NUM_THREADS="2")) == "2\n2\n"


def test_a_lapack_with_wide_integers_is_refused(run, tmp_path):
    for_every_dtype = "potrf getrf trsm geqrf geev gesdd sytrf sytrs".split()
    names = [f"{letter}{name}_" for name in for_every_dtype for letter in "sdcz"]
    names += [f"{letter}{name}_" for name in ("hetrf", "hetrs") for letter in "cz"]
    names += [f"{name}_" for name in "sorgqr dorgqr cungqr zungqr ssyevd dsyevd cheevd zheevd".split()]
    routine = "void {}(void *a, void *b, void *c, void *d, long long *status) {{ *status = 0; }}\n"
    (tmp_path / "wide.c").write_text("".join(map(routine.format, names)))
    run("cc", "-shared", "-fPIC", "wide.c", "-o", "wide.so", env=environment(LD_PRELOAD=None))
    code, variables = (
        "import torch; torch.linalg.eig(torch.eye(3))",
        environment(RUSHLIGHT_LAPACK=str(tmp_path / "wide.so")),
    )
    assert "has 64-bit integers" in run("rushlight", "-c", code, env=variables, status=1)


def test_mkl_num_threads_comes_before_omp_num_threads(run):
    variables = environment(MKL_NUM_THREADS="3", OMP_NUM_THREADS="5")
    assert run("rushlight", "-c", "import torch; print(torch.get_num_threads())", env=variables) == "3\n"


@pytest.mark.parametrize(
    "tasks, nodes, expected",
    [("1", "n1", "None None None"), ("4", "gpu-[07-08]x", "0 1 gpu-07x"), ("4", "a,b[1-2]", "0 1 a")],
)
def test_a_slurm_task_is_a_rank_only_among_others(run, tasks, nodes, expected):
    slurm = dict(
        PROCID="0", LOCALID="0", NODEID="1", STEP_NUM_TASKS=tasks, STEP_TASKS_PER_NODE="2", STEP_NODELIST=nodes
    )
    code = "import os; print(*map(os.getenv, ['RANK', 'GROUP_RANK', 'MASTER_ADDR']))"
    variables = environment(**{f"SLURM_{name}": value for name, value in slurm.items()})
    assert run("rushlight", "-c", code, env=variables) == expected + "\n"


@pytest.mark.parametrize("libdir", ["lib", "/opt/elsewhere/lib64"])
def test_the_pkg_config_file_names_the_folders_that_were_chosen(tmp_path, libdir):
    options = "-GNinja", "-DCMAKE_INSTALL_PREFIX=/opt/it", f"-DCMAKE_INSTALL_LIBDIR={libdir}", "-DCMAKE_BUILD_TYPE=None"
    variables = environment(LD_PRELOAD=None, PATH=f"{ROOT}/.venv/bin:{os.environ['PATH']}")
    subprocess.run(["cmake", "-S", ROOT, "-B", tmp_path, *options], env=variables, check=True, capture_output=True)
    values = {"pcfiledir": os.path.join("/opt/it", libdir, "pkgconfig")}
    for line in (tmp_path / "rushlight.pc").read_text().splitlines()[:3]:
        name, _, value = line.partition("=")
        values[name] = os.path.normpath(value.replace("$", "").format(**values))
    assert (values["libdir"], values["includedir"]) == (os.path.join("/opt/it", libdir), "/opt/it/include")


CELLS = [
    "files = !ls\nfor name in files:\n    !echo it's {name}\n    %matplotlib inline",
    "%%bash\nls | wc -l; if true; then echo; fi",
    "%%time\nx = %timeit -o -n 1 torch.sparse_bsr_tensor(1)",
    "! pip install a \\\n    b 'c\ntorch.nn?\n??torch\npip install torch\ncd ..",
    "  text = '''\n  !not a command\n  '''\n  y = (1\n       % torch.no_such_thing)",
]


def test_check_reads_a_notebook_as_ipython_would(run, tmp_path):
    cells = [{"cell_type": "code", "source": source.splitlines(True)} for source in ["import torch", *CELLS]]
    (tmp_path / "a.ipynb").write_text(json.dumps({"cells": cells}))
    assert run("rushlight", "--check", "a.ipynb", status=1).splitlines()[:-1] == [
        "a.ipynb:cell 4:2: Rushlight has no torch.sparse_bsr_tensor",
        "a.ipynb:cell 6:5: Rushlight has no torch.no_such_thing",
    ]
    (tmp_path / "a.ipynb").write_text(json.dumps({"cells": [{"cell_type": "code", "source": "!ls\ndef f(:"}]}))
    assert "can't be checked" in run("rushlight", "--check", "a.ipynb", status=2)
