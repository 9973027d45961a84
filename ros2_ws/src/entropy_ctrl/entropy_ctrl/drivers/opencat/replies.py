"""A board's bytes, as lines and IMU records."""

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

LONGEST_LINE = 1024

# Three accelerations, then yaw, pitch and roll. Fields can touch, and over Bluetooth no line ending follows.
_RECORD_OR_END = re.compile(r"(?:MCU|ICM):" + r"( *-?\d{1,3}\.\d\d)" * 3 + r"( *-?\d{1,7}\.\d)" * 3 + r"|\n")
# The ICM's pitch is a mean of four samples. One with a negative z acceleration, as in a hard step, counts as
# 180° - pitch, so the mean jumps to 45° or more. Roll is never affected.
_FOLDED_PITCH = 40.0
_AGREEMENT = math.radians(20)


class Angles(NamedTuple):
    """In radians, as REP 103 has them."""

    roll: float
    pitch: float
    yaw: float

    @property
    def tilt(self) -> float:
        return math.acos(math.cos(self.roll) * math.cos(self.pitch))


class Record(NamedTuple):
    angles: Angles
    steep: bool  # whether its pitch is as large as a folded sample would make it
    confirmed: bool  # whether the accelerometer gives about the same pitch


class Parser:
    def __init__(self) -> None:
        self._rest = ""
        self.record = ""  # the last IMU record, as it was printed

    def feed(self, data: bytes) -> list[str | Record]:
        """The replies that `data` completes."""
        text, start = self._rest + data.decode("ascii", "replace"), 0
        replies: list[str | Record] = []
        for match in _RECORD_OR_END.finditer(text):
            line, start = text[start : match.start()].strip("\r\t"), match.end()
            if line:
                replies.append(line)
            if match[1]:
                self.record = match[0]
                replies += _record(*map(float, match.groups()))
        self._rest = text[start:][-LONGEST_LINE:]
        return replies


def _record(back: float, right: float, up: float, yaw: float, pitch: float, roll: float) -> Iterator[Record]:
    """From the board's fields, unless they are impossible. Its roll is positive with the left side down."""
    if max(abs(pitch), abs(roll)) <= 180:
        steep = abs(pitch) >= _FOLDED_PITCH
        if abs(pitch) > 90:  # upside down, it reports both a half turn of roll and one of pitch
            pitch = math.copysign(180, pitch) - pitch
        angles = Angles(math.radians(-roll), math.radians(pitch), math.radians(math.remainder(yaw, 360)))
        yield Record(angles, steep, abs(math.atan2(back, math.hypot(right, up)) - angles.pitch) < _AGREEMENT)
