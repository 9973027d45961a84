"""Fitting the monitor's linear dynamics model, to simulated robots or to logs."""

from collections.abc import Sequence

import numpy as np

from entropy_policies.features import DRIFT, SETTLING, Residuals, regressor_mask
from entropy_policies.risk_model import Dynamics
from entropy_policies.senses import MEASURED, Senses

_HUBER, _ROUNDS = 2.0, 3  # errors beyond this many scales count less. They are changes of the robot, or glitches.
_RIDGE = 1e-3
_MIN_SCALE = 1e-6


def fit_dynamics(senses: Senses, rows: np.ndarray, without: Sequence[int] = ()) -> Dynamics:
    """The model with the least `surprise` on `rows` [reading, robot, column], which leaves out the drives `without`.

    Responses and regressors first pass through the monitor's own filter, which removes each robot's bias and the noise.
    """
    mask, count = regressor_mask(senses), rows.shape[1]
    for drive in without:
        mask[:, drive : -1 : senses.couplings.shape[1]] = False
    responses, width = len(mask), sum(mask.shape)
    lags = Residuals(Dynamics(weights=[[0.0] * mask.shape[1]] * responses, scales=[0.0] * responses), count)
    filters = Residuals(Dynamics(weights=[[0.0]] * width, scales=[0.0] * width), count)
    raw, filtered = [], []
    for row in rows:
        lags.update(row)
        both = np.hstack([row[:, : MEASURED + responses], lags.regressors], dtype=np.float32)
        filters.update(both)
        usable = (filters.readings > 2 * SETTLING) & np.isfinite(both).all(axis=1)
        raw.append(both[usable, MEASURED:])
        filtered.append(filters.errors[usable, :, DRIFT])
    means, drifts = np.vstack(raw), np.vstack(filtered)
    weights, scales = np.zeros(mask.shape), np.zeros(responses)
    for index, name in enumerate(senses.responses if len(means) else ()):
        (columns,) = mask[index, :-1].nonzero()
        weights[index, columns], scale = _robust_fit(drifts[:, responses + columns], drifts[:, index])
        weights[index, -1] = np.median(means[:, index] - means[:, responses:] @ weights[index])
        scales[index] = scale if name in senses.watched else 0.0
    return Dynamics(weights=[row.tolist() for row in weights], scales=scales.tolist())


def _robust_fit(inputs: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, float]:
    """Ridge regression with Huber's loss. Returns the weights, and the errors' RMS under the same weighting."""
    shares = np.ones(len(targets))
    for _ in range(_ROUNDS):
        weighted = inputs.T * shares
        gram = weighted @ inputs
        weights = np.linalg.solve(gram + np.diag(_RIDGE * gram.diagonal() + 1e-12), weighted @ targets)
        errors = np.abs(targets - inputs @ weights)
        scale = float(np.sqrt(np.average(errors**2, weights=shares))) + _MIN_SCALE
        shares = _HUBER * scale / np.maximum(errors, _HUBER * scale)
    return weights, scale
