"""A board's bytes, as lines and IMU records."""

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

LONGEST_LINE = 1024

# Three accelerations, then yaw, pitch and roll. Fields can touch, and over Bluetooth no line ending follows.
_BIBOARD_RECORD_OR_END = re.compile(r"(?:MCU|ICM):(?: *-?\d{1,3}\.\d\d){3}" + r"( *-?\d{1,7}\.\d)" * 3 + r"|\n")
_NYBOARD_RECORD = re.compile(r"(-?\d{1,3}\.\d{5})\t(-?\d{1,3}\.\d{5})")  # pitch, roll


class Angles(NamedTuple):
    """In radians, as REP 103 has them."""

    roll: float
    pitch: float
    yaw: float

    @property
    def tilt(self) -> float:
        return math.acos(math.cos(self.roll) * math.cos(self.pitch))


class Parser:
    def __init__(self) -> None:
        self._rest = ""
        self.record = ""  # the last IMU record, as it was printed

    def feed(self, data: bytes) -> list[str | Angles]:
        """The replies that `data` completes."""
        text, start = self._rest + data.decode("ascii", "replace"), 0
        replies: list[str | Angles] = []
        for match in _BIBOARD_RECORD_OR_END.finditer(text):
            line, start = text[start : match.start()].strip("\r\t"), match.end()
            if record := _NYBOARD_RECORD.fullmatch(line):
                self.record = line
                replies += _angles(0.0, *map(float, record.groups()))
            elif line:
                replies.append(line)
            if match[1]:
                self.record = match[0]
                replies += _angles(*map(float, match.groups()))
        self._rest = text[start:][-LONGEST_LINE:]
        return replies


def _angles(yaw: float, pitch: float, roll: float) -> Iterator[Angles]:
    """From the board's degrees, unless they are impossible. Its roll is positive with the left side down."""
    if max(abs(pitch), abs(roll)) <= 180:
        if abs(pitch) > 90:  # upside down, it reports both a half turn of roll and one of pitch
            pitch = math.copysign(180, pitch) - pitch
        yield Angles(math.radians(-roll), math.radians(pitch), math.radians(math.remainder(yaw, 360)))
