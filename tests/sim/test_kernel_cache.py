"""Where compiled kernels are kept when an install cannot be written."""

import os
import subprocess
import sys

import pytest

KERNEL = """
from entropy_sim.kernels import kernel
from installed.constants import MASS

@kernel
def weight():
    return 10 * MASS
"""
CALL = "from installed.forces import weight; print(weight(), sum(weight.stats.cache_hits.values()))"


@pytest.fixture
def package(tmp_path):
    """A file stands where its cache would go, which stops root too."""
    folder = tmp_path / "installed"
    folder.mkdir()
    for name, text in {"__init__.py": "", "__pycache__": "", "constants.py": "MASS = 2", "forces.py": KERNEL}.items():
        (folder / name).write_text(text)
    return folder


def call(package, home):
    """The kernel's result, its cache hits, and the log."""
    env = os.environ | {"HOME": str(home), "XDG_CACHE_HOME": "", "NUMBA_CACHE_DIR": ""}
    done = subprocess.run([sys.executable, "-c", CALL], cwd=package.parent, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return *map(int, done.stdout.split()), done.stderr


def test_the_users_cache_is_used_and_an_upgrade_is_noticed(package, tmp_path):
    assert [call(package, tmp_path) for _ in range(2)] == [(20, 0, ""), (20, 1, "")]
    assert list(tmp_path.glob(".cache/entropy_ctrl/**/*.nbc"))
    (package / "constants.py").write_text("MASS = 3")
    assert call(package, tmp_path) == (30, 0, "")


def test_with_nowhere_to_write_it_runs_and_says_so(package):
    result, _, logged = call(package, home=package / "__pycache__")
    assert result == 20 and logged.count("set NUMBA_CACHE_DIR") == 1


@pytest.mark.slow
@pytest.mark.parametrize(("pattern", "kept"), [("*.nbi", 0), ("*.nbi", 30), ("*.nbc", 200)])
def test_a_damaged_cache_is_compiled_again_and_mended(package, tmp_path, pattern, kept):
    call(package, tmp_path)
    (damaged,) = tmp_path.rglob(pattern)
    damaged.write_bytes(damaged.read_bytes()[:kept])
    assert [call(package, tmp_path) for _ in range(2)] == [(20, 0, ""), (20, 1, "")]


def test_on_a_full_disk_it_runs_uncached(package, tmp_path):
    (package / "__init__.py").write_text("import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))")
    result, _, logged = call(package, tmp_path)
    assert result == 20 and "set NUMBA_CACHE_DIR" in logged
