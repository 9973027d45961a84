"""The task of a described robot: keep its pose, or follow targets or a pace that change every few seconds."""

import math
from functools import partial
from pkgutil import resolve_name

import numpy as np
from typing_extensions import Unpack

from entropy_sim.articulated.description import Description
from entropy_sim.articulated.interface import Interface, gravity
from entropy_sim.articulated.rewards import FALLEN, Rewards, default_weights, heading_velocity
from entropy_sim.articulated.urdf import urdf_file
from entropy_sim.articulated.world import START_SPREAD, ArticulatedWorld
from entropy_sim.errors import InputError
from entropy_sim.kernels import kernel
from entropy_sim.randomness import uniform
from entropy_sim.robot_constants import Constants
from entropy_sim.terms import TaskConfig
from entropy_sim.variation import Variation
from entropy_sim.worlds.task import Outcome, RobotTask, TaskOptions
from entropy_sim.worlds.world import World, Worlds

_STANDING, _STRAIGHT = 0.1, 0.3  # shares of the commands


def worlds_of(robot: Description) -> Worlds:
    """Each simulator is imported on first use."""

    def bullet(*arguments: object, **options: object) -> World:
        return resolve_name("entropy_sim.articulated.bullet_world:BulletWorld")(*arguments, robot=robot, **options)

    def mujoco(*arguments: object, gui: bool = False) -> World:
        if gui:
            raise InputError("only the world `pybullet` has a window")
        return resolve_name("entropy_sim.articulated.mujoco_world:MujocoWorld")(*arguments, robot=robot)

    return {"pybullet": bullet, "batched": mujoco, "mujoco": mujoco}


def default_config(robot: Description) -> TaskConfig:
    start = {"joint_spread_share": START_SPREAD if robot.floating else 0.4, "joint_speed": 0.5}
    terminations, randomization = {"time_limit_s": 10.0}, {}
    if robot.floating:
        terminations["height_share"] = FALLEN
        randomization = {"payload": Variation(0.0, 0.15), "push": Variation(-0.3, 0.3, every_s=4)}
        start["heading_rad"] = math.pi
    if robot.speeds or robot.targeted:
        start["command_interval_s"] = 4.0
    return TaskConfig(
        rewards=default_weights(robot), terminations=terminations, start=start, randomization=randomization
    )


class ArticulatedTask(RobotTask):
    world: ArticulatedWorld
    privileged: np.ndarray

    def __init__(
        self,
        robot: Description,
        count: int,
        seed: int,
        config: TaskConfig | None = None,
        **options: Unpack[TaskOptions],
    ) -> None:
        self._robot, self._interface, self._spans = robot, Interface(robot), robot.spans()
        self.spec, self.worlds, self.default = self._interface.spec, worlds_of(robot), default_config(robot)
        self.memory, self.episode, self._rewards = (
            self._interface.memory,
            np.dtype([("unused", float)]),
            Rewards(self._interface),
        )
        self.urdf, self.joints = urdf_file(robot), robot.layout.joints
        super().__init__(count, seed, config=config, **options)
        self.resized = partial(self.resized, robot)

    def reward_terms(self) -> dict[str, np.ndarray]:
        return {name: values.copy() for name, values in self._earned.items()} | super().reward_terms()

    def restore(self, snapshot: dict[str, np.ndarray]) -> None:
        super().restore(snapshot)
        self._observe()

    def _prepare(self, constants: Constants) -> None:
        robot = self._robot
        size = 2 * len(robot.joints) + 1 + (10 + len(robot.feet) if robot.floating else len(robot.moving))
        self.privileged, self._earned = np.zeros((self.count, size), np.float32), dict[str, np.ndarray]()

    def _start(self, which: np.ndarray) -> None:
        start = self.spec.config.start
        self.world.restart(which, start["joint_spread_share"], start["joint_speed"], start.get("heading_rad", 0.0))
        self._memories[which] = 0
        self._ask(which * 1.0)
        self._observe()

    def _command(self, actions: np.ndarray) -> None:
        self._before = self._memories["action"].copy(), self.world.robots["feet"].copy()
        self._commands[:] = self._interface.command(self._memories, actions)

    def _score(self, outcome: Outcome) -> None:
        config, robots, period = self.spec.config, self.world.robots, self._robot.period
        rewards, terminated, truncated = outcome
        if self._robot.floating:
            robots["crashed"] |= robots["position"][:, 2] < config.terminations["height_share"] * self._rewards.height
        terms = self._rewards(robots, self._memories, *self._before)
        self._earned = {name: config.rewards[name] * values for name, values in terms.items()}
        rewards[:], terminated[:] = sum(self._earned.values()), robots["crashed"]
        truncated[:] = (robots["steps"] >= round(config.terminations["time_limit_s"] / period)) & ~terminated
        if interval := config.start.get("command_interval_s"):
            self._ask(np.full(self.count, period / interval))
        self._observe()

    def _ask(self, chances: np.ndarray) -> None:
        if self._interface.asked:
            _ask_all(self.world.robots, self._memories, self._interface.asked_limits, chances, bool(self._robot.speeds))

    def _observe(self) -> None:
        robots = self.world.robots
        self._interface.observe(self._memories, self.world.states, self._buffer.terms)
        known = [robots["joint_positions"] * np.isfinite(self._spans), robots["joint_velocities"], robots["delay"]]
        if self._robot.floating:
            error = heading_velocity(robots) - (self._memories["asked"][:, 0] if self._robot.speeds else 0)
            known += [error.real, error.imag, np.abs(error), robots["velocity"][:, 2], robots["position"][:, 2]]
            known += [gravity(robots["attitude"])[:, :2], robots["rates"], robots["feet"][..., 2]]
        else:
            known.append(np.log(self.world.masses(slice(None))))
        self.privileged[:] = np.column_stack(known)

    def _records(self) -> dict[str, np.ndarray]:
        return super()._records() | {"states": self.world.states}


@kernel
def _ask_all(robots: np.ndarray, memories: np.ndarray, limits: np.ndarray, chances: np.ndarray, is_pace: bool) -> None:
    """Draw a new reference for each robot, with its chance. Some paces are to stand, or to go straight."""
    for index in range(len(robots)):
        robot, asked = robots[index], memories[index].asked
        if chances[index] > 0 and uniform(robot, 0.0, 1.0) < chances[index]:
            kind = uniform(robot, 0.0, 1.0)
            for part in range(len(asked)):
                is_zero = is_pace and kind < _STANDING + part * _STRAIGHT
                asked[part] = 0.0 if is_zero else uniform(robot, limits[0, part], limits[1, part])
