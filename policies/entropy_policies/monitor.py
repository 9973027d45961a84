"""The monitor: it hands over to the fallback when a signal leaves its limits, and back after a quiet spell."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from entropy_sim.kernels import kernel


class Limits(NamedTuple):
    """A signal trips the monitor outside `low` to `high`, and counts as quiet `margin` inside them."""

    low: float | None = None
    high: float | None = None
    margin: float = 0.0
    patience: int = 1  # steps in a row outside, before it trips. A non-finite value trips at once.


QUIET_SPELL = 2.0  # seconds before the first hand-back. Each further alarm doubles it, so the two never take turns.

_NEVER = 2**40  # steps
_WATCH = np.dtype(
    [
        ("fallback", bool),
        ("alarms", np.int64),
        ("cause", np.int64),  # the signal that tripped last, and its value then
        ("value", float),
        ("wait", np.int64),  # quiet steps needed, and quiet steps so far
        ("quiet", np.int64),
    ],
    align=True,
)


class Monitor:
    """Watches `signals` [robot, signal], which the caller fills in before each `update`."""

    def __init__(self, limits: Mapping[str, Limits], count: int, period: float) -> None:
        self.names = tuple(limits)
        self.signals = np.zeros((count, len(limits)))
        self.watches = np.zeros(count, _WATCH)
        self.fallback = self.watches["fallback"]
        self.alarms = self.watches["alarms"]
        rows = [
            (-math.inf if low is None else low, math.inf if high is None else high, margin, patience)
            for low, high, margin, patience in limits.values()
        ]
        self._limits = np.array(rows, dtype=float)
        self._outside = np.zeros((count, len(limits)), np.int64)
        self.hands_back = True  # otherwise only `resume` does
        self._first_wait = round(QUIET_SPELL / period)

    def reset(self) -> None:
        self.watches[:] = 0
        self._outside[:] = 0

    def update(self) -> None:
        _update_all(
            self.watches, self._outside, self.signals, self._limits, self._first_wait if self.hands_back else _NEVER
        )

    def resume(self, robot: int = 0) -> str | None:
        """Hand back on request, or say why not."""
        if self.fallback[robot] and not self.watches["quiet"][robot]:
            return "not every signal is quiet yet"
        self.fallback[robot] = False
        return None

    def bounds(self) -> dict[str, tuple[float, float]]:
        return {name: (low, high) for name, (low, high, *_) in zip(self.names, self._limits.tolist(), strict=True)}

    def reason(self, robot: int = 0) -> str:
        """Why it last tripped."""
        cause, value = self.watches["cause"][robot], self.watches["value"][robot]
        low, high = self._limits[cause, :2]
        if not math.isfinite(value):
            return f"{self.names[cause]} is not finite"
        side = f"above {high:.3g}" if value > high else f"below {low:.3g}"
        return f"{self.names[cause]} is {value:.3g}, {side}"


@kernel
def _update(watch: Any, outside: np.ndarray, signals: np.ndarray, limits: np.ndarray, first_wait: int) -> None:
    quiet = True
    for index in range(len(signals)):
        value, (low, high, margin, patience) = signals[index], limits[index]
        outside[index] = 0 if low <= value <= high else outside[index] + 1
        quiet = quiet and math.isfinite(value) and low + margin <= value <= high - margin
        if not watch.fallback and (outside[index] >= patience or not math.isfinite(value)):
            watch.fallback, watch.cause, watch.value = True, index, value
            watch.wait = first_wait << min(watch.alarms, 20)
            watch.alarms += 1
    watch.quiet = watch.quiet + 1 if quiet else 0
    if watch.quiet >= watch.wait:
        watch.fallback = False


@kernel
def _update_all(
    watches: np.ndarray, outside: np.ndarray, signals: np.ndarray, limits: np.ndarray, first_wait: int
) -> None:
    for robot in range(len(watches)):
        _update(watches[robot], outside[robot], signals[robot], limits, first_wait)
