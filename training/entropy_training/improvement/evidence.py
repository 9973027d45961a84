"""The part of a bag that a simulator can be fitted to. It takes sensed states and applied commands, and no fault."""

import logging
import math
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.ndimage import maximum_filter1d, median_filter
from scipy.signal import lfilter
from scipy.spatial.transform import Rotation

from entropy_policies.bags.flight import Recording, read_flight
from entropy_policies.bags.layout import Phase
from entropy_policies.bags.origin import require_robot
from entropy_sim import state
from entropy_sim.errors import InputError
from entropy_sim.opencat.state import IMU_AGE
from entropy_sim.task import TaskSpec
from entropy_training.improvement.robots import Robot

logger = logging.getLogger(__name__)

BEFORE, AFTER = 15.0, 5.0  # seconds that are used, around the first failure
SHORTEST = 1.0  # seconds to predict
_CORRECTION = 0.1  # the share of each miss that is put right, so predictions reach about ten steps ahead
_SETTLING, _SHORT_GAP = 0.8, 4  # seconds for unsensed actuators to be known again, after a gap of more steps than this
# After a lost command, a knock or the floor, a miss counts as if the sensors were this much noisier, for these seconds.
_DOUBT, _DOUBT_FADES = 15.0, 0.25
_KNOCK = 0.4  # m/s within one step, beyond what the steps around it show
NOISE_SPAN = 0.5  # seconds


class Evidence(NamedTuple):
    """A row for each state. `commands[i]` answers `states[i]`."""

    name: str
    flight: Recording
    rows: np.ndarray  # of the flight
    states: np.ndarray
    commands: np.ndarray
    corrections: np.ndarray  # the share of its miss by which a prediction is put right
    weights: np.ndarray  # [row, axis] 0 where a state is not to be predicted
    noise: np.ndarray  # in multiples of the simulator's own, and 1 at least
    knocks: dict[int, float]  # the sudden change of velocity at a row
    failure: int  # the row of the first alarm or crash, or else the last

    def seconds(self, row: int) -> float:
        """From the start of the bag."""
        return float(self.flight.time[self.rows[row]] - self.flight.time[0])


def read_evidence(path: str | Path, spec: TaskSpec, robot: Robot) -> Evidence:
    flight = read_flight(path)
    require_robot(path, flight, spec.name, robot.constants)
    if sorted(flight.actuators) != sorted(robot.actuators):
        raise InputError(f"{path}: commands {', '.join(flight.actuators)}, not {', '.join(robot.actuators)}")
    if (flight.layout is state.ODOMETRY) != (len(robot.sigmas) > 1):
        raise InputError(f"{path}: lacks {'joint_states and imu' if flight.layout is state.ODOMETRY else 'odom'}")
    if not math.isclose(flight.period_s, spec.period or 0, rel_tol=0.1):
        raise InputError(f"{path}: its states are {flight.period_s:g} s apart, and not {spec.period:g} s")
    if flight.loss:
        logger.warning("%s: %s", path, flight.loss)
    return evidence_in(flight, str(path), robot)


def evidence_in(flight: Recording, name: str, robot: Robot) -> Evidence:
    period, steps = flight.period_s, flight.transitions().rows
    failure = _first_failure(flight, steps)
    steps = steps[(steps >= failure - BEFORE / period) & (steps <= failure + AFTER / period)]
    rows = np.union1d(steps, steps + 1)
    aloft = f", above z = {robot.lowest:g} m" * math.isfinite(robot.lowest)
    too_short = InputError(f"{name}: holds under {SHORTEST:g} s of motion with both states and commands{aloft}")
    if len(steps) * period < SHORTEST:
        raise too_short
    states, answered = flight.states[rows], np.isin(rows, steps)
    attitudes = states[:, flight.layout.attitude]
    attitudes /= np.linalg.norm(attitudes, axis=1, keepdims=True)
    # No step from a row without a command is predicted, but the actuators must be fed something.
    last_answered = np.maximum.accumulate(np.where(answered, np.arange(len(rows)), 0))
    commands = flight.applied[rows[last_answered]][:, [flight.actuators.index(one) for one in robot.actuators]]

    follows = np.append(False, answered[:-1])
    lost = ~follows & ~(np.abs(np.diff(flight.time[rows], prepend=-np.inf)) <= _SHORT_GAP * period)
    settled = np.convolve(lost, np.ones(round(_SETTLING / period)))[: len(rows)] == 0
    noise, knocks, axes = np.ones(len(rows)), {}, np.ones(3)
    if flight.layout is state.ODOMETRY:
        follows &= states[:, state.POSITION + 2] > robot.lowest
        noise = _noise(states, robot.sigmas[0], period)
        knocks = _knocks(states, follows, maximum_filter1d(noise, round(2 * NOISE_SPAN / period)))
        follows[list(knocks)] = False
        predicted, corrections = follows & settled, np.where(follows, _CORRECTION, 1.0)
    else:
        fresh = np.diff(states[:, IMU_AGE], prepend=0) < 0
        predicted, corrections = fresh & settled, np.where(lost, 1.0, _CORRECTION * fresh)
        axes[2] = np.ptp(Rotation.from_quat(np.roll(attitudes, -1, 1)).as_euler("xyz")[:, 2]) > 1e-6  # not a NyBoard
    if np.count_nonzero(follows & settled) * period < SHORTEST or not predicted.any():
        raise too_short
    restarts = ~follows & np.append(follows[1:], False) & ~lost
    doubt = (
        lfilter([_DOUBT], [1, -math.exp(-period / _DOUBT_FADES)], restarts) if flight.layout is state.ODOMETRY else 0
    )
    weights = np.outer(predicted / np.hypot(noise, doubt), axes)
    failure = min(int(np.searchsorted(rows, failure)), len(rows) - 1)
    return Evidence(name, flight, rows, states, commands, corrections, weights, noise, knocks, failure)


def world_velocities(states: np.ndarray) -> np.ndarray:
    attitudes = Rotation.from_quat(np.roll(states[:, state.ATTITUDE : state.VELOCITY], -1, axis=1))
    return attitudes.apply(states[:, state.VELOCITY : state.RATES])


def _first_failure(flight: Recording, steps: np.ndarray) -> int:
    rows = [int(np.abs(flight.time - alarm.time).argmin()) for alarm in flight.alarms]
    rows += [change.row for change in flight.phases if change.phase in (Phase.CRASHED, Phase.ESTOP)]
    first, last = steps[[0, -1]] if len(steps) else (0, 0)
    return min([last + 1, *(row for row in rows if row > first)])


def roughness(states: np.ndarray, sigma: float) -> np.ndarray:
    """[row, axis] in sigmas. Motion is smooth, so a position's third difference is noise: 20 times its variance."""
    differences = np.diff(states[:, : state.ATTITUDE], 3, axis=0)
    return np.pad(np.abs(differences) / (math.sqrt(20) * sigma), ((2, 1), (0, 0)), "edge")


def _noise(states: np.ndarray, sigma: float, period: float) -> np.ndarray:
    medians = median_filter(roughness(states, sigma), (round(NOISE_SPAN / period), 1))
    return (medians.mean(axis=1) / 0.6745).clip(min=1)


def _knocks(states: np.ndarray, follows: np.ndarray, noise: np.ndarray) -> dict[int, float]:
    """`noise` is the highest nearby, or a sudden rise of it would pass for a knock."""
    changes = np.diff(world_velocities(states), axis=0, prepend=0)
    sizes = np.linalg.norm(changes - median_filter(changes, (5, 1)), axis=1)
    return {int(row): float(sizes[row]) for row in np.flatnonzero(follows & (sizes > _KNOCK * noise))}
