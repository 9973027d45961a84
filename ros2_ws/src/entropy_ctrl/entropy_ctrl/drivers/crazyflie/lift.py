"""The thrust that this Crazyflie needs to hover, measured in flight, and whether it is fit to fly on."""

import math

import numpy as np
from transforms3d.quaternions import quat2mat

from entropy_sim import state
from entropy_sim.quadrotor.airframe import Airframe
from entropy_sim.quadrotor.constants import GRAVITY, PERIOD, speed_for_thrust
from entropy_sim.quadrotor.forces import thrust_at

_AIRBORNE = 0.05  # m above where it started
_KEPT = math.exp(-PERIOD / 1.0)
_PRIOR_STEPS = 5
_STRONGEST = 1.4  # times the expected thrust. The upgrade kit gives 1.6 to 1.8.
_LARGEST_SHARE = 0.9  # of the most that can be sent. A stock Crazyflie hovers at 0.71, and one of 41 g at 0.92.
# Steps: in the air before a shortfall is believed, in the air until the take-off is over, and straining on the floor.
_SETTLING, _TAKE_OFF, _STRAINING = 30, 150, 50
_LIGHTEN = "take weight off it, or renew its propellers, motors or battery"


class Lift:
    """Estimates the hover thrust during one flight. Thrusts are as commanded, in newtons."""

    def __init__(self, floor: float, frame: Airframe, largest: float) -> None:
        self.airborne = False
        self.fault: str | None = None  # why the take-off must be aborted
        self._floor, self._weight, self._largest = floor, frame.mass * GRAVITY, largest
        self._response, self._drag = 1 - math.exp(-PERIOD / frame.motor_lag), frame.drag_per_mass[2]
        # Exponentially weighted sums of upward thrust and of the lift that it gave, in g. The prior is a nominal robot.
        self._thrusts, self._lifts = _PRIOR_STEPS * self._weight, float(_PRIOR_STEPS)
        self._rotor_speed = 0.0
        self._climb: float | None = None
        self._airborne_steps = self._straining_steps = 0

    @property
    def hover(self) -> float:
        return min(max(self._thrusts / max(self._lifts, 1.0), 0.5 * self._weight), 1.5 * self._weight)

    @property
    def correction(self) -> float:
        """The factor on thrust with which the controlled stop can land a robot whose take-off was aborted."""
        return self.hover / self._weight if self.fault else 1.0

    @property
    def has_taken_off(self) -> bool:
        return self._airborne_steps >= _TAKE_OFF

    def skip(self) -> None:
        """Note a gap in the states, over which no acceleration can be computed."""
        self._climb = None

    def watch(self, sensed: np.ndarray, command: float) -> None:
        upward = quat2mat(sensed[state.ATTITUDE : state.ATTITUDE + 4])[2]
        climb, thrust = upward @ sensed[state.VELOCITY : state.VELOCITY + 3], 4 * thrust_at(self._rotor_speed)
        self._rotor_speed += self._response * (speed_for_thrust(min(command, self._largest) / 4) - self._rotor_speed)
        self.airborne = sensed[state.POSITION + 2] - self._floor > _AIRBORNE
        if self.airborne and self._climb is not None:
            acceleration = (climb - self._climb) / PERIOD + self._drag * climb
            self._thrusts = _KEPT * self._thrusts + thrust * upward[2]
            self._lifts = _KEPT * self._lifts + 1 + acceleration / GRAVITY
        self._climb = climb
        self._airborne_steps += self.airborne
        self._straining_steps += not self.airborne and thrust > _LARGEST_SHARE * self._largest
        if not (self.fault or self.has_taken_off):
            self.fault = self._judge()

    def _judge(self) -> str | None:
        if self._weight / self.hover > _STRONGEST:
            fix = "for the thrust upgrade kit, flash firmware built for it, and train with a --robot-config"
            return f"it has over {_STRONGEST:g} times the thrust that its policy expects; {fix}"
        if self._straining_steps > _STRAINING:
            return f"it has no margin of thrust: it does not lift at {_LARGEST_SHARE:.0%} of the most; {_LIGHTEN}"
        if self._airborne_steps > _SETTLING and (share := self.hover / self._largest) > _LARGEST_SHARE:
            return f"it has no margin of thrust: hovering takes {share:.0%} of the most; {_LIGHTEN}"
        return None
