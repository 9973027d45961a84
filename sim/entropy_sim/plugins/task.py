"""The task of a robot's model: stay on a target that wanders through the arena in straight legs, and pauses."""

from functools import partial
from pathlib import Path

import numpy as np
from typing_extensions import Unpack

from entropy_sim.kernels import kernel
from entropy_sim.plugins.model import RobotModel
from entropy_sim.plugins.situation import TARGET_SIZE, Situation, standing
from entropy_sim.plugins.world import ModelWorld
from entropy_sim.randomness import uniform
from entropy_sim.terms import TaskConfig
from entropy_sim.vectors import clamp, minus, norm, plus, scaled, store, vector
from entropy_sim.worlds.task import Outcome, RobotTask, TaskOptions

_SHORTEST_LEG, _LONGEST_LEG = 1.0, 5.0  # seconds
WANDERING = np.dtype([("target", float, TARGET_SIZE), ("leg_left", float)])


class ModelTask(RobotTask):
    world: ModelWorld

    def __init__(
        self, model: RobotModel, count: int, seed: int, config: TaskConfig | None = None, **options: Unpack[TaskOptions]
    ) -> None:
        self.spec, self.model, self.worlds = model.spec, model, {"batched": partial(ModelWorld, model)}
        self.urdf = Path(model.urdf)
        self.episode, self.memory = WANDERING, np.dtype([("command", float, (len(model.actuators),))])
        self.default = TaskConfig(
            # The model's own reward times its weight, over 1 plus a cost for each metre from the target.
            rewards={"model": 1.0, "tracking_error": 0.0},
            terminations={"tracking_error_m": model.lost_m, "time_limit_s": 10.0},
        )
        super().__init__(count, seed, config=config, **options)

    def classical(self, _: np.ndarray) -> np.ndarray:
        """The classical controller's actions, as a demonstration."""
        return self.model.reachable(self.model.fallback(self._situation(self.world.states)))

    def reward_terms(self) -> dict[str, np.ndarray]:
        truth, weights = self._situation(self.world.true.rows), self.spec.config.rewards
        own = {"model": self.model.reward(truth), "tracking_error": -truth.distance}
        return {name: weights[name] * values for name, values in own.items()} | super().reward_terms()

    def _start(self, which: np.ndarray) -> None:
        self.world.restart(which)
        self._episodes[which] = self._memories[which] = 0
        self._episodes["target"][which] = standing(self.world.true.position[which])
        self.model.observe_into(self._situation(self.world.states), self._buffer.terms)

    def _command(self, actions: np.ndarray) -> None:
        self._memories["command"] = self._commands[:] = self.model.reachable(actions)

    def _score(self, outcome: Outcome) -> None:
        model, world, weights, limits = self.model, self.world, self.spec.config.rewards, self.spec.config.terminations
        rewards, terminated, truncated = outcome
        wander(model, world.robots, self._episodes)
        model.observe_into(self._situation(world.states), self._buffer.terms)
        truth = self._situation(world.true.rows)
        rewards[:] = weights["model"] * model.reward(truth) / (1 + weights["tracking_error"] * truth.distance)
        terminated[:] = world.robots["crashed"] | (truth.distance > limits["tracking_error_m"])
        truncated[:] = (world.robots["steps"] >= round(limits["time_limit_s"] / model.period)) & ~terminated

    def _situation(self, rows: np.ndarray) -> Situation:
        return Situation(rows, self._episodes["target"], self._memories["command"])

    def _records(self) -> dict[str, np.ndarray]:
        return super()._records() | {"true": self.world.true.rows, "states": self.world.states}


def wander(model: RobotModel, robots: np.ndarray, targets: np.ndarray) -> None:
    """Move each robot's target, a record of WANDERING, on by a period."""
    _wander_all(robots, targets, model.corners, float(model.speed), float(model.period))


@kernel
def _wander_all(robots: np.ndarray, episodes: np.ndarray, corners: np.ndarray, speed: float, period: float) -> None:
    low, high = corners[0], corners[1]
    for index in range(len(robots)):
        robot, episode = robots[index], episodes[index]
        position = plus(vector(episode.target), vector(episode.target, 3), period)
        store(episode.target, 0, position)
        episode.leg_left -= period
        if episode.leg_left < period:
            goal = uniform(robot, low[0], high[0]), uniform(robot, low[1], high[1]), uniform(robot, low[2], high[2])
            way = minus(goal, position)
            pace = speed * clamp(uniform(robot, -0.4, 2.0), 0.0, 1.0)  # a sixth of the legs pause, and 40% are at speed
            episode.leg_left = uniform(robot, _SHORTEST_LEG, _LONGEST_LEG)
            # No faster than brings it to the goal, which keeps it in the arena.
            store(episode.target, 3, scaled(way, min(pace / max(norm(way), 1e-9), 1 / episode.leg_left)))
