"""The monitor's memory: the errors of a dynamics model, and moving averages of what the robot senses.

Each constant below is the share that a new reading takes in an average. Readings are 40 ms apart.
"""

import math
from collections.abc import Sequence

import numpy as np

from entropy_policies.risk_model import Dynamics
from entropy_policies.senses import ACTIVE, MEASURED, Senses
from entropy_sim.kernels import kernel

_LAGS = (1.0, 0.5, 0.2)  # of the drives, so that their weights can make up a delay and a lag
_BIAS, _DRIFT = 0.012, 0.1  # of the model's error: what is usual for this robot, and what has just changed
SETTLING = 20  # readings in which the bias is found
_LARGEST_ERROR = 20.0  # scales. One jump of the estimate must not look like a lasting change.
_FAST, _SLOW, _ROUGH = 0.4, 0.06, 0.12
_LARGEST = 1e4
AVERAGES, FLAGS = 3, 3  # features of each input, and the further ones
ERROR, BIAS, DRIFT, INNOVATION = range(4)


def regressor_mask(senses: Senses) -> np.ndarray:
    """[response, regressor]: which weights of a dynamics model may be nonzero."""
    return np.hstack([*[senses.couplings] * len(_LAGS), np.ones((len(senses.responses), 1), bool)])


class Residuals:
    """Runs a dynamics model. A steady error, as from a payload or a battery, is taken for this robot's bias.

    Attributes:
        regressors: [robot, regressor]: the drives at each lag, and a 1.
        errors: [robot, response, kind], of the kinds ERROR, BIAS, DRIFT and INNOVATION (the error less the bias).
        readings: For each robot, those since the model began to apply.
        surprise: The largest drift, over its scale.
    """

    def __init__(self, dynamics: Dynamics, count: int) -> None:
        self._weights, self._scales = np.array(dynamics.weights), np.array(dynamics.scales)
        self.regressors = np.ones((count, self._weights.shape[1]))
        self.errors = np.zeros((count, len(self._weights), 4))
        self.readings, self.surprise = np.zeros(count, np.int64), np.zeros(count)

    def reset(self) -> None:
        self.readings[:] = self.errors[:] = self.surprise[:] = 0

    def update(self, rows: np.ndarray) -> None:
        """Take one of `Senses.rows` for each robot."""
        _compare_all(rows, self._weights, self._scales, self.regressors, self.errors, self.readings, self.surprise)


class Features:
    """A fast average, a slow average and the roughness of each input and of each error of the dynamics model.

    The last features are the model's surprise, whether it applies, and whether the fallback is in control.
    """

    def __init__(self, senses: Senses, inputs: Sequence[str], dynamics: Dynamics, count: int) -> None:
        self.residuals = Residuals(dynamics, count)
        self.names = (*inputs, *(f"{name} (model error)" for name in senses.responses))
        self._columns = np.array([senses.first_named + senses.names.index(name) for name in inputs], np.int64)
        self._signed = np.array([True] * len(inputs) + [name in senses.signed for name in senses.responses])
        self._averages = np.zeros((count, len(self.names), AVERAGES))
        self.values = np.zeros((count, AVERAGES * len(self.names) + FLAGS), np.float32)
        self.reset()

    def reset(self) -> None:
        self.residuals.reset()
        self._averages.fill(np.nan)

    def update(self, rows: np.ndarray, fallback: np.ndarray) -> None:
        """Take one of `Senses.rows` for each robot, and where the fallback is in control."""
        residuals = self.residuals
        residuals.update(rows)
        known = rows, residuals.errors, residuals.surprise, fallback
        _average_all(*known, self._columns, self._signed, self._averages, self.values)


@kernel
def _compare_all(
    rows: np.ndarray,
    weights: np.ndarray,
    scales: np.ndarray,
    regressors: np.ndarray,
    errors: np.ndarray,
    readings: np.ndarray,
    surprises: np.ndarray,
) -> None:
    responses, drives = len(weights), regressors.shape[1] // len(_LAGS)
    for robot in range(len(rows)):
        row, lagged = rows[robot], regressors[robot]
        total = 0.0
        for drive in range(drives):
            total += row[MEASURED + responses + drive]
        if not math.isfinite(total):
            continue
        if not row[ACTIVE]:
            readings[robot], surprises[robot] = 0, 0.0
            for response in range(responses):
                for kind in range(4):
                    errors[robot, response, kind] = 0.0
            continue
        for lag in range(len(_LAGS)):
            share = _LAGS[lag] if readings[robot] else 1.0
            for drive in range(drives):
                lagged[lag * drives + drive] += share * (
                    row[MEASURED + responses + drive] - lagged[lag * drives + drive]
                )
        if not math.isfinite(row[MEASURED]):
            continue
        readings[robot] += 1
        surprises[robot] = 0.0
        for response in range(responses):
            own, scale, error = errors[robot, response], scales[response], float(row[MEASURED + response])
            for index in range(len(lagged)):
                error -= weights[response, index] * lagged[index]
            own[ERROR], own[INNOVATION] = error, error - own[BIAS]
            own[BIAS] += max(_BIAS, 1 / readings[robot]) * own[INNOVATION]
            if readings[robot] > SETTLING:
                most = _LARGEST_ERROR * scale if scale else _LARGEST
                own[DRIFT] += _DRIFT * (min(max(own[INNOVATION], -most), most) - own[DRIFT])
            if scale:
                surprises[robot] = max(surprises[robot], abs(own[DRIFT]) / scale)


@kernel
def _average_all(
    rows: np.ndarray,
    errors: np.ndarray,
    surprises: np.ndarray,
    fallback: np.ndarray,
    columns: np.ndarray,
    signed: np.ndarray,
    averages: np.ndarray,
    features: np.ndarray,
) -> None:
    for robot in range(len(rows)):
        own = features[robot]
        for index in range(len(signed)):
            value = rows[robot, columns[index]] if index < len(columns) else errors[robot, index - len(columns), ERROR]
            if not math.isfinite(value):  # it hands over by itself, and must not stay in an average
                continue
            value, average = min(max(value, -_LARGEST), _LARGEST), averages[robot, index]
            if not math.isfinite(average[0]):
                average[0], average[1], average[2] = value, value, 0.0
            average[2] += _ROUGH * (abs(value - average[0]) - average[2])
            average[0] += _FAST * (value - average[0])
            average[1] += _SLOW * (value - average[1])
            for part in range(AVERAGES):
                own[AVERAGES * index + part] = average[part] if signed[index] else abs(average[part])
        own[-3], own[-2], own[-1] = surprises[robot], rows[robot, ACTIVE], fallback[robot]
