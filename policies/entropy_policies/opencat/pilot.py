"""One OpenCat's control step in time: a stamped state in; a command, signals and a mode out."""

import math
from collections.abc import Sequence

import numpy as np

from entropy_policies.opencat.control import Control
from entropy_policies.pilot import PacedPilot
from entropy_policies.policy import Policy
from entropy_sim.errors import InputError
from entropy_sim.opencat.constants import STAND
from entropy_sim.opencat.interface import feasible
from entropy_sim.opencat.state import ATTITUDE, IMU_AGE, PERIOD, TARGETS

EXPIRY = 0.5  # s
_STILL = (0.0, 0.0)
_FIRMWARE_RANGE = math.radians(200)


def _require_finite(source: str, speed: float, yaw_rate: float) -> None:
    if not (math.isfinite(speed) and math.isfinite(yaw_rate)):
        raise InputError(f"{source}: its speed or yaw rate is not finite")


class Pilot(PacedPilot[Control]):
    """It stands up, and then keeps the speed and yaw rate of `walk` until it is told otherwise."""

    def __init__(self, policy: Policy | None, walk: tuple[float, float] = _STILL, monitored: bool = True) -> None:
        _require_finite("walk", *walk)
        super().__init__(Control(policy, 1, monitored), ("speed", "yaw_rate"))
        self._memory = self.control.memories[0]
        self._walk = self._first_walk = walk
        self._warm_up(policy.name if policy else "the classical controller", [1, 0, 0, 0, 0, *STAND])

    @staticmethod
    def flaw(sensed: Sequence[float]) -> str | None:
        if not all(map(math.isfinite, sensed)):
            return "the state holds a value that is not finite"
        if not 0.9 < math.hypot(*sensed[ATTITUDE : ATTITUDE + 4]) < 1.1:
            return "the state's orientation is not a unit quaternion"
        if sensed[IMU_AGE] < 0:
            return "the state's IMU record is from the future"
        if max(map(abs, sensed[TARGETS:])) > _FIRMWARE_RANGE:
            return "a joint's angle is beyond the firmware's range; angles are in radians"
        return None

    def reset(self) -> None:
        super().reset()
        self.control.reset()
        self._asked, self._periods_left = _STILL, 0
        self._begun = self.scored = False

    def restart(self) -> None:
        super().restart()
        self._walk = self._first_walk

    def drive(self, speed: float, yaw_rate: float) -> None:
        """Hold these for half a second, and then stand. Before an episode has begun, they are dropped."""
        _require_finite("cmd_vel", speed, yaw_rate)
        if self._begun:
            self._asked, self._periods_left = (float(speed), float(yaw_rate)), math.floor(EXPIRY / PERIOD)
            self._walk = _STILL  # arming again must not send it back to a walk that it was told to leave

    def target(self) -> np.ndarray:
        """The speed and yaw rate that it should have now."""
        return np.array(self._reference_signals())

    def _advance(self, periods: int) -> None:
        self._begun = True
        self._periods_left -= periods
        asked = self._asked if self._periods_left >= 0 else self._walk
        self.control.step(self._states, *asked, self.pacer.interval, self._invalid_states)
        # From when the ramp first meets what is asked for, so that standing up does not count against the speed.
        self.scored |= feasible(*asked) == tuple(self._reference_signals()) and bool(self.control.up[0])

    def _reference_signals(self) -> list[float]:
        return [float(self._memory["speed"]), float(self._memory["yaw_rate"])]
