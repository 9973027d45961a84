"""Timeouts and polling loops for drivers, on the steady clock."""

import math
import time
from collections.abc import Callable


class Timeout:
    """Whether something last happened over `seconds` ago. It has expired until the first `restart`."""

    def __init__(self, seconds: float, clock: Callable[[], float] | None = None) -> None:
        self.seconds, self._clock, self._at = seconds, clock or time.monotonic, -math.inf

    def restart(self, age: float = 0.0) -> None:
        """Note that it happened `age` seconds ago."""
        self._at = self._clock() - age

    def age(self) -> float:
        return self._clock() - self._at

    def expired(self) -> bool:
        return self.age() > self.seconds


def poll_until(done: Callable[[], object], seconds: float, poll: Callable[[], object], interval: float = 0.002) -> bool:
    """Call `poll` every `interval` seconds, at least once, until `done()`. False if `seconds` pass first."""
    deadline = time.monotonic() + seconds
    while True:
        poll()
        if (finished := bool(done())) or time.monotonic() > deadline:
            return finished
        time.sleep(interval)
