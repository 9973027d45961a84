import os
import select
import subprocess
import sys
import termios

import pytest

from entropy_ctrl.output import never_blocking


@pytest.fixture
def paused():
    """The screen and the device of a terminal after Ctrl-S."""
    screen, device = os.openpty()
    termios.tcflow(device, termios.TCOOFF)
    yield screen, device
    os.close(device), os.close(screen)


def shown(screen, device, last_words):
    termios.tcflow(device, termios.TCOON)
    text = b""
    while last_words not in text:
        assert select.select([screen], [], [], 60)[0], text
        text += os.read(screen, 2**16)
    return text


def test_what_does_not_fit_is_dropped_and_the_rest_is_shown_later(paused):
    screen, device = paused
    terminal = os.dup(device)
    with never_blocking(device):
        os.write(device, b"first ")
        with pytest.raises(BlockingIOError):
            for _ in range(1000):
                os.write(device, b"x" * 1000)
        assert shown(screen, terminal, b"x" * 50_000).startswith(b"first x")
    os.close(terminal)
    assert os.isatty(device) and os.get_blocking(device)


def test_the_watchdog_works_under_a_paused_terminal(probe, paused):
    screen, device = paused
    arguments = ["--ros-args", "-r", f"__ns:=/{probe.namespace}", "-p", "robot:=vehicle"]
    line = [sys.executable, "-m", "entropy_ctrl.node_main", "driver", *arguments]
    probe.processes.append(subprocess.Popen(line, stdout=device, stderr=device))
    assert probe.call("arm", True).success
    probe.until(lambda: [phase for phase, _ in probe.phases()][-2:] == ["armed", "disarmed"])
    assert b"armed: arm" in shown(screen, device, b"armed: arm")
