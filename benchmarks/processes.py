"""Timing other processes, and keeping work on one core."""

import json
import os
import shlex
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from multiprocessing import get_context
from pathlib import Path
from typing import Any

from benchmarks import ROOT


def cpu_s() -> float:
    """Of this process, and of its children that have ended."""
    return sum(os.times()[:4])


def module_path() -> dict[str, str]:
    """The variable with which a child process finds this package."""
    return {"PYTHONPATH": os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))}


def child(module: str, arguments: Sequence[object], folder: Path, **environment: str) -> dict[str, Any]:
    """The JSON that a module prints in a new process, with that process's `wall` and `cpu` seconds."""
    command = [sys.executable, "-m", module, *map(str, arguments)]
    began, before = time.perf_counter(), os.times()
    done = subprocess.run(
        command, cwd=folder, env=os.environ | environment | module_path(), capture_output=True, text=True
    )
    if done.returncode:
        raise RuntimeError(f"{shlex.join(command)} failed:\n{done.stderr[-3000:]}")
    wall, cpu = time.perf_counter() - began, sum(os.times()[2:4]) - sum(before[2:4])
    return json.loads(done.stdout.splitlines()[-1]) | {"wall": wall, "cpu": cpu}


def timed_command(arguments: Sequence[object], folder: Path, **environment: str) -> dict[str, Any]:
    """`entropy-ctrl` in a new process: its seconds, its peak `mb`, and its function's seconds and `result`."""
    return child("benchmarks.performance.timed_command", arguments, folder, **environment)


def use_one_core() -> None:
    """For this process and its children. The runner undoes it."""
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    os.environ.update(dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1"))
    os.environ["XLA_FLAGS"] = "--xla_cpu_multi_thread_eigen=false"


@contextmanager
def contestants(peers: Sequence[str], mini: bool) -> Iterator[dict[str, Executor]]:
    """A process for `ours` and for each peer, all on the same core. In a miniature, ours shares our imports."""
    use_one_core()
    with ExitStack() as stack:
        yield {
            name: stack.enter_context(
                ThreadPoolExecutor(1) if mini and name == "ours" else ProcessPoolExecutor(1, get_context("spawn"))
            )
            for name in ("ours", *peers)
        }
