import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

import rushlight as torch

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=150, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def root():
    return Path(__file__).resolve().parents[2]


@pytest.fixture
def run(tmp_path):
    """Runs a command in an empty folder, and returns what it printed. "rushlight" stands for the launcher."""

    def run(program, *arguments, status=0, **options):
        start = [sys.executable, "-m", "rushlight"] if program == "rushlight" else [program]
        done = subprocess.run(
            [*start, *map(str, arguments)], cwd=tmp_path, capture_output=True, encoding="utf-8", timeout=300, **options
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr

    return run


@pytest.fixture(autouse=True, scope="session")
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RUSHLIGHT_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield
