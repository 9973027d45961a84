"""Estimating the delay of commands, and predicting the state after it.

Each possible delay is scored by how well the commands of that long ago explain the rolling and pitching. The commands
that are still on their way are then added to the sensed motion, as in a Smith predictor.
"""

import numpy as np

from entropy_policies.quadrotor.geometric import rotor_sums
from entropy_sim import state
from entropy_sim.kernels import Record, kernel
from entropy_sim.quadrotor.airframe import Airframe
from entropy_sim.quadrotor.constants import GRAVITY, PERIOD, REST_HEIGHT
from entropy_sim.rotations import axes_of, quaternion, to_body, to_world, turned
from entropy_sim.vectors import Vector, minus, plus, scaled, store, times, vector

_SLOTS = 22
_DELAYS = _SLOTS - 2  # from 0 periods, beyond the one that every command takes
_USUAL_BY_RATES = 5  # periods of the radio and the firmware, which the gains for rates already allow for
_CLIMB = 3
MEMORY = np.dtype(
    [
        ("steps", np.int64),  # in a row that it has learned from, in the air
        ("delay", np.int64),
        # What each period's command should add: to the three rates, or by rates to the attitude; and to the climb.
        ("pushes", float, (_SLOTS, 4)),
        ("trim", float, 4),  # the part of a push that only holds the robot, as against a weak rotor
        ("drag", float, 2),  # the part of the velocity from leaning that drag and wind take away
        ("rates", float, 3),
        ("velocity", float, 3),  # world frame
        ("means", float, (_DELAYS, 2)),
        ("misfits", float, _DELAYS),
        ("ahead", float, state.STATE_SIZE),
    ]
)
_MISFIT_SHARE = _TRIM_SHARE = 0.05  # of each new value
_MEAN_SHARE = 0.3  # so quick that a new trim does not pass for a delay. By rates, the firmware holds the trim.
_CLEARLY = 0.5  # of the present delay's misfit, for another to replace it


@kernel
def learn_by_rotors(frame: Airframe, memory: Record, rotors: np.ndarray, sensed: np.ndarray) -> None:
    """Update the estimate from the rotors' estimated speeds. Call it every period, whoever is in control."""
    thrust, torque = rotor_sums(rotors)
    x, y, z = scaled(times(torque, frame.levers), PERIOD)
    push, rates = (x / frame.inertia[0], y / frame.inertia[1], z / frame.inertia[2]), vector(sensed, state.RATES)
    _learn(memory, thrust / frame.mass, push, minus(rates, vector(memory.rates)), _MEAN_SHARE, sensed)
    store(memory.rates, 0, rates)


@kernel
def learn_by_rates(frame: Airframe, memory: Record, thrust: float, commanded: Vector, sensed: np.ndarray) -> None:
    """Update the estimate from the estimated thrust and the rates that were last commanded."""
    turn = scaled(vector(sensed, state.RATES), PERIOD)
    _learn(memory, thrust / frame.mass, scaled(commanded, PERIOD), turn, 0.0, sensed)


@kernel
def _push(memory: Record, age: int, part: int) -> float:
    """The expected change over the period that ended `age` periods before the next command begins to act."""
    newer, older = (memory.steps - age) % _SLOTS, (memory.steps - age - 1) % _SLOTS
    return 0.5 * (memory.pushes[newer, part] + memory.pushes[older, part])


@kernel
def _learn(memory: Record, lift: float, push: Vector, change: Vector, mean_share: float, sensed: np.ndarray) -> None:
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
    changes, best = (*change, gained[2]), 0
    for part in range(4):
        memory.trim[part] += _TRIM_SHARE * (_push(memory, memory.delay + 1, part) - changes[part] - memory.trim[part])
    for axis in range(2):
        memory.drag[axis] += _TRIM_SHARE * (PERIOD * GRAVITY * axes[2][axis] - gained[axis] - memory.drag[axis])
    for delay in range(_DELAYS):
        misfit = 0.0
        for axis in range(2):
            gap = _push(memory, delay + 1, axis) - change[axis] - memory.means[delay, axis]
            memory.means[delay, axis] += mean_share * gap
            misfit += gap * gap
        memory.misfits[delay] += _MISFIT_SHARE * (misfit - memory.misfits[delay])
        best = delay if memory.misfits[delay] < memory.misfits[best] else best
    if memory.misfits[best] < _CLEARLY * memory.misfits[memory.delay]:
        memory.delay = best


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
            rates = plus(rates, minus(push, vector(memory.trim)))
            turn = plus(turn, rates, PERIOD)
        climb += _push(memory, age, _CLIMB) - memory.trim[_CLIMB]
    lean, periods = axes_of(turned(attitude, scaled(turn, 0.5)))[2], memory.delay - usual
    x += periods * (PERIOD * GRAVITY * lean[0] - memory.drag[0])
    y += periods * (PERIOD * GRAVITY * lean[1] - memory.drag[1])
    attitude = turned(attitude, turn)
    store(ahead, state.ATTITUDE, attitude)
    store(ahead, state.VELOCITY, to_body(axes_of(attitude), (x, y, climb)))
    store(ahead, state.RATES, rates)
