"""What the view adds to the latency, and its memory under a stalled browser: `python benchmarks/view.py`.

The quadrotor flies in real time, in turn without the view and with it. The client is a WebSocket that reads every frame
or none. A real browser's own drawing is left out, since that depends on its GPU. It takes about 110 s.
"""

import argparse
import os
import socket
import statistics
import threading
import time
from contextlib import suppress
from tempfile import TemporaryDirectory

import psutil
import viser
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from entropy_ctrl.run import run

CASES = ("no view", "view", "stalled")


def browse(case, figures, over):
    """Connect to the view among this process's children, and sample its memory and CPU time until the run is over."""
    view = port = None
    while not port and not over.wait(0.2):
        for child in psutil.Process().children():
            with suppress(psutil.Error):
                if "view" in child.cmdline() and child.nice():
                    listening = [each.laddr.port for each in child.net_connections("tcp") if each.status == "LISTEN"]
                    view, (port,) = child, listening
    link = socket.socket()
    if case == "stalled":
        link.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    link.connect(("127.0.0.1", port))
    options = {"subprotocols": [f"viser-v{viser.__version__}"], "max_queue": 1, "close_timeout": 0}
    samples = []
    with connect(f"ws://127.0.0.1:{port}", sock=link, **options) as client, suppress(ConnectionClosed, psutil.Error):
        while not over.is_set():
            if not samples or time.monotonic() > samples[-1][0] + 0.5:
                samples.append((time.monotonic(), sum(view.cpu_times()[:2]), view.memory_info().rss / 1e6))
            time.sleep(0.1) if case == "stalled" else client.recv()
    (began, cpu, early), (ended, later_cpu, late) = samples[len(samples) // 4], samples[-3]
    figures |= {"cpu": (later_cpu - cpu) / (ended - began), "early": early, "late": late}


def fly(case, seed, seconds):
    figures, over = {}, threading.Event()
    client = threading.Thread(target=browse, args=(case, figures, over))
    if case != "no view":
        client.start()
    with TemporaryDirectory() as folder:
        options = {"view": case != "no view", "view_port": 0, "namespace": "benchmark", "failure_folder": folder}
        try:
            result = run("quadrotor", seed=seed, duration=seconds, **options)
        finally:
            over.set()
    text = f"{case}, seed {seed}: p50 {result.latency_p50_ms:.2f} ms, p99 {result.latency_p99_ms:.2f} ms"
    text += f", {result.missed} of {result.steps} periods missed"
    if case != "no view":
        client.join()
        text += "; the view takes {cpu:.0%} of a core, and {early:.1f} MB early and {late:.1f} MB late".format(
            **figures
        )
    print(text, flush=True)
    return result.latency_p99_ms


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=10, help="of each flight")
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    os.environ |= {"BROWSER": "true", "ENTROPY_CTRL_PROGRESS": "0"}
    pairs = [[fly(case, seed, arguments.seconds) for case in CASES[:2]] for seed in range(arguments.seeds)]
    stalled = fly("stalled", 0, 1.5 * arguments.seconds)
    rises = [shown - plain for plain, shown in pairs]
    print(f"p99 rises by {statistics.median(rises):+.2f} ms ({min(rises):+.2f} to {max(rises):+.2f})")
    print(f"and by {stalled - statistics.median(plain for plain, _ in pairs):+.2f} ms under a stalled browser")
