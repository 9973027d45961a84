"""The setpoints of a controlled stop: brake sideways, and sink to the floor."""

import numpy as np

from entropy_sim import state
from entropy_sim.quadrotor.constants import PERIOD, REST_HEIGHT
from entropy_sim.references import reference
from entropy_sim.references.feasibility import MIN_HEIGHT

DESCENT_SPEED = 0.6
# m/s^2 into the descent. After a hand-over it is gentle, so that the fallback first finds the trim for a new fault.
PROMPT, GENTLE = 2.0, 0.5
_TOUCHDOWN = 0.02  # m above the height at rest
# If the setpoint sinks this far below the floor and the robot is still up, it stands on something,
# or its state is frozen.
_LOWEST_SETPOINT = -1.0


class Landings:
    ARRAYS = "down", "_heights", "_speeds", "_floors"  # all that it remembers

    def __init__(self, count: int, acceleration: float) -> None:
        self._acceleration = acceleration
        self.down = np.zeros(count, bool)  # its motors should be off
        self._heights, self._speeds = np.zeros((2, count))
        self._floors = np.full(count, REST_HEIGHT)
        self._setpoints = np.zeros((count, reference.SETPOINT_SIZE))

    def reset(self) -> None:
        self.down[:], self._speeds[:] = False, 0.0

    def note_floor(self, states: np.ndarray) -> None:
        """Land to the height of these states, unless they are in flight. Under motion capture it is about 6 cm."""
        z = states[:, state.POSITION + 2]
        self._floors[:] = np.where(z < MIN_HEIGHT, z, REST_HEIGHT)

    def replace(self, setpoints: np.ndarray, states: np.ndarray, landing: np.ndarray) -> np.ndarray:
        """The setpoints, with this period's own for the robots that are `landing`."""
        own, z = self._setpoints, states[:, state.POSITION + 2]
        heights = np.where(self._speeds > 0, self._heights, z)
        self._speeds = landing * np.minimum(DESCENT_SPEED, self._speeds + self._acceleration * PERIOD)
        self._heights = np.minimum(heights - self._speeds * PERIOD, z + 0.1)
        self.down |= landing & ((z < self._floors + _TOUCHDOWN) | (self._heights < _LOWEST_SETPOINT))
        # Its own place and heading are the setpoint, so it only brakes sideways.
        own[:, reference.POSITION : reference.POSITION + 2] = states[:, state.POSITION : state.POSITION + 2]
        own[:, reference.POSITION + 2] = np.maximum(self._heights, z - 0.1)
        own[:, reference.VELOCITY + 2] = -self._speeds
        w, x, y, z = states[:, state.ATTITUDE : state.ATTITUDE + 4].T
        own[:, reference.YAW] = yaws = np.arctan2(2 * (w * z + x * y), w * w + x * x - y * y - z * z)
        own[:, reference.YAW_COS], own[:, reference.YAW_SIN] = np.cos(yaws), np.sin(yaws)
        return np.where(landing[:, None], own, setpoints)
