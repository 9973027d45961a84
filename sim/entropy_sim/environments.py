"""Our tasks as Gymnasium environments."""

from collections.abc import Mapping

import gymnasium
import numpy as np
from gymnasium.spaces import Box
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from entropy_sim.catalogue import make_task
from entropy_sim.task import Task
from entropy_sim.terms import TaskConfig


def _observation_space(task: Task) -> Box:
    largest = np.finfo(np.float32).max
    return Box(-largest, largest, (len(task.spec.observations),), np.float32)


def _checked(task: Task, actions: np.ndarray) -> np.ndarray:
    """Refuse actions of the wrong shape or that are not finite, since kernels do not check."""
    actions, shape = np.asarray(actions), (task.count, *(task.spec.action_space.shape or ()))
    if actions.shape != shape or not np.isfinite(actions).all():
        raise ValueError(f"actions must be finite and of shape {shape}; these have shape {actions.shape}")
    return actions


def _open(name: str, count: int, config: TaskConfig | None, options: Mapping[str, object]) -> Task:
    """The task with an unpredictable seed, as Gymnasium expects until `reset` is given one."""
    return make_task(name, count, int(np.random.default_rng().integers(2**63)), config, **options)


class TaskEnv(gymnasium.Env):
    """One copy of a task.

    Args:
        task: The task's name.
        render_mode: Only None.
        config: For a variant of a robot task, the terms that differ from the default.
        **options: The task's own, such as `world` and `faults`.
    """

    def __init__(
        self, task: str, render_mode: None = None, config: TaskConfig | None = None, **options: object
    ) -> None:
        self._task = _open(task, 1, config, options)
        self.observation_space = _observation_space(self._task)
        self.action_space = self._task.spec.action_space

    def reset(self, *, seed: int | None = None, options: Mapping[str, object] | None = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        if seed is not None:
            self._task.seed(seed)
        return self._task.reset()[0].copy(), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict]:
        observations, rewards, terminated, truncated = self._task.step(_checked(self._task, np.asarray(action)[None]))
        return observations[0].copy(), float(rewards[0]), bool(terminated[0]), bool(truncated[0]), {}

    def close(self) -> None:
        self._task.close()


class TaskVectorEnv(VectorEnv):
    """Copies of a task, stepped as one batch. It also takes the arguments of `TaskEnv`.

    Args:
        num_envs: The number of copies.
        autoreset_mode: When a copy whose episode has ended is reset, as Gymnasium defines it.
        max_episode_steps: Truncates episodes before the task's own time limit.
    """

    def __init__(
        self,
        task: str,
        num_envs: int = 1,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        max_episode_steps: int | None = None,
        render_mode: None = None,
        config: TaskConfig | None = None,
        **options: object,
    ) -> None:
        self._task = _open(task, num_envs, config, options)
        self._mode = AutoresetMode(autoreset_mode)
        self._ended = np.zeros(num_envs, dtype=bool)
        self._steps, self._step_limit = np.zeros(num_envs, int), max_episode_steps or np.inf
        self.metadata = {"autoreset_mode": self._mode}
        self.num_envs = num_envs
        self.single_observation_space = _observation_space(self._task)
        self.single_action_space = self._task.spec.action_space
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)

    def reset(self, *, seed: int | None = None, options: Mapping[str, object] | None = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        if seed is not None:
            self._task.seed(seed)
        which = (options or {}).get("reset_mask", np.ones(self.num_envs, dtype=bool))
        if not isinstance(which, np.ndarray) or which.dtype != bool or which.shape != (self.num_envs,):
            raise ValueError(f"reset_mask must be an array of {self.num_envs} booleans")
        self._ended[which] = False
        return self._restart(which).copy(), {}

    def step(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, dict]:
        observations, *outcome = self._task.step(_checked(self._task, actions))
        rewards, terminated, truncated = (part.copy() for part in outcome)
        self._steps += 1
        truncated |= self._steps >= self._step_limit
        info: dict[str, object] = {}
        if self._mode is AutoresetMode.NEXT_STEP and self._ended.any():
            observations = self._restart(self._ended)
            rewards[self._ended] = terminated[self._ended] = truncated[self._ended] = 0
        self._ended = terminated | truncated
        if self._mode is AutoresetMode.SAME_STEP and self._ended.any():
            ended = self._ended.copy()
            info = {"final_obs": observations.copy(), "_final_obs": ended, "final_info": {}, "_final_info": ended}
            observations = self._restart(ended)
        return observations.copy(), rewards, terminated, truncated, info

    def _restart(self, which: np.ndarray) -> np.ndarray:
        self._steps[which] = 0
        return self._task.reset(which)

    def close_extras(self, **_: object) -> None:
        self._task.close()
