"""The `quadrotor` task: start in the air near a random reference, and follow it."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from entropy_sim.faults import Fault, parse_faults
from entropy_sim.kernels import kernel
from entropy_sim.quadrotor import constants as c
from entropy_sim.quadrotor.airframe import Airframe, airframe
from entropy_sim.quadrotor.forces import speed_for
from entropy_sim.quadrotor.interface import (
    MEMORY,
    SPEC,
    forget,
    heading_error,
    mix_action,
    needed_lift,
    needed_rates,
    observe,
    remember_command,
)
from entropy_sim.quadrotor.world import hold_rotors, renew, sense
from entropy_sim.randomness import normal_vector, uniform
from entropy_sim.references import reference
from entropy_sim.references.curves import random_laps
from entropy_sim.robot_constants import STOCK, Constants
from entropy_sim.task import Step
from entropy_sim.vectors import axes_of, dot, minus, norm, plus, quaternion, store, to_body, turned, vector
from entropy_sim.worlds.task import RobotTask
from entropy_sim.worlds.world import World, open_world

WORLDS = {
    "pybullet": "entropy_sim.quadrotor.bullet_world:BulletWorld",
    "batched": "entropy_sim.quadrotor.batched_world:BatchedWorld",
}
EPISODE_STEPS = 400
LOST_ERROR = 0.8  # m from the reference, where an episode ends
_LAPS, _LAPS_SEED = 128, 0
_EPISODE = np.dtype(
    [("lap", np.int64), ("row", np.int64), ("steps", np.int64), ("setpoint", float, reference.SETPOINT_SIZE)]
)


def make_world(name: str, count: int, seed: int, faults: Sequence[Fault] = ()) -> World:
    return open_world(WORLDS, name, count, seed, faults)


class QuadrotorTask(RobotTask):
    spec, worlds, memory = SPEC, WORLDS, MEMORY

    def __init__(
        self, count: int, seed: int, world: str = "batched", faults: Sequence[str] = (), constants: Constants = STOCK
    ) -> None:
        self.frame = airframe(constants)
        self._laps = random_laps(_LAPS, _LAPS_SEED)
        self._commands = np.zeros((count, 4))
        robots = open_world(self.worlds, world, count, seed, parse_faults(faults), constants=constants)
        super().__init__(robots, seed, _EPISODE, self.memory)

    def reset(self, which: np.ndarray | None = None) -> np.ndarray:
        which = np.ones(self.count, bool) if which is None else which
        world, observations = self.world, self._step.observations
        _start_all(
            self.frame, which, world.robots, world.states, self._episodes, self._memories, self._laps, observations
        )
        return observations

    def step(self, actions: np.ndarray) -> Step:
        self._command(np.ascontiguousarray(actions, np.float32).reshape(self.count, 4))
        states = self.world.step(self._commands)
        _score_all(self.frame, self.world.robots, states, self._episodes, self._memories, self._laps, *self._step)
        return self._step

    def _command(self, actions: np.ndarray) -> None:
        _command_all(self.frame, actions, self._memories, self._commands)


@kernel
def reward(robot: Any, setpoint: np.ndarray) -> float:
    """1 on the reference, falling towards 0 away from it. One half rewards millimetres, the other decimetres."""
    error = norm(minus(vector(setpoint, reference.POSITION), vector(robot.position)))
    velocity_error = norm(minus(vector(setpoint, reference.VELOCITY), vector(robot.velocity)))
    axes = axes_of(quaternion(robot.attitude))
    rate_error = minus(needed_rates(axes, setpoint), vector(robot.rates))
    cost = 80 * error + velocity_error + 2 * abs(heading_error(axes, setpoint)) + 0.2 * dot(rate_error, rate_error)
    return 0.5 / (1 + cost) + 0.5 / (1 + cost / 8)


@kernel
def _start(frame: Airframe, robot: Any, memory: Any, setpoint: np.ndarray) -> None:
    renew(frame, robot)
    upset = uniform(robot, 0.0, 1.0) ** 2  # mostly small, which is where precision is learned
    half_yaw = 0.5 * (setpoint[reference.YAW] + upset * uniform(robot, -1.0, 1.0))
    level = (math.cos(half_yaw), 0.0, 0.0, math.sin(half_yaw))
    lift = to_body(axes_of(level), needed_lift(setpoint))
    tilt = (-lift[1] / c.GRAVITY, lift[0] / c.GRAVITY, 0.0)
    store(robot.attitude, 0, turned(level, plus(tilt, normal_vector(robot, 0.2 * upset))))
    store(robot.position, 0, plus(vector(setpoint, reference.POSITION), normal_vector(robot, 0.12 * upset)))
    store(robot.velocity, 0, plus(vector(setpoint, reference.VELOCITY), normal_vector(robot, 0.6 * upset)))
    store(robot.rates, 0, plus(needed_rates(axes_of(level), setpoint), normal_vector(robot, 1.0 * upset)))
    speed = speed_for(robot.mass * norm(lift) / 4) * (1 + upset * uniform(robot, -0.2, 0.1))
    hold_rotors(robot, speed)
    forget(memory, speed)


@kernel
def _start_all(
    frame: Airframe,
    which: np.ndarray,
    robots: np.ndarray,
    states: np.ndarray,
    episodes: np.ndarray,
    memories: np.ndarray,
    laps: np.ndarray,
    observations: np.ndarray,
) -> None:
    for index in range(len(robots)):
        if which[index]:
            robot, episode = robots[index], episodes[index]
            episode.lap = int(uniform(robot, 0.0, laps.shape[0]))
            episode.row = int(uniform(robot, 0.0, laps.shape[1]))
            episode.steps = 0
            setpoint = laps[episode.lap, episode.row]
            _start(frame, robot, memories[index], setpoint)
            sense(robot, states[index])
            observe(frame, memories[index], states[index], setpoint, observations[index])


@kernel
def _command_all(frame: Airframe, actions: np.ndarray, memories: np.ndarray, commands: np.ndarray) -> None:
    for index in range(len(actions)):
        mix_action(frame, actions[index], commands[index])
        remember_command(memories[index], commands[index])


@kernel
def _score_all(
    frame: Airframe,
    robots: np.ndarray,
    states: np.ndarray,
    episodes: np.ndarray,
    memories: np.ndarray,
    laps: np.ndarray,
    observations: np.ndarray,
    rewards: np.ndarray,
    terminated: np.ndarray,
    truncated: np.ndarray,
) -> None:
    # Setpoints come from far apart in memory. In a loop of their own, the processor fetches many at once.
    for index in range(len(episodes)):
        episode = episodes[index]
        episode.row = episode.row + 1 if episode.row + 1 < laps.shape[1] else 0
        episode.steps += 1
        for column in range(reference.SETPOINT_SIZE):
            episode.setpoint[column] = laps[episode.lap, episode.row, column]
    for index in range(len(robots)):
        robot, episode = robots[index], episodes[index]
        setpoint = episode.setpoint
        observe(frame, memories[index], states[index], setpoint, observations[index])
        rewards[index] = reward(robot, setpoint)
        lost = norm(minus(vector(setpoint, reference.POSITION), vector(robot.position))) > LOST_ERROR
        terminated[index] = robot.crashed or lost or axes_of(quaternion(robot.attitude))[2][2] < 0
        truncated[index] = episode.steps >= EPISODE_STEPS and not terminated[index]
