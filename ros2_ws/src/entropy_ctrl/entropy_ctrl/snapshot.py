"""A robot at one moment, as the status line and the view show it. It needs no ROS."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from entropy_ctrl.printing import plain
from entropy_policies.bags.layout import STOPPING_MODE, Phase

NO_DATA, MONITOR_STOP = "no data", "monitor stop"


@dataclass
class Snapshot:
    """What is not known is empty, or NaN."""

    seconds: float = 0.0  # since arming, or since the start of a bag
    phase: str = ""  # a layout.Phase
    source: str = ""  # a layout.Source
    note: str = ""  # the latest warning, or else the reason for the phase
    policy: str = ""
    latency_p99_ms: float = math.nan
    position: Sequence[float] = ()  # m
    attitude: Sequence[float] = ()  # w, x, y, z
    joints: Mapping[str, float] = field(default_factory=dict)  # rad or m
    signals: Mapping[str, float] = field(default_factory=dict)
    limits: Mapping[str, tuple[float, float]] = field(default_factory=dict)

    @property
    def in_control(self) -> str:
        """The source of the commands while it is armed, and otherwise the phase."""
        if self.phase not in (Phase.ARMED, ""):
            return self.phase
        return MONITOR_STOP if self.signals.get("mode") == STOPPING_MODE else self.source or self.phase or NO_DATA

    @property
    def target(self) -> list[float]:
        """The reference's point, or NaN for a robot that has none. That of a robot on the ground is on the floor."""
        x, y = (self.signals.get(f"reference_{axis}", math.nan) for axis in "xy")
        return [x, y, self.signals.get("reference_z", 0.0)]

    def shares(self) -> dict[str, float]:
        """The `share_of_limit` of each signal that has a limit."""
        limited = {name: bounds for name, bounds in self.limits.items() if any(map(math.isfinite, bounds))}
        return {name: share_of_limit(self.signals[name], *limited[name]) for name in limited if name in self.signals}

    def line(self) -> str:
        """The time, who is in control, the tracking error, the signal nearest its limit, and the latency."""
        parts = [f"{self.seconds:.1f} s", plain(self.in_control)]
        if "tracking_error_m" in self.signals:
            parts.append(f"error {100 * self.signals['tracking_error_m']:.1f} cm")
        if shares := self.shares():
            worst = max(shares, key=shares.__getitem__)
            parts.append(f"{plain(worst)} " + (f"at {shares[worst]:.0%}" if shares[worst] < 10 else "over limit"))
        if math.isfinite(self.latency_p99_ms):
            parts.append(f"latency p99 {self.latency_p99_ms:.1f} ms")
        return "  ".join(parts)


def share_of_limit(value: float, low: float, high: float) -> float:
    """How far a signal has gone towards its limit: over 1 exactly when it is outside, or not finite.

    Between two limits it counts from their middle, and with one from 0. A limit of 0 gives no scale, only 0 or inf.
    """
    if not math.isfinite(value):
        return math.inf
    if -math.inf < low < high < math.inf:
        return abs(2 * value - low - high) / (high - low)
    if high == math.inf:  # a lower limit is an upper limit on the negative
        value, low, high = -value, -high, -low
    if 0 < high < math.inf and low < high:
        return max(0.0, value / high)
    if value < 0 and low < high < 0:
        return high / value
    return 0.0 if low <= value <= high else math.inf
