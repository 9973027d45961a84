"""An open-loop descent: the firmware holds an attitude, and the motion is dead-reckoned from the last state."""

import math

import numpy as np
from transforms3d.quaternions import quat2mat

from entropy_ctrl.drivers.crazyflie.lift import Lift
from entropy_sim import state
from entropy_sim.quadrotor.airframe import Airframe
from entropy_sim.quadrotor.constants import GRAVITY, PERIOD

# Faster than the controlled stop's setpoint sinks, so that it is down before that stop cuts the motors.
_WANTED_VELOCITY = np.array([0.0, 0.0, -0.8])
_GAIN, _LARGEST_ACCELERATION = 3.0, 2.0
_SETTLING = 1.0  # m/s^2 downwards, once it should have landed


class BlindDescent:
    """Call `watch` while there are states, and `command` once there are none. Each flight needs a new one."""

    def __init__(self, floor: float, frame: Airframe, lift: Lift) -> None:
        self._floor, self._lift, self._drag = floor, lift, np.array(frame.drag_per_mass)
        self._height, self._velocity, self._yaw = 0.0, np.zeros(3), 0.0

    def watch(self, sensed: np.ndarray) -> None:
        rotation = quat2mat(sensed[state.ATTITUDE : state.ATTITUDE + 4])
        self._velocity = rotation @ sensed[state.VELOCITY : state.VELOCITY + 3]
        self._height, self._yaw = sensed[state.POSITION + 2] - self._floor, math.atan2(rotation[1, 0], rotation[0, 0])

    def command(self) -> tuple[float, float, float]:
        """Thrust, and the roll and pitch angles, for this period."""
        if not self._lift.airborne:
            return 0.0, 0.0, 0.0
        acceleration = (_GAIN * (_WANTED_VELOCITY - self._velocity)).clip(-_LARGEST_ACCELERATION, _LARGEST_ACCELERATION)
        if self._height < 0:
            acceleration[2] = -_SETTLING
        self._velocity = self._velocity + PERIOD * acceleration
        self._height += PERIOD * self._velocity[2]
        x, y, z = acceleration + self._drag * self._velocity + (0, 0, GRAVITY)
        cosine, sine = math.cos(self._yaw), math.sin(self._yaw)
        forward, left, z = cosine * x + sine * y, cosine * y - sine * x, max(z, GRAVITY / 2)
        return self._lift.hover / GRAVITY * math.hypot(x, y, z), math.atan2(-left, z), math.atan2(forward, z)
