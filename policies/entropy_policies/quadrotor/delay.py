"""Estimating the delay of commands, and predicting the state after it.

Each possible delay is scored by how well the commands of that long ago explain the rolling and pitching. The commands
that are still on their way are then added to the sensed motion, as in a Smith predictor. Per motor, each delay has a
least-squares gain too, or rotors that are quicker or stronger than the model's would be mistaken for less delay.
"""

import numpy as np

from entropy_policies.quadrotor.geometric import rotor_sums
from entropy_sim import state
from entropy_sim.kernels import Record, kernel
from entropy_sim.quadrotor.airframe import Airframe
from entropy_sim.quadrotor.constants import GRAVITY, PERIOD, REST_HEIGHT
from entropy_sim.rotations import axes_of, quaternion, to_body, to_world, turned
from entropy_sim.vectors import Vector, clamp, minus, plus, scaled, store, times, vector

_SLOTS = 22
_DELAYS = _SLOTS - 2  # from 0 periods, beyond the one that every command takes
_USUAL_BY_RATES = 5  # periods of the radio and the firmware, which the gains for rates already allow for
_SETTLED = _SLOTS + 50  # steps in the air. Before that, the estimate rests on too few samples to raise an alarm.
_CLIMB = 3
MEMORY = np.dtype(
    [
        ("steps", np.int64),  # in a row that it has learned from, in the air
        ("delay", np.int64),
        ("shortest", np.int64),  # of the delays that fit nearly as well as the best
        # What each period's command should add: to the three rates, or by rates to the attitude; and to the climb.
        ("pushes", float, (_SLOTS, 4)),
        ("trim", float, 4),  # the part of a push that only holds the robot, as against a weak rotor
        ("lift", float),  # m/s^2 upwards that the commands should give, averaged as the trim is
        ("drag", float, 2),  # the part of the velocity from leaning that drag and wind take away
        ("rates", float, 3),
        ("velocity", float, 3),  # world frame
        # Running moments of each delay's pushes. The last row is of the sensed changes.
        ("means", float, (_DELAYS + 1, 2)),
        ("variances", float, _DELAYS + 1),
        ("covariances", float, _DELAYS),  # with the sensed changes
        ("ahead", float, state.STATE_SIZE),
    ]
)
_MOMENT_SHARE = _TRIM_SHARE = 0.05  # of each new value
_MEAN_SHARE = 0.3  # so quick that a new trim does not pass for a delay. By rates, the firmware holds the trim.
_CLEARLY = 0.5  # of the present delay's misfit, for another to replace it
_NEARLY = 0.65  # the best misfit, as a share of one that is nearly as good
_GAINS = 0.3, 4.0  # the least and the most
_TUNED_GAIN = 1.5  # of the stock rotors, which are quicker than the model's
_UNLEARNED_SHARE = 0.7  # near the floor, where nothing is predicted, quick rotors with a delay would oscillate
_QUIET = 0.003  # (rad/s)^2: pushes that vary less than this leave the gain near 1


@kernel
def learn_by_rotors(frame: Airframe, memory: Record, rotors: np.ndarray, sensed: np.ndarray) -> None:
    """Update the estimate from the rotors' estimated speeds. Call it every period, whoever is in control."""
    thrust, torque = rotor_sums(rotors)
    x, y, z = scaled(times(torque, frame.levers), PERIOD)
    push, rates = (x / frame.inertia[0], y / frame.inertia[1], z / frame.inertia[2]), vector(sensed, state.RATES)
    _learn(memory, thrust / frame.mass, push, minus(rates, vector(memory.rates)), False, sensed)
    store(memory.rates, 0, rates)


@kernel
def learn_by_rates(frame: Airframe, memory: Record, thrust: float, commanded: Vector, sensed: np.ndarray) -> None:
    """Update the estimate from the estimated thrust and the rates that were last commanded."""
    turn = scaled(vector(sensed, state.RATES), PERIOD)
    _learn(memory, thrust / frame.mass, scaled(commanded, PERIOD), turn, True, sensed)


@kernel
def _push(memory: Record, age: int, part: int) -> float:
    """The expected change over the period that ended `age` periods before the next command begins to act."""
    newer, older = (memory.steps - age) % _SLOTS, (memory.steps - age - 1) % _SLOTS
    return 0.5 * (memory.pushes[newer, part] + memory.pushes[older, part])


@kernel
def _learn(memory: Record, lift: float, push: Vector, change: Vector, by_rates: bool, sensed: np.ndarray) -> None:
    if sensed[state.POSITION + 2] < 4 * REST_HEIGHT:  # contact with the floor would mislead it
        memory.steps = 0
        return
    memory.steps += 1
    axes = axes_of(quaternion(sensed, state.ATTITUDE))
    velocity = to_world(axes, vector(sensed, state.VELOCITY))
    gained = minus(velocity, vector(memory.velocity))
    store(memory.velocity, 0, velocity)
    store(memory.pushes[memory.steps % _SLOTS], 0, (*push, PERIOD * (lift * axes[2][2] - GRAVITY)))
    if memory.steps <= _SLOTS:
        return
    memory.lift += _TRIM_SHARE * (GRAVITY + _push(memory, memory.delay + 1, _CLIMB) / PERIOD - memory.lift)
    changes = (*change, gained[2])
    for part in range(4):
        memory.trim[part] += _TRIM_SHARE * (_push(memory, memory.delay + 1, part) - changes[part] - memory.trim[part])
    for axis in range(2):
        memory.drag[axis] += _TRIM_SHARE * (PERIOD * GRAVITY * axes[2][axis] - gained[axis] - memory.drag[axis])
    _choose_delay(memory, change, by_rates)


@kernel
def _choose_delay(memory: Record, change: Vector, by_rates: bool) -> None:
    mean_share, best, least = 0.0 if by_rates else _MEAN_SHARE, 0, np.inf
    change_x, change_y = _deviations(memory, _DELAYS, change[0], change[1], mean_share)
    for delay in range(_DELAYS):
        x, y = _deviations(memory, delay, _push(memory, delay + 1, 0), _push(memory, delay + 1, 1), mean_share)
        memory.covariances[delay] += _MOMENT_SHARE * (x * change_x + y * change_y - memory.covariances[delay])
        misfit = _misfit(memory, delay, by_rates)
        if misfit < least:
            best, least = delay, misfit
    if least < _CLEARLY * _misfit(memory, memory.delay, by_rates):
        memory.delay = best
    memory.shortest = 0
    while memory.shortest < best and least < _NEARLY * _misfit(memory, memory.shortest, by_rates):
        memory.shortest += 1


@kernel
def _deviations(memory: Record, row: int, x: float, y: float, mean_share: float) -> tuple[float, float]:
    """Add a roll and a pitch to a row's means and variance, and return how far they were from the means."""
    x, y = x - memory.means[row, 0], y - memory.means[row, 1]
    memory.means[row, 0] += mean_share * x
    memory.means[row, 1] += mean_share * y
    memory.variances[row] += _MOMENT_SHARE * (x * x + y * y - memory.variances[row])
    return x, y


@kernel
def _gain(memory: Record, delay: int) -> float:
    """The sensed change for each push of that long ago."""
    return clamp((memory.covariances[delay] + _QUIET) / (memory.variances[delay] + _QUIET), _GAINS[0], _GAINS[1])


@kernel
def feedback_share(memory: Record) -> float:
    """The share of its attitude feedback that suits a robot which answers commands as strongly as this one."""
    if memory.steps <= _SLOTS:
        return _UNLEARNED_SHARE
    return min(1.0, _TUNED_GAIN / _gain(memory, memory.delay))


@kernel
def at_least(memory: Record) -> float:
    """The shortest delay that explains the motion nearly as well as any, in seconds. Without evidence, that is 0."""
    return PERIOD * memory.shortest if memory.steps > _SETTLED else 0.0


@kernel
def efficiency(memory: Record) -> float:
    """The lift that the robot gets, over what its commands should give. Without evidence, that is 1."""
    if memory.steps <= _SETTLED:
        return 1.0
    return 1 - memory.trim[_CLIMB] / PERIOD / max(memory.lift, GRAVITY / 2)


@kernel
def _misfit(memory: Record, delay: int, by_rates: bool) -> float:
    """The variance of the sensed changes that this delay leaves unexplained."""
    gain = 1.0 if by_rates else _gain(memory, delay)
    return memory.variances[_DELAYS] + gain * (gain * memory.variances[delay] - 2 * memory.covariances[delay])


@kernel
def foresee(memory: Record, sensed: np.ndarray, by_rates: bool) -> None:
    """Fill in `memory.ahead` with the state after the delay. Without one, that is the sensed state."""
    ahead, usual = memory.ahead, _USUAL_BY_RATES if by_rates else 0
    for index in range(len(sensed)):
        ahead[index] = sensed[index]
    if memory.delay <= usual or memory.steps <= _SLOTS:
        return
    attitude, rates, turn = quaternion(sensed, state.ATTITUDE), vector(sensed, state.RATES), (0.0, 0.0, 0.0)
    x, y, climb = vector(memory.velocity)
    for age in range(memory.delay, usual, -1):
        push = _push(memory, age, 0), _push(memory, age, 1), _push(memory, age, 2)
        if by_rates:
            turn = plus(turn, push)
        else:
            rates = plus(rates, minus(push, vector(memory.trim)), _gain(memory, memory.delay))
            turn = plus(turn, rates, PERIOD)
        climb += _push(memory, age, _CLIMB) - memory.trim[_CLIMB]
    lean, periods = axes_of(turned(attitude, scaled(turn, 0.5)))[2], memory.delay - usual
    x += periods * (PERIOD * GRAVITY * lean[0] - memory.drag[0])
    y += periods * (PERIOD * GRAVITY * lean[1] - memory.drag[1])
    attitude = turned(attitude, turn)
    store(ahead, state.ATTITUDE, attitude)
    store(ahead, state.VELOCITY, to_body(axes_of(attitude), (x, y, climb)))
    store(ahead, state.RATES, rates)
