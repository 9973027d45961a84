"""The quadrotor's controlled stop: level out, descend, and cut the motors on the floor."""

import numpy as np

from entropy_policies.quadrotor.control import Control
from entropy_sim.references.reference import SETPOINT_SIZE
from entropy_sim.robot_constants import STOCK, Constants

_UNUSED = np.zeros((1, SETPOINT_SIZE))


class Descent:
    """A driver holds one, so that it can land without the policy node. It needs no reference."""

    def __init__(self, kind: type[Control] = Control, constants: Constants = STOCK) -> None:
        self._control = kind(None, constants=constants)

    def note_floor(self, sensed: np.ndarray) -> None:
        self._control.landings.note_floor(sensed[None])

    def begin(self, sensed: np.ndarray, settled: np.ndarray) -> None:
        self._control.take_over(settled)
        self._control.monitor.stopping[0] = True

    def command(self, sensed: np.ndarray) -> np.ndarray | None:
        """The command for this period, or None once the motors should be off."""
        command = self._control.step(sensed[None], _UNUSED)[0]
        return None if self._control.landings.down[0] else command
