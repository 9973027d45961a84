"""An OpenCat's parameters from whole bags, for `identify`.

A gait is too rough a function of its parameters for least squares. So an ensemble smoother is fitted to each of some
pieces of the bags, and their estimates are pooled.
"""

from collections.abc import Sequence

import numpy as np

from entropy_sim.opencat.state import PERIOD
from entropy_sim.robot_constants import Constants
from entropy_training.identification.changes import POOR_FIT
from entropy_training.identification.coordinates import Coordinates, fitted_parameters
from entropy_training.identification.dataset import Dataset
from entropy_training.identification.fitting import Fit
from entropy_training.identification.predictor import LATENCY
from entropy_training.opencat.ensemble import fit_ensemble
from entropy_training.opencat.replay import PARAMETERS, Replay

_PIECE, _MOST_PIECES = 8.0, 4  # seconds, and how many are used, spread over the bags
_UNDETERMINED = 0.75  # of a parameter's standard deviation among healthy robots, if the bags leave as much
_ROBOTS = 16  # whose mean prediction is scored


def fit(datasets: Sequence[Dataset]) -> Fit:
    """Fit the robot, within the ranges of healthy ones about its robot config."""
    robot, constants, random = datasets[0].robot, datasets[0].constants, np.random.default_rng(0)
    pieces, parameters = _pieces(datasets), fitted_parameters(robot)
    ensembles = [fit_ensemble(piece, len(piece.states), np.zeros(len(PARAMETERS)), random) for piece in pieces]
    columns = [PARAMETERS.index(one) for one in parameters]
    means = np.array([one.deviations.mean(axis=0) for one in ensembles])[:, columns]
    stds = np.array([one.deviations.std(axis=0) for one in ensembles])[:, columns]
    narrowed = np.mean([one.narrowed for one in ensembles], axis=0)[columns]
    # The pieces share their prior and the simulator's faults, so pooling them is not taken to narrow the estimate.
    deviations, errors = means.mean(axis=0), np.sqrt(np.square(stds).mean(axis=0) + means.var(axis=0))
    coordinates = Coordinates(robot, constants, parameters)
    values, cause = coordinates.values(deviations), ""
    # The members are judged, since they also have what no config holds, such as the IMU's bias.
    for piece, ensemble in zip(pieces, ensembles, strict=True):
        replay = Replay(piece, _ROBOTS, 0)
        replay.set_parameters(ensemble.members[:_ROBOTS], np.zeros((_ROBOTS, len(PARAMETERS))))
        residuals = [each.mean(axis=0) for _, each in replay.run()]
        if (misfit := np.median(np.abs(residuals), axis=0).max() / 0.6745) > POOR_FIT:
            cause = f"{piece.name}: the best fit misses the IMU's records by {misfit:.1f} times the usual error"
            cause += ". It looks only among healthy robots, so give what you know to differ in --robot-config"
    undetermined = [one.name for one, share in zip(parameters, narrowed, strict=True) if share > _UNDETERMINED]
    return Fit(values, coordinates.errors(deviations, errors), undetermined, cause)


def attitude_errors(datasets: Sequence[Dataset], values: Constants) -> np.ndarray:
    """The angle in radians by which each IMU record is mispredicted from the one before."""
    return np.concatenate([np.linalg.norm(_predict(piece, values), axis=1) for piece in _pieces(datasets)])


def _predict(data: Dataset, values: Constants) -> np.ndarray:
    """The residuals [record, axis] of the mean prediction in radians, without the IMU's bias in roll and pitch."""
    replay = Replay(data._replace(constants={**values, LATENCY: max(0.0, values.get(LATENCY, 0.0))}), _ROBOTS, 0)
    found = np.array([each.mean(axis=0) * replay.sigmas for _, each in replay.run()])
    return found - np.median(found, axis=0) * (1, 1, 0)


def _pieces(datasets: Sequence[Dataset]) -> list[Dataset]:
    """Those in which the legs move most, since a robot that stands shows little."""
    pieces = []
    for data in datasets:
        for rows in np.array_split(np.arange(len(data.states)), max(1, round(len(data.states) * PERIOD / _PIECE))):
            parts = {name: getattr(data, name)[rows] for name in ("rows", "states", "commands", "gains", "weights")}
            if rows[0]:  # the simulated robots are stood anew, and need a moment
                parts["gains"][0], parts["weights"][: round(1 / PERIOD)] = 1.0, 0.0
            if parts["weights"].any():
                pieces.append(data._replace(**parts))
    motion = np.array([np.abs(np.diff(piece.commands, axis=0)).mean() for piece in pieces])
    moving = np.flatnonzero(motion >= motion.max() / 2)
    return [pieces[index] for index in np.unique(moving[np.linspace(0, len(moving) - 1, _MOST_PIECES).astype(int)])]
