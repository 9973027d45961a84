"""Stepping a policy at its trained period, whatever the rate and jitter of the states."""

# How early a state may be, as a share of the period, and still be taken for the one that is due.
_EARLY = 0.4
_PHASE_LOCK_GAIN = 0.02
# A smaller step back is a message out of order, not a clock that was set back.
_JUMP_NS = 100_000_000


class Pacer:
    """It goes by the states' own stamps, so real, simulated and replayed time act alike."""

    def __init__(self, period: float) -> None:
        self._period_ns = round(period * 1e9)
        self.interval = period  # seconds between the last two states that were due
        self.reset()

    def reset(self) -> None:
        self._due_ns: int | None = None
        self._last_ns = 0
        self._skipped = False

    def jumped_back(self, stamp_ns: int) -> bool:
        return self._due_ns is not None and stamp_ns < self._last_ns - _JUMP_NS

    def periods_passed(self, stamp_ns: int) -> int:
        """Since the last state that was due. 0 means that this one is not."""
        period = self._period_ns
        if self._due_ns is None:
            self._due_ns, self._last_ns = stamp_ns, stamp_ns - period
        whole, rest = divmod(stamp_ns - self._due_ns + round(_EARLY * period), period)
        if whole < 0:
            self._skipped = True
            return 0
        self._due_ns += (whole + 1) * period
        if whole == 0 and not self._skipped and rest < 2 * _EARLY * period:
            # A source at our own rate is followed, so that its drift never carries it to the edge of a period.
            self._due_ns += round(_PHASE_LOCK_GAIN * (rest - _EARLY * period))
        self.interval, self._last_ns, self._skipped = (stamp_ns - self._last_ns) / 1e9, stamp_ns, False
        return whole + 1
