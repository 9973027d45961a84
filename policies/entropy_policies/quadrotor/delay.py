"""How late the rotors answer, and the state in which a command will therefore find the robot.

Each possible delay is scored by how well the commands of that long ago explain the changes of the roll and pitch rates.
The commands that are still on their way are then added to the sensed motion, as in a Smith predictor.
"""

from typing import Any

import numpy as np

from entropy_policies.quadrotor.geometric import rotor_sums
from entropy_sim import state
from entropy_sim.kernels import kernel
from entropy_sim.quadrotor.airframe import Airframe
from entropy_sim.quadrotor.constants import GRAVITY, PERIOD, REST_HEIGHT
from entropy_sim.vectors import axes_of, plus, quaternion, scaled, store, to_body, to_world, turned, vector

_SLOTS = 16
_DELAYS = _SLOTS - 2  # from 0 periods, beyond the one that every command takes
_CLIMB = 3  # the motion is the three body rates, and then this
MEMORY = np.dtype(
    [
        ("steps", np.int64),  # in the air
        ("delay", np.int64),
        ("pushes", float, (_SLOTS, 4)),  # the change of motion in a period, by the estimated rotor speeds
        ("motion", float, 4),
        ("trim", float, 4),  # the part of a push that only holds the robot, as against a weak rotor
        ("means", float, (_DELAYS, 2)),
        ("misfits", float, _DELAYS),
        ("ahead", float, state.STATE_SIZE),
    ]
)
# Shares of each new value. The means are quick, so that a new trim does not pass for a delay.
_MEAN_SHARE, _MISFIT_SHARE, _TRIM_SHARE = 0.3, 0.05, 0.05
_CLEARLY = 0.5  # of the present delay's misfit, for another to replace it


@kernel
def _push(memory: Any, age: int, part: int) -> float:
    """Over the period that ended `age` periods before the next command begins to act."""
    newer, older = (memory.steps - age) % _SLOTS, (memory.steps - age - 1) % _SLOTS
    return 0.5 * (memory.pushes[newer, part] + memory.pushes[older, part])


@kernel
def learn(frame: Airframe, memory: Any, rotors: np.ndarray, sensed: np.ndarray) -> None:
    """Call it every period, whoever is in control. `rotors` are their estimated speeds."""
    if sensed[state.POSITION + 2] < 4 * REST_HEIGHT:  # the floor has a say
        memory.steps = 0
        return
    memory.steps += 1
    axes, (thrust, torque) = axes_of(quaternion(sensed, state.ATTITUDE)), rotor_sums(rotors)
    pushes = memory.pushes[memory.steps % _SLOTS]
    for axis in range(3):
        pushes[axis] = PERIOD * torque[axis] * frame.levers[axis] / frame.inertia[axis]
    pushes[_CLIMB] = PERIOD * (thrust / frame.mass * axes[2][2] - GRAVITY)
    motion = (*vector(sensed, state.RATES), to_world(axes, vector(sensed, state.VELOCITY))[2])
    if memory.steps > _SLOTS:
        for part in range(4):
            unexplained = _push(memory, memory.delay + 1, part) - (motion[part] - memory.motion[part])
            memory.trim[part] += _TRIM_SHARE * (unexplained - memory.trim[part])
        best = 0
        for delay in range(_DELAYS):
            misfit = 0.0
            for axis in range(2):
                gap = _push(memory, delay + 1, axis) - (motion[axis] - memory.motion[axis]) - memory.means[delay, axis]
                memory.means[delay, axis] += _MEAN_SHARE * gap
                misfit += gap * gap
            memory.misfits[delay] += _MISFIT_SHARE * (misfit - memory.misfits[delay])
            best = delay if memory.misfits[delay] < memory.misfits[best] else best
        if memory.misfits[best] < _CLEARLY * memory.misfits[memory.delay]:
            memory.delay = best
    store(memory.motion, 0, motion)


@kernel
def foresee(frame: Airframe, memory: Any, sensed: np.ndarray) -> None:
    """Fill in `memory.ahead` with the state after the delay. Without one, that is the sensed state."""
    ahead = memory.ahead
    for index in range(len(sensed)):
        ahead[index] = sensed[index]
    if memory.delay == 0 or memory.steps <= _SLOTS:
        return
    attitude, turn = quaternion(sensed, state.ATTITUDE), (0.0, 0.0, 0.0)
    x, y, climb = to_world(axes_of(attitude), vector(sensed, state.VELOCITY))
    for age in range(memory.delay, 0, -1):
        for axis in range(3):
            ahead[state.RATES + axis] += _push(memory, age, axis) - memory.trim[axis]
        climb += _push(memory, age, _CLIMB) - memory.trim[_CLIMB]
        turn = plus(turn, vector(ahead, state.RATES), PERIOD)
    lean, seconds = axes_of(turned(attitude, scaled(turn, 0.5)))[2], memory.delay * PERIOD
    x += seconds * (GRAVITY * lean[0] - frame.drag[0] / frame.mass * x)
    y += seconds * (GRAVITY * lean[1] - frame.drag[1] / frame.mass * y)
    attitude = turned(attitude, turn)
    store(ahead, state.ATTITUDE, attitude)
    store(ahead, state.VELOCITY, to_body(axes_of(attitude), (x, y, climb)))
