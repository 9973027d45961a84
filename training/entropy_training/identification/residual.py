"""A small learned residual on top of the physics, kept only if it predicts logs that it was not fitted to."""

from collections.abc import Sequence

import numpy as np

from entropy_sim.robot_constants import Constants
from entropy_training.identification.dataset import Dataset
from entropy_training.identification.forecast import Forecast, rms

_PROBE = 1e-3
_RIDGES = (1e-5, 1e-4, 1e-3, 1e-2, 1e-1)  # of the mean square of a weight's effect
_FOLDS = 6
_WORTHWHILE = 0.9  # of the error without it


def fit_residual(datasets: Sequence[Dataset], values: Constants) -> dict[str, float]:
    """Return the weights of the robot's residual by ridge regression, or none if cross-validation shows no gain.

    A fold is whole logs, or stretches of time if there are under three.
    """
    robot = datasets[0].robot
    spec, weights = robot.identification, [robot.parameters[name] for name in robot.identification.residual]
    if not weights:
        return {}
    forecast = Forecast(datasets, values)
    misses = forecast.misses(forecast.predict(spec.given_attitude))
    probed = (forecast.misses(forecast.predict(spec.given_attitude, [(one, _PROBE)])) for one in weights)
    effects = np.stack([(misses - moved) / _PROBE for moved in probed], axis=-1)
    count = len(misses)
    folds = forecast.logs % _FOLDS if len(set(forecast.logs)) > 2 else np.arange(count) * _FOLDS // count

    def regress(used: np.ndarray, ridge: float) -> np.ndarray:
        columns = effects[used].reshape(-1, len(weights))
        products = columns.T @ columns
        penalty = (ridge * products.diagonal().mean() + 1e-12) * np.eye(len(weights))
        return np.linalg.solve(products + penalty, columns.T @ misses[used].ravel())

    def held_out(ridge: float) -> float:
        left = [misses[folds == fold] - effects[folds == fold] @ regress(folds != fold, ridge) for fold in set(folds)]
        return rms(np.concatenate(left))

    ridge = min(_RIDGES, key=held_out)
    if held_out(ridge) > _WORTHWHILE * rms(misses):
        return {}
    found = zip(weights, regress(np.ones(count, bool), ridge), strict=True)
    return {one.name: round(float(np.clip(values.get(one.name, 0) + size, *one.search)), 4) for one, size in found}
