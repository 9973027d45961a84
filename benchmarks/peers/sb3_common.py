"""What the adapters of Stable-Baselines3 and SBX share."""

from typing import Any

import numpy as np
from gymnasium.spaces import Box
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.vec_env import VecEnv

from entropy_sim.task import Task


class TaskVecEnv(VecEnv):
    def __init__(self, task: Task) -> None:
        self.task = task
        observations = Box(-np.inf, np.inf, (len(task.spec.observations),), np.float32)
        super().__init__(task.count, observations, task.spec.action_space)

    def reset(self) -> np.ndarray:
        return self.task.reset().copy()

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions

    def step_wait(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, list[dict]]:
        observations, rewards, terminated, truncated = self.task.step(self._actions)
        rewards, ended = rewards.copy(), terminated | truncated
        infos: list[dict] = [{}] * self.num_envs
        for index in (truncated & ~terminated).nonzero()[0]:
            infos[index] = {"TimeLimit.truncated": True, "terminal_observation": observations[index].copy()}
        return (self.task.reset(ended) if ended.any() else observations).copy(), rewards, ended, infos

    def get_attr(self, attr_name: str, indices: object = None) -> list[None]:
        return [None] * self.num_envs  # asked only for the render mode

    close = set_attr = env_method = env_is_wrapped = None  # no learner calls these


def silenced(model: Any) -> Any:
    """The model, with no time spent on its log."""
    model.set_logger(Logger(None, []))
    model._update_info_buffer = lambda *_: None  # a Python loop over the worlds, which only feeds the log
    return model
