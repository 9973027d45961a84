import io
import logging
import os
import pty
import select
import sys
import threading
import time

import pytest

from entropy_sim import progress
from entropy_sim.progress import counted, shows_progress, stage


@pytest.fixture(autouse=True)
def _hurried(monkeypatch):
    monkeypatch.delenv(progress.SWITCH)
    monkeypatch.setenv("TERM", "xterm")
    for name in ("REDRAW_S", "FIRST_LINE_S", "LINE_S"):
        monkeypatch.setattr(progress, name, 0.005)


@shows_progress("outer")
def outer(work, *, progress=True):
    return work()


inner = shows_progress("inner")(outer.__wrapped__)


def until(text, read):
    deadline = time.monotonic() + 60
    while text not in read():
        assert time.monotonic() < deadline, read()
        time.sleep(0.005)


def test_a_log_gets_plain_lines_down_to_the_first_counted_stage(monkeypatch, capsys):
    monkeypatch.setattr(sys, "stderr", log := io.StringIO())

    def work():
        for item in counted("abcd", "testing", "conditions"):
            with stage("hidden", 9, "steps"):
                if item == "c":
                    until("] outer: inner: testing  50% 2/4 conditions, 00:", log.getvalue)
        return 7

    assert outer(lambda: inner(work)) == 7
    assert not {"\r", "\x1b", "|"} & set(log.getvalue()) and "hidden" not in log.getvalue()
    assert log.getvalue().endswith("\n") and not capsys.readouterr().out


def test_a_terminal_gets_one_line_that_makes_way_for_warnings_and_errors(monkeypatch):
    (master, slave), seen = pty.openpty(), bytearray()

    def read():
        while select.select([master], [], [], 0.05)[0]:
            seen.extend(os.read(master, 4096))
            if b"steps" in seen and threading.active_count() > threads:
                break
        return seen.decode()

    def work():
        with stage("learning", 2_000_000, "steps") as bar:
            bar.done, bar.note = 500_000, "return 3"
            until("return 3", read)
            logging.getLogger("x").warning("careful")
            raise KeyboardInterrupt

    threads = threading.active_count()
    with os.fdopen(slave, "w") as terminal, monkeypatch.context() as patch:
        patch.setattr(sys, "stderr", terminal)
        patch.setattr(logging.root, "handlers", [logging.StreamHandler(terminal)])
        with pytest.raises(KeyboardInterrupt):
            outer(work)
        text = read()
    os.close(master)
    assert "learning  25% |#" in text and "500k/2.00M steps" in text and text.count("\n") == 1
    assert text.endswith(("\r\x1b[K", "careful\r\n")) and max(map(len, text.split("\r"))) < 80 + 3
    assert threading.active_count() == threads


@pytest.mark.parametrize("by_environment", [False, True])
def test_it_can_be_turned_off_with_all_that_it_calls(monkeypatch, capsys, by_environment):
    if by_environment:
        monkeypatch.setenv(progress.SWITCH, "0")
    assert outer(lambda: inner(threading.active_count), progress=by_environment) == threading.active_count()
    assert capsys.readouterr() == ("", "")


def test_a_closed_stderr_does_not_stop_the_work(monkeypatch):
    monkeypatch.setattr(sys, "stderr", log := io.StringIO())
    log.close()
    assert outer(lambda: time.sleep(0.02) or 1) == 1
