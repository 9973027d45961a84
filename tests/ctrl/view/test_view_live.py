"""`run --view` in a terminal, over real nodes."""

import json
import os
import pty
import re
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import pytest

from entropy_ctrl.client import call
from entropy_ctrl.robots import Robot
from entropy_sim import progress

TRACK = Path(__file__).parents[3] / "examples/track.csv"
ERASE = "\r\x1b[K"
STATUS = r"[\d.]+ s  (policy|fallback|held)  error [\d.]+ cm  \w+ (at \d+%|over limit)  latency p99 [\d.]+ ms"


@pytest.mark.slow
def test_the_view_and_the_status_line_follow_a_run_that_outlives_the_view(probe, client):
    (browser := probe.folder / "browser").write_text('#!/bin/sh\necho "$1 $(nice)" > draft; mv draft opened\n')
    browser.chmod(0o755)
    options = f"--view --duration 0 --json --namespace {probe.namespace} --set view_port=0 watchdog=1"
    line = [sys.executable, "-m", "entropy_ctrl", "run", "vehicle", *options.split()]
    (screen, terminal), written = pty.openpty(), bytearray()
    settings = os.environ | {"BROWSER": str(browser), "TERM": "xterm", progress.SWITCH: "1"}
    process = subprocess.Popen(line, stdout=subprocess.PIPE, stderr=terminal, env=settings, start_new_session=True)
    probe.processes.append(process)
    os.close(terminal)

    def read():
        with suppress(OSError):  # how a terminal ends
            while chunk := os.read(screen, 4096):
                written.extend(chunk)

    (reader := threading.Thread(target=read, daemon=True)).start()
    probe.until(Path("opened").exists)
    url, browsers_priority = Path("opened").read_text().split()
    assert int(browsers_priority) == os.nice(0)
    assert "max 9" in client(url).until_shown("tracking_error_m")
    probe.until(lambda: re.search(STATUS, written.decode()))
    call(probe.namespace, "reference", TRACK)
    robot = Robot("vehicle", str(TRACK))
    extent = np.ptp(robot.references.points(robot.reference), axis=0)
    assert any(np.allclose(np.ptp(points[:, :2], axis=0), extent, atol=0.05) for points in client(url).plans())

    (view,) = [child for child in psutil.Process(process.pid).children() if "view" in child.cmdline()]
    assert view.nice() >= 10 and {each.laddr.ip for each in view.net_connections("inet")} == {"127.0.0.1"}
    states = probe.states()
    for hinder in view.suspend, view.kill:
        hinder(), states.clear()
        probe.until(lambda: len(states) > 25)
    probe.until(lambda: b"the view node has ended; the robot goes on" in written)
    assert probe.phases()[-1][0] == "armed"
    os.killpg(process.pid, signal.SIGINT)
    assert json.loads(process.communicate(timeout=60)[0])["steps"] > 50 and process.returncode == 0
    reader.join(60), os.close(screen)

    # What stays on the screen is each line's text after its last erasure: whole log lines, and no status.
    shown = written.decode().removesuffix("\x1b[0m")  # from colorama, which numba loads
    *lines, last = (text.rpartition(ERASE)[2] for text in shown.split("\r\n"))
    assert last == "" and any(url in text for text in lines) and any("stopping: shutdown" in text for text in lines)
    assert [text for text in lines if not text.startswith(("[", "the view node", "pybullet"))] == []
