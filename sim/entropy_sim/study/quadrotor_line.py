"""`quadrotor-line` and `quadrotor-line-simple`: chase a point along the x axis (Appendix C.2 of the paper)."""

import math

import numpy as np

from entropy_sim.kernels import Record, kernel
from entropy_sim.randomness import uniform
from entropy_sim.study.base import StudyTask, box, record
from entropy_sim.study.hyperparameters import SLOWER, off_policy
from entropy_sim.task import Channel, TaskSpec, xyz
from entropy_sim.vectors import Vector, clamp, minus, plus, store, vector

MASS = 0.65  # kg
ARM = 0.23  # m
INERTIA = (0.75, 0.75, 1.3)  # kg m^2: a hundred times that of a real frame of this size
THRUST_FACTOR, YAW_FACTOR = 0.313, 7.5e-4  # N for each squared unit of rotor speed
TOP_SPEED = 10.0
GRAVITY = 9.81  # m/s^2
PERIOD = 0.1  # s
EPISODE_STEPS = 40
TARGET_SPEED = 1.5  # m/s
# The simple task's bounds: the most that the two rotors on the x axis can give.
MAX_THRUST = 2 * THRUST_FACTOR * TOP_SPEED**2  # N
MAX_TORQUE = ARM * THRUST_FACTOR * TOP_SPEED**2  # N m

_OBSERVATIONS = (
    *xyz("position_error", "m"),
    *(Channel(angle, "rad") for angle in ("roll", "pitch", "yaw")),
    *xyz("velocity_error", "m/s"),
)


@kernel
def _position_error(copy: Record) -> Vector:
    stale_time = PERIOD * max(copy.steps - 1, 0)
    return minus((TARGET_SPEED * stale_time, 0.0, 0.0), vector(copy.position))


@kernel
def _observe(copy: Record, observation: np.ndarray) -> None:
    velocity_error = minus((TARGET_SPEED, 0.0, 0.0), vector(copy.velocity))
    store(observation, 0, _position_error(copy) + vector(copy.angles) + velocity_error)


@kernel
def _fly(copy: Record, thrust: float, torque: Vector, observation: np.ndarray) -> float:
    """One step, in which the rates of the Euler angles stand in for body rates. Returns the reward."""
    roll, pitch, yaw = vector(copy.angles)
    forward, sideways = math.cos(roll) * math.sin(pitch), math.sin(roll)
    acceleration = (
        thrust / MASS * (forward * math.cos(yaw) + sideways * math.sin(yaw)),
        thrust / MASS * (forward * math.sin(yaw) - sideways * math.cos(yaw)),
        thrust / MASS * math.cos(roll) * math.cos(pitch) - GRAVITY,
    )
    (p, q, r), (jx, jy, jz) = vector(copy.rates), INERTIA
    spin_up = (
        (torque[0] + (jy - jz) * q * r) / jx,
        (torque[1] + (jz - jx) * p * r) / jy,
        (torque[2] + (jx - jy) * p * q) / jz,
    )
    store(copy.velocity, 0, plus(vector(copy.velocity), acceleration, PERIOD))
    store(copy.position, 0, plus(vector(copy.position), vector(copy.velocity), PERIOD))
    store(copy.rates, 0, plus(vector(copy.rates), spin_up, PERIOD))
    store(copy.angles, 0, plus(vector(copy.angles), vector(copy.rates), PERIOD))
    _observe(copy, observation)
    return -5 * _l1(_position_error(copy)) - _l1(vector(copy.angles))


@kernel
def _l1(a: Vector) -> float:
    return abs(a[0]) + abs(a[1]) + abs(a[2])


@kernel
def _reset(indices: np.ndarray, copies: np.ndarray, observations: np.ndarray) -> None:
    for index in indices:
        copy = copies[index]
        for axis in range(3):
            reach = 1.0 if axis == 2 else 0.1
            copy.position[axis] = uniform(copy, -reach, reach)
            copy.velocity[axis] = uniform(copy, -0.1, 0.1)
            copy.angles[axis] = copy.rates[axis] = 0.0
        _observe(copy, observations[index])


@kernel
def _squared(speed: float) -> float:
    return clamp(speed, 0.0, TOP_SPEED) ** 2


@kernel
def _step_by_rotors(actions: np.ndarray, copies: np.ndarray, *step: np.ndarray) -> None:
    observations, rewards, terminated, _ = step
    for index in range(len(copies)):
        speeds = actions[index]
        left, back, right, front = _squared(speeds[0]), _squared(speeds[1]), _squared(speeds[2]), _squared(speeds[3])
        thrust = THRUST_FACTOR * (left + back + right + front)
        torque = (
            ARM * THRUST_FACTOR * (left - right),
            ARM * THRUST_FACTOR * (back - front),
            ARM * YAW_FACTOR * (left + right - back - front),
        )
        rewards[index] = _fly(copies[index], thrust, torque, observations[index])
        terminated[index] = copies[index].steps >= EPISODE_STEPS


@kernel
def _step_in_plane(actions: np.ndarray, copies: np.ndarray, *step: np.ndarray) -> None:
    observations, rewards, terminated, _ = step
    for index in range(len(copies)):
        thrust, torque = clamp(actions[index, 0], 0.0, MAX_THRUST), clamp(actions[index, 1], -MAX_TORQUE, MAX_TORQUE)
        rewards[index] = _fly(copies[index], thrust, (0.0, torque, 0.0), observations[index])
        terminated[index] = copies[index].steps >= EPISODE_STEPS


class QuadrotorLine(StudyTask):
    spec = TaskSpec(
        "quadrotor-line",
        _OBSERVATIONS,
        tuple(Channel(f"rotor_{place}") for place in ("left", "back", "right", "front")),
        box([0] * 4, [TOP_SPEED] * 4),
        PERIOD,
    )
    hyperparameters = off_policy(**SLOWER, alpha_lr=3e-4)
    layout = record(*((name, np.float64, 3) for name in ("position", "velocity", "angles", "rates")))
    reset_envs, step_envs = staticmethod(_reset), staticmethod(_step_by_rotors)


class QuadrotorLineSimple(QuadrotorLine):
    spec = TaskSpec(
        "quadrotor-line-simple",
        _OBSERVATIONS,
        (Channel("thrust", "N"), Channel("pitch_torque", "N m")),
        box([0, -MAX_TORQUE], [MAX_THRUST, MAX_TORQUE]),
        PERIOD,
    )
    step_envs = staticmethod(_step_in_plane)
