"""The observation terms and the action of `quadrotor-rates`, where they differ from the per-motor task's."""

import math

import numpy as np

from entropy_sim import state
from entropy_sim.kernels import Record, kernel
from entropy_sim.quadrotor import constants as c
from entropy_sim.quadrotor import interface
from entropy_sim.quadrotor.airframe import Airframe
from entropy_sim.quadrotor.firmware import COMMANDS, MAX_THRUST
from entropy_sim.quadrotor.forces import speed_for
from entropy_sim.quadrotor.rates_world import reachable
from entropy_sim.rotations import axes_of, quaternion, to_body, to_world
from entropy_sim.task import Channel, xyz
from entropy_sim.terms import group_terms
from entropy_sim.vectors import clamp, store, vector

# The firmware mixes the rotors, so the recent rate commands take the place of the rotors' differences.
_RECENT_RATES = interface.SPEC.observations.index(Channel("rotors_roll"))
_LAST_RATES = interface.SPEC.library.index(Channel("command_roll"))
_LIBRARY = interface.SPEC.library
SPEC = interface.SPEC._replace(
    name="quadrotor-rates",
    observations=(
        *interface.SPEC.observations[:_RECENT_RATES],
        *xyz("recent_rate_command", "rad/s"),
        *interface.SPEC.observations[_RECENT_RATES + 3 :],
    ),
    actions=tuple(Channel(name) for name in COMMANDS),
    extras=(
        *_LIBRARY[len(interface.SPEC.observations) : _LAST_RATES],
        *xyz("rate_command", "rad/s"),
        *_LIBRARY[_LAST_RATES + 3 :],
    ),
)
# These are in the heading frame, which is level. In the body frame, being too low would read as a tilt, raise
# the gain on tilt, and set the firmware's lightly damped rate loop ringing just when thrust is short.
LEVELLED = tuple(
    columns.start
    for name, columns in group_terms([channel.name for channel in SPEC.library]).items()
    if name.endswith(("position_error", "velocity_error", "error_integral"))
)
MEMORY = np.dtype(
    [
        ("recent_rates", float, 3),
        ("rate_command", float, 3),
        *((name, interface.MEMORY[name]) for name in interface.MEMORY.names or ()),
    ],
    align=True,
)

LIFT_OFF = 0.015  # m above the floor. Lower than this, a robot is commanded no rates.
_THRUST_RANGE = 0.2  # N over the weight, at an action of 1
# Low-pass filters. Their lags are about a command's delay and, for yaw, the lag of the firmware's heading.
_RATE_RESPONSES = tuple(1 - math.exp(-c.PERIOD / lag) for lag in (0.04, 0.04, 0.2))


def thrust_limits(frame: Airframe) -> tuple[float, float]:
    """The actions that command the lowest and the highest thrust."""
    weight, reach = frame.mass * c.GRAVITY, frame.stretch * _THRUST_RANGE
    return (frame.min_collective - weight) / reach, (MAX_THRUST - weight) / reach


@kernel
def scale_action(frame: Airframe, action: np.ndarray, command: np.ndarray) -> None:
    thrust = frame.mass * c.GRAVITY + frame.stretch * _THRUST_RANGE * clamp(action[0], -1.0, 1.0)
    command[0] = reachable(frame, 0, max(thrust, frame.min_collective))
    for axis in range(3):
        command[1 + axis] = frame.max_rates[axis] * clamp(action[1 + axis], -1.0, 1.0)


@kernel
def remember_command(memory: Record, command: np.ndarray) -> None:
    wanted = speed_for(command[0] / 4)
    speed = memory.rotors[0] + interface.ROTOR_RESPONSE * (wanted - memory.rotors[0])
    store(memory.command, 0, (wanted, wanted, wanted, wanted))
    store(memory.rate_command, 0, vector(command, 1))
    store(memory.rotors, 0, (speed, speed, speed, speed))
    for axis in range(3):
        memory.recent_rates[axis] += _RATE_RESPONSES[axis] * (command[1 + axis] - memory.recent_rates[axis])


@kernel
def amend(memory: Record, sensed: np.ndarray, observation: np.ndarray) -> None:
    """Turn what `interface.observe` has just filled in into this task's terms."""
    store(observation, _RECENT_RATES, vector(memory.recent_rates))
    if len(observation) > _LAST_RATES:
        store(observation, _LAST_RATES, vector(memory.rate_command))
    axes = axes_of(quaternion(sensed, state.ATTITUDE))
    x, y, _ = axes[0]
    length = math.sqrt(x * x + y * y + 1e-12)
    level = (x / length, y / length, 0.0), (-y / length, x / length, 0.0), (0.0, 0.0, 1.0)
    for start in LEVELLED:
        if start < len(observation):
            store(observation, start, to_body(level, to_world(axes, vector(observation, start))))


@kernel
def amend_all(memories: np.ndarray, states: np.ndarray, observations: np.ndarray) -> None:
    for index in range(len(memories)):
        amend(memories[index], states[index], observations[index])
