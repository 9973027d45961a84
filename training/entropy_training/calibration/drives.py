"""Cars start from rest, and follow a random line at its speeds."""

import numpy as np

from entropy_policies.heads import SURPRISE
from entropy_policies.policy import Policy
from entropy_policies.vehicle.control import LIMITS, Control
from entropy_sim.kernels import kernel
from entropy_sim.tracks.curves import random_lines
from entropy_sim.tracks.speeds import SLOWEST
from entropy_sim.tracks.track import DEFAULT_WIDTH, SPACING, SPEED, rows_along
from entropy_sim.vehicle.interface import SPEC
from entropy_sim.vehicle.task import WORLDS, true_error
from entropy_training.calibration.trials import Trial

_BEHIND = 5  # rows before each start, where noise may place a car


class Drives(Trial):
    spec, worlds, fixed = SPEC, WORLDS, LIMITS
    seconds = 17.0  # before the fastest has reached its line's end
    pace = 0.95  # of the speeds at the limits. At those, sound cars do now and then slide, and an alarm is due.
    watched = (SURPRISE, "tracking_error_m", "yaw_rate_error_radps")
    turns = 3
    predicted = ("slip_error", "yaw_rate_error", "speed")
    smoothing_s, settling_s = 0.3, 0.1
    lessons, onset = ("friction=0.6", "latency=0.1", "push=1.5"), 4.0

    def _control(self, policy: Policy, count: int, monitored: bool) -> Control:
        return Control(policy, count, monitored)

    def _begin(self, count: int) -> None:
        # The control step takes one track, so the lines are stretches of one. Each starts at the origin.
        lines = random_lines.__wrapped__(count, self._draw_seed())  # not to be cached
        lines[:, :, SPEED] *= self.pace
        behind = rows_along((-_BEHIND * SPACING, 0, 0), np.zeros(_BEHIND), SLOWEST)
        self._rows = np.concatenate([part for line in lines for part in (behind, line)])
        self.control.memories["progress"] = _BEHIND + (_BEHIND + lines.shape[1]) * np.arange(count)
        self._lost = np.zeros(count, bool)

    def command(self, step: int, states: np.ndarray) -> np.ndarray:
        return self.control.step(states, self._rows)

    def _failing(self) -> np.ndarray:
        _find_lost(self.world.robots, self.control.memories, self._rows, self._lost)
        return self._lost


@kernel
def _find_lost(robots: np.ndarray, memories: np.ndarray, rows: np.ndarray, lost: np.ndarray) -> None:
    for index in range(len(robots)):
        lost[index] = robots[index].crashed or abs(true_error(robots[index], memories[index], rows)) > DEFAULT_WIDTH
