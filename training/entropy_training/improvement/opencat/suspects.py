"""How well each suspected change explains a bag, by a particle filter for each.

A faulty gait is chaotic, so no one simulation follows it for long. A filter keeps those that did so far, and its mean
likelihood is the suspect's evidence. At every record, each suspect also takes in some copies of the unchanged robots,
which change then. So the filters find the onset too.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from entropy_training.improvement.evidence import Evidence
from entropy_training.improvement.opencat.builds import Builds
from entropy_training.improvement.opencat.replay import Replay
from entropy_training.improvement.opencat.robot import PARAMETERS, SIZES

KNOCK = len(PARAMETERS)  # a suspect is the indices of what changed, or this alone
Suspect = tuple[int, ...]

_THROUGHOUT, _HAZARD = 0.3, 0.02  # the prior chances of a change before the bag, and at each record
_NEWCOMERS = 0.25  # of a suspect's particles
_FREEDOM = 7.0  # of Student's t, for the misses
_KEPT = (
    0.985  # of a particle's distance from its filter's mean, at each record. Noise makes up the rest (Liu and West).
)
_JOLT = 0.05  # rad/s, added to the rates at each record
_KNOCKS = 0.3, 1.2  # m/s


class Verdict(NamedTuple):
    suspect: Suspect
    evidence: float  # its logarithm
    change: np.ndarray  # a deviation for each parameter, and then the knock
    errors: np.ndarray
    onset: int  # a row; 0 for throughout
    misses: dict[int, np.ndarray]  # of the filter's prediction, by row


def weigh(
    evidence: Evidence, builds: Builds, suspects: Sequence[Suspect], size: int, random: np.random.Generator
) -> list[Verdict]:
    """With `size` particles for each. The first verdict is on the unchanged robot."""
    filters = _Filters(evidence, builds, [(), *suspects], size, random)
    misses = {}
    for row, found in filters.replay.run():
        found = found.reshape(-1, size, 3)
        misses[row] = (softmax(filters.weights, axis=1)[..., None] * found).sum(axis=1)
        filters.weights -= (_FREEDOM + 3) / 2 * np.log1p(np.square(found).sum(axis=2) / _FREEDOM)
        filters.renew(row)
    verdicts = []
    for index, suspect in enumerate(filters.suspects):
        shares, changes = softmax(filters.weights[index]), filters.changes[index]
        mean, total = shares @ changes, float(logsumexp(filters.weights[index]))
        onset = int(np.quantile(filters.onsets[index], 0.5, weights=shares, method="inverted_cdf"))
        own = {row: found[index] for row, found in misses.items()}
        verdicts.append(Verdict(suspect, total, mean, np.sqrt(shares @ (changes - mean) ** 2), onset, own))
    return verdicts


class _Filters:
    """Arrays are [suspect, particle, ...]. Weights are logarithms, and are never normalised."""

    def __init__(
        self, evidence: Evidence, builds: Builds, suspects: Sequence[Suspect], size: int, random: np.random.Generator
    ) -> None:
        self.suspects, self._known, self._random = suspects, builds, random
        self.replay = Replay(evidence, len(suspects) * size, 0)
        self._builds = random.choice(builds.members, (len(suspects), size))
        self.changes, self.onsets = self._draw(size), np.zeros((len(suspects), size), int)
        self.changes[..., KNOCK] = 0
        self.weights = np.full(self.onsets.shape, math.log(_THROUGHOUT / size))
        self.weights[0] = -math.log(size)
        self._equip()

    def renew(self, row: int) -> None:
        random, (count, size) = self._random, self.weights.shape
        new, totals = round(_NEWCOMERS * size), logsumexp(self.weights, axis=1)
        parents = np.array([self._resampled(index, size - new * (index > 0)) for index in range(count)])
        robots = self.replay.robots
        robots[:] = robots[parents.ravel()]
        robots["rates"] += random.normal(0, _JOLT, (len(robots), 3))
        self._builds, changes, self.onsets = (
            part.reshape(count * size, *part.shape[2:])[parents] for part in (self._builds, self.changes, self.onsets)
        )
        members, mean = random.choice(self._known.members, (count, size)), self._known.members.mean(axis=0)
        self._builds = mean + _KEPT * (self._builds - mean) + math.sqrt(1 - _KEPT**2) * (members - mean)

        old = changes[:, :-new]
        noise = random.normal(0, math.sqrt(1 - _KEPT**2) * old.std(axis=1, keepdims=True), old.shape)
        old += (1 - _KEPT) * (old.mean(axis=1, keepdims=True) - old) + noise
        changes[:, -new:], self.onsets[1:, -new:] = self._draw(new), row
        knocks, bearings = changes[..., KNOCK] * (self.onsets == row), random.uniform(0, math.tau, count * size)
        robots["velocity"][:, :2] += (knocks.ravel() * np.array([np.cos(bearings), np.sin(bearings)])).T
        self.changes = changes
        self.weights[1:, :-new] = totals[1:, None] - math.log(size - new)
        self.weights[1:, -new:], self.weights[0] = totals[0] + math.log(_HAZARD / new), totals[0] - math.log(size)
        self._equip()

    def _resampled(self, index: int, own: int) -> np.ndarray:
        """Systematically. The rest of the filter's places go to unchanged robots."""
        size, parents = self.weights.shape[1], []
        for source, count in [(index, own), (0, size - own)]:
            marks = (np.arange(count) + self._random.random()) / max(count, 1)
            found = np.searchsorted(softmax(self.weights[source]).cumsum(), marks)
            parents.append(source * size + found.clip(max=size - 1))
        return np.concatenate(parents)

    def _draw(self, count: int) -> np.ndarray:
        changes = np.zeros((len(self.suspects), count, KNOCK + 1))
        for rows, suspect in zip(changes, self.suspects, strict=True):
            for index in suspect:
                spans = np.array([_KNOCKS] if index == KNOCK else SIZES[index])
                rows[:, index] = self._random.uniform(*self._random.choice(spans, count).T)
        return changes

    def _equip(self) -> None:
        builds = self._builds.reshape(self.weights.size, -1).clip(self._known.lowest, self._known.highest)
        self.replay.equip(builds, self.changes.reshape(len(builds), -1)[:, :KNOCK])
