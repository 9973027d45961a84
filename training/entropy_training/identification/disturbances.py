"""Random disturbances in a short log: the sensors' noise, an estimator's drift, and gusts."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter
from scipy.spatial.transform import Rotation

from entropy_sim import state
from entropy_sim.worlds.world import DRIFT_TIMES
from entropy_training.identification.dataset import NOISE_WINDOW, Dataset, rotations, roughness, world_velocities
from entropy_training.identification.least_squares import Candidate
from entropy_training.identification.predictor import BLOCK, Predictor
from entropy_training.identification.search import Search
from entropy_training.identification.sensors import DRIFT, disagreement, noise_of_drift

_ROSE = 20.0  # the gain in log likelihood that shows a rise
_GLITCH = 4.0  # times the noise around it, beyond which a rough step is a gap or an impact
_LEAST_DRIFT = 2.0  # times the noise on a position
_SURELY = 1.5  # times what a drift is expected to add to another measure, since its own size is uncertain
_LASTING = 2.0  # seconds: the least over which a slow disturbance is measured
_VELOCITY = 2  # the part of the residuals that shows a force


class Disturbances(NamedTuple):
    """What disturbed the robot, besides its parameters."""

    sizes: dict[str, float]  # RMS values, by the name of the parameter that simulates each
    variances: np.ndarray  # what they add to the residuals' variance, for each part of the state


def latest_level(squares: np.ndarray, fewest: int) -> tuple[float, int]:
    """Return the mean of a series of squares since it most likely rose, if it did, and over how many rows."""
    sums = squares.cumsum() + 1e-9
    count = len(sums)
    if len(splits := np.arange(1, count - fewest)):
        before, after = sums[splits - 1] / splits, (sums[-1] - sums[splits - 1] + 1e-9) / (count - splits)
        gains = count * np.log(sums[-1] / count) - splits * np.log(before) - (count - splits) * np.log(after)
        best = int(np.argmax(gains * (after > before)))
        if after[best] > before[best] and gains[best] > _ROSE:
            return float(after[best]), int(count - splits[best])
    return float(sums[-1] / count), count


def noise_level(data: Dataset, disturbances: Mapping[str, float]) -> tuple[float, float]:
    """Return the factor on the sensors' noise by the end of the log, and its relative error."""
    squares = np.square(np.minimum(roughness(data.states, data.sigmas[0]), _GLITCH * data.noise[:, None])).mean(axis=1)
    variance, rows = latest_level(squares, round(NOISE_WINDOW / data.robot.period))
    variance -= _SURELY * noise_of_drift(data, disturbances.get(DRIFT, 0))[0].mean() / data.sigmas[0] ** 2
    # Neighbouring third differences are alike, so three axes are worth about 1.3 independent draws a row.
    return math.sqrt(max(1.0, variance)), 1 / math.sqrt(2.6 * rows)


def measure_disturbances(data: Dataset, search: Search, fit: Candidate) -> Disturbances:
    """Measure the drift by kinematics alone, and then each fluctuation by the force that the fit leaves unexplained."""
    sizes, variances = _drift(data, search, fit)
    names, errors = [one.name for one in search.predictor.parameters], search.errors(fit)
    for name, disturbed in data.robot.identification.fluctuations.items():
        indices = [names.index(one) for one in disturbed]
        # On the nominal robot, since a fit may have raised the drag, and training will not.
        probed = search.predictor.residuals(np.vstack([np.zeros(search.size), np.eye(search.size)[indices]]))
        effects = probed[1:] - probed[0]
        # A disturbance has no favoured direction, so each axis is taken to feel what those that were probed do.
        power = np.square(effects).sum(axis=3).mean(axis=(0, 1))
        found = np.square((effects * errors)[:, :, _VELOCITY].sum(axis=2) / power[_VELOCITY]).mean(axis=0)
        floor = (1 + _SURELY * variances[_VELOCITY]) / power[_VELOCITY]
        level = latest_level(found, round(_LASTING / (BLOCK * data.robot.period)))[0] - floor
        if level > search.tolerances[indices].max() ** 2:
            sizes[name] = math.sqrt(3 * level)
            variances = variances + max(0, found[search.is_changed(fit)].mean() - floor) * power
    return Disturbances(sizes, variances)


def _drift(data: Dataset, search: Search, fit: Candidate) -> Disturbances:
    period, none = data.robot.period, Disturbances({}, np.zeros(len(search.predictor.sigmas)))
    if DRIFT not in data.robot.parameters or "velocity" in data.recording.derived:
        return none
    usable = np.where(data.weights.any(axis=1, keepdims=True), data.states, np.nan)
    squares = disagreement(usable, period, data.drifts)[1]
    least = (_LEAST_DRIFT * data.sigmas[0] * data.noise.max()) ** 2
    if not len(squares) or squares.mean() < least:
        return none
    rows = latest_level(squares.clip(min=least), round(_LASTING / period))[1]
    drift = math.sqrt(max(squares[-rows:].mean(), least))
    # What it does to the residuals is found by adding as much again to the log.
    drifted = Predictor([data._replace(states=_with_drift(data, drift))], search.predictor.parameters)
    added = drifted.residuals(fit.before[None], fit.after[None], fit.switches)[0] - search.errors(fit)
    return Disturbances({DRIFT: drift}, np.square(added).mean(axis=(0, 2)))


def _with_drift(data: Dataset, drift: float) -> np.ndarray:
    states, random, errors = data.states.copy(), np.random.default_rng(0), []
    for sizes, seconds in zip(drift * data.drifts, DRIFT_TIMES, strict=True):
        kept = math.exp(-data.robot.period / seconds)
        errors.append(sizes * lfilter([math.sqrt(1 - kept**2)], [1, -kept], random.normal(size=(3, len(states)))).T)
    attitudes = rotations(states[:, state.ODOMETRY.attitude]) * Rotation.from_rotvec(errors[1])
    states[:, state.ODOMETRY.position] += errors[0]
    states[:, state.ODOMETRY.attitude] = np.roll(attitudes.as_quat(), 1, axis=1)
    states[:, state.ODOMETRY.velocity] = attitudes.inv().apply(world_velocities(data.states) + errors[2])
    return states
