"""Starting one of our modules as a process."""

import sys

# `python -m` without the working directory on the path. Python 3.10 lacks the -P that does this.
_RUN_MODULE = """import sys
sys.path[:] = filter(None, sys.path)
import runpy
runpy.run_module(sys.argv.pop(1), run_name="__main__", alter_sys=True)"""


def module_command(module: str) -> list[str]:
    return [sys.executable, "-c", _RUN_MODULE, module]
