"""The state of a board, as parsed from all that it prints."""

import math
import re
from collections import deque
from enum import Enum, auto
from itertools import pairwise
from statistics import median

from entropy_ctrl.drivers.opencat.replies import Angles, Record
from entropy_sim.opencat.constants import FALLEN_TILT
from entropy_sim.opencat.state import IMU_PERIOD

# At a steady 7.0 V a BiBoard drops to rest by itself, and a walk takes 0.3 to 0.45 V from the battery.
LOW_VOLTS = 7.05  # for the median of the last readings
ARMING_VOLTS = 7.5  # at rest
_VOLTS_WINDOW = 5  # readings
_RECOVERED_VOLTS = 7.2  # above which it drives its servos again

LARGEST_DRIFT = math.radians(3)  # rad/s of yaw at rest, for a policy would turn as fast to hold its heading
_DRIFT_WINDOW = 11  # records, over about 2 s
_LEAST_DRIFT_WINDOW = 5

_BANNER = re.compile(r"rst:0x|Flush the serial buffer|\* Start \*")
_VOLTS = re.compile(r"(Voltage:|Low power:|Got) ?(\d{1,2}(?:\.\d\d)?) ?V")
_FOREIGN = (*"kKTmMLIdcf", "rest")  # the board says these only when something else has moved it
_ECHO_OF_A_PIECE = re.compile(r"[-\d ]")


class Boot(Enum):
    UNSEEN = auto()
    STARTING = auto()
    READY = auto()  # it says so some seconds before it lies down and listens
    RESTED = auto()
    TILTED = auto()  # it went into its calibration pose instead


class Status:
    def __init__(self, signs: tuple[int, int, int] = (1, 1, 1)) -> None:
        """`signs` are the user's, for roll, pitch and yaw."""
        self._signs = signs
        self.board_yaw_sign = 1
        self.at_rest = True  # whether the driver leaves the legs alone
        self.boot = Boot.UNSEEN
        self.banner: deque[str] = deque(maxlen=500)  # the lines that it printed while starting
        self.prompt: str | None = None
        self.spoke_at = -math.inf  # IMU records aside
        self.balance: bool | None = None  # whether the firmware's reflexes are on
        self.angles, self.sensed_at, self.records = Angles(0.0, 0.0, 0.0), -math.inf, 0
        self.recorded_at = -math.inf  # of the last record, even one that was not believed
        self.steep_since: float | None = None  # while every record's pitch is steep
        self.drift: float | None = None  # rad/s of yaw, when it was last at rest
        self._yaws: deque[tuple[float, float]] = deque(maxlen=_DRIFT_WINDOW)  # time and unwrapped yaw, at rest
        self.moves_unsensed = 0  # frames that moved a leg since the IMU's record last changed in any digit
        self.tipped = False  # at any time since this was last cleared
        self.volts: float | None = None  # at rest the last reading, and otherwise the median of the last few
        self.rest_volts: float | None = None
        self._readings: deque[float] = deque(maxlen=_VOLTS_WINDOW)
        self.low_power = False  # the firmware's own warning
        self.disturbance: str | None = None  # why its joints may not be where we sent them, until this is cleared

    def hear(self, reply: str | Record, now: float) -> None:
        if isinstance(reply, Record):
            self._sense(reply, now)
            return
        self.spoke_at = now
        if self.boot is Boot.STARTING:
            self.banner.append(reply.removeprefix("Software version: "))
        if "(Y/n)" in reply:
            self.prompt = reply
        elif _BANNER.search(reply):
            self.boot = Boot.STARTING
        elif reply == "Ready!":
            self.boot = Boot.READY
        elif self.boot is Boot.READY and reply in ("d", "c"):
            self.boot = Boot.RESTED if reply == "d" else Boot.TILTED
        elif reply == "G":
            self.balance = True
        elif reply in _FOREIGN or reply.startswith("Touched:"):
            self.disturbance = (
                "the board obeyed something else: its voice module, touch pad, remote control or a reflex"
            )
        elif _ECHO_OF_A_PIECE.fullmatch(reply):
            self.disturbance = "a frame reached the board in pieces"
        elif match := _VOLTS.match(reply):
            self._take_volts(float(match[2]))
            self.low_power = match[1] == "Low power:" or (self.low_power and float(match[2]) <= _RECOVERED_VOLTS)

    def battery_trouble(self) -> str | None:
        if self.low_power or (self.volts is not None and self.volts <= LOW_VOLTS):
            return "the battery is low or switched off"
        return None

    def battery_refusal(self) -> str | None:
        if not self.battery_trouble() and self.rest_volts is not None and self.rest_volts < ARMING_VOLTS:
            return f"the battery is under {ARMING_VOLTS} V, and would sag too far in a walk"
        return self.battery_trouble()

    def drift_refusal(self) -> str | None:
        if self.drift is not None and abs(self.drift) > LARGEST_DRIFT:
            return f"its yaw drifts by {math.degrees(self.drift):.0f}°/s at rest"
        return None

    def _take_volts(self, volts: float) -> None:
        if self.at_rest:
            self.rest_volts = volts
            self._readings.extend([volts] * _VOLTS_WINDOW)
        self._readings.append(volts)
        self.volts = median(self._readings)

    def _sense(self, record: Record, now: float) -> None:
        self.records, self.recorded_at = self.records + 1, now
        if not self._is_plausible(record, now):
            return
        self.tipped |= record.angles.tilt > FALLEN_TILT
        # Policies are trained on the current firmware's rate. Older firmware reports more often.
        if now - self.sensed_at > 0.8 * IMU_PERIOD:
            roll, pitch, yaw = (sign * angle for sign, angle in zip(self._signs, record.angles, strict=True))
            self.angles, self.sensed_at = Angles(roll, pitch, self.board_yaw_sign * yaw), now
            self._measure_drift()

    def _is_plausible(self, record: Record, now: float) -> bool:
        """A steep pitch must last for two records with the accelerometer agreeing, or for three without."""
        if not record.steep:
            self.steep_since = None
            return True
        if self.steep_since is None:
            self.steep_since = now
        wait = (0.8 if record.confirmed else 1.8) * IMU_PERIOD
        return now - self.steep_since > wait or abs(record.angles.roll) > FALLEN_TILT

    def _measure_drift(self) -> None:
        """Estimate the yaw drift from the slower half of the window, so that one turn by hand does not count."""
        yaws, yaw = self._yaws, self.angles.yaw
        if not self.at_rest:
            yaws.clear()
            return
        last = yaws[-1][1] if yaws else yaw
        yaws.append((self.sensed_at, last + math.remainder(yaw - last, math.tau)))
        if len(yaws) >= _LEAST_DRIFT_WINDOW:
            marks = yaws[0], yaws[len(yaws) // 2], yaws[-1]
            self.drift = min(((end[1] - start[1]) / (end[0] - start[0]) for start, end in pairwise(marks)), key=abs)
