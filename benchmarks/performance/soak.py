"""Each robot in real time on a busy machine."""

import json
import subprocess
import sys
import time
from collections import defaultdict
from contextlib import suppress
from tempfile import mkdtemp

import psutil

from benchmarks.cells import listed
from benchmarks.performance.nodes import NAMESPACE, ending, watchdog
from benchmarks.run import Missing, Run

BUSY, REAL_TIME = [sys.executable, "-c", "while True: pass"], ["chrt", "--rr", "20"]
CASES = {f"`{robot}`": (robot, list[str]()) for robot in ("opencat", "vehicle", "quadrotor")}
CASES["`quadrotor` at real-time priority"] = "quadrotor", REAL_TIME


def soak(run: Run, *, seconds: float = 600, load: int = 2) -> None:
    """Each robot for ten minutes in real time, beside `load` busy processes."""
    run.require("rclpy")
    if not run.mini and subprocess.run([*REAL_TIME, "true"]).returncode:
        raise Missing("needs leave to set a real-time priority; see docs/guides/hardware.md")
    add = run.table("periods", "Robot", "Periods missed", "Latency p50, p99, ms", "Alarms", "Failure", "Growth, MB")
    for name, (robot, prefix) in list(CASES.items())[: run.size(None, 1)]:
        options = [f"--duration={run.size(seconds, 0.5)}", "--record=bag", f"--namespace={NAMESPACE}", "--json"]
        options.append(f"--set=watchdog={watchdog(run)}")
        command = [*prefix, sys.executable, "-m", "entropy_ctrl", "run", robot, *options]
        sizes = defaultdict(list)
        stack = subprocess.Popen(command, cwd=mkdtemp(dir=run.folder), stdout=subprocess.PIPE)
        with ending(stack, *(subprocess.Popen(BUSY, start_new_session=True) for _ in range(run.size(load, 0)))):
            while stack.poll() is None:
                with suppress(psutil.Error):  # a node that is ending
                    for node in psutil.Process(stack.pid).children():
                        sizes[node.pid].append(node.memory_info().rss / 1e6)
                time.sleep(run.size(2, 0.1))
            result = json.loads(stack.communicate()[0])
        growth = max(rows[-len(rows) // 20] - rows[len(rows) // 10] for rows in sizes.values())
        missed = listed([result["missed"], result["steps"]], between=" of ")
        latencies = listed([result["latency_p50_ms"], result["latency_p99_ms"]], 3, ", ")
        add(name, missed, latencies, result["alarms"], result["failure"] or "None", f"{growth:.0f}")
