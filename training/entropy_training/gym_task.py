"""Any Gymnasium environment as a task."""

import logging
import math
import os
import sys
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from copy import deepcopy
from functools import partial
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete, flatdim, flatten

from entropy_sim.catalogue import TASKS, make_task
from entropy_sim.custom.including import included_modules
from entropy_sim.errors import InputError
from entropy_sim.robot_constants import STOCK, BadConstant, Constants
from entropy_sim.task import Channel, Step, Task, TaskSpec
from entropy_sim.terms import TaskConfig
from entropy_training.gym_object import OBJECT, EnvSource, is_json, plan_copies
from entropy_training.gym_process import ProcessEnv, copies_are_independent
from entropy_training.json_file import Json

logger = logging.getLogger(__name__)

MAX_OBSERVATION_SIZE = 4096
MAX_COPIES = 4096  # each is an environment of its own
MAX_PROCESSES = 256

_opened: set[str] = set()  # the Gymnasium ids that this process has made


def task_name(name: str) -> str:
    """Map our own Gymnasium ids to the batched task behind them. Other names stay as they are."""
    short = name.removeprefix("entropy_sim:").removeprefix("entropy/").removesuffix("-v0")
    return short if short in TASKS else name


def require_named_module(name: str, where: str | Path) -> None:
    """Gymnasium imports the module of an id `MODULE:ID`. Refuse a stored one, unless the user has named it too."""
    module, has_module, _ = name.partition(":")
    if has_module and not name.startswith(OBJECT) and name not in _opened:
        list(included_modules())  # imports them
        if module not in sys.modules:
            raise InputError(f"{where}: its task '{name}' needs the module {module}; name it with --include {module}")


def open_task(
    name: str,
    count: int,
    seed: int,
    constants: Constants = STOCK,
    env_kwargs: Mapping[str, object] | None = None,
    *,
    probe: bool = True,
    env: EnvSource | None = None,
    config: TaskConfig | None = None,
) -> Task:
    """Open one of our tasks, a plugin's, or a Gymnasium environment.

    Each copy of a third party's environment gets its own process, unless a probe with random actions shows that the
    copies are independent.

    Args:
        name: A task's name or a Gymnasium id.
        count: The number of environments.
        seed: Seeds every episode.
        constants: The physical parameters in which a robot differs from ours.
        env_kwargs: Arguments for a Gymnasium id's constructor.
        probe: With False, one environment takes no actions but the caller's.
        env: An environment, or a function that makes one, to use in place of the Gymnasium id.
        config: For a variant of a robot task, the terms that differ from the default.
    """
    if constants and name not in TASKS:
        raise BadConstant(f"task '{name}' has no constants to change")
    env_kwargs = _checked_env_kwargs(name, env_kwargs or {})
    if name in TASKS:
        if env_kwargs:
            raise InputError(f"task '{name}' takes no --env-arg, which is for Gymnasium environments")
        return make_task(name, count, seed, config, **({"constants": constants} if constants else {}))
    if config not in (None, TaskConfig()):
        raise InputError(f"the task '{name}' has no terms to change")
    if count > MAX_COPIES:
        raise InputError(f"task '{name}': a Gymnasium task may have {MAX_COPIES} environments at most, not {count}")
    if env is not None:
        make, isolate = plan_copies(env, count, probe)
    elif name.startswith(OBJECT):
        raise InputError(f"task '{name}' was an environment object, which no file holds; give it again, from Python")
    else:
        _opened.add(name)
        make = partial(_make, name, env_kwargs)
        isolate = not (_is_gymnasiums_own(name) or (probe and copies_are_independent(make)))
    with ExitStack() as on_error:
        environments = []
        for copy_seed in np.random.SeedSequence(seed).generate_state(count).tolist():
            environments.append(on_error.enter_context(ProcessEnv(name, make, copy_seed) if isolate else make()))
            if isolate and count > MAX_PROCESSES:  # checked late, so that an error in making it comes first
                cause = (
                    f"each copy needs its own process, so it may have {MAX_PROCESSES} environments at most, not {count}"
                )
                raise InputError(f"task '{name}': {cause}")
        task = GymTask(name, environments, seed)
        on_error.pop_all()
    return task


def stored_env_kwargs(name: str, env_kwargs: Mapping[str, object]) -> Json:
    """The arguments as a run or a policy file keeps them, with absolute paths.

    A text counts as a path if it has a dot or a slash, and something is there. A bare word may be a mere name.
    """
    checked = _checked_env_kwargs(name, env_kwargs)
    texts = {key: value for key, value in checked.items() if isinstance(value, str) and {*value} & {*"./"}}
    paths = {key: text for key, text in texts.items() if os.access(text, os.F_OK)}
    return checked | {key: text if text.startswith("/") else f"{Path.cwd()}/{text}" for key, text in paths.items()}


def _checked_env_kwargs(name: str, env_kwargs: Mapping[str, object]) -> dict[str, object]:
    """Refuse arguments that would not come back unchanged from a run's config or a policy file."""
    if isinstance(env_kwargs, Mapping) and is_json(dict(env_kwargs)):
        return dict(env_kwargs)
    kinds = "strings, finite numbers, booleans, None, lists or dicts"
    raise InputError(f"task '{name}': its arguments are stored as JSON, so they must be {kinds}, not {env_kwargs!r}")


def _is_gymnasiums_own(name: str) -> bool:
    spec = gymnasium.registry.get(name)
    return spec is not None and str(spec.entry_point).startswith("gymnasium.envs.")


def _make(name: str, env_kwargs: Json) -> gymnasium.Env:
    try:
        return gymnasium.make(name, **deepcopy(env_kwargs))
    except (gymnasium.error.UnregisteredEnv, gymnasium.error.DeprecatedEnv) as error:
        choice = f"choose from {', '.join(TASKS)} or a Gymnasium id, or install the plugin that has it"
        raise InputError(f"unknown task '{name}': {choice}. {error}") from None
    except InputError:
        raise
    except Exception as error:  # a constructor may raise anything
        cause = str(error).partition(" was raised from the environment creator")[0].partition("\n")[0]
        advice = (
            "; `train` and `import` take its arguments as --env-arg KEY=VALUE" if isinstance(error, TypeError) else ""
        )
        raise InputError(f"task '{name}' cannot be made: {type(error).__name__}: {cause}{advice}") from error


class GymTask(Task):
    """Gymnasium environments as a task. A snapshot holds each episode's seed and actions, which `restore` replays."""

    restores_by_replay = True

    def __init__(self, name: str, environments: Sequence[gymnasium.Env], seed: int) -> None:
        self._environments, self.count = environments, len(environments)
        self._space, actions = environments[0].observation_space, environments[0].action_space
        if not isinstance(actions, Box | Discrete):
            raise InputError(f"task '{name}': its actions are {type(actions).__name__}; only Box and Discrete work")
        if not self._space.is_np_flattenable or flatdim(self._space) > MAX_OBSERVATION_SIZE:
            raise InputError(f"task '{name}': its observation must flatten to {MAX_OBSERVATION_SIZE} numbers at most")
        self.spec = TaskSpec(
            name,
            tuple(Channel(f"observation_{index}") for index in range(flatdim(self._space))),
            tuple(Channel(f"action_{index}") for index in range(math.prod(actions.shape or ()))),
            actions,
        )
        self._step = Step.zeros(self.count, flatdim(self._space))
        self._actions: list[list[np.ndarray]] = [[] for _ in environments]
        self._processes = {index: env for index, env in enumerate(environments) if isinstance(env, ProcessEnv)}
        self.seed(seed)

    def seed(self, seed: int) -> None:
        self._seeds = np.random.SeedSequence(seed).generate_state(self.count).astype(np.int64) // 4

    def reset(self, which: np.ndarray | None = None) -> np.ndarray:
        for index in range(self.count) if which is None else which.nonzero()[0].tolist():
            self._seeds[index] += 1
            self._begin(index)
        return self._step.observations

    def step(self, actions: np.ndarray) -> Step:
        actions = np.array(actions, self.spec.action_space.dtype)
        for index, environment in self._processes.items():
            environment.start_step(_for_env(actions[index]))
        for index, action in enumerate(actions):
            self._take(index, action)
        return self._step

    def snapshot(self) -> dict[str, np.ndarray]:
        actions = {f"actions_{index}": np.array(actions) for index, actions in enumerate(self._actions)}
        return {"seeds": self._seeds.copy(), "observations": self._step.observations.copy(), **actions}

    def restore(self, snapshot: dict[str, np.ndarray]) -> None:
        self._seeds = snapshot["seeds"].copy()
        for index in range(self.count):
            self._begin(index)
            for action in snapshot[f"actions_{index}"]:
                self._take(index, action)
        if not np.array_equal(self._step.observations, snapshot["observations"]):
            logger.warning("%s does not repeat an episode from its seed, so this resume is not exact", self.spec.name)

    def close(self) -> None:
        for environment in self._environments:
            environment.close()

    def _begin(self, index: int) -> None:
        observation, _ = self._environments[index].reset(seed=int(self._seeds[index]))
        self._step.observations[index] = flatten(self._space, observation)
        self._actions[index].clear()

    def _take(self, index: int, action: np.ndarray) -> None:
        self._actions[index].append(action)
        step = self._step
        outcome = self._environments[index].step(_for_env(action))
        observation, step.rewards[index], step.terminated[index], step.truncated[index], _ = outcome
        step.observations[index] = flatten(self._space, observation)


def _for_env(action: np.ndarray) -> object:
    return action.copy() if action.ndim else action.item()
