"""The OpenCat's dynamics head: the interval in which the next IMU record will lie, learned from healthy robots."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import softplus

from entropy_policies.episodes import Episodes
from entropy_policies.metadata import Heads, Scale
from entropy_policies.opencat.control import Control
from entropy_policies.opencat.spec import OPENCAT
from entropy_policies.opencat.surprise import COLUMNS, PITCH, ROLL, VERSION
from entropy_policies.policy import Policy
from entropy_sim.opencat.constants import IMU_NOISE
from entropy_sim.opencat.interface import CYCLE
from entropy_sim.opencat.state import IMU_AGE, IMU_PERIOD, PERIOD
from entropy_training.calibration.rollouts import random_rollout
from entropy_training.learners.imitation.regressor import Regressor, normaliser_of

_ROBOTS, _STEPS = 640, 400
_HIDDEN, _BATCH, _LR, _UPDATES = (64, 48), 512, 6e-3, 1800
_UNIT = 0.03  # rad
_FLOOR = IMU_NOISE / _UNIT


class Intervals(Regressor):
    """A normal distribution for each of roll and pitch, fitted by its likelihood."""

    def __init__(self, contexts: Tensor, records: Tensor, generator: torch.Generator) -> None:
        super().__init__((contexts.shape[1], *_HIDDEN, len(COLUMNS)), generator, _BATCH, _LR)
        self.normaliser = normaliser_of(contexts)
        self._inputs, self._targets = self.normaliser(contexts), records / _UNIT

    def __call__(self, states: Tensor, contexts: Tensor) -> Tensor:
        outputs = self._forward(self.normaliser(contexts))[0]
        means, stds = outputs[:, :2], softplus(outputs[:, 2:]) + _FLOOR
        return torch.cat([means - stds, means + stds], 1) * _UNIT

    def _minibatch(self) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
        rows = self._draw(self.batch, len(self._inputs))

        def grad(outputs: Tensor) -> Tensor:
            """The gradient of the mean of z^2 / 2 + log(std)."""
            stds = softplus(outputs[:, 2:]) + _FLOOR
            z = (outputs[:, :2] - self._targets[rows]) / stds
            return torch.cat([z / stds, (1 - z * z) / stds * outputs[:, 2:].sigmoid()], 1) / len(rows)

        return self._inputs[rows], grad


def fit_intervals(
    policy: Policy, seed: Sequence[int], faults: Sequence[str], generator: torch.Generator
) -> tuple[Intervals, Heads]:
    """Fit the head to simulated walks. Half of the robots have `faults`."""
    halves = [_examples(policy, [*seed, 100 + n], each) for n, each in enumerate([(), faults])]
    contexts, records = (torch.as_tensor(np.vstack(part), dtype=torch.float32) for part in zip(*halves, strict=True))
    scales = tuple(Scale(column, _UNIT, 1.0, 1.0) for column in COLUMNS)
    smoothing = IMU_PERIOD / OPENCAT.calibration.smoothing_s
    heads = Heads(
        scales=scales, horizon=1, smoothing=smoothing, settling_s=OPENCAT.calibration.settling_s, version=VERSION
    )
    return Intervals(contexts, records, generator).fit(_UPDATES), heads


def _examples(policy: Policy, seed: Sequence[int], faults: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """The observation and action before each new record, and that record, mirrored as they were."""
    contexts, records = [], []
    context, mirrored, up = np.empty(0), np.zeros(_ROBOTS // 2, bool), np.zeros(_ROBOTS // 2, bool)

    def note(episodes: Episodes) -> None:
        nonlocal context, mirrored, up
        control = episodes.control
        assert isinstance(control, Control)
        now = control.memories["tick"] >= CYCLE // 2
        if (new := up & ~episodes.failed() & (episodes.world.states[:, IMU_AGE] < PERIOD / 2)).any():
            record = control.terms[new, ROLL : PITCH + 1]
            record[(now != mirrored)[new], 0] *= -1
            contexts.append(context[new])
            records.append(record)
        context, mirrored, up = np.hstack([control.observations, control.actions]), now, control.up.copy()

    random_rollout(OPENCAT, policy, len(up), seed, faults, _STEPS, on_step=note)
    return np.vstack(contexts), np.vstack(records)
