"""What a firmware runs on: a clock, a serial line, servos and an IMU."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar, Protocol

from entropy_ctrl.drivers.opencat.emulator.uart import Uart
from entropy_sim.opencat.constants import JOINTS

Delays = Iterator[float]  # a piece of firmware, which yields the seconds for which it blocks

_CORNERS = ("left_front", "right_front", "right_back", "left_back")
_WIRING = [f"{corner}_{joint}" for joint in ("hip", "knee") for corner in _CORNERS]  # of joints 8 to 15
_SERVOS = [8 + _WIRING.index(name) for name in JOINTS]
_LIMITS = [(-120, 120), (-85, 85), *[(-120, 120)] * 2, *[(-90, 60)] * 2, *[(-90, 90)] * 2, *[(-200, 80)] * 2]
_LIMITS += [(-80, 200)] * 6


class Body(Protocol):
    def write(self, angles: Sequence[float] | None) -> None: ...
    def advance(self, seconds: float) -> None: ...
    def imu(self) -> tuple[float, float, float, tuple[float, float, float]]: ...


def folded(pitch: float) -> float:
    """As the firmware reports a pitch, in degrees, when it takes the robot to be upside down."""
    return math.copysign(180, pitch) - pitch


@dataclass
class Setup:
    """How the board was left, and what it is plugged into. All of it may change while it runs."""

    model: str = ""  # by default, a Bittle
    version: str = ""  # by default, the current one
    muted: bool = False
    new: bool = False  # a BiBoard that has just been flashed asks questions
    volts: float | None = 7.9  # at rest; None for a board that cannot measure it
    modules: str = "AB"  # those of a BiBoard that are on, by their letters: A is voice, and B the touch pad
    yaw_drift: float = 0.0  # degrees a second, on top of the body's own
    imu: str = "ICM"  # a BiBoard's chip, ICM or MCU; empty if the board has none that works
    latency: float = 0.001
    boot_scale: float = 1.0  # a factor on the waits of its start


class Machine(ABC):
    RECEIVE_BUFFER: ClassVar[int]
    PASS_TIME: ClassVar[float]  # of writing every servo once
    UNFITTED: ClassVar[Sequence[int]] = ()  # joints that it neither writes nor stores

    def __init__(self, body: Body, setup: Setup, now: float = 0.0) -> None:
        self.body, self.setup = body, setup
        self.uart = Uart(self.RECEIVE_BUFFER, setup.latency)
        self._body_time = now
        self.restart()

    def restart(self) -> None:
        self.now = self._body_time
        self.angles = [0] * 8 + [75] * 4 + [-55] * 4  # the stored targets
        self.moved_at = -math.inf  # when a target last changed
        self.starved = False  # it acts as ever, but no pulse reaches a servo
        self.shut_servos()
        self._program = self.main()

    def run_until(self, end: float) -> None:
        """Afterwards, `now` is when it next does something."""
        while self.now <= end:
            delay = next(self._program)
            self.now += delay
        self._move_body(end)

    @abstractmethod
    def main(self) -> Delays: ...

    def print(self, *lines: str, end: str = "\r\n") -> None:
        self.now = self.uart.board_writes("".join(line + end for line in lines).encode("latin-1"), self.now)

    def read_imu(self) -> tuple[float, float, float, tuple[float, float, float]]:
        """Yaw, pitch and roll in degrees, and acceleration with 10 for g. The sensor's x points to the tail."""
        self._move_body(self.now)
        *angles, (forward, left, up) = self.body.imu()
        roll, pitch, yaw = map(math.degrees, angles)
        pitch = self.printed_pitch(roll, pitch)
        return yaw + self.setup.yaw_drift * self.now, pitch, -roll, (-forward / 0.981, -left / 0.981, up / 0.981)

    def printed_pitch(self, roll: float, pitch: float) -> float:
        return folded(pitch) if abs(roll) > 90 else pitch

    def transform(self, target: Sequence[int], speed: int) -> Delays:
        """A cosine ramp, whose first pass repeats the old pose."""
        gaps = [angle - goal for angle, goal in zip(self.angles, target, strict=True)]
        steps = math.floor(max(map(abs, gaps)) / speed + 0.5)
        for step in range(steps + 1):
            self.moved_at = self.now if steps else self.moved_at
            self.between_passes()
            share = (1 + math.cos(math.pi * step / steps)) / 2 if steps else 0
            self.write_servos([goal + share * gap for goal, gap in zip(target, gaps, strict=True)])
            yield self.PASS_TIME

    def between_passes(self) -> None:  # noqa: B027
        pass

    def write_servos(self, angles: Sequence[float]) -> None:
        for joint, (angle, (lowest, highest)) in enumerate(zip(angles, _LIMITS, strict=True)):
            if joint not in self.UNFITTED:
                self.angles[joint] = int(min(max(angle, lowest), highest))
        if not self.starved:
            self._move_body(self.now)
            self.body.write([math.radians(self.angles[joint]) for joint in _SERVOS])

    def shut_servos(self) -> None:
        self._move_body(self.now)
        self.body.write(None)

    def _move_body(self, until: float) -> None:
        if until > self._body_time:
            self.body.advance(until - self._body_time)
            self._body_time = until
