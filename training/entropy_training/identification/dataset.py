"""The data for system identification: a log's sensed states and applied commands."""

import logging
import math
from collections.abc import Sequence
from itertools import compress
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d, maximum_filter1d, median_filter
from scipy.signal import lfilter
from scipy.spatial.transform import Rotation

from entropy_policies.bags.flight import Recording, require_robot
from entropy_policies.bags.layout import DESCRIPTION, Phase
from entropy_policies.logs.reading import read_log
from entropy_policies.spec import RobotSpec
from entropy_sim import state
from entropy_sim.errors import InputError
from entropy_sim.robot_constants import STOCK, Constants

logger = logging.getLogger(__name__)

BEFORE, AFTER = 15.0, 5.0  # seconds that are used, around the first failure
SHORTEST = 1.0  # seconds to predict
NOISE_WINDOW = 0.5  # seconds
GAIN = 0.1  # of the observer, which therefore predicts about ten steps ahead
_SETTLING, _SHORT_GAP = 0.8, 4  # seconds for unsensed actuators to be known again, after a gap of more steps than this
# After a lost command, an impact or the floor, residuals count as if the sensors were this much noisier. That fades.
_RESTART_NOISE, _RESTART_S = 15.0, 0.25
_TUMBLE = 7.0  # rad/s, at which integrators disagree by the sensors' noise. That grows with the rate's square.
_SHORT_RUN = 8.0  # seconds
_SLOPE_S = 0.05  # over which a velocity is derived
_IMPACT = 0.4  # m/s within one step, beyond the change in the steps around it


class TooShort(InputError):
    """A log holds too little usable motion."""


class Dataset(NamedTuple):
    """Arrays have a row for each state. `commands[i]` answers `states[i]`."""

    name: str
    robot: RobotSpec
    constants: Constants
    recording: Recording
    rows: np.ndarray  # of the recording
    states: np.ndarray
    commands: np.ndarray
    gains: np.ndarray  # of the observer
    weights: np.ndarray  # [row, axis]; 0 where a state is not to be predicted
    sigmas: np.ndarray  # the simulated noise on position, attitude, velocity and rates, or else the spec's
    drifts: np.ndarray  # the shape of the simulated estimator's drift, as `World.drifts`
    noise: np.ndarray  # in multiples of `sigmas`, and 1 at least
    impacts: dict[int, float]  # the sudden change of velocity at a row, m/s
    failure: int  # the row of the first alarm or crash, or else the last

    def seconds(self, row: int) -> float:
        """The time of a row, from the start of the bag."""
        return float(self.recording.time[self.rows[row]] - self.recording.time[0])


def read_dataset(
    path: str | Path,
    robot: RobotSpec,
    constants: Constants = STOCK,
    columns: str | Path | None = None,
    fingerprint: str = "",
) -> Dataset:
    """Read a log of this robot and robot config, around its first failure. Its note of a fault is never read.

    If the policy of this `fingerprint` was swapped in or out, only a failure under it counts.
    """
    if robot.state is not state.ODOMETRY and not (robot.repair.identify or robot.identification.sigmas):
        raise InputError(f"the {robot.name} has no odometry, so its spec must give `repair.identify`")
    recording = read_log(path, columns, robot)
    require_robot(path, recording, robot.name, constants)
    if recording.about.get(DESCRIPTION, "") != robot.task.description:
        raise InputError(f"{path}: was recorded with another model or `robot` section than the policy's")
    spans, failures = recording.spans_under(fingerprint), _failures(recording)
    if spans and failures and not (failures := list(compress(failures, recording.rows_in(spans)[failures]))):
        others = ", ".join(dict.fromkeys(span.policy for span in recording.spans if span not in spans))
        raise InputError(f"{path}: holds no failure of this policy, only of {others}")
    return dataset_of(str(path), recording, robot, constants, False, failures)


def dataset_of(
    path: str,
    recording: Recording,
    robot: RobotSpec,
    constants: Constants,
    whole: bool = True,
    failures: list[int] | None = None,
) -> Dataset:
    """Prepare all of a recording, or only the part around the first of its `failures`, which are rows."""
    if recording.layout.topic != robot.state.topic:
        raise InputError(f"{path}: has its states on {recording.layout.topic}, and not on {robot.state.topic}")
    if robot.identification.sigmas and recording.layout != robot.state:
        raise InputError(f"{path}: was recorded with other joints or sensors than the {robot.name} has")
    if not math.isclose(period := recording.period_s, robot.period, rel_tol=0.1):
        raise InputError(f"{path}: its states are {period:g} s apart, and not {robot.period:g} s")
    if recording.mapped and not np.isfinite(recording.applied).any():
        raise InputError(f"{path}: holds no commands; map them under `commands` in --columns")
    if recording.loss:
        logger.warning("%s: %s", path, recording.loss)

    steps, min_height = recording.transitions().rows, robot.repair.min_height
    first, last = steps[[0, -1]] if len(steps) else (0, 0)
    failure = min([last + 1, *(row for row in failures or _failures(recording) if row > first)])
    if not whole:
        steps = steps[(steps >= failure - BEFORE / period) & (steps <= failure + AFTER / period)]
    aloft = (", off the ground" if recording.mapped else f", above z = {min_height:g} m") * math.isfinite(min_height)
    too_short = TooShort(f"{path}: holds under {SHORTEST:g} s of motion with both states and commands{aloft}")
    if len(steps) * period < SHORTEST:
        raise too_short
    rows = np.union1d(steps, steps + 1)
    states, answered = recording.states[rows], np.isin(rows, steps)
    states[:, robot.state.attitude] /= np.linalg.norm(states[:, robot.state.attitude], axis=1, keepdims=True)
    # No step from a row without a command is predicted, but the simulated actuators still need one.
    last_answered = np.maximum.accumulate(np.where(answered, np.arange(len(rows)), 0))
    commands = recording.applied[rows[last_answered]]

    follows = np.append(False, answered[:-1])
    lost = ~follows & ~(np.abs(np.diff(recording.time[rows], prepend=-np.inf)) <= _SHORT_GAP * period)
    # A short run of a stable robot has most to say at its start, so it is taken to begin in a steady state.
    steady = whole and len(rows) * period < _SHORT_RUN and not robot.identification.given_attitude
    unsettling = lost & ((rows > 0) | (not steady))
    settled = np.convolve(unsettling, np.ones(round(_SETTLING / period)))[: len(rows)] == 0
    if robot.state is state.ODOMETRY:
        follows &= recording.usable_steps()[rows - 1]
        follows &= recording.mapped | (states[:, state.POSITION + 2] > min_height)
        if recording.estimate is not None:  # a gyroscope knows the rates better than a tracker, on the commands' clock
            sensed = recording.estimate[rows, state.RATES :]
            states[:, state.RATES :] = np.where(np.isfinite(sensed), sensed, states[:, state.RATES :])
        if recording.mapped:
            _complete_velocity(states, follows, period)
        world = robot.open_world("batched", 1, 0, (), constants)
        sigmas, drifts = np.array(world.sigmas), np.array(world.drifts)
        noise = _noise(states, sigmas[0], period)
        impacts = _impacts(states, follows, maximum_filter1d(noise, round(2 * NOISE_WINDOW / period)))
        follows[list(impacts)] = False
        restarts = ~follows & np.append(follows[1:], False) & ~lost
        transient = lfilter([_RESTART_NOISE], [1, -math.exp(-period / _RESTART_S)], restarts)
        tumbling = np.square(states[:, state.RATES :] / _TUMBLE).sum(axis=1)
        doubt = np.linalg.norm([noise, transient, tumbling], axis=0)
        gains, weights = np.where(follows, GAIN, 1.0), np.outer(follows / doubt, np.ones(3))
    elif robot.identification.sigmas:
        sigmas, drifts, noise, impacts = np.array(robot.identification.sigmas), np.zeros(0), np.ones(len(rows)), {}
        gains, weights = np.where(follows, GAIN, 1.0), np.outer(follows, np.ones(3))
    else:
        sigmas, drifts, noise, impacts = np.zeros(0), np.zeros(0), np.ones(len(rows)), {}
        fresh = np.diff(states[:, state.IMU_AGE], prepend=0) < 0
        senses_yaw = np.ptp(rotations(states[:, robot.state.attitude]).as_euler("xyz")[:, 2]) > 1e-6
        gains, weights = np.where(lost, 1.0, GAIN * fresh), np.outer(fresh, (1.0, 1.0, senses_yaw))
    weights[~settled] = 0
    if np.count_nonzero(follows & settled) * period < SHORTEST or not weights.any():
        raise too_short
    failure = min(int(np.searchsorted(rows, failure)), len(rows) - 1)
    series = rows, states, commands, gains, weights
    return Dataset(path, robot, constants, recording, *series, sigmas, drifts, noise, impacts, failure)


def origins_of(datasets: Sequence[Dataset]) -> list[str]:
    """The points of the body whose motion these logs may hold. "" is the centre of mass, as in our own bags."""
    return ["", *(datasets[0].robot.identification.origins if all(data.recording.mapped for data in datasets) else ())]


def centred(datasets: Sequence[Dataset], origin: str) -> list[Dataset]:
    """Turn the states of this point of the body into those of the centre of mass."""
    if not origin:
        return list(datasets)
    point, moved = datasets[0].robot.identification.origins[origin](datasets[0].constants), []
    for data in datasets:
        states = data.states.copy()
        states[:, state.ODOMETRY.position] -= rotations(states[:, state.ODOMETRY.attitude]).apply(point)
        states[:, state.ODOMETRY.velocity] -= np.cross(states[:, state.RATES :], point)
        moved.append(data._replace(states=states) if data.recording.mapped else data)
    return moved


def rotations(attitudes: np.ndarray) -> Rotation:
    """Convert quaternions that have w first."""
    return Rotation.from_quat(np.roll(attitudes, -1, axis=1))


def world_velocities(states: np.ndarray) -> np.ndarray:
    return rotations(states[:, state.ODOMETRY.attitude]).apply(states[:, state.ODOMETRY.velocity])


def roughness(states: np.ndarray, sigma: float) -> np.ndarray:
    """Estimate the noise on each position, as [row, axis] in sigmas.

    Motion is smooth, so a position's third difference is noise, with 20 times its variance.
    """
    differences = np.diff(states[:, state.ODOMETRY.position], 3, axis=0)
    return np.pad(np.abs(differences) / (math.sqrt(20) * sigma), ((2, 1), (0, 0)), "edge")


def _complete_velocity(states: np.ndarray, follows: np.ndarray, period: float) -> None:
    """Take from the positions what a log has as always 0, since an odometer measures no sideways velocity."""
    velocities = states[:, state.ODOMETRY.velocity]
    if (missing := ~velocities.any(axis=0)).any():
        steps = np.diff(states[:, state.ODOMETRY.position], axis=0, prepend=0) * follows[:, None]
        steps = rotations(states[:, state.ODOMETRY.attitude]).apply(steps, inverse=True)
        moved, known = (gaussian_filter1d(part, _SLOPE_S / period, axis=0) for part in (steps, follows * period))
        velocities[:, missing] = (moved / (known[:, None] + 1e-12))[:, missing]


def _failures(recording: Recording) -> list[int]:
    rows = [int(np.abs(recording.time - alarm.time).argmin()) for alarm in recording.alarms]
    rows += [change.row for change in recording.phases if change.phase in (Phase.CRASHED, Phase.ESTOP)]
    return [min(row, len(recording.time) - 1) for row in rows]


def _noise(states: np.ndarray, sigma: float, period: float) -> np.ndarray:
    medians = median_filter(roughness(states, sigma), (round(NOISE_WINDOW / period), 1))
    return (medians.mean(axis=1) / 0.6745).clip(min=1)


def _impacts(states: np.ndarray, follows: np.ndarray, noise: np.ndarray) -> dict[int, float]:
    """Find jumps in velocity. `noise` is the highest nearby, so that a sudden rise in it is not taken for one."""
    changes = np.diff(world_velocities(states), axis=0, prepend=0)
    sizes = np.linalg.norm(changes - median_filter(changes, (5, 1)), axis=1)
    return {int(row): float(sizes[row]) for row in np.flatnonzero(follows & (sizes > _IMPACT * noise))}
