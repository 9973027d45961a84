import os
import subprocess
import sys

SCRIPT = """
import sys
from entropy_sim.vectors import norm
print(norm((3.0, 4.0, 12.0)), "numba.np.arraymath" in sys.modules)
"""


def run(script, cache):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(cache)}
    return subprocess.check_output([sys.executable, "-c", script], env=environment, text=True).split()


def test_a_cached_kernel_loads_without_the_compilers_library(tmp_path):
    assert [run(SCRIPT, tmp_path) for _ in range(2)] == [["13.0", "True"], ["13.0", "False"]]


def test_code_that_was_cached_under_other_types_is_compiled_again(tmp_path):
    """Two processes that compile a kernel at once, for different types, can give their files one name."""
    script = "from entropy_sim.vectors import clamp; print(clamp(1, 0, 5), clamp(1.5, 0.0, 5.0))"
    assert run(script, tmp_path) == ["1", "1.5"]
    whole, fractional = sorted(tmp_path.rglob("*clamp*.nbc"))
    fractional.write_bytes(whole.read_bytes())
    assert run(script, tmp_path) == ["1", "1.5"]
