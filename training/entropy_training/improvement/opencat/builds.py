"""Sound builds that explain a bag's records, by an ensemble smoother (Emerick and Reynolds, 2013)."""

from typing import NamedTuple

import numpy as np

from entropy_training.improvement.evidence import Evidence
from entropy_training.improvement.opencat.replay import Replay

_MEMBERS = 160
_INFLATIONS = (16.0, 16.0, 8.0, 4.0, 2.0)  # of the noise's variance in each round. Their inverses add up to 1.
_OUTLYING = 2.0  # spreads, beyond which a miss counts less


class Builds(NamedTuple):
    members: np.ndarray
    lowest: np.ndarray  # of sound robots
    highest: np.ndarray
    deviations: np.ndarray  # [member, parameter]
    narrowed: np.ndarray  # each parameter's spread, as a share of that among sound robots


def fit_builds(evidence: Evidence, end: int, change: np.ndarray, random: np.random.Generator) -> Builds:
    """Up to the row `end`, for a robot that had this `change` throughout."""
    replay = Replay(evidence, _MEMBERS, int(random.integers(2**62)))
    members, changes = replay.drawn_builds, np.tile(change, (_MEMBERS, 1))
    lowest, highest = members.min(axis=0), members.max(axis=0)
    for inflation in _INFLATIONS:
        replay.equip(members, changes)
        misses = np.hstack([np.zeros((_MEMBERS, 0)), *(found for _, found in replay.run(end))]).clip(-12, 12)
        variances = inflation * (1 + (misses.mean(axis=0) / _OUTLYING) ** 2)
        apart = misses - misses.mean(axis=0)
        covariance = apart.T @ apart + np.diag(_MEMBERS * variances)
        gain = np.linalg.solve(covariance, apart.T @ (members - members.mean(axis=0)))
        members = (members - (misses + random.normal(0, np.sqrt(variances), misses.shape)) @ gain).clip(lowest, highest)
    deviations = replay.deviations(members)
    narrowed = deviations.std(axis=0) / replay.deviations(replay.drawn_builds).std(axis=0)
    return Builds(members, lowest, highest, deviations, narrowed)
