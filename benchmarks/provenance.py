"""Where a result came from: the commit, the machine, and how busy that was."""

import os
import platform
import re
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timezone
from importlib.metadata import distributions
from pathlib import Path

import psutil

from benchmarks import ROOT
from benchmarks.page import RESULTS

_PACKAGES = ("numba", "numpy", "onnxruntime", "pybullet", "torch", "ros-rclpy", "mujoco", "rotorpy")
_PACKAGES_OF_PEERS = ("rltools", "rsl-rl-lib", "sbx-rl", "stable-baselines3")


def source() -> dict[str, object]:
    """The manual and the results are what a run writes, so a change to them does not make it dirty."""

    def git(*arguments: str) -> str:
        return subprocess.check_output(["git", *arguments], cwd=ROOT, text=True, stderr=subprocess.DEVNULL).strip()

    try:
        changes = git("status", "--porcelain", "--", ".", ":!docs", ":!README.md", f":!{RESULTS}")
        return {"commit": git("rev-parse", "HEAD"), "dirty": bool(changes)}
    except (OSError, subprocess.CalledProcessError):  # not a clone
        return {"commit": None, "dirty": True}


def machine() -> dict[str, object]:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    installed = {it.name.lower().replace("_", "-"): it.version for it in distributions()}
    return {
        "processor": model[1] if model else platform.machine(),
        "cores": len(os.sched_getaffinity(0)),
        "memory_gb": round(psutil.virtual_memory().total / 1e9),
        "python": platform.python_version(),
        "packages": {name: installed[name] for name in (*_PACKAGES, *_PACKAGES_OF_PEERS) if name in installed},
    }


@contextmanager
def timed() -> Iterator[dict[str, object]]:
    """Gives a dict that holds the times afterwards. Our CPU time includes that of child processes."""
    times: dict[str, object] = {"began": datetime.now(timezone.utc).isoformat(timespec="seconds")}
    before = _seconds()
    yield times
    wall, ours, everyone = (now - then for now, then in zip(_seconds(), before, strict=True))
    others = max(0.0, everyone - ours) / max(wall, 0.01)
    times |= {"wall_s": round(wall, 1), "cpu_s": round(ours, 1), "other_cores": round(others, 2)}


def _seconds() -> tuple[float, float, float]:
    own, everyone = os.times(), psutil.cpu_times()
    return own.elapsed, sum(own[:4]), everyone.user + everyone.nice + everyone.system
