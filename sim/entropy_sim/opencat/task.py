"""The `opencat` task: start from a stand, and walk at a speed and yaw rate that change every few seconds."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from entropy_sim.faults import Fault, parse_faults
from entropy_sim.kernels import kernel
from entropy_sim.opencat import constants as c
from entropy_sim.opencat.body import JOINT_COUNT, renew, tilt
from entropy_sim.opencat.imu import settle
from entropy_sim.opencat.interface import (
    CYCLE,
    MEMORY,
    SPEC,
    TOP_REVERSE,
    TOP_SPEED,
    TOP_YAW_RATE,
    apply_action,
    halt,
    observe,
)
from entropy_sim.opencat.legs import paw_place
from entropy_sim.opencat.state import PERIOD
from entropy_sim.opencat.world import hold
from entropy_sim.randomness import uniform
from entropy_sim.task import Step
from entropy_sim.vectors import axes_of, clamp, quaternion, store, to_body, to_world, vector
from entropy_sim.worlds.task import RobotTask
from entropy_sim.worlds.world import World, open_world

WORLDS = {
    "pybullet": "entropy_sim.opencat.bullet_world:BulletWorld",
    "batched": "entropy_sim.opencat.batched_world:BatchedWorld",
    "stiff": "entropy_sim.opencat.stiff_world:StiffWorld",
}
EPISODE_STEPS = 250
# True speeds, smoothed over the jolts of a stride.
PACE = [("ahead", float), ("aside", float), ("turning", float)]
_EPISODE = np.dtype([*PACE, ("speed", float), ("yaw_rate", float)])
_SMOOTHING = PERIOD / 0.2
_CHANGES = PERIOD / 4.0  # the chance of another command, each period
_CLEARANCE = 0.008  # m, of a paw in the middle of its swing
_FREE_SWING = 0.25  # rad from the stand
_STAND_HEIGHT = 0.08


def make_world(name: str, count: int, seed: int, faults: Sequence[Fault] = ()) -> World:
    return open_world(WORLDS, name, count, seed, faults)


class OpenCatTask(RobotTask):
    spec = SPEC

    def __init__(self, count: int, seed: int, world: str = "", faults: Sequence[str] = ()) -> None:
        """By default, sound robots are in the stiff world and faulty ones in the batched."""
        self._commands, world = np.zeros((count, JOINT_COUNT)), world or ("batched" if faults else "stiff")
        super().__init__(make_world(world, count, seed, parse_faults(faults)), seed, _EPISODE, MEMORY)

    def reset(self, which: np.ndarray | None = None) -> np.ndarray:
        which = np.ones(self.count, bool) if which is None else which
        world, observations = self.world, self._step.observations
        _start_all(which, world.robots, world.states, self._episodes, self._memories, observations)
        return observations

    def step(self, actions: np.ndarray) -> Step:
        actions = np.ascontiguousarray(actions, np.float32).reshape(self.count, JOINT_COUNT)
        _command_all(actions, self._memories, self.world.states, self._commands)
        states = self.world.step(self._commands)
        _score_all(self.world.robots, states, self._episodes, self._memories, *self._step)
        return self._step

    def restore(self, snapshot: dict[str, np.ndarray]) -> None:
        """The robots of an older checkpoint lack the attitude filter, which then starts from their true attitude."""
        robots, stored = self.world.robots, snapshot["robots"].reshape(self.count, -1)
        missing = robots.itemsize - stored.shape[1]
        super().restore(snapshot | {"robots": np.pad(stored, ((0, 0), (0, missing))).ravel()})
        for robot in robots if missing else ():
            settle(robot)

    def _records(self) -> dict[str, np.ndarray]:
        return super()._records() | {"states": self.world.states}  # they hold the last IMU record and the targets


@kernel
def _dragging(robot: Any, memory: Any) -> float:
    """From 0 to 1: how far the diagonal pair whose turn it is to swing falls short of clearing the floor."""
    axes, wave = axes_of(quaternion(robot.attitude)), memory.stride * math.sin(math.tau * memory.tick / CYCLE)
    short = 0.0
    for leg in range(0 if wave > 0 else 1, len(c.STAND) // 2, 2):
        paw = to_world(axes, paw_place(leg, robot.angles[2 * leg], robot.angles[2 * leg + 1]))
        short += clamp(abs(wave) - (robot.position[2] + paw[2] - c.PAW_RADIUS) / _CLEARANCE, 0.0, 1.0)
    return short / 2


@kernel
def reward(robot: Any, memory: Any, pace: Any, speed: float, yaw_rate: float) -> float:
    """1 for a level trot at these speeds, falling towards 0. Call it once a period: it updates `pace`."""
    attitude = quaternion(robot.attitude)
    ahead, aside, _ = to_body(axes_of(attitude), vector(robot.velocity))
    pace.ahead += _SMOOTHING * (ahead - pace.ahead)
    pace.aside += _SMOOTHING * (aside - pace.aside)
    pace.turning += _SMOOTHING * (robot.rates[2] - pace.turning)
    cost = 30 * abs(pace.ahead - speed) + 3 * abs(pace.aside) + 4 * abs(pace.turning - yaw_rate)
    cost += abs(memory.heading_error) + 10 * tilt(attitude) ** 2 + 0.03 * (robot.rates[0] ** 2 + robot.rates[1] ** 2)
    for joint in range(JOINT_COUNT):  # or else leaning forward, which pays at once, leaves joints stuck at their limits
        cost += 5 * max(0.0, abs(robot.angles[joint] - c.STAND[joint]) - _FREE_SWING) ** 2
    return 0.0 if robot.crashed else 1 / (1 + (cost + _dragging(robot, memory)) / 6)


@kernel
def _draw_command(robot: Any, episode: Any) -> None:
    """Mostly brisk, which is the hard part. Stopping, going straight and turning on the spot each get a share."""
    kind = uniform(robot, 0.0, 1.0)
    episode.speed = 0.0 if kind < 0.15 else uniform(robot, -TOP_REVERSE if kind < 0.55 else 0.1, TOP_SPEED)
    episode.yaw_rate = 0.0 if kind < 0.03 or kind > 0.75 else uniform(robot, -TOP_YAW_RATE, TOP_YAW_RATE)


@kernel
def _start_all(
    which: np.ndarray,
    robots: np.ndarray,
    states: np.ndarray,
    episodes: np.ndarray,
    memories: np.ndarray,
    observations: np.ndarray,
) -> None:
    for index in range(len(robots)):
        if which[index]:
            robot, episode = robots[index], episodes[index]
            renew(robot)
            store(robot.angles, 0, c.STAND)
            robot.position[2] = _STAND_HEIGHT
            half_yaw = uniform(robot, -math.pi / 2, math.pi / 2)
            store(robot.attitude, 0, (math.cos(half_yaw), 0.0, 0.0, math.sin(half_yaw)))
            hold(robot, c.STAND, states[index])
            halt(memories[index])
            episode.ahead = episode.aside = episode.turning = memories[index].heading = 0.0
            _draw_command(robot, episode)
            observe(memories[index], states[index], episode.speed, episode.yaw_rate, observations[index])


@kernel
def _command_all(actions: np.ndarray, memories: np.ndarray, states: np.ndarray, commands: np.ndarray) -> None:
    for index in range(len(actions)):
        apply_action(memories[index], states[index], actions[index], commands[index])


@kernel
def _score_all(
    robots: np.ndarray,
    states: np.ndarray,
    episodes: np.ndarray,
    memories: np.ndarray,
    observations: np.ndarray,
    rewards: np.ndarray,
    terminated: np.ndarray,
    truncated: np.ndarray,
) -> None:
    for index in range(len(robots)):
        robot, episode, memory = robots[index], episodes[index], memories[index]
        rewards[index] = reward(robot, memory, episode, memory.speed, memory.yaw_rate)
        if uniform(robot, 0.0, 1.0) < _CHANGES:
            _draw_command(robot, episode)
        observe(memory, states[index], episode.speed, episode.yaw_rate, observations[index])
        terminated[index] = robot.crashed
        truncated[index] = robot.steps >= EPISODE_STEPS and not terminated[index]
