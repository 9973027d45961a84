import os
import select
import subprocess
import sys
import termios

import pytest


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


def start(code, **streams):
    script = "import faulthandler, os, resource, sys\nfrom entropy_ctrl.output import never_blocking\n"
    return subprocess.Popen([sys.executable, "-c", f"{script}with never_blocking():\n {code}"], **streams)


FLOOD = "for n in range(2000): print(n, 'x' * 1000), print(n, 'y' * 1000, file=sys.stderr)"


def test_what_does_not_fit_is_dropped_and_the_rest_is_shown_later(paused):
    screen, device = paused
    assert start(FLOOD, stdout=device, stderr=subprocess.DEVNULL).wait(60) == 0
    assert shown(screen, device, b"50 x").startswith(b"0 x") and os.get_blocking(device)


def test_printing_goes_on_when_nobody_reads_any_more():
    reading, writing = os.pipe()
    os.close(reading)
    assert start(FLOOD, stdout=writing, stderr=writing).wait(60) == 0
    os.close(writing)


def test_the_message_of_a_crash_is_shown():
    crash = "resource.setrlimit(resource.RLIMIT_CORE, (0, 0)), faulthandler.enable(), os.abort()"
    assert b"Fatal Python error: Aborted" in start(crash, stderr=subprocess.PIPE).communicate(timeout=60)[1]


@pytest.mark.slow
def test_the_watchdog_works_under_a_paused_terminal(probe, paused):
    screen, device = paused
    arguments = ["--ros-args", "-r", f"__ns:=/{probe.namespace}", "-p", "robot:=vehicle"]
    line = [sys.executable, "-m", "entropy_ctrl.node_main", "driver", *arguments]
    probe.processes.append(subprocess.Popen(line, stdout=device, stderr=device))
    assert probe.call("arm", True).success
    probe.until(lambda: [phase for phase, _ in probe.phases()][-2:] == ["armed", "disarmed"])
    assert b"armed: arm" in shown(screen, device, b"armed: arm")
