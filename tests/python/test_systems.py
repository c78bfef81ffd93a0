"""What other systems rely on, as far as this one can check it. `make test-windows` and its kin do the rest."""

import re
import runpy

import pytest

WITHOUT_POSIX = """
import os, socket
for name in "fork register_at_fork memfd_create sched_getaffinity sched_yield".split():
    vars(os).pop(name, None)
import rushlight as torch, rushlight.distributed
shared = torch.ones(3).share_memory_()
print(shared.is_shared(), torch.compile(lambda x: x * 2)(shared).tolist())
"""


def test_the_package_needs_no_fork(run):
    assert run("rushlight", "-c", WITHOUT_POSIX) == "True [2.0, 2.0, 2.0]\n"


@pytest.mark.parametrize(
    "code, word",
    [
        ("#ifdef _WIN32\n#endif", "_WIN32"),
        ("#if defined(__x86_64__) && \\\n    defined(__APPLE__)\n#endif", "__APPLE__"),
        ("#include <sys/mman.h>", "<sys/mman.h>"),
        ('FILE *file = fopen(path, "rb");', "fopen"),
        ("#ifdef __aarch64__  // on Linux, __linux__ too\n#include <arm_neon.h>\n#endif", None),
    ],
)
def test_the_lint_keeps_systems_to_the_platform_layer(root, tmp_path, code, word):
    for folder in "src/base/platform", "src/io":
        (tmp_path / folder).mkdir(parents=True)
        (tmp_path / folder / "file.c").write_text(code)
    faults = list(runpy.run_path(str(root / "tools/check_layers.py"))["system_faults"](tmp_path))
    assert faults == ([f"src/io/file.c uses {word}, which belongs in src/base/platform"] if word else [])


def test_releases_cover_the_pythons_that_the_package_claims(root):
    settings = (root / "pyproject.toml").read_text("utf-8")
    claimed = re.findall(r"Python :: 3\.(\d+)", settings)
    assert re.search(r'build = "cp3\{(.*?)}', settings)[1].split(",") == claimed
    assert f'requires-python = ">=3.{claimed[0]}"' in settings
