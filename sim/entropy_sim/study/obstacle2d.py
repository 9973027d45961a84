"""`obstacle2d`: a point must go round a wall to its goal (Appendix C.5 of the paper)."""

import math

import numpy as np

from entropy_sim.kernels import Record, kernel
from entropy_sim.study.base import StudyTask, box, record
from entropy_sim.study.hyperparameters import off_policy
from entropy_sim.task import Channel, TaskSpec
from entropy_sim.vectors import clamp, store

WALL_X, WALL_HALF_WIDTH, WALL_HALF_LENGTH = 2.025, 0.025, 2.0  # m
GOAL_X, GOAL_RADIUS = 3.0, 0.1  # m
TOP_SPEED = 3.0  # m/s along each axis
GOAL_REWARD, WALL_REWARD = 500.0, -200.0
PERIOD = 1.0  # s
EPISODE_STEPS = 50


@kernel
def _hits_wall(x: float, y: float, move_x: float, move_y: float) -> bool:
    """Whether the move crosses the wall, by the separating axis test on x, y and the move's normal."""
    middle_x, middle_y = x + move_x / 2 - WALL_X, y + move_y / 2
    return (
        abs(middle_x) <= WALL_HALF_WIDTH + abs(move_x) / 2
        and abs(middle_y) <= WALL_HALF_LENGTH + abs(move_y) / 2
        and abs(middle_x * move_y - middle_y * move_x) <= WALL_HALF_WIDTH * abs(move_y) + WALL_HALF_LENGTH * abs(move_x)
    )


@kernel
def _distance(point: Record) -> float:
    return math.sqrt((point.x - GOAL_X) ** 2 + point.y**2)


@kernel
def _place(point: Record, x: float, y: float, observation: np.ndarray) -> None:
    point.x, point.y = x, y
    store(observation, 0, ((x - WALL_X) / WALL_X, y / 3))


@kernel
def _reset(indices: np.ndarray, points: np.ndarray, observations: np.ndarray) -> None:
    for index in indices:
        _place(points[index], 0.0, 0.0, observations[index])


@kernel
def _step(actions: np.ndarray, points: np.ndarray, *step: np.ndarray) -> None:
    observations, rewards, terminated, truncated = step
    for index in range(len(points)):
        point = points[index]
        move_x = PERIOD * clamp(actions[index, 0], -TOP_SPEED, TOP_SPEED)
        move_y = PERIOD * clamp(actions[index, 1], -TOP_SPEED, TOP_SPEED)
        hit, before = _hits_wall(point.x, point.y, move_x, move_y), _distance(point)
        _place(point, point.x + move_x, point.y + move_y, observations[index])
        arrived = _distance(point) < GOAL_RADIUS
        rewards[index] = WALL_REWARD if hit else GOAL_REWARD if arrived else before - _distance(point)
        terminated[index] = hit or arrived
        truncated[index] = point.steps >= EPISODE_STEPS and not terminated[index]


class Obstacle2D(StudyTask):
    spec = TaskSpec(
        "obstacle2d",
        (Channel("scaled_x"), Channel("scaled_y")),
        (Channel("velocity_x", "m/s"), Channel("velocity_y", "m/s")),
        box([-TOP_SPEED] * 2, [TOP_SPEED] * 2),
        PERIOD,
    )
    hyperparameters = off_policy(steps=50_000, warm_up=25_000)
    layout = record(("x", np.float64), ("y", np.float64))
    reset_envs, step_envs = staticmethod(_reset), staticmethod(_step)
