"""`vehicle-circle`: a dynamic bicycle chases a point round a circle (Appendix C.1 of the paper)."""

import math

import numpy as np
from scipy.interpolate import CubicSpline

from entropy_sim.kernels import Record, kernel
from entropy_sim.rotations import wrapped
from entropy_sim.study.base import StudyTask, box, record
from entropy_sim.study.hyperparameters import off_policy
from entropy_sim.task import Channel, TaskSpec
from entropy_sim.vectors import clamp, store

MASS = 1500.0  # kg
INERTIA = 2250.0  # kg m^2
AXLE = 1.45  # m from the centre to either axle
FRONT_STIFFNESS, REAR_STIFFNESS = 32.0, 34.0  # N/rad: thousands of times less than real tyres, so it hardly steers
TOP_SPEED = 30.0  # m/s, along each axis of the body
RADIUS = 10.0  # m
PERIOD = 0.1  # s
EPISODE_STEPS = 200


def _track() -> CubicSpline:
    """The spline through eight points of the circle, clockwise, parametrised by chord length."""
    angles = -math.pi / 4 * np.arange(1, 10)
    chord = 2 * RADIUS * math.sin(math.pi / 8)
    return CubicSpline(chord * np.arange(9), RADIUS * np.c_[np.cos(angles), np.sin(angles)], bc_type="natural")


_TRACK = _track()
START_X, START_Y = _TRACK(9.0).tolist()
START_YAW = math.atan2(*_TRACK(9.0, 1)[::-1])
# The target starts 13 m along, moves at 1 + 0.1 t m/s, and halts at the last of these points.
TARGETS = _TRACK(13.0 + np.r_[0, np.cumsum((1 + 0.1 * PERIOD * np.arange(109)) * PERIOD)])


@kernel
def _to_target(car: Record) -> tuple[float, float]:
    row = min(car.steps, len(TARGETS) - 1)
    return TARGETS[row, 0] - car.x, TARGETS[row, 1] - car.y


@kernel
def _observe(car: Record, observation: np.ndarray) -> None:
    x, y = _to_target(car)
    from_nose = (x - 2 * AXLE * math.cos(car.yaw), y - 2 * AXLE * math.sin(car.yaw))
    store(observation, 0, from_nose)
    store(observation, 2, (car.yaw, car.vx, car.vy, car.yaw_rate))


@kernel
def _drive(car: Record, acceleration: float, steer: float) -> None:
    """One Euler step, each line using the newest values."""
    car.x += PERIOD * (car.vx * math.cos(car.yaw) - car.vy * math.sin(car.yaw))
    car.y += PERIOD * (car.vx * math.sin(car.yaw) + car.vy * math.cos(car.yaw))
    car.yaw = wrapped(car.yaw + PERIOD * car.yaw_rate)
    front = -FRONT_STIFFNESS * math.atan((car.vy + AXLE * car.yaw_rate) / car.vx - steer)
    rear = -REAR_STIFFNESS * math.atan((car.vy - AXLE * car.yaw_rate) / car.vx)
    resistance = 1.36 * car.vx**2 + 0.01 * car.vx
    car.vx += PERIOD * (acceleration - (front * math.sin(steer) + resistance) / MASS + car.vy * car.yaw_rate)
    car.vy += PERIOD * ((front * math.cos(steer) + rear) / MASS - car.vx * car.yaw_rate)
    car.yaw_rate += PERIOD * AXLE * (front * math.cos(steer) - rear) / INERTIA
    car.vx, car.vy = clamp(car.vx, -TOP_SPEED, TOP_SPEED), clamp(car.vy, -TOP_SPEED, TOP_SPEED)


@kernel
def _reset(indices: np.ndarray, cars: np.ndarray, observations: np.ndarray) -> None:
    for index in indices:
        car = cars[index]
        car.x, car.y, car.yaw = START_X, START_Y, START_YAW
        car.vx, car.vy, car.yaw_rate = 3.0, 0.0, -1.0
        _observe(car, observations[index])


@kernel
def _step(actions: np.ndarray, cars: np.ndarray, *step: np.ndarray) -> None:
    observations, rewards, terminated, _ = step
    for index in range(len(cars)):
        car = cars[index]
        _drive(car, clamp(actions[index, 0], -1.0, 1.0), clamp(actions[index, 1], -1.0, 1.0))
        _observe(car, observations[index])
        x, y = _to_target(car)
        rewards[index] = -math.sqrt(x**2 + y**2) - 0.3 * abs(car.x**2 + car.y**2 - RADIUS**2)
        terminated[index] = car.steps >= EPISODE_STEPS


class VehicleCircle(StudyTask):
    spec = TaskSpec(
        "vehicle-circle",
        (
            Channel("target_x", "m"),
            Channel("target_y", "m"),
            Channel("yaw", "rad"),
            Channel("velocity_x", "m/s"),
            Channel("velocity_y", "m/s"),
            Channel("yaw_rate", "rad/s"),
        ),
        (Channel("acceleration", "m/s^2"), Channel("steer", "rad")),
        box([-1, -1], [1, 1]),
        PERIOD,
    )
    hyperparameters = off_policy(threshold=0.8)
    layout = record(*((name, np.float64) for name in ("x", "y", "yaw", "vx", "vy", "yaw_rate")))
    reset_envs, step_envs = staticmethod(_reset), staticmethod(_step)
