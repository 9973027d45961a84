"""Coming down with no state: the firmware holds an attitude, and the motion is reckoned from the last that was seen."""

import math

import numpy as np
from transforms3d.quaternions import quat2mat

from entropy_sim import state
from entropy_sim.quadrotor.constants import DRAG, GRAVITY, MASS, PERIOD
from entropy_sim.quadrotor.interface import ROTOR_RESPONSE

# Faster than the controlled stop's setpoint sinks, so that it is down before that stop cuts the motors.
_WANTED_VELOCITY = np.array([0.0, 0.0, -0.8])
_GAIN, _LARGEST_ACCELERATION = 3.0, 2.0
_SETTLING = 1.0  # m/s^2 downwards, once it should have landed
_AIRBORNE = 0.05  # m above where it started
_KEPT = math.exp(-PERIOD / 1.0)
_DRAG_PER_MASS = np.divide(DRAG, MASS)


class BlindDescent:
    """One for each flight. While the state is good, it learns how much thrust this robot needs."""

    def __init__(self, floor: float, mass: float) -> None:
        self._mass = mass
        self._floor, self._height, self._airborne = floor, 0.0, False
        self._velocity, self._yaw, self._thrust = np.zeros(3), 0.0, 0.0
        # Fading sums of upward thrust and of the lift per mass that it gave, begun as from a nominal robot.
        self._thrusts, self._lifts = 5 * mass * GRAVITY, 5 * GRAVITY
        self._climb: float | None = None

    def watch(self, sensed: np.ndarray, thrust: float) -> None:
        rotation = quat2mat(sensed[state.ATTITUDE : state.ATTITUDE + 4])
        self._velocity = rotation @ sensed[state.VELOCITY : state.VELOCITY + 3]
        self._height, self._yaw = sensed[state.POSITION + 2] - self._floor, math.atan2(rotation[1, 0], rotation[0, 0])
        self._thrust += ROTOR_RESPONSE * (thrust - self._thrust)
        self._airborne, climb = self._height > _AIRBORNE, self._velocity[2]
        if self._airborne and self._climb is not None:
            lift = GRAVITY + (climb - self._climb) / PERIOD + _DRAG_PER_MASS[2] * climb
            self._thrusts = _KEPT * self._thrusts + self._thrust * rotation[2, 2]
            self._lifts = _KEPT * self._lifts + lift
        self._climb = climb

    def command(self) -> tuple[float, float, float]:
        """Thrust, and the roll and pitch angles, for this period."""
        if not self._airborne:
            return 0.0, 0.0, 0.0
        acceleration = (_GAIN * (_WANTED_VELOCITY - self._velocity)).clip(-_LARGEST_ACCELERATION, _LARGEST_ACCELERATION)
        if self._height < 0:
            acceleration[2] = -_SETTLING
        self._velocity = self._velocity + PERIOD * acceleration
        self._height, self._climb = self._height + PERIOD * self._velocity[2], None
        x, y, z = acceleration + _DRAG_PER_MASS * self._velocity + (0, 0, GRAVITY)
        cosine, sine = math.cos(self._yaw), math.sin(self._yaw)
        forward, left, z = cosine * x + sine * y, cosine * y - sine * x, max(z, GRAVITY / 2)
        mass = np.clip(self._thrusts / max(self._lifts, GRAVITY), 0.6 * self._mass, 1.4 * self._mass)
        return mass * math.hypot(x, y, z), math.atan2(-left, z), math.atan2(forward, z)
