"""The control step for any number of a model's robots, and their controlled stop."""

from collections.abc import Mapping
from typing import cast

import numpy as np

from entropy_policies.control import ControlStep, TaskAndLimits
from entropy_policies.limits import Limits
from entropy_policies.policy import Policy
from entropy_sim.plugins.loading import SIGNALS
from entropy_sim.plugins.model import RobotModel
from entropy_sim.plugins.situation import Situation, standing
from entropy_sim.robot_constants import STOCK, Constants


def limits_of(model: RobotModel) -> dict[str, Limits]:
    """In the order that `_watch` fills them in."""
    return {
        **dict.fromkeys((*SIGNALS, *model.own_signals), Limits()),
        "state_age_s": Limits(high=max(0.105, 3.5 * model.period)),
        "invalid_states": Limits(high=0.0),
        "tracking_error_m": Limits(high=model.lost_m / 2, margin=model.lost_m / 8, patience=2),
        **cast(Mapping[str, Limits], model.limits),  # checked on loading
    }


class Control(ControlStep[np.ndarray]):
    def __init__(
        self,
        model: RobotModel,
        policy: Policy | None,
        count: int = 1,
        monitored: bool = True,
        constants: Constants = STOCK,
        robot: TaskAndLimits | None = None,
    ) -> None:
        super().__init__(policy, model.spec, limits_of(model), count, monitored, constants, robot)
        self.model = model
        self.distances = self.monitor.signals[:, SIGNALS.index("tracking_error_m")]

    def reset(self) -> None:
        self.commands[:] = 0
        super().reset()

    def replay(self, states: np.ndarray, reference: np.ndarray, commands: np.ndarray, fallback: bool) -> None:
        super().replay(states, reference, commands, fallback)
        np.copyto(self.commands, commands, where=np.isfinite(commands))

    def _observe(self, states: np.ndarray, targets: np.ndarray) -> None:
        self._now = Situation(states, targets, self.commands)
        self.model.observe_into(self._now, self.terms)

    def _watch(self, states: np.ndarray, targets: np.ndarray, state_age: float, invalid: int) -> None:
        now, own = self._now, self.model.signals(self._now).values()
        speeds, sizes = np.linalg.norm(now.velocity, axis=1), np.abs(self.actions).mean(axis=1)
        signals: list[float | np.ndarray] = [state_age, invalid, now.distance, speeds, sizes, *own]
        for column, values in enumerate(signals):
            self.monitor.signals[:, column] = values

    def _command(self, states: np.ndarray, targets: np.ndarray) -> None:
        chosen = self.actions
        if self._in_charge.any():
            chosen = np.where(self._in_charge[:, None], self.model.fallback(self._now), chosen)
        self.commands[:] = self.model.reachable(chosen)


class TimedStop:
    """A driver holds one, so that it can stop without the policy node."""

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
