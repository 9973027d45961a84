import os
import subprocess
import sys

SCRIPT = """
import sys
from entropy_sim.vectors import norm
print(norm((3.0, 4.0, 12.0)), "numba.np.arraymath" in sys.modules)
"""


def test_a_cached_kernel_loads_without_the_compilers_library(tmp_path):
    def run():
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
        return subprocess.check_output([sys.executable, "-c", SCRIPT], env=environment, text=True).split()

    assert [run(), run()] == [["13.0", "True"], ["13.0", "False"]]
