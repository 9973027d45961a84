"""`arm`: a planar arm of three links brings its tip to one of ten targets, which are given as joint angles."""

import math

import numpy as np

from entropy_sim.kernels import Record, kernel
from entropy_sim.randomness import normal_vector, uniform
from entropy_sim.study.base import box
from entropy_sim.study.goal import JUMP_SIGMA, JUMP_STEP, PERTURBED, UNSEEN, GoalTask, end_episode, goal_record
from entropy_sim.study.hyperparameters import imitation
from entropy_sim.task import Channel, TaskSpec
from entropy_sim.vectors import clamp, plus, store, vector

LINKS = (1.0, 0.8, 0.6)  # m
TOP_SPEED = 5.0  # rad/s
GOAL_RADIUS = 0.1  # m
PERIOD = 0.05
EPISODE_STEPS = 60
# Neither is in the paper.
TARGETS = np.random.default_rng(0).uniform((-2.0, -1.5, -1.5), (2.0, 1.5, 1.5), (10, 3))
START_RANGE = 1.0  # rad. Out of distribution, each joint starts up to as far again beyond it.


@kernel
def tip(angles: np.ndarray) -> tuple[float, float]:
    x = y = heading = 0.0
    for joint in range(3):
        heading += angles[joint]
        x, y = x + LINKS[joint] * math.cos(heading), y + LINKS[joint] * math.sin(heading)
    return x, y


@kernel
def _distance(arm: Record) -> float:
    (x, y), (goal_x, goal_y) = tip(arm.angles), tip(arm.goal)
    return math.sqrt((x - goal_x) ** 2 + (y - goal_y) ** 2)


@kernel
def _reset(indices: np.ndarray, arms: np.ndarray, observations: np.ndarray) -> None:
    for index in indices:
        arm = arms[index]
        target = int(uniform(arm, 0.0, len(TARGETS)))
        for joint in range(3):
            angle = uniform(arm, -START_RANGE, START_RANGE)
            arm.angles[joint] = angle + math.copysign(START_RANGE, angle) * (arm.starts == UNSEEN)
            arm.goal[joint] = TARGETS[target, joint]
        arm.arrived = arm.over = False
        store(observations[index], 0, vector(arm.angles))
        store(observations[index], 3, vector(arm.goal))


@kernel
def _step(actions: np.ndarray, arms: np.ndarray, *step: np.ndarray) -> None:
    observations, rewards, terminated, truncated = step
    for index in range(len(arms)):
        arm = arms[index]
        if arm.over:
            continue
        for joint in range(3):
            arm.angles[joint] += PERIOD * clamp(actions[index, joint], -TOP_SPEED, TOP_SPEED)
        if arm.starts == PERTURBED and arm.steps == JUMP_STEP:
            store(arm.angles, 0, plus(vector(arm.angles), normal_vector(arm, JUMP_SIGMA)))
        store(observations[index], 0, vector(arm.angles))
        rewards[index] = -_distance(arm)
        terminated[index], truncated[index] = end_episode(arm, _distance(arm) < GOAL_RADIUS, False, EPISODE_STEPS)


class Arm(GoalTask):
    spec = TaskSpec(
        "arm",
        tuple(Channel(f"{name}_{joint}", "rad") for name in ("angle", "goal") for joint in range(3)),
        tuple(Channel(f"speed_{joint}", "rad/s") for joint in range(3)),
        box([-TOP_SPEED] * 3, [TOP_SPEED] * 3),
        PERIOD,
    )
    hyperparameters = imitation(steps=1000, sampler="ddpm", scripted=200, scripted_failures=40, guidance=0.0)
    layout = goal_record(("angles", np.float64, 3), ("goal", np.float64, 3))
    reset_envs, step_envs = staticmethod(_reset), staticmethod(_step)
