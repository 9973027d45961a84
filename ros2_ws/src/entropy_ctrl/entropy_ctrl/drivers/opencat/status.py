"""What a board has told us since it started, asked or not."""

import math
import re
from enum import Enum, auto

from entropy_ctrl.drivers.opencat.replies import Angles
from entropy_sim.opencat.constants import FALLEN_TILT
from entropy_sim.opencat.state import IMU_PERIOD

LOW_VOLTS = 7.1  # at 7.0, a BiBoard drops to rest by itself
_RECOVERED_VOLTS = 7.2  # above which it drives its servos again

_BANNER = re.compile(r"rst:0x|Flush the serial buffer|\* Start \*")
_VOLTS = re.compile(r"(Voltage:|Low power:|Got) ?(\d{1,2}(?:\.\d\d)?) ?V")
_FOREIGN = ("k", "m", "d", "c", "rest")  # the board says these only when something else has moved it
_ECHO_OF_A_PIECE = re.compile(r"[-\d ]")


class Boot(Enum):
    UNSEEN = auto()
    STARTING = auto()
    READY = auto()  # it says so some seconds before it lies down and listens
    RESTED = auto()
    TILTED = auto()  # it went into its calibration pose instead


class Status:
    def __init__(self, roll_sign: int, pitch_sign: int) -> None:
        self._signs = roll_sign, pitch_sign
        self.boot = Boot.UNSEEN
        self.prompt: str | None = None
        self.spoke_at = -math.inf  # IMU records aside
        self.balance: bool | None = None  # whether the firmware's reflexes are on
        self.angles, self.sensed_at, self.records = Angles(0.0, 0.0, 0.0), -math.inf, 0
        self.unfelt_moves = 0  # frames that moved a leg since the IMU's record last changed in any digit
        self.tipped = False  # at any time since this was last cleared
        self.volts: float | None = None
        self.low_power = False  # the firmware's own warning
        self.surprise: str | None = None  # why its joints may not be where we sent them, until this is cleared

    def hear(self, reply: str | Angles, now: float) -> None:
        if isinstance(reply, Angles):
            self._sense(reply, now)
            return
        self.spoke_at = now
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
        elif reply in _FOREIGN:
            self.surprise = "the board obeyed something else: its voice module, touch pad, remote control or a reflex"
        elif _ECHO_OF_A_PIECE.fullmatch(reply):
            self.surprise = "a frame reached the board in pieces"
        elif match := _VOLTS.match(reply):
            self.volts = float(match[2])
            self.low_power = match[1] == "Low power:" or (self.low_power and self.volts <= _RECOVERED_VOLTS)

    def battery_trouble(self) -> str | None:
        if self.low_power or (self.volts is not None and self.volts < LOW_VOLTS):
            return "the battery is low or switched off"
        return None

    def _sense(self, angles: Angles, now: float) -> None:
        self.records += 1
        self.tipped |= angles.tilt > FALLEN_TILT
        # Policies are trained on the current BiBoard's rate. Other boards report more often.
        if now - self.sensed_at > 0.8 * IMU_PERIOD:
            self.angles = Angles(self._signs[0] * angles.roll, self._signs[1] * angles.pitch, angles.yaw)
            self.sensed_at = now
