"""OpenCats stand up, and walk at speeds and yaw rates that change every few seconds."""

import math

import numpy as np

from entropy_policies.heads import SURPRISE
from entropy_policies.opencat.control import LIMITS, Control
from entropy_policies.policy import Policy
from entropy_sim.opencat.interface import SPEC, TOP_REVERSE, TOP_SPEED, TOP_YAW_RATE
from entropy_sim.opencat.task import WORLDS
from entropy_training.calibration.trials import Trial

_HELD = 100  # steps, for each speed and yaw rate
_BEYOND = 1.3  # times the top speeds are asked for, so that those get a share
_NONE = 0.25  # the share of speeds, and of yaw rates, that are zero


class Walks(Trial):
    spec, worlds, fixed = SPEC, WORLDS, LIMITS
    seconds = 30.0
    watched, turns = (SURPRISE,), 9
    predicted, own_dynamics = ("heading_error", "roll", "pitch"), "entropy_training.calibration.strides:fit_intervals"
    smoothing_s, settling_s = 1.0, 1.5  # it has to stand up
    lessons, onset = ("servo=0.1", "push=0.8", "push=1.5"), 4.0

    def _control(self, policy: Policy, count: int, monitored: bool) -> Control:
        return Control(policy, count, monitored)

    def _begin(self, count: int) -> None:
        shape = (math.ceil(self.steps / _HELD), count, 2)
        asked = _BEYOND * self._random.uniform((-TOP_REVERSE, -TOP_YAW_RATE), (TOP_SPEED, TOP_YAW_RATE), shape)
        self._asked = asked * (self._random.random(shape) > _NONE)

    def command(self, step: int, states: np.ndarray) -> np.ndarray:
        return self.control.step(states, *self._asked[step // _HELD].T)
