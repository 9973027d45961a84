"""Real-time priority for the nodes that drive hardware, and the measure of whether they run on time."""

import os
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from entropy_ctrl.drivers.link import Finding

PRIORITY = 20  # of SCHED_RR: above all normal work, below the kernel's interrupt threads at 50
BACKGROUND_NICE = 10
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
    except OSError:  # not permitted, or not supported by this kernel
        return False
    return True


def lower_priority() -> None:
    """Put this thread just below its real-time priority, if it has one.

    At the same priority, long work would keep a core from the control threads for a time slice of 0.1 s. At a normal
    priority, other programs could delay it while it holds the GIL.
    """
    if (priority := os.sched_getparam(0).sched_priority) > 1:
        os.sched_setparam(0, os.sched_param(priority - 1))


def run_in_background() -> None:
    """Give every thread of this process a low priority, and keep it from preempting others when it wakes."""
    for task in Path("/proc/self/task").iterdir():
        with suppress(OSError):  # the thread has ended, or has a lower priority already
            os.sched_setscheduler(int(task.name), os.SCHED_BATCH, os.sched_param(0))
            os.setpriority(os.PRIO_PROCESS, int(task.name), BACKGROUND_NICE)
    if os.getsid(0) == os.getpid():  # a desktop's kernel shares time between sessions first, by a value of their own
        with suppress(OSError):
            Path("/proc/self/autogroup").write_text(str(BACKGROUND_NICE))


class Jitter:
    """Counts the periods of about the last two seconds that began over half a period late, or not at all."""

    def __init__(self, period: float) -> None:
        self._period = period
        self._lost: deque[int] = deque(maxlen=round(_WINDOW / period))  # periods, before each tick
        self._last: float | None = None

    def tick(self, now: float) -> None:
        """Call once a period, with the steady clock's time."""
        if self._last is not None:
            self._lost.append(max(0, round((now - self._last) / self._period) - 1))
        self._last = now

    def skip(self) -> None:
        """Do not count the time until the next tick."""
        self._last = None

    def sample(self, seconds: float) -> None:
        """Sleep and tick for this long, before the node's own timer runs."""
        start = time.monotonic()
        while (now := time.monotonic()) < start + seconds:
            self.tick(now)
            time.sleep(self._period - (now - start) % self._period)
        self.skip()

    def finding(self) -> Finding:
        # The longest stall counts as two periods at most, since a single one says little about the next.
        late = sum(self._lost) - max(0, max(self._lost, default=0) - 2)
        periods = late + self._lost.count(0)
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
