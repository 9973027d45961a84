"""A WebSocket client in place of the view's browser. It draws nothing, since that cost depends on the GPU."""

import socket
import threading
import time
from contextlib import suppress
from importlib.metadata import version
from typing import Any

import psutil
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect


def _find_view(over: threading.Event) -> tuple[psutil.Process, int]:
    """The view among this process's children, and its port."""
    while not over.wait(0.2):
        for child in psutil.Process().children():
            with suppress(psutil.Error):
                for link in child.net_connections("tcp") if "view" in child.cmdline() else ():
                    if link.status == "LISTEN" and child.nice():
                        return child, link.laddr.port
    raise RuntimeError("the flight ended before its view had started")


def browse(stalled: bool, over: threading.Event) -> dict[str, float]:
    """Read every frame, or none, until the flight is over. Returns the view's share of a core, and its peak memory."""
    (view, port), link, samples = _find_view(over), socket.socket(), list[tuple[float, float, float]]()
    if stalled:
        link.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    link.connect(("127.0.0.1", port))
    options: dict[str, Any] = {"subprotocols": [f"viser-v{version('viser')}"], "max_queue": 1, "close_timeout": 0}
    with connect(f"ws://127.0.0.1:{port}", sock=link, **options) as client, suppress(ConnectionClosed, psutil.Error):
        while not over.is_set():
            if not samples or time.monotonic() > samples[-1][0] + 0.25:
                samples.append((time.monotonic(), sum(view.cpu_times()[:2]), view.memory_info().rss / 1e6))
            time.sleep(0.1) if stalled else client.recv()
    (began, cpu, _), (ended, later_cpu, _) = samples[len(samples) // 4], samples[3 * len(samples) // 4]
    return {"share": (later_cpu - cpu) / max(ended - began, 0.25), "mb": max(mb for *_, mb in samples)}
