"""A model of the sensors' errors, in the terms in which the simulator has them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from entropy_sim import state
from entropy_sim.parameters import NOISE
from entropy_sim.worlds.world import DRIFT_TIMES
from entropy_training.identification.dataset import Dataset, rotations, world_velocities
from entropy_training.identification.forecast import rms

DRIFT, DELAY = "drift", "estimator_delay"
_PARTS = ("position_m", "attitude_rad", "velocity_mps", "rates_radps")
_SPAN = 0.1  # seconds over which a position is compared with the integral of the velocity
_POSITION = state.ODOMETRY.position


@dataclass(frozen=True)
class Sensors:
    """The errors of the state that the robot's controller sees."""

    white_noise: dict[str, float]  # the standard deviation on an axis, by part of the state
    against_truth: dict[str, float]  # the RMS error of the onboard estimate, if the logs have a ground truth too
    parameters: dict[str, float]  # the simulator's, which give as much error or more


def measure_sensors(datasets: Sequence[Dataset]) -> Sensors:
    """Measure white noise, delay and drift: against the ground truth, or else by how pose and twist disagree."""
    robot, period = datasets[0].robot, datasets[0].robot.period
    if robot.state is not state.ODOMETRY:
        return Sensors({}, {}, {})
    # Each log ends with a row of NaN, so that no difference spans two.
    truth, sensed = (
        np.vstack([np.pad(_usable(data, own), ((0, 1), (0, 0)), constant_values=np.nan) for data in datasets])
        for own in (False, True)
    )
    has_truth = all(data.recording.estimate is not None for data in datasets)
    derived = {name for data in datasets for name in data.recording.derived if not has_truth}
    noise = {part: size for part, size in white_noise(sensed).items() if part.partition("_")[0] not in derived}
    found, errors = dict[str, float](), {}
    both = np.isfinite(truth + sensed).all(axis=1)
    if has_truth and both.any():
        truth, sensed = truth[both], sensed[both]
        gaps, velocities = truth[:, _POSITION] - sensed[:, _POSITION], world_velocities(truth)
        found[DELAY] = max(0.0, float((gaps * velocities).sum() / (np.square(velocities).sum() + 1e-9)))
        found[DRIFT] = rms(gaps - found[DELAY] * velocities)
        ups = [rotations(rows[:, state.ODOMETRY.attitude]).apply((0, 0, 1)) for rows in (truth, sensed)]
        errors = {"position_m": rms(gaps), "velocity_mps": rms(velocities - world_velocities(sensed))}
        errors["tilt_rad"] = rms(ups[0] - ups[1])
    elif "velocity" not in derived:
        delay, squares = disagreement(sensed, period, datasets[0].drifts)
        found |= {DELAY: max(0.0, delay), DRIFT: math.sqrt(max(0, squares.sum() / max(len(squares), 1)))}
    squares = np.square([noise.get(part, 0) for part in _PARTS])
    squares = (squares - noise_of_drift(datasets[0], found.get(DRIFT, 0)).max(axis=1)) / datasets[0].sigmas ** 2
    found[NOISE.name] = math.sqrt(max(1, *squares[:2], squares[2:].min()))  # jerky commands roughen a twist too
    table = robot.parameters
    found = {name: min(size, (table[name].bounds or (0, size))[1]) for name, size in found.items() if name in table}
    return Sensors(*({name: float(f"{size:.3g}") for name, size in part.items()} for part in (noise, errors, found)))


def noise_of_drift(data: Dataset, drift: float) -> np.ndarray:
    """The variance [part, axis] of the white noise that third differences take a drift for.

    Over a few steps a drift is a random walk, whose third difference has 6 times the variance of its step.
    """
    steps = 2 * data.robot.period / np.array(DRIFT_TIMES)[:, None] * np.square(drift * data.drifts)
    return np.pad(6 / 20 * steps, ((0, 1), (0, 0)))


def disagreement(states: np.ndarray, period: float, drifts: np.ndarray) -> tuple[float, np.ndarray]:
    """Compare the positions with the integral of the velocity. Rows of NaN are skipped.

    Args:
        states: Rows with odometry, a period apart.
        period: In seconds.
        drifts: The shape of the simulator's drift, as `World.drifts` has it.

    Returns:
        The seconds by which the positions are late, and a series whose mean is the square of the drift.
    """
    known, span = np.isfinite(states).all(axis=1), max(2, round(_SPAN / period))
    velocities = np.full((len(states), 3), np.nan)
    velocities[known] = world_velocities(states[known])
    travelled = (velocities[1:] + velocities[:-1]) * period / 2
    steps = np.stack([np.diff(states[:, _POSITION], axis=0) - travelled, np.diff(velocities, axis=0), travelled], -1)
    if len(steps) <= 5 * span:
        return 0.0, np.zeros(0)

    def over(count: int) -> np.ndarray:
        return np.lib.stride_tricks.sliding_window_view(steps, count, axis=0).sum(axis=-1)

    # A delay shows in the change of velocity, which a long span raises above the noise. An odometer's scale shows too.
    long = over(5 * span).reshape(-1, 3)
    long = long[np.isfinite(long).all(axis=1)]
    weights = np.linalg.lstsq(long[:, 1:], long[:, 0], rcond=None)[0]
    far = np.square(over(span) @ np.append(1, -weights)).sum(axis=1)
    squares = far - np.square(steps[: len(far)] @ np.append(1, -weights)).sum(axis=1)  # white noise is alike in both
    white = 3 * (white_noise(states).get(_PARTS[2], 0) * period) ** 2 * (span - 1)
    wander = 2 * (math.exp(-period / DRIFT_TIMES[0]) - math.exp(-span * period / DRIFT_TIMES[0]))
    expected = wander * np.square(drifts[0]).sum() + np.square(drifts[2] * period).sum() * (span**2 - 1)
    return -float(weights[0]), (squares[np.isfinite(squares)] - white) / expected


def _usable(data: Dataset, onboard: bool) -> np.ndarray:
    states = data.recording.sensed[data.rows] if onboard else data.states
    return np.where(data.weights.any(axis=1, keepdims=True), states, np.nan)


def white_noise(states: np.ndarray) -> dict[str, float]:
    """By part, on its noisiest axis. Motion is smooth, so a third difference is noise, with 20 times its variance."""
    known = np.isfinite(states).all(axis=1)
    turns = np.full((len(states) - 1, 3), np.nan)
    if (pairs := known[1:] & known[:-1]).any():
        first, second = (rotations(rows[pairs][:, state.ODOMETRY.attitude]) for rows in (states[:-1], states[1:]))
        turns[pairs] = (first.inv() * second).as_rotvec()
    steps = np.diff(states, axis=0)
    parts = steps[:, _POSITION], turns, steps[:, state.ODOMETRY.velocity], steps[:, state.RATES :]
    thirds = np.abs(np.diff(np.stack(parts, axis=1), 2, axis=0))
    thirds = thirds[np.isfinite(thirds).all(axis=(1, 2))]
    sizes = np.median(thirds, axis=0).max(axis=1) / (0.6745 * math.sqrt(20)) if len(thirds) else []
    return dict(zip(_PARTS, map(float, sizes), strict=False))
