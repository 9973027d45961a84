"""The quadrotor's controlled stop: level out, descend, and cut the motors on the floor."""

import numpy as np

from entropy_policies.quadrotor.control import Control
from entropy_sim import state
from entropy_sim.quadrotor.constants import PERIOD, REST_HEIGHT
from entropy_sim.references.course import resting_setpoint
from entropy_sim.references.reference import VELOCITY

DESCENT_SPEED = 0.6
_ACCELERATION = 2.0
_TOUCHDOWN_HEIGHT = REST_HEIGHT + 0.02
# If the setpoint sinks this far below the floor and the robot is still up, it stands on something,
# or its state is frozen.
_LOWEST_SETPOINT = -1.0


class Descent:
    """A driver holds one, so that it can land without the policy node. It needs no reference."""

    def __init__(self, kind: type[Control] = Control) -> None:
        self._control = kind(None)
        self._height = self._speed = 0.0

    def begin(self, sensed: np.ndarray, settled: np.ndarray) -> None:
        self._control.take_over(settled)
        self._height, self._speed = sensed[state.POSITION + 2], 0.0

    def command(self, sensed: np.ndarray) -> np.ndarray | None:
        """The command for this period, or None once the motors should be off."""
        x, y, z = sensed[state.POSITION : state.POSITION + 3]
        self._speed = min(DESCENT_SPEED, self._speed + _ACCELERATION * PERIOD)
        self._height = min(self._height - self._speed * PERIOD, z + 0.1)
        if z < _TOUCHDOWN_HEIGHT or self._height < _LOWEST_SETPOINT:
            return None
        # Its own place and heading are the setpoint, so it only brakes sideways.
        setpoint = resting_setpoint(np.array([x, y, max(self._height, z - 0.1)]), state.yaw(sensed))
        setpoint[VELOCITY + 2] = -self._speed
        return self._control.step(sensed[None], setpoint[None])[0]
