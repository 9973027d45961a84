"""Our tasks as Gymnasium environments."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, cast

import gymnasium
import numpy as np
from gymnasium.spaces import Box
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from entropy_sim.catalogue import make_task
from entropy_sim.errors import InputError
from entropy_sim.robot_constants import STOCK, Constants
from entropy_sim.state import STATE_SIZE, VELOCITY
from entropy_sim.task import Task
from entropy_sim.terms import TaskConfig
from entropy_sim.worlds.task import RobotTask
from entropy_sim.worlds.truth import MOTION, motion_of

RGB_ARRAY = "rgb_array"
Info = dict[str, Any]


def _observation_space(task: Task) -> Box:
    largest = np.finfo(np.float32).max
    return Box(-largest, largest, (len(task.spec.observations),), np.float32)


def _checked(task: Task, actions: np.ndarray) -> np.ndarray:
    """Refuse actions of the wrong shape or that are not finite, since kernels do not check."""
    actions, shape = np.asarray(actions), (task.count, *(task.spec.action_space.shape or ()))
    if actions.shape != shape or not np.isfinite(actions).all():
        raise ValueError(f"actions must be finite and of shape {shape}; these have shape {actions.shape}")
    return actions


def _open(name: str, count: int, config: TaskConfig | str | Path | None, options: Mapping[str, object]) -> Task:
    """The task with an unpredictable seed, as Gymnasium expects until `reset` is given one."""
    if isinstance(config, str | Path):
        from entropy_sim.task_file import read_task_file

        file = read_task_file(config)
        if file.task != name:
            raise file.error(["base"], f"is a variant of '{file.task}', not of '{name}'")
        config = file.config(None, cast(Constants, options.get("constants", STOCK)))
    return make_task(name, count, int(np.random.default_rng().integers(2**63)), config, **options)


def _with_masks(info: Info, mask: np.ndarray) -> Info:
    """Gymnasium's form of a batch's info, in which `_KEY` says which environments have KEY."""
    values = {key: _with_masks(value, mask) if isinstance(value, dict) else value for key, value in info.items()}
    return values | {f"_{key}": mask for key in info}


class _Truth:
    """What an environment shows beyond its observations. Only a robot task has any of it."""

    def __init__(self, task: Task, render_mode: str | None) -> None:
        self._task, self._camera = task if isinstance(task, RobotTask) else None, None
        self._motion = np.zeros((task.count, MOTION["projected_gravity"].stop))
        modes = [RGB_ARRAY] if self._task and self._task.urdf else []
        self.metadata: Info = {"render_modes": modes}
        if task.spec.period:
            self.metadata["render_fps"] = round(1 / task.spec.period)
        if render_mode not in (None, *modes):
            task.close()
            raise InputError(f"the task '{task.spec.name}' has no render mode '{render_mode}', only {[None, *modes]}")
        if render_mode and self._task and self._task.urdf:
            from entropy_sim.camera import Camera  # it needs pillow, from the `train` extra

            self._camera = Camera(self._task.urdf, None, self._task.joints)

    def state(self) -> Info:
        """Each robot's pose and twist as in a sensed state, and then the angles and speeds of its joints."""
        if self._task is None:
            return {}
        robots = self._task.world.robots
        motion_of(robots, self._motion)
        joints = [robots[name] for name in ("angles", "speeds") if name in (robots.dtype.names or ())]
        return {"true_state": np.concatenate([self._motion[:, :STATE_SIZE], *joints], axis=1)}

    def after_step(self) -> Info:
        return self.state() | {"reward_terms": self._task.reward_terms()} if self._task else {}

    def pictures(self) -> tuple[np.ndarray, ...] | None:
        if self._camera is None or self._task is None:
            return None
        columns = np.r_[:VELOCITY, STATE_SIZE : STATE_SIZE + len(self._task.joints)]
        return tuple(np.array(self._camera.picture(pose)) for pose in self.state()["true_state"][:, columns])

    def close(self) -> None:
        if self._camera is not None:
            self._camera.close()
        self._camera = None


def _first(info: Info) -> Info:
    return {key: _first(value) if isinstance(value, dict) else value[0] for key, value in info.items()}


class TaskEnv(gymnasium.Env):
    """One copy of a task. A robot's `info` holds its `true_state`, and after a step its weighted `reward_terms`.

    Args:
        task: The task's name.
        render_mode: None, or for a robot `rgb_array`, which needs no display.
        config: For a variant of a robot task, a task file or the terms that differ from the default.
        **options: The task's own, such as `world` and `faults`.
    """

    metadata = {"render_modes": [RGB_ARRAY]}  # noqa: RUF012

    def __init__(
        self,
        task: str,
        render_mode: str | None = None,
        config: TaskConfig | str | Path | None = None,
        **options: object,
    ) -> None:
        self._task = _open(task, 1, config, options)
        self._truth = _Truth(self._task, render_mode)
        self.metadata, self.render_mode = self._truth.metadata, render_mode
        self.observation_space = _observation_space(self._task)
        self.action_space = self._task.spec.action_space

    def reset(self, *, seed: int | None = None, options: Mapping[str, object] | None = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        if seed is not None:
            self._task.seed(seed)
        return self._task.reset()[0].copy(), _first(self._truth.state())

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict]:
        observations, rewards, terminated, truncated = self._task.step(_checked(self._task, np.asarray(action)[None]))
        info = _first(self._truth.after_step())
        return observations[0].copy(), float(rewards[0]), bool(terminated[0]), bool(truncated[0]), info

    def render(self) -> Any:
        return pictures[0] if (pictures := self._truth.pictures()) else None

    def close(self) -> None:
        self._truth.close()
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
        render_mode: str | None = None,
        config: TaskConfig | str | Path | None = None,
        **options: object,
    ) -> None:
        self._task = _open(task, num_envs, config, options)
        self._mode = AutoresetMode(autoreset_mode)
        self._ended = np.zeros(num_envs, dtype=bool)
        self._steps, self._step_limit = np.zeros(num_envs, int), max_episode_steps or np.inf
        self._truth = _Truth(self._task, render_mode)
        self.metadata, self.render_mode = self._truth.metadata | {"autoreset_mode": self._mode}, render_mode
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
        return self._restart(which).copy(), _with_masks(self._truth.state(), which.copy())

    def step(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, dict]:
        observations, *outcome = self._task.step(_checked(self._task, actions))
        rewards, terminated, truncated = (part.copy() for part in outcome)
        self._steps += 1
        truncated |= self._steps >= self._step_limit
        info, final = self._truth.after_step(), Info()
        if self._mode is AutoresetMode.NEXT_STEP and self._ended.any():
            observations = self._restart(self._ended)
            rewards[self._ended] = terminated[self._ended] = truncated[self._ended] = 0
            info |= self._truth.state()
            for values in info.get("reward_terms", {}).values():
                values[self._ended] = 0
        self._ended = terminated | truncated
        if self._mode is AutoresetMode.SAME_STEP and self._ended.any():
            ended = self._ended.copy()
            final = {"final_obs": observations.copy(), "_final_obs": ended}
            final |= {"final_info": _with_masks(info, ended), "_final_info": ended}
            observations = self._restart(ended)
            info |= self._truth.state()
        return observations.copy(), rewards, terminated, truncated, _with_masks(info, np.ones_like(self._ended)) | final

    def render(self) -> Any:
        return self._truth.pictures()

    def _restart(self, which: np.ndarray) -> np.ndarray:
        self._steps[which] = 0
        return self._task.reset(which)

    def close_extras(self, **_: object) -> None:
        self._truth.close()
        self._task.close()
