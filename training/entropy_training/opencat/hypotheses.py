"""How well each fault hypothesis explains an OpenCat's bag, by a particle filter for each.

A faulty gait is chaotic, so no one simulation follows it for long. A filter keeps those that did so far, and its mean
likelihood is the evidence for its hypothesis. At every IMU record, each filter also takes in some copies of the
unchanged robots, which change then. So the filters find the onset too.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from entropy_sim.opencat.constants import JOINTS
from entropy_training.identification.dataset import Dataset
from entropy_training.opencat.ensemble import Ensemble
from entropy_training.opencat.replay import PARAMETERS, Replay

# For each parameter, the ranges of relative values to try. Smaller changes neither show nor matter.
_RANGES = {
    **{f"servo_{joint}": [(0.002, 0.02), (0.02, 0.09), (0.09, 0.4)] for joint in JOINTS},
    **{f"trim_{joint}": [(-0.5, -0.1), (0.1, 0.5)] for joint in JOINTS},
    "friction": [(0.1, 0.7)],
    "payload": [(0.3, 3.0)],
    "servo_speed": [(0.1, 0.4)],
    "servo_lag": [(2.0, 4.0)],
    "latency": [(0.03, 0.3)],
}
_SIZES = [np.vectorize(one.deviation)(_RANGES[one.name]) for one in PARAMETERS]  # as deviations
_SIZES.append(np.array([(0.3, 1.2)]))  # of an impact, m/s

IMPACT = len(PARAMETERS)  # a hypothesis is the indices of what changed, or this alone
Hypothesis = tuple[int, ...]

_THROUGHOUT, _HAZARD = 0.3, 0.02  # the prior chances of a change before the bag, and at each record
_NEWCOMERS = 0.25  # of a hypothesis's particles
_FREEDOM = 7.0  # of Student's t, for the residuals
_KEPT = 0.985  # of a particle's distance from the mean, at each record. Noise makes up the rest (Liu and West).
_JOLT = 0.05  # rad/s, added to the rates at each record


class Posterior(NamedTuple):
    """What the filter of one hypothesis found."""

    hypothesis: Hypothesis
    log_evidence: float
    change: np.ndarray  # a deviation for each parameter, and then the impact
    errors: np.ndarray
    onset: int  # a row; 0 for throughout
    residuals: dict[int, np.ndarray]  # of the filter's prediction, by row


def weigh(
    data: Dataset, ensemble: Ensemble, hypotheses: Sequence[Hypothesis], size: int, random: np.random.Generator
) -> list[Posterior]:
    """Run a filter of `size` particles for each hypothesis. The first result is for the unchanged robot."""
    filters = _Filters(data, ensemble, [(), *hypotheses], size, random)
    residuals = {}
    for row, found in filters.replay.run():
        found = found.reshape(-1, size, 3)
        residuals[row] = (softmax(filters.weights, axis=1)[..., None] * found).sum(axis=1)
        filters.weights -= (_FREEDOM + 3) / 2 * np.log1p(np.square(found).sum(axis=2) / _FREEDOM)
        filters.renew(row)
    posteriors = []
    for index, hypothesis in enumerate(filters.hypotheses):
        shares, changes = softmax(filters.weights[index]), filters.changes[index]
        mean, total = shares @ changes, float(logsumexp(filters.weights[index]))
        onset = int(np.quantile(filters.onsets[index], 0.5, weights=shares, method="inverted_cdf"))
        own = {row: found[index] for row, found in residuals.items()}
        posteriors.append(Posterior(hypothesis, total, mean, np.sqrt(shares @ (changes - mean) ** 2), onset, own))
    return posteriors


class _Filters:
    """Arrays are [hypothesis, particle, ...]. Weights are logarithms, and are never normalised."""

    def __init__(
        self,
        data: Dataset,
        ensemble: Ensemble,
        hypotheses: Sequence[Hypothesis],
        size: int,
        random: np.random.Generator,
    ) -> None:
        self.hypotheses, self._ensemble, self._random = hypotheses, ensemble, random
        self.replay = Replay(data, len(hypotheses) * size, 0)
        self._members = random.choice(ensemble.members, (len(hypotheses), size))
        self.changes, self.onsets = self._draw(size), np.zeros((len(hypotheses), size), int)
        self.changes[..., IMPACT] = 0
        self.weights = np.full(self.onsets.shape, math.log(_THROUGHOUT / size))
        self.weights[0] = -math.log(size)
        self._apply()

    def renew(self, row: int) -> None:
        random, (count, size) = self._random, self.weights.shape
        new, totals = round(_NEWCOMERS * size), logsumexp(self.weights, axis=1)
        parents = np.array([self._resampled(index, size - new * (index > 0)) for index in range(count)])
        robots = self.replay.robots
        robots[:] = robots[parents.ravel()]
        robots["rates"] += random.normal(0, _JOLT, (len(robots), 3))
        self._members, changes, self.onsets = (
            part.reshape(count * size, *part.shape[2:])[parents] for part in (self._members, self.changes, self.onsets)
        )
        fresh, mean = random.choice(self._ensemble.members, (count, size)), self._ensemble.members.mean(axis=0)
        self._members = mean + _KEPT * (self._members - mean) + math.sqrt(1 - _KEPT**2) * (fresh - mean)

        old = changes[:, :-new]
        noise = random.normal(0, math.sqrt(1 - _KEPT**2) * old.std(axis=1, keepdims=True), old.shape)
        old += (1 - _KEPT) * (old.mean(axis=1, keepdims=True) - old) + noise
        changes[:, -new:], self.onsets[1:, -new:] = self._draw(new), row
        impacts, bearings = changes[..., IMPACT] * (self.onsets == row), random.uniform(0, math.tau, count * size)
        robots["velocity"][:, :2] += (impacts.ravel() * np.array([np.cos(bearings), np.sin(bearings)])).T
        self.changes = changes
        self.weights[1:, :-new] = totals[1:, None] - math.log(size - new)
        self.weights[1:, -new:], self.weights[0] = totals[0] + math.log(_HAZARD / new), totals[0] - math.log(size)
        self._apply()

    def _resampled(self, index: int, own: int) -> np.ndarray:
        """Draw `own` parents by systematic resampling. The rest of the filter's places go to unchanged robots."""
        size, parents = self.weights.shape[1], []
        for source, count in [(index, own), (0, size - own)]:
            marks = (np.arange(count) + self._random.random()) / max(count, 1)
            found = np.searchsorted(softmax(self.weights[source]).cumsum(), marks)
            parents.append(source * size + found.clip(max=size - 1))
        return np.concatenate(parents)

    def _draw(self, count: int) -> np.ndarray:
        changes = np.zeros((len(self.hypotheses), count, IMPACT + 1))
        for rows, hypothesis in zip(changes, self.hypotheses, strict=True):
            for index in hypothesis:
                rows[:, index] = self._random.uniform(*self._random.choice(_SIZES[index], count).T)
        return changes

    def _apply(self) -> None:
        members = self._members.reshape(self.weights.size, -1).clip(self._ensemble.lowest, self._ensemble.highest)
        self.replay.set_parameters(members, self.changes.reshape(len(members), -1)[:, :IMPACT])
