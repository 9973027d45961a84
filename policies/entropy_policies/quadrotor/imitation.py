"""The geometric controller as a demonstrator."""

from functools import cached_property

import numpy as np

from entropy_policies.quadrotor.control import Control
from entropy_sim.quadrotor.task import QuadrotorTask


class GeometricTask(QuadrotorTask):
    @cached_property
    def _control(self) -> Control:
        return Control(None, self.count, constants=self.spec.constants)

    def classical(self, _: np.ndarray) -> np.ndarray:
        """The actions of the geometric controller, during the first episode of every copy."""
        self._control.memories["rotors"] = self._memories["rotors"]  # they follow the actions, which may be clipped
        setpoints = self._laps[self._episodes["lap"], self._episodes["row"]].astype(float)
        return self._control.actions_for(self._control.step(self.world.states, setpoints))
