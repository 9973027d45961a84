"""Real-time priority for the nodes that drive hardware, and the measure of whether they run on time."""

import os
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from entropy_ctrl.drivers.link import Finding

PRIORITY = 20  # of SCHED_RR: above all normal work, below the kernel's interrupt threads at 50
MAX_LATE_SHARE = 0.05
HOW_TO_ALLOW = f"allow an rtprio of {PRIORITY} in /etc/security/limits.conf"
_WINDOW = 2.0  # seconds


def request_real_time(whole_process: bool = True) -> bool:
    """Give every thread, or this one alone, a real-time priority that later threads inherit. False if refused."""
    if os.sched_getscheduler(0) in (os.SCHED_RR, os.SCHED_FIFO):  # the user has chosen one, with chrt
        return True
    try:
        for thread in [int(task.name) for task in Path("/proc/self/task").iterdir()] if whole_process else [0]:
            with suppress(ProcessLookupError):
                os.sched_setscheduler(thread, os.SCHED_RR, os.sched_param(PRIORITY))
    except PermissionError:
        return False
    return True


class Jitter:
    """The share of the last two seconds' periods that began over half a period late, or not at all."""

    def __init__(self, period: float) -> None:
        self._period = period
        self._late: deque[bool] = deque(maxlen=round(_WINDOW / period))
        self._last: float | None = None

    def tick(self, now: float) -> None:
        """Call once a period, with the steady clock's time."""
        if self._last is not None:
            lost = max(0, round((now - self._last) / self._period) - 1)
            # One long stall counts for less than its length: it is over, and the watchdog answers for the next.
            self._late.extend([True] * min(lost, 2) or [False])
        self._last = now

    def sample(self, seconds: float) -> None:
        """Tick on a timer of its own."""
        start = time.monotonic()
        while (now := time.monotonic()) < start + seconds:
            self.tick(now)
            time.sleep(self._period - (now - start) % self._period)
        self._last = None

    def finding(self) -> Finding:
        late, periods = sum(self._late), len(self._late)
        detail = f"{late} of the last {periods} control periods began late"
        fix = f"stop other work on this computer, or {HOW_TO_ALLOW}"
        return Finding("jitter", late <= max(2, MAX_LATE_SHARE * periods), detail, fix)

    def refusal(self) -> str | None:
        found = self.finding()
        return None if found.passed else f"over {MAX_LATE_SHARE:.0%} of the control periods begin late; {found.fix}"


def measure_jitter(period: float) -> list[Finding]:
    """For `doctor`: time a thread that is scheduled as the driver would be."""

    def measure() -> list[Finding]:
        granted, jitter = request_real_time(whole_process=False), Jitter(period)
        jitter.sample(1.0)
        priority = Finding("priority", granted or None, "real-time" if granted else "normal", HOW_TO_ALLOW)
        return [priority, jitter.finding()]

    with ThreadPoolExecutor(1) as thread:
        return thread.submit(measure).result()
