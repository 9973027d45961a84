"""The geometric controller as a demonstrator."""

from functools import cached_property

import numpy as np

from entropy_policies.quadrotor.control import Control
from entropy_policies.quadrotor.rates_control import RatesControl
from entropy_sim.quadrotor.constants import PERIOD
from entropy_sim.quadrotor.rates_task import RatesTask
from entropy_sim.quadrotor.task import QuadrotorTask


class GeometricTask(QuadrotorTask):
    _control_class: type[Control] = Control

    @cached_property
    def _control(self) -> Control:
        return self._control_class(None, self.count, constants=self.spec.constants)

    @cached_property
    def _rotors(self) -> np.ndarray:
        return np.zeros((self.count, 4))

    def classical(self, _: np.ndarray) -> np.ndarray:
        """The actions of the geometric controller, during the first episode of every copy."""
        # Its estimate of the rotors must follow the actions that were taken, which may be clipped.
        response = -np.expm1(-PERIOD / self._control.gains["lag"][:, :1])
        followed = self._rotors + response * (self._memories["command"] - self._rotors)
        self._rotors[:] = np.where(self._episodes["steps"][:, None] > 0, followed, self._memories["rotors"])
        self._control.fallback_memories["rotors"] = self._rotors
        setpoints = self._laps[self._episodes["lap"], self._episodes["row"]].astype(float)
        return self._control.actions_for(self._control.step(self.world.states, setpoints))


class GeometricRatesTask(GeometricTask, RatesTask):
    _control_class = RatesControl
