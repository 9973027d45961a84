"""Each robot in real time on a busy machine: `python benchmarks/soak.py [ROBOT…]`."""

import argparse
import json
import os
import subprocess
import sys
import time
from collections import defaultdict
from contextlib import ExitStack, suppress
from tempfile import TemporaryDirectory

import psutil

_BUSY = [sys.executable, "-c", "while True: pass"]
_SAMPLE_S = 2.0


def soak(robot: str, seconds: float, load: int, real_time: bool) -> None:
    with ExitStack() as exits:
        folder = exits.enter_context(TemporaryDirectory())
        for _ in range(load):
            busy = exits.enter_context(subprocess.Popen(_BUSY, start_new_session=True))
            exits.callback(busy.kill)
        options = ["--duration", str(seconds), "--record", "bag", "--namespace", f"soak{os.getpid()}", "--json"]
        command = [*["chrt", "--rr", "20"] * real_time, sys.executable, "-m", "entropy_ctrl", "run", robot, *options]
        stack = exits.enter_context(subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE))
        sizes, loads = defaultdict(list), []
        while stack.poll() is None:
            with suppress(psutil.Error, ValueError):  # a node that is starting or ending
                for node in psutil.Process(stack.pid).children():
                    words = node.cmdline()
                    sizes[words[words.index("entropy_ctrl.node_main") + 1]].append(node.memory_info().rss / 1e6)
            loads.append(os.getloadavg()[0])
            time.sleep(_SAMPLE_S)
        result = json.loads(stack.communicate()[0])
    memory = "; ".join(
        f"{rows[len(rows) // 10]:.0f}, {rows[-len(rows) // 20]:.0f}" for _, rows in sorted(sizes.items())
    )
    cells = [
        f"{sum(loads) / len(loads):.1f}",
        f"{result['missed']:,} of {result['steps']:,}",
        f"{result['latency_p50_ms']:.2f}, {result['latency_p99_ms']:.2f}",
        f"{result['alarms']}; {result['failure'] or 'none'}",
        memory,
    ]
    print(f"| `{robot}` | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("robots", nargs="*", default=["quadrotor", "vehicle", "opencat"])
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--load", type=int, default=os.cpu_count(), help="busy processes to start (default one a core)")
    parser.add_argument("--real-time", action="store_true", help="run the stack at a real-time priority")
    arguments = parser.parse_args()
    print("| Robot | Load average | Periods missed | Latency p50, p99, ms | Alarms; failure |", end="")
    print(" MB after a tenth and at the end: driver; policy; recorder |\n" + "|---" * 6 + "|")
    for name in arguments.robots:
        soak(name, arguments.seconds, arguments.load, arguments.real_time)
