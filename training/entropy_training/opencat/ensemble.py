"""Healthy OpenCats' parameters that explain a bag, by an ensemble smoother (Emerick and Reynolds, 2013)."""

from typing import NamedTuple

import numpy as np

from entropy_training.identification.dataset import Dataset
from entropy_training.opencat.replay import Replay

_MEMBERS = 160
_INFLATIONS = (16.0, 16.0, 8.0, 4.0, 2.0)  # of the noise's variance in each round. Their inverses add up to 1.
_OUTLYING = 2.0  # sigmas, beyond which a residual counts less


class Ensemble(NamedTuple):
    members: np.ndarray  # [member, column of the record]
    lowest: np.ndarray  # of healthy robots
    highest: np.ndarray
    deviations: np.ndarray  # [member, parameter]
    narrowed: np.ndarray  # each parameter's standard deviation, as a share of that among healthy robots


def fit_ensemble(data: Dataset, end: int, change: np.ndarray, random: np.random.Generator) -> Ensemble:
    """Fit the rows before `end`, for a robot that had this `change` throughout."""
    replay = Replay(data, _MEMBERS, int(random.integers(2**62)))
    members, changes = replay.prior, np.tile(change, (_MEMBERS, 1))
    lowest, highest = members.min(axis=0), members.max(axis=0)
    for inflation in _INFLATIONS:
        replay.set_parameters(members, changes)
        residuals = np.hstack([np.zeros((_MEMBERS, 0)), *(found for _, found in replay.run(end))]).clip(-12, 12)
        variances = inflation * (1 + (residuals.mean(axis=0) / _OUTLYING) ** 2)
        centred = residuals - residuals.mean(axis=0)
        covariance = centred.T @ centred + np.diag(_MEMBERS * variances)
        gain = np.linalg.solve(covariance, centred.T @ (members - members.mean(axis=0)))
        members = (members - (residuals + random.normal(0, np.sqrt(variances), residuals.shape)) @ gain).clip(
            lowest, highest
        )
    deviations = replay.deviations(members)
    narrowed = deviations.std(axis=0) / replay.deviations(replay.prior).std(axis=0)
    return Ensemble(members, lowest, highest, deviations, narrowed)
