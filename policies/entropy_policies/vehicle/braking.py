"""The car's two stops. Both keep to the bend that it is in, and differ in how hard they brake."""

import math

import numpy as np

from entropy_sim import state
from entropy_sim.tracks.speeds import MOST_BRAKING, MOST_CORNERING, TOP_SPEED, most_braking
from entropy_sim.vehicle.chassis import F1TENTH, Chassis
from entropy_sim.vehicle.constants import MAX_ACCELERATION, PERIOD, SPEED_LAG

_SLOW = 1.0  # m/s, below which the yaw rate says less of the bend than the steering does
_SETTLING_STEPS = round(3 * SPEED_LAG / PERIOD)
# The emergency stop's limits, found on simulated cars.
_FULL_BRAKE_SPEED = 2.5  # m/s, below which a full brake keeps control in any bend
_STRAIGHT_BRAKING = 14.5  # m/s^2, over the root of the speed in m/s
_CORNERING_COST = 0.5  # m/s^2 of braking given up for each m/s^2 of cornering


class Braking:
    """The controlled stop, within the limits of a track. A driver holds one, to stop without the policy node."""

    _yaw_damping = 0.15  # rad of steering per rad/s. Braking unloads the rear, and the car would turn in.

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
        braking = self._deceleration(min(abs(self._speed), TOP_SPEED))
        self._speed = math.copysign(max(0.0, abs(self._speed) - braking * PERIOD), self._speed)
        self._settling -= self._speed == 0
        if self._settling < 0:
            return None
        steering = math.atan(self._car.wheelbase * self._curvature)
        if forward > _SLOW:
            steering += self._yaw_damping * (self._curvature * forward - yaw_rate)
        speed = math.copysign(np.clip(abs(self._speed) - braking * SPEED_LAG, 0.0, self._fastest), self._speed)
        return np.array([np.clip(steering, -self._car.max_steering_right, self._car.max_steering), speed])

    def _deceleration(self, speed: float) -> float:
        return most_braking(speed, self._curvature)


class EmergencyBraking(Braking):
    """The shortest stop that keeps control. A full brake at speed unloads the rear tyres, and the car spins."""

    _yaw_damping = 0.25

    def _deceleration(self, speed: float) -> float:
        if speed <= _FULL_BRAKE_SPEED:
            return max(MAX_ACCELERATION, speed / SPEED_LAG)  # which makes the commanded speed zero
        stable = _STRAIGHT_BRAKING / math.sqrt(speed) - _CORNERING_COST * speed * speed * abs(self._curvature)
        return max(super()._deceleration(speed), stable)


class EmergencyStop:
    """Stands between a driver and a car, and turns the command None into the emergency stop."""

    def __init__(self, car: Chassis = F1TENTH) -> None:
        self._braking, self._last, self._begun = EmergencyBraking(car), np.zeros(2), True
        most_braking(0.0, 0.0)  # loads the kernel, which must not wait until it is needed

    def command(self, sensed: np.ndarray, wanted: np.ndarray | None) -> np.ndarray:
        """What to send this period. Once the car stands, that is zero speed with the wheels left as they are."""
        if wanted is not None:
            self._last, self._begun = wanted.copy(), False
            return wanted
        if not self._begun:
            self._braking.begin(sensed, self._last)
            self._begun = True
        command = self._braking.command(sensed)
        self._last = np.array([self._last[0], 0.0]) if command is None else command
        return self._last
