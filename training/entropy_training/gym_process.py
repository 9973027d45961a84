"""Gymnasium environments that keep global state, such as PyBullet's default client: a test for it, and isolation."""

import os
import random
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from copy import deepcopy
from functools import partial
from itertools import count, islice
from multiprocessing.connection import Connection
from typing import Any, TypeVar

import gymnasium
import numpy as np
from gymnasium.spaces import flatten

from entropy_sim.errors import CheckFailed, InputError
from entropy_training.forks import Child

MakeEnv = Callable[[], gymnasium.Env]
_Result = TypeVar("_Result")

PROBE_STEPS = 1000
_PROBE_BUDGET = 2.0  # s for those steps. Beside a slower step, a pipe's delay does not matter
_PROBE_TIMEOUT = 60.0  # s, for a second copy that waits for ever on what the first one holds
_MAX_PYBULLET_CLIENTS = 1024


def copies_are_independent(make: MakeEnv) -> bool:
    """Whether two copies give the same observations, rewards and endings side by side as one after the other.

    Both trials run in child processes. An error, a timeout or an episode that does not repeat gives False.
    """
    alone = in_child(partial(_one_after_the_other, make))
    return alone is not None and alone == in_child(partial(_side_by_side, make))


class ProcessEnv(gymnasium.Env):
    """An environment in a process of its own. It returns no `info`. `seed` seeds that process's global generators."""

    def __init__(self, name: str, make: MakeEnv, seed: int) -> None:
        self._name, self._child, self._stepping = name, Child(partial(_serve, make, seed)), False
        try:
            self.observation_space, self.action_space = self._receive()
        except BaseException:
            self.close()
            raise

    def reset(self, *, seed: int | None = None, options: object = None) -> tuple[object, dict[str, object]]:
        self._child.send(("reset", seed))
        return self._receive(), {}

    def start_step(self, action: object) -> None:
        """Begin the next `step` without waiting for it, so that several copies can work at once."""
        self._child.send(("step", action))
        self._stepping = True

    def step(self, action: object) -> tuple[object, float, bool, bool, dict[str, object]]:
        if not self._stepping:
            self.start_step(action)
        self._stepping = False
        observation, reward, terminated, truncated = self._receive()
        return observation, reward, terminated, truncated, {}

    def close(self) -> None:
        self._child.close()

    def _receive(self) -> Any:
        try:
            reply = self._child.pipe.recv()
        except (EOFError, OSError):
            raise CheckFailed(f"task '{self._name}': the process of one of its copies has died") from None
        if isinstance(reply, Exception):
            raise reply
        return reply


def _seed_globals(seed: int) -> None:
    """Seed the global generators, from which forks would otherwise all draw the same numbers."""
    random.seed(seed)
    np.random.seed(seed % 2**32)
    if torch := sys.modules.get("torch"):
        torch.default_generator.manual_seed(seed)


def _make_apart(make: MakeEnv) -> gymnasium.Env:
    """If the environment opens a PyBullet client, make that the default in place of an inherited one."""
    inherited, env = _pybullet_clients(), make()
    if not 0 < inherited < _pybullet_clients():
        return env
    env.close()
    pybullet = sys.modules["pybullet"]
    for client in filter(pybullet.isConnected, range(_MAX_PYBULLET_CLIENTS)):
        if pybullet.getConnectionInfo(client)["connectionMethod"] == pybullet.DIRECT:  # a window is the parent's
            pybullet.disconnect(client)
    return make()


def _serve(make: MakeEnv, seed: int, pipe: Connection) -> None:
    try:
        _seed_globals(seed)
        with closing(_make_apart(make)) as env:
            pipe.send((env.observation_space, env.action_space))
            for method, argument in iter(pipe.recv, None):
                if method == "step":
                    pipe.send(env.step(argument)[:4])
                else:
                    _seed_globals(argument)
                    pipe.send(env.reset(seed=argument)[0])
    except InputError as error:
        pipe.send(InputError(str(error)))
    except Exception:
        pipe.send(RuntimeError(f"the environment failed in its own process:\n{traceback.format_exc()}"))


def in_child(trial: Callable[[], _Result]) -> _Result | None:
    """Run `trial` in a forked process. Returns its result, or None if it fails or times out."""

    def work(pipe: Connection) -> None:
        for stream in (1, 2):  # the real copies print the same
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
        pipe.send(trial())

    with closing(Child(work)) as child, suppress(EOFError, OSError):
        if child.pipe.poll(_PROBE_TIMEOUT):
            return child.pipe.recv()
    return None


def _one_after_the_other(make: MakeEnv) -> list[list[object]] | None:
    """Run two copies in turn. Returns None if they are slow, or use PyBullet, whose default client they may share."""
    outcomes: list[list[object]] = [[], []]
    clients = _pybullet_clients()
    for own in outcomes:
        with closing(make()) as env:
            deadline = time.monotonic() + _PROBE_BUDGET
            for outcome in islice(random_steps(env), PROBE_STEPS):
                own.append(outcome)
                if time.monotonic() > deadline or (len(own) == 1 and _pybullet_clients() > clients):
                    return None
    return outcomes


def _side_by_side(make: MakeEnv) -> list[list[object]]:
    """Interleave two copies. The first runs ahead, so their states differ, and goes on after the second is closed."""
    with closing(make()) as first:
        with closing(make()) as second:
            leader, follower = random_steps(first), random_steps(second)
            led, followed = list(islice(leader, 7)), list[object]()
            while len(followed) < PROBE_STEPS:
                followed.append(next(follower))
                led += islice(leader, len(led) < PROBE_STEPS - 1)
        return [[*led, next(leader)], followed]


def _pybullet_clients() -> int:
    pybullet = sys.modules.get("pybullet")
    return sum(map(pybullet.isConnected, range(_MAX_PYBULLET_CLIENTS))) if pybullet else 0


def random_steps(env: gymnasium.Env) -> Iterator[object]:
    """The outcome of each reset and step, with the same seeds and actions at every call."""
    actions = deepcopy(env.action_space)  # copies may share a space
    actions.seed(0)
    for seed in count():
        yield hash(np.asarray(flatten(env.observation_space, env.reset(seed=seed)[0])).tobytes())
        terminated = truncated = False
        while not (terminated or truncated):
            observation, reward, terminated, truncated, _ = env.step(actions.sample())
            numbers = np.append(np.asarray(flatten(env.observation_space, observation)), np.asarray(reward))
            yield hash(numbers.tobytes()), bool(terminated), bool(truncated)
