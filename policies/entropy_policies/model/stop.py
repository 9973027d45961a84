"""The controlled stop of a model's robot. A driver holds one, so that it can stop without the policy node."""

import numpy as np

from entropy_sim.plugins.model import RobotModel
from entropy_sim.plugins.situation import Situation, standing


class TimedStop:
    def __init__(self, model: RobotModel) -> None:
        self._model, self._steps_left = model, 0

    def begin(self, sensed: np.ndarray, settled: np.ndarray) -> None:
        self._target, self._command = standing(sensed[None, :3]), settled[None].copy()
        self._steps_left = round(self._model.stop_s / self._model.period)

    def command(self, sensed: np.ndarray) -> np.ndarray | None:
        """None once its time is over, whatever is sensed, or as soon as the model gives what is not finite."""
        if self._steps_left <= 0:
            return None
        self._steps_left -= 1
        asked = self._model.stop(Situation(np.array([sensed], float), self._target, self._command))
        self._command = self._model.reachable(asked)
        return self._command[0] if np.isfinite(asked).all() else None
