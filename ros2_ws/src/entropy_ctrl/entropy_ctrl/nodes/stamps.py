"""The stamps of a driver's states."""

import time
from collections.abc import Callable


class ClockStamps:
    """Whole periods of another simulator's /clock, which may run slow, pause or jump back."""

    def __init__(self, period: float, clock_ns: Callable[[], int]) -> None:
        self.now_ns, self._period_ns, self._clock_ns = 0, round(period * 1e9), clock_ns
        self._stands = False

    def is_due(self) -> bool:
        """Always, once the clock has stood for a whole timeout: the controlled stop must not wait for it."""
        return self._stands or self._whole_periods() != 0

    def advance(self, disarmed: bool) -> None:
        """While the clock stands, by 1 ns, since a command names the state that it answers by its stamp."""
        periods = self._whole_periods()
        self._stands = not periods
        self.now_ns += periods * self._period_ns or 1

    def _whole_periods(self) -> int:
        return self._clock_ns() // self._period_ns - self.now_ns // self._period_ns


class Stamps:
    """On our own clock. They only go forward."""

    def __init__(self, period: float, paced: bool, sim_time: bool) -> None:
        self.now_ns = 0 if sim_time else time.time_ns()
        self._period_ns, self._paced, self._sim_time = round(period * 1e9), paced, sim_time
        self._epoch_ns = self.now_ns - time.monotonic_ns()  # so that setting the system clock moves no stamp

    def advance(self, disarmed: bool) -> None:
        period_ns = self._period_ns
        self.now_ns += period_ns
        if self._paced:
            # Whole periods, so that a tick that comes late is not taken for jitter in the robot's motion.
            self.now_ns += max(0, self._epoch_ns + time.monotonic_ns() - self.now_ns) // period_ns * period_ns
        elif disarmed and not self._sim_time and (now_ns := time.time_ns()) - self.now_ns > 5 * period_ns:
            self.now_ns = now_ns  # a simulation makes up the time that it lost to stalls only while nothing moves
