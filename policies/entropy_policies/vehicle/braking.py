"""The car's controlled stop: brake as hard as the bend allows, and keep to the bend."""

import math

import numpy as np

from entropy_sim import state
from entropy_sim.tracks.speeds import MOST_BRAKING, MOST_CORNERING, TOP_SPEED, most_braking
from entropy_sim.vehicle.chassis import F1TENTH, Chassis
from entropy_sim.vehicle.constants import PERIOD, SPEED_LAG

_YAW_DAMPING = 0.15  # rad of steering per rad/s. Braking unloads the rear, and the car would turn in.
_SLOW = 1.0  # m/s, below which the yaw rate says less of the bend than the steering does
_SETTLING_STEPS = round(3 * SPEED_LAG / PERIOD)


class Braking:
    """A driver holds one, so that it can stop without the policy node. It needs no track."""

    def __init__(self, car: Chassis = F1TENTH) -> None:
        self._car = car
        self._speed = self._curvature = 0.0
        self._settling, self._fastest = 0, 0.0

    def begin(self, sensed: np.ndarray, last_command: np.ndarray) -> None:
        # Odometry that has gone wrong is a reason to stop, so the stop never asks for more than was last asked for.
        forward, asked = float(sensed[state.VELOCITY]), float(last_command[1])
        self._fastest, self._settling = abs(asked) if asked * forward > 0 else 0.0, _SETTLING_STEPS
        self._speed = math.copysign(min(abs(forward), self._fastest + MOST_BRAKING * SPEED_LAG), forward)
        if abs(forward) < _SLOW:
            self._curvature = math.tan(last_command[0]) / self._car.wheelbase
        else:
            most = MOST_CORNERING / forward**2
            self._curvature = float(np.clip(sensed[state.RATES + 2] / forward, -most, most))

    def command(self, sensed: np.ndarray) -> np.ndarray | None:
        """The steering angle and speed for this period, or None once the car stands. It ends whatever is sensed."""
        forward, yaw_rate = sensed[state.VELOCITY], sensed[state.RATES + 2]
        braking = most_braking(min(abs(self._speed), TOP_SPEED), self._curvature)
        self._speed = math.copysign(max(0.0, abs(self._speed) - braking * PERIOD), self._speed)
        self._settling -= self._speed == 0
        if self._settling < 0:
            return None
        steering = math.atan(self._car.wheelbase * self._curvature)
        if forward > _SLOW:
            steering += _YAW_DAMPING * (self._curvature * forward - yaw_rate)
        speed = math.copysign(np.clip(abs(self._speed) - braking * SPEED_LAG, 0.0, self._fastest), self._speed)
        return np.array([np.clip(steering, -self._car.max_steering, self._car.max_steering), speed])
