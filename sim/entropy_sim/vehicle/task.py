"""The `vehicle` task: start on or near a random line, and follow it at its speed."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from entropy_sim.faults import Fault, parse_faults
from entropy_sim.kernels import kernel
from entropy_sim.randomness import normal_vector, uniform
from entropy_sim.robot_constants import STOCK, Constants
from entropy_sim.task import Step
from entropy_sim.tracks.curves import random_lines
from entropy_sim.tracks.track import COS, CURVATURE, SIN, SPEED, X, Y, offset
from entropy_sim.vectors import norm, store, vector
from entropy_sim.vehicle.chassis import Chassis, chassis, curvature_limits
from entropy_sim.vehicle.interface import (
    MEMORY,
    SPEC,
    apply_action,
    observe,
    remember_command,
    steady_slip,
    steady_steering,
)
from entropy_sim.vehicle.world import ORIGIN, Pose, hold, renew, sense
from entropy_sim.worlds.task import RobotTask
from entropy_sim.worlds.world import World, open_world

WORLDS = {
    "pybullet": "entropy_sim.vehicle.bullet_world:BulletWorld",
    "batched": "entropy_sim.vehicle.batched_world:BatchedWorld",
}
EPISODE_STEPS = 250
LOST_ERROR = 0.8  # m from the line, where an episode ends
_LINES, _LINES_SEED = 128, 1000
_LAST_START = 1000.0  # rows, which leaves an episode at top speed its line
_STANDING_STARTS = 0.15
_EPISODE = np.dtype([("line", np.int64)])


def make_world(
    name: str, count: int, seed: int, faults: Sequence[Fault] = (), start: Pose = ORIGIN, constants: Constants = STOCK
) -> World:
    return open_world(WORLDS, name, count, seed, faults, start=start, constants=constants)


def _steerable(lines: np.ndarray, car: Chassis) -> np.ndarray:
    """The lines whose bends are within the car's steering limits."""
    right, left = curvature_limits(car)
    curvatures = lines[:, :, CURVATURE]
    return lines[((curvatures >= right) & (curvatures <= left)).all(axis=1)]


class VehicleTask(RobotTask):
    spec = SPEC

    def __init__(
        self, count: int, seed: int, world: str = "batched", faults: Sequence[str] = (), constants: Constants = STOCK
    ) -> None:
        self.car = chassis(constants)
        self._lines = _steerable(random_lines(_LINES, _LINES_SEED), self.car)
        self._commands = np.zeros((count, 2))
        super().__init__(
            make_world(world, count, seed, parse_faults(faults), constants=constants), seed, _EPISODE, MEMORY
        )

    def reset(self, which: np.ndarray | None = None) -> np.ndarray:
        which = np.ones(self.count, bool) if which is None else which
        world, observations = self.world, self._step.observations
        _start_all(
            self.car, which, world.robots, world.states, self._episodes, self._memories, self._lines, observations
        )
        return observations

    def step(self, actions: np.ndarray) -> Step:
        actions = np.ascontiguousarray(actions, np.float32).reshape(self.count, 2)
        _command_all(self.car, actions, self._memories, self._commands)
        states = self.world.step(self._commands)
        _score_all(self.car, self.world.robots, states, self._episodes, self._memories, self._lines, *self._step)
        return self._step


@kernel
def true_error(robot: Any, memory: Any, rows: np.ndarray) -> float:
    return offset(rows, memory.progress, robot.position[0], robot.position[1])[1]


@kernel
def reward(robot: Any, memory: Any, error: float) -> float:
    """1 on the line at its speed, falling towards 0. One half rewards centimetres, the other decimetres."""
    speed_error, steering_gap = norm(vector(robot.velocity)) - memory.speed, robot.targets[0] - robot.steering
    cost = 25 * abs(error) + 3 * abs(speed_error) + 0.5 * memory.yaw_rate_error**2 + 5 * abs(steering_gap)
    return 0.5 / (1 + cost) + 0.5 / (1 + cost / 8)


@kernel
def _start(car: Chassis, robot: Any, memory: Any, rows: np.ndarray) -> None:
    index = int(uniform(robot, 0.0, _LAST_START))
    row = rows[index]
    speed = 0.0 if uniform(robot, 0.0, 1.0) < _STANDING_STARTS else row[SPEED]
    upset = uniform(robot, 0.0, 1.0) ** 2  # mostly small, which is where precision is learned
    aside, astray, spin = normal_vector(robot, upset)
    course = math.atan2(row[SIN], row[COS]) + 0.3 * astray / (1 + speed / 2)
    x, y = row[X] - 0.15 * aside * row[SIN], row[Y] + 0.15 * aside * row[COS]
    renew(car, robot, x, y, course - steady_slip(car, speed, row[CURVATURE]))
    store(robot.velocity, 0, (speed * math.cos(course), speed * math.sin(course), 0.0))
    robot.rates[2] = speed * (row[CURVATURE] + 0.1 * spin)
    memory.progress, memory.integral, memory.speed = index, 0.0, speed
    memory.steering = steady_steering(car, speed, row[CURVATURE]) if speed else 0.0
    hold(robot, memory.steering, speed)


@kernel
def _start_all(
    car: Chassis,
    which: np.ndarray,
    robots: np.ndarray,
    states: np.ndarray,
    episodes: np.ndarray,
    memories: np.ndarray,
    lines: np.ndarray,
    observations: np.ndarray,
) -> None:
    for index in range(len(robots)):
        if which[index]:
            robot, episode = robots[index], episodes[index]
            episode.line = int(uniform(robot, 0.0, len(lines)))
            _start(car, robot, memories[index], lines[episode.line])
            sense(robot, states[index])
            observe(car, memories[index], states[index], lines[episode.line], 1.0, observations[index])


@kernel
def _command_all(car: Chassis, actions: np.ndarray, memories: np.ndarray, commands: np.ndarray) -> None:
    for index in range(len(actions)):
        apply_action(car, memories[index], actions[index], commands[index])
        remember_command(memories[index], commands[index])


@kernel
def _score_all(
    car: Chassis,
    robots: np.ndarray,
    states: np.ndarray,
    episodes: np.ndarray,
    memories: np.ndarray,
    lines: np.ndarray,
    observations: np.ndarray,
    rewards: np.ndarray,
    terminated: np.ndarray,
    truncated: np.ndarray,
) -> None:
    for index in range(len(robots)):
        robot, memory, rows = robots[index], memories[index], lines[episodes[index].line]
        observe(car, memory, states[index], rows, 1.0, observations[index])
        error = true_error(robot, memory, rows)
        rewards[index] = reward(robot, memory, error)
        terminated[index] = robot.crashed or abs(error) > LOST_ERROR
        truncated[index] = robot.steps >= EPISODE_STEPS and not terminated[index]
