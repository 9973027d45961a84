"""A robot's parameters from whole logs, with their uncertainty, by the prediction-error method."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import compress
from typing import NamedTuple

import numpy as np

from entropy_sim.parameters import Parameter
from entropy_sim.progress import counted
from entropy_sim.robot_constants import BadConstant
from entropy_training.identification.coordinates import Coordinates, fitted_parameters
from entropy_training.identification.dataset import GAIN, Dataset, centred, origins_of
from entropy_training.identification.least_squares import Candidate, Problem
from entropy_training.identification.noise_model import NoiseModel
from entropy_training.identification.predictor import LATENCY, Predictor, predictor_of
from entropy_training.identification.sensors import white_noise
from entropy_training.identification.uncertainty import Uncertainty

_ROUNDS, _LAST_ROUND = (8, 5), (6,)  # evaluations of the Jacobian, between which the noise model is fitted again
_MOST_PERIODS, _BETTER = 10, 10.0  # tried each way from a delay; the fall in chi-square that each must bring
_HIGHEST_GAIN = 0.9
_OTHER_GAINS = 0.5, 4.0  # times the observer's own
_MODEL_ERROR = 0.2  # tolerances: no simulator is the robot, however long the log
_TIMING = 12**-0.5  # periods: the standard deviation of an instant within one
_CONDITION = 2.0  # tolerances, beyond which a condition such as the wind is real


class Fit(NamedTuple):
    """What logs say of a robot. Values and standard errors are in each parameter's unit."""

    values: dict[str, float]
    errors: dict[str, float]
    undetermined: list[str]
    unexplained: str = ""  # why the model does not explain the logs, if it does not
    origin: str = ""  # the point of the body whose motion they hold, if that is not its centre of mass


class _Solver:
    """Least squares on some logs, for these parameters."""

    def __init__(self, datasets: Sequence[Dataset], parameters: Sequence[Parameter], start: np.ndarray) -> None:
        robot, self.datasets, self.deviations = datasets[0].robot, datasets, start
        self.coordinates = Coordinates(robot, datasets[0].constants, parameters)
        self.problem = Problem(predictor_of(datasets, parameters), self.coordinates.limits())
        self._retune()

    def solve(self, rounds: Sequence[int]) -> "_Solver":
        for evaluations in counted(rounds, "least squares", "rounds"):
            self.deviations = self._from(self.deviations, evaluations)[0]
            self._retune()
        return self

    def try_other_delays(self) -> "_Solver":
        """Start again a period later or sooner, while that helps. The cost has a dip near each whole period."""
        step = _in_latency(self.problem.predictor.parameters, self.datasets[0].robot.period)
        best = self._from(self.deviations, 1)
        for way in (step, -step) if step.any() else ():
            for _ in range(_MOST_PERIODS):
                if (other := self._from(best[0] + way, _ROUNDS[1]))[1] > best[1] - _BETTER:
                    break
                best = other
        self.deviations = best[0]
        return self.solve(_ROUNDS[-1:])

    def uncertainty(self) -> Uncertainty:
        return Uncertainty(self.problem, self.deviations, self.datasets, self.coordinates.gauge)

    def misfit(self) -> float:
        """The negative log likelihood of a block of residuals, but for a constant."""
        return float(np.log(self._noise.sigmas).sum())

    def disagreement(self, held: np.ndarray) -> np.ndarray:
        """How far the solution moves if the observer predicts farther ahead, or less far.

        If the model were exact, it would hardly move. So this measures the bias from what the model lacks.
        """
        predictor, steps = self.problem.predictor, [self.uncertainty().step(held)]
        for gain in np.multiply(_OTHER_GAINS, predictor.gain).clip(max=_HIGHEST_GAIN):
            predictor.set_gain(gain)
            self.problem.weigh(NoiseModel.of(predictor.residuals(self.deviations[None])[0]))
            steps.append(self.uncertainty().step(held))
        return np.abs(np.subtract(steps, steps[0])).max(axis=0)

    def _from(self, start: np.ndarray, evaluations: int) -> tuple[np.ndarray, float]:
        """A solution, and its chi-square."""
        found = self.problem.solve(Candidate(start, start), evaluations=evaluations)
        return self.coordinates.gauge @ found.before, float(np.square(self.problem.linear(found).residuals).sum())

    def _retune(self) -> None:
        predictor, constants = self.problem.predictor, self.datasets[0].constants
        # Through a robot config, so that the fit is of the very robot that the config will give.
        with suppress(BadConstant):
            predictor.centre({**constants, **self.coordinates.values(self.deviations)}, self.deviations)
        self._noise = tune_observer(predictor, self.datasets, self.deviations)
        self.problem.weigh(self._noise)


def fit_robot(datasets: Sequence[Dataset]) -> Fit:
    """Fit one robot to all the logs, from its robot config. What they do not show stays as that has it."""
    robot = datasets[0].robot
    parameters = fitted_parameters(robot)
    names, tolerances = [one.name for one in parameters], np.array([one.tolerance for one in parameters])
    held = np.isin(names, robot.identification.unexcited(np.concatenate([data.states for data in datasets])))

    tried = {
        origin: _refit(centred(datasets, origin), parameters, 0 * tolerances, ~held, _ROUNDS)
        for origin in origins_of(datasets)
    }
    origin = min(tried, key=lambda name: tried[name][1])
    datasets, deviations = centred(datasets, origin), tried[origin][0]
    first = _Solver(datasets, parameters, deviations).uncertainty()
    held = first.unsupported(held)

    # A weak condition is left out, since it would take a share of what the robot's own parameters explain.
    is_condition = np.isin(names, robot.identification.conditions)
    shown = (np.abs(deviations) > _CONDITION * tolerances + 2 * first.errors(held))[is_condition].any()
    kept = ~is_condition | shown
    deviations = _refit(datasets, parameters, deviations, kept & ~held, _LAST_ROUND)[0]
    parameters, deviations, held = list(compress(parameters, kept)), deviations[kept], held[kept]

    final = _Solver(datasets, parameters, deviations)
    uncertainty = final.uncertainty()
    # Commands are sampled, so their timing is uncertain, and with it whatever a delay can stand in for.
    timing = _in_latency(parameters, _TIMING * robot.period)
    sources = uncertainty.errors(held), final.disagreement(held), timing + uncertainty.following(timing, held)
    errors = np.linalg.norm([*sources, _MODEL_ERROR * tolerances[kept]], axis=0)
    undetermined = [one.name for one in compress(parameters, held | (uncertainty.vagueness(errors) > 1))]
    values, errors_in_units = final.coordinates.values(deviations), final.coordinates.errors(deviations, errors)
    return Fit(values, errors_in_units, undetermined, origin=origin)


def _in_latency(parameters: Sequence[Parameter], seconds: float) -> np.ndarray:
    return np.array([seconds * (one.name == LATENCY) for one in parameters])


def _refit(
    datasets: Sequence[Dataset],
    parameters: Sequence[Parameter],
    start: np.ndarray,
    free: np.ndarray,
    rounds: Sequence[int],
) -> tuple[np.ndarray, float]:
    """Return the deviations, of which all but the `free` ones are 0, and their misfit."""
    if not free.any():
        return 0 * start, 0.0
    solver, deviations = _Solver(datasets, list(compress(parameters, free)), start[free]).solve(rounds), 0 * start
    if not start.any():
        solver.try_other_delays()
    deviations[free] = solver.deviations
    return deviations, solver.misfit()


def tune_observer(predictor: Predictor, datasets: Sequence[Dataset], deviations: np.ndarray) -> NoiseModel:
    """Set the observer's gain, and return a model of the errors that are then left.

    A robot that is stable by itself is fitted best far ahead. For another, as in a Kalman filter, the gain grows as the
    root of the model's error over the sensors' noise.
    """
    predictor.set_gain(GAIN)
    if not predictor.robot.identification.given_attitude:
        return NoiseModel.of(predictor.residuals(deviations[None])[0])
    errors = np.median(np.abs(predictor.residuals(deviations[None])[0, :, 2:]), axis=0).max(axis=1) / 0.6745
    longest = max(datasets, key=lambda data: len(data.states))
    noise = np.array([*white_noise(longest.states).values()]) / longest.sigmas / np.median(longest.noise)
    predictor.set_gain(float(np.clip(GAIN * np.sqrt((errors / (noise[2:] + 1e-3)).max()), GAIN, _HIGHEST_GAIN)))
    return NoiseModel.of(predictor.residuals(deviations[None])[0])
