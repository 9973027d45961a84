"""`nav-open` and `nav-closed`: a point must pass two blocks to reach its goal. Touching one ends the episode."""

import math
from typing import ClassVar

import numpy as np

from entropy_sim.kernels import Record, kernel
from entropy_sim.randomness import normal_vector, uniform
from entropy_sim.study.base import box
from entropy_sim.study.goal import JUMP_SIGMA, JUMP_STEP, PERTURBED, UNSEEN, GoalTask, end_episode, goal_record
from entropy_sim.study.hyperparameters import imitation
from entropy_sim.task import Channel, TaskSpec
from entropy_sim.vectors import clamp, store

ARENA = 3.0  # m from the centre to each edge
BLOCK_X, BLOCK_Y = 0.3, 2.5  # the blocks fill |x| < BLOCK_X, from |y| = gap to BLOCK_Y
GOAL_X, GOAL_RADIUS = 2.0, 0.2
TOP_SPEED = 1.5  # m/s along each axis
PERIOD = 0.1
EPISODE_STEPS = 80
END_REWARD = 10.0
_CHECKS = 8  # points of each move that must be free
_LANDING_ROOM = 0.05  # a jump never lands nearer than this to a block


@kernel
def _blocked(x: float, y: float, gap: float, room: float) -> bool:
    return abs(x) < BLOCK_X + room and gap - room < abs(y) < BLOCK_Y + room


@kernel
def _distance(point: Record) -> float:
    return math.sqrt((point.x - GOAL_X) ** 2 + point.y**2)


@kernel
def _move(point: Record, action: np.ndarray) -> bool:
    """Move the point. Returns whether it hit a block, where it stops."""
    for _ in range(_CHECKS):
        point.x = clamp(point.x + PERIOD / _CHECKS * clamp(action[0], -TOP_SPEED, TOP_SPEED), -ARENA, ARENA)
        point.y = clamp(point.y + PERIOD / _CHECKS * clamp(action[1], -TOP_SPEED, TOP_SPEED), -ARENA, ARENA)
        if _blocked(point.x, point.y, point.gap, 0.0):
            return True
    return False


@kernel
def _jump(point: Record) -> None:
    while True:
        across, along, _ = normal_vector(point, JUMP_SIGMA)
        x, y = clamp(point.x + across, -ARENA, ARENA), clamp(point.y + along, -ARENA, ARENA)
        if not _blocked(x, y, point.gap, _LANDING_ROOM):
            point.x, point.y = x, y
            return


@kernel
def _reset(indices: np.ndarray, points: np.ndarray, observations: np.ndarray) -> None:
    for index in indices:
        point = points[index]
        if point.starts == UNSEEN:  # the paper does not say where; these are nearer the blocks, and wider
            point.x, point.y = uniform(point, -1.5, -0.6), uniform(point, -2.8, 2.8)
        else:
            point.x, point.y = uniform(point, -2.5, -1.5), uniform(point, -2.0, 2.0)
        point.arrived = point.over = False
        store(observations[index], 0, (point.x, point.y))


@kernel
def _step(actions: np.ndarray, points: np.ndarray, *step: np.ndarray) -> None:
    observations, rewards, terminated, truncated = step
    for index in range(len(points)):
        point = points[index]
        if point.over:
            continue
        before = _distance(point)
        hit = _move(point, actions[index])
        if point.starts == PERTURBED and point.steps == JUMP_STEP and not hit:
            _jump(point)
        arrived = _distance(point) < GOAL_RADIUS
        store(observations[index], 0, (point.x, point.y))
        rewards[index] = -END_REWARD if hit else END_REWARD if arrived else before - _distance(point)
        terminated[index], truncated[index] = end_episode(point, arrived, hit, EPISODE_STEPS)


class Navigation(GoalTask):
    gap: ClassVar[float]  # m from the centre line to each block
    hyperparameters = imitation(steps=2000, sampler="ddpm", scripted=291, scripted_failures=120)
    layout = goal_record(("x", np.float64), ("y", np.float64), ("gap", np.float64))
    reset_envs, step_envs = staticmethod(_reset), staticmethod(_step)

    def __init__(self, count: int, seed: int, starts: str | None = None) -> None:
        super().__init__(count, seed, starts)
        self.copies["gap"] = self.gap


class OpenGap(Navigation):
    gap = 0.4
    spec = TaskSpec(
        "nav-open",
        (Channel("x", "m"), Channel("y", "m")),
        (Channel("velocity_x", "m/s"), Channel("velocity_y", "m/s")),
        box([-TOP_SPEED] * 2, [TOP_SPEED] * 2),
        PERIOD,
    )


class ClosedGap(Navigation):
    gap = 0.05
    spec = OpenGap.spec._replace(name="nav-closed")
