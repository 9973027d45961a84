"""A robot's parameters from whole logs, with their uncertainty, by the prediction-error method."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from entropy_sim.parameters import Parameter
from entropy_sim.robot_constants import BadConstant
from entropy_training.identification.coordinates import Coordinates, fitted_parameters
from entropy_training.identification.dataset import GAIN, Dataset
from entropy_training.identification.least_squares import Candidate, Problem
from entropy_training.identification.noise_model import NoiseModel
from entropy_training.identification.predictor import Predictor
from entropy_training.identification.sensors import white_noise

_ROUNDS = (6, 5, 4)  # evaluations of the Jacobian, between which the noise model is fitted again
_HIGHEST_GAIN = 0.9
_CLUSTER = 2.0  # seconds, beyond which errors are taken as independent
_MODEL_ERROR = 0.125  # tolerances: no simulator is the robot, however long the log
_LOOSE, _UNDETERMINED = 3.0, 2.0  # tolerances: a prior, and the standard error under it that says too little
_LARGEST_ERROR = 0.2  # of a factor that counts as determined
_CONDITION = 2.0  # tolerances, beyond which a condition such as the wind is real


class Fit(NamedTuple):
    """What logs say of a robot. Values and standard errors are in each parameter's unit."""

    values: dict[str, float]
    errors: dict[str, float]
    undetermined: list[str]
    unexplained: str = ""  # why the model does not explain the logs, if it does not


def fit_robot(datasets: Sequence[Dataset]) -> Fit:
    """Fit one robot to all the logs, from its robot config."""
    robot = datasets[0].robot
    parameters, conditions = fitted_parameters(robot), robot.identification.conditions
    problem, coordinates, deviations = _solve(datasets, parameters, np.zeros(len(parameters)), _ROUNDS[:-1])
    # A weak condition is left out, since it would take a share of what the robot's own parameters explain.
    errors = _errors(problem, deviations, datasets)[0]
    is_condition = np.array([one.name in conditions for one in parameters], bool)
    shown = (np.abs(deviations) > _CONDITION * problem.tolerances + 2 * errors)[is_condition].any()
    kept = ~is_condition | shown
    parameters = [one for one, keep in zip(parameters, kept, strict=True) if keep]
    problem, coordinates, deviations = _solve(datasets, parameters, deviations[kept], _ROUNDS[-1:])

    errors, undetermined = _errors(problem, deviations, datasets)
    names = [one.name for one, flag in zip(parameters, undetermined, strict=True) if flag]
    values = coordinates.values(deviations)
    return Fit(values, coordinates.errors(deviations, errors), names)


def _solve(
    datasets: Sequence[Dataset], parameters: Sequence[Parameter], deviations: np.ndarray, rounds: Sequence[int]
) -> tuple[Problem, Coordinates, np.ndarray]:
    robot, constants = datasets[0].robot, datasets[0].constants
    coordinates, predictor = Coordinates(robot, constants, parameters), Predictor(datasets, parameters)
    problem = Problem(predictor, coordinates.limits())
    for evaluations in rounds:
        # Through a robot config, so that the fit is of the very robot that the config will give.
        with suppress(BadConstant):
            predictor.centre({**constants, **coordinates.values(deviations)}, deviations)
        problem.weigh(tune_observer(predictor, datasets, deviations))
        deviations = problem.solve(Candidate(deviations, deviations), evaluations=evaluations).before
    return problem, coordinates, deviations


def tune_observer(predictor: Predictor, datasets: Sequence[Dataset], deviations: np.ndarray) -> NoiseModel:
    """Set the observer's gain, and return a model of the errors that are then left.

    As in a Kalman filter, the gain grows as the root of the model's error over the sensors' noise.
    """
    predictor.set_gain(GAIN)
    errors = np.median(np.abs(predictor.residuals(deviations[None])[0, :, 2:]), axis=0).max(axis=1) / 0.6745
    longest = max(datasets, key=lambda data: len(data.states))
    noise = np.array([*white_noise(longest.states).values()]) / longest.sigmas / np.median(longest.noise)
    predictor.set_gain(float(np.clip(GAIN * np.sqrt((errors / (noise[2:] + 1e-3)).max()), GAIN, _HIGHEST_GAIN)))
    return NoiseModel.of(predictor.residuals(deviations[None])[0])


def _errors(problem: Problem, deviations: np.ndarray, datasets: Sequence[Dataset]) -> tuple[np.ndarray, np.ndarray]:
    """Return standard errors, and which parameters the logs leave undetermined.

    The errors are sandwich estimates, from how much short stretches disagree, or whole logs if those disagree more.
    """
    residuals, jacobian, _ = problem.linear(Candidate(deviations, deviations))
    size, rows, tolerances = problem.size, problem.predictor.rows, problem.tolerances
    residuals, jacobian = residuals[:-size], jacobian[:-size]
    information = jacobian.T @ jacobian
    scores = np.einsum("pbc,bc->bp", jacobian.T.reshape(size, len(rows), -1), residuals.reshape(len(rows), -1))
    logs = np.searchsorted(np.cumsum([len(data.states) for data in datasets]), rows, "right")
    scatters = [information]
    for clusters in (rows // round(_CLUSTER / datasets[0].robot.period), logs):
        sums = np.add.reduceat(scores, np.unique(clusters, return_index=True)[1])
        scatters.append(sums.T @ sums * len(sums) / max(len(sums) - 1, 1))

    def under(prior: np.ndarray) -> np.ndarray:
        precision = np.diag(prior**-2.0)
        inverse = np.linalg.inv(information + precision)
        return np.sqrt(np.max([np.diag(inverse @ (one + precision) @ inverse) for one in scatters], axis=0))

    # A parameter that is far from nominal has shown that its tolerance does not hold for this robot.
    tight, loose = (under(np.hypot(factor * tolerances, deviations)) for factor in (1, _LOOSE))
    is_factor = np.array([one.is_factor for one in problem.predictor.parameters], bool)
    undetermined = (loose > _UNDETERMINED * tolerances) | (is_factor & (loose > _LARGEST_ERROR))
    return np.hypot(np.where(undetermined, loose, tight), _MODEL_ERROR * tolerances), undetermined
