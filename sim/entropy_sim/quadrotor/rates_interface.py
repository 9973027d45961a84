"""What a `quadrotor-rates` policy sees and what its action means, where that differs from the per-motor task."""

import math
from typing import Any

import numpy as np

from entropy_sim import state
from entropy_sim.kernels import kernel
from entropy_sim.quadrotor import constants as c
from entropy_sim.quadrotor import interface
from entropy_sim.quadrotor.airframe import Airframe
from entropy_sim.quadrotor.firmware import COMMANDS
from entropy_sim.quadrotor.forces import speed_for
from entropy_sim.quadrotor.rates_world import MAX_RATES, reachable
from entropy_sim.task import Channel, xyz
from entropy_sim.vectors import axes_of, clamp, quaternion, store, to_body, to_world, vector

# The rotors' differences are the firmware's business. In their place stand the rates that it has been asked for.
_RECENT_RATES = interface.SPEC.observations.index(Channel("rotors_roll"))
SPEC = interface.SPEC._replace(
    name="quadrotor-rates",
    observations=(
        *interface.SPEC.observations[:_RECENT_RATES],
        *xyz("recent_rate_command", "rad/s"),
        *interface.SPEC.observations[_RECENT_RATES + 3 :],
    ),
    actions=tuple(Channel(name) for name in COMMANDS),
)
# These are level with the floor and turn with the heading. In the body frame, being too low would read as a tilt, raise
# the gain on tilt, and set the firmware's lightly damped rate loop ringing just when thrust is short.
_LEVELLED = tuple(
    SPEC.observations.index(xyz(name, unit)[0])
    for name, unit in [
        ("position_error", "m"),
        ("velocity_error", "m/s"),
        ("error_integral", "m s"),
        ("near_position_error", "m"),
        ("near_velocity_error", "m/s"),
    ]
)
MEMORY = np.dtype(
    [("recent_rates", float, 3), *((name, interface.MEMORY[name]) for name in interface.MEMORY.names or ())], True
)

_THRUST_RANGE = 0.2  # N over the weight, at an action of 1
# About as long as a command is on its way, and as the firmware's heading trails.
_RATE_RESPONSES = tuple(1 - math.exp(-c.PERIOD / lag) for lag in (0.04, 0.04, 0.2))


@kernel
def scale_action(frame: Airframe, action: np.ndarray, command: np.ndarray) -> None:
    command[0] = reachable(0, frame.mass * c.GRAVITY + _THRUST_RANGE * clamp(action[0], -1.0, 1.0))
    for axis in range(3):
        command[1 + axis] = MAX_RATES[axis] * clamp(action[1 + axis], -1.0, 1.0)


@kernel
def remember_command(memory: Any, command: np.ndarray) -> None:
    speed = memory.rotors[0] + interface.ROTOR_RESPONSE * (speed_for(command[0] / 4) - memory.rotors[0])
    store(memory.rotors, 0, (speed, speed, speed, speed))
    for axis in range(3):
        memory.recent_rates[axis] += _RATE_RESPONSES[axis] * (command[1 + axis] - memory.recent_rates[axis])


@kernel
def amend(memory: Any, sensed: np.ndarray, observation: np.ndarray) -> None:
    """Turn what `interface.observe` has just filled in into this task's observation."""
    store(observation, _RECENT_RATES, vector(memory.recent_rates))
    axes = axes_of(quaternion(sensed, state.ATTITUDE))
    x, y, _ = axes[0]
    length = math.sqrt(x * x + y * y + 1e-12)
    level = (x / length, y / length, 0.0), (-y / length, x / length, 0.0), (0.0, 0.0, 1.0)
    for start in _LEVELLED:
        store(observation, start, to_body(level, to_world(axes, vector(observation, start))))


@kernel
def amend_all(memories: np.ndarray, states: np.ndarray, observations: np.ndarray) -> None:
    for index in range(len(memories)):
        amend(memories[index], states[index], observations[index])
