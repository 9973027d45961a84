"""What a firmware runs on: a clock, a serial line, servos and an IMU."""

import math
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

from entropy_ctrl.drivers.opencat.emulator.uart import Uart
from entropy_sim.opencat.constants import JOINTS

Delays = Iterator[float]  # a piece of firmware, which yields the seconds for which it blocks

_CORNERS = ("left_front", "right_front", "right_back", "left_back")
_WIRING = [f"{corner}_{joint}" for joint in ("hip", "knee") for corner in _CORNERS]  # of joints 8 to 15
_SERVOS = [8 + _WIRING.index(name) for name in JOINTS]
_LIMITS = [(-120, 120), (-85, 85), *[(-120, 120)] * 2, *[(-90, 60)] * 2, *[(-90, 90)] * 2, *[(-200, 80)] * 2]
_LIMITS += [(-80, 200)] * 6
_UNFITTED = range(4, 8)  # joints that it neither writes nor stores
_PASS_TIME = 0.008  # s to write every servo once
_SAMPLE_PERIOD, _MEAN_OF = 0.006, 4  # the ICM's


class Body(Protocol):
    def write(self, angles: Sequence[float] | None) -> None: ...
    def advance(self, seconds: float) -> None: ...
    def imu(self) -> tuple[float, float, float, tuple[float, float, float]]: ...


@dataclass
class Setup:
    """How the board was left, and what it is plugged into. All of it may change while it runs."""

    model: str = "Bittle X"
    version: str = "B10_260717"
    muted: bool = False
    new: bool = False  # a board that has just been flashed asks questions
    volts: float | None = 7.9  # at rest; None for a board that cannot measure it
    modules: str = "AB"  # those that are on, by their letters: A is voice, and B the touch pad
    yaw_drift: float = 0.0  # degrees a second, on top of the body's own
    imu: str = "ICM"  # its chip, ICM or MCU; empty if the board has none that works
    latency: float = 0.001
    boot_scale: float = 1.0  # a factor on the waits of its start

    @property
    def date(self) -> int:
        return int(self.version[-6:])


class Machine(ABC):
    def __init__(self, body: Body, setup: Setup, now: float = 0.0) -> None:
        self.body, self.setup = body, setup
        self.uart = Uart(setup.latency)
        self._body_time = now
        self.restart()

    def restart(self) -> None:
        self.now = self._sampled_at = self._body_time
        self._inverted: deque[bool] = deque(maxlen=_MEAN_OF)  # whether each sample's z acceleration was negative
        self.angles = [0] * 8 + [75] * 4 + [-55] * 4  # the stored targets
        self.moved_at = -math.inf  # when a target last changed
        self.starved = False  # the battery is too low: it answers as usual, but drives no servo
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

    def print(self, *lines: str) -> None:
        self.now = self.uart.board_writes("".join(line + "\r\n" for line in lines).encode("latin-1"), self.now)

    def read_imu(self) -> tuple[float, float, float, tuple[float, float, float]]:
        """Yaw, pitch and roll in degrees, and acceleration with 10 for g. The sensor's x points to the tail."""
        self._move_body(self.now)
        *angles, (forward, left, up) = self.body.imu()
        roll, pitch, yaw = map(math.degrees, angles)
        # Upside down, a pitch is reported as 180° - pitch. The ICM's is a mean of samples, each folded by its own z.
        folded = sum(self._inverted) / _MEAN_OF if self.setup.imu == "ICM" else abs(roll) > 90
        pitch += (math.copysign(180, pitch) - 2 * pitch) * folded
        return yaw + self.setup.yaw_drift * self.now, pitch, -roll, (-forward / 0.981, -left / 0.981, up / 0.981)

    def transform(self, target: Sequence[int], speed: int) -> Delays:
        """A cosine ramp, whose first pass repeats the old pose."""
        gaps = [angle - goal for angle, goal in zip(self.angles, target, strict=True)]
        steps = math.floor(max(map(abs, gaps)) / speed + 0.5)
        for step in range(steps + 1):
            self.moved_at = self.now if steps else self.moved_at
            self.between_passes()
            share = (1 + math.cos(math.pi * step / steps)) / 2 if steps else 0
            self.write_servos([goal + share * gap for goal, gap in zip(target, gaps, strict=True)])
            yield _PASS_TIME

    @abstractmethod
    def between_passes(self) -> None: ...

    def write_servos(self, angles: Sequence[float]) -> None:
        for joint, (angle, (lowest, highest)) in enumerate(zip(angles, _LIMITS, strict=True)):
            if joint not in _UNFITTED:
                self.angles[joint] = int(min(max(angle, lowest), highest))
        if not self.starved:
            self._move_body(self.now)
            self.body.write([math.radians(self.angles[joint]) for joint in _SERVOS])

    def shut_servos(self) -> None:
        self._move_body(self.now)
        self.body.write(None)

    def _move_body(self, until: float) -> None:
        while self._sampled_at + _SAMPLE_PERIOD <= until:
            self._sampled_at += _SAMPLE_PERIOD
            self._advance_body(self._sampled_at)
            self._inverted.append(self.body.imu()[3][2] < 0)
        self._advance_body(until)

    def _advance_body(self, until: float) -> None:
        if until > self._body_time:
            self.body.advance(until - self._body_time)
            self._body_time = until
