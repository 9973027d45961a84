"""The control step for any number of a model's robots: actor, monitor and fallback."""

import numpy as np

from entropy_policies.control import MonitoredControl
from entropy_policies.limits import Limits
from entropy_policies.policy import Policy
from entropy_sim.plugins.loading import SIGNALS
from entropy_sim.plugins.model import RobotModel
from entropy_sim.plugins.situation import Situation


def limits_of(model: RobotModel) -> dict[str, Limits]:
    """In the order that `Control.step` fills them in."""
    return {
        **dict.fromkeys((*SIGNALS, *model.own_signals), Limits()),
        "state_age_s": Limits(high=max(0.105, 3.5 * model.period)),
        "invalid_states": Limits(high=0.0),
        "tracking_error_m": Limits(high=model.lost_m / 2, margin=model.lost_m / 8, patience=2),
        **model.limits,
    }


class Control(MonitoredControl):
    def __init__(self, model: RobotModel, policy: Policy | None, count: int = 1, monitored: bool = True) -> None:
        super().__init__(policy, model.spec, limits_of(model), count, monitored)
        self.model = model
        self.distances = self.monitor.signals[:, SIGNALS.index("tracking_error_m")]

    def reset(self) -> None:
        self.commands[:] = 0
        self.monitor.reset()

    def step(
        self, states: np.ndarray, targets: np.ndarray, state_age: float | None = None, invalid: int = 0
    ) -> np.ndarray:
        """Commands for valid `states`, `state_age` seconds and `invalid` refused states after the last step."""
        model, age, now = self.model, state_age or self.period, Situation(states, targets, self.commands)
        model.observe_into(now, self.observations)
        acted = self._act(age)
        speeds, sizes = np.linalg.norm(now.velocity, axis=1), np.abs(self.actions).mean(axis=1)
        for column, values in enumerate((age, invalid, now.distance, speeds, sizes, *model.signals(now).values())):
            self.monitor.signals[:, column] = values
        if acted:
            self.monitor.update()
        chosen = self.actions
        if self._in_charge.any():
            chosen = np.where(self._in_charge[:, None], model.fallback(now), chosen)
        self.commands[:] = model.reachable(chosen)
        return self.commands
