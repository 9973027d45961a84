"""Timed runs of the on-policy learners, ours and the peers', each in a process of its own. It imports no torch."""

import importlib
import math
import time
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import contextmanager, suppress
from importlib.metadata import version
from typing import Literal, NamedTuple

import entropy_ctrl as ec
from benchmarks.peers.search import TUNING_SEEDS, Settings, Space, among, near_one, scaled
from benchmarks.processes import contestants
from benchmarks.run import Run
from entropy_sim.errors import CheckFailed
from entropy_sim.task import Task

Peer = Literal["sbx", "rsl", "sb3"]
# By the name of its adapter: its title, its module and its package.
LIBRARIES = {
    "sbx": ("SBX", "sbx", "sbx-rl"),
    "rsl": ("rsl_rl", "rsl_rl", "rsl-rl-lib"),
    "sb3": ("Stable-Baselines3", "stable_baselines3", "stable-baselines3"),
}
PEERS: Sequence[Peer] = ("sbx", "rsl", "sb3")
WARM_UP_UPDATES = 3  # after which nothing is left to compile
_SHAPES = ("num_envs", "rollout", "minibatch", "actor", "critic", "history")  # JAX compiles again if one changes

_EVERY_SPACE: Space = {
    "num_envs": among(16, 32, 64, 128, 256, 512, 1024),
    "rollout": among(16, 32, 64, 128),
    "gamma": near_one(0.9, 0.999, 1.6),
    "actor_lr": scaled(1e-4, 0.1),
    "final_rate_share": scaled(0.01, 1.0),
    "std": scaled(1e-3, 1.0, 1.5),
}
_PPO_SPACE: Space = {
    **_EVERY_SPACE,
    "epochs": among(1, 2, 4),
    "minibatch": among(256, 512, 1024, 2048, 4096),
    "gae_lambda": near_one(0.8, 0.999, 1.6),
    "clip": scaled(0.05, 0.6, 1.5),
    "critic": among((16,), (16, 16), (32, 32), (64, 64)),
    "critic_lr": scaled(1e-4, 0.2),
    "std_lr": scaled(1e-4, 0.1),
}
_WIDTHS = among(4, 8, 16, 32, 48, 64)
SPACES: dict[str, Space] = {
    "bptt": {**_EVERY_SPACE, "state": _WIDTHS, "hidden": _WIDTHS, "jacobian_every": among(4, 8, 16, 32, 64)},
    "ppo": _PPO_SPACE,
    **{peer: {**_PPO_SPACE, "value_scale": scaled(1.0, 100.0)} for peer in PEERS},
}


class Heat(NamedTuple):
    """What a run learns, and how it is timed."""

    open_task: Callable[[int, int], Task]  # from a count and a seed
    cap: float  # seconds
    first_copy: float  # seconds
    growth: float  # of the time from one copy to the next


class Copy(NamedTuple):
    """An actor, with the seconds and steps of learning behind it."""

    seconds: float
    steps: float
    content: bytes

    @property
    def policy(self) -> ec.Policy:
        return ec.Policy("a copy", self.content, replay=False)


NEVER = Copy(math.inf, math.inf, b"")


class Finished(Exception):
    """Ends a run, whatever library's loop it is in."""


class Stopwatch:
    """Counts the CPU time of learning, and stands still while it copies the actor.

    Attributes:
        remaining: The share of the run that is left, by its steps or its cap, whichever is less.
    """

    def __init__(self, heat: Heat, steps: int, updates: float = math.inf) -> None:
        self.copies, self.remaining = list[Copy](), 1.0
        self._heat, self._steps, self._updates, self._due = heat, steps, updates, heat.first_copy

    def start(self, policy_file: Callable[[], bytes]) -> None:
        self._policy_file, self._began = policy_file, time.process_time()

    def updated(self, steps: int) -> None:
        """Call after each update. Raises Finished after the last."""
        now = time.process_time()
        seconds, self._updates = now - self._began, self._updates - 1
        self.remaining = 1 - max(steps / self._steps, seconds / self._heat.cap)
        final = self.remaining <= 0 or not self._updates
        if final or seconds >= self._due:
            self.copies.append(Copy(seconds, steps, self._policy_file()))
            self._due = seconds * self._heat.growth
            self._began += time.process_time() - now
        if final:
            raise Finished


def _learn(name: str, heat: Heat, settings: Settings, seed: int, updates: float) -> tuple[list[Copy], float]:
    """Also returns the CPU seconds since the process began. Its library is imported here."""
    import torch

    torch.set_flush_denormal(True)  # as our trainer does
    adapter = importlib.import_module(f"benchmarks.peers.ppo_{name if name in LIBRARIES else 'ours'}")
    learn = adapter.learn if name in LIBRARIES else getattr(adapter, name)
    stopwatch = Stopwatch(heat, settings["steps"], updates)
    with suppress(Finished, CheckFailed):  # ours stops if its weights are not finite
        learn(heat.open_task(settings["num_envs"], seed), settings, seed, stopwatch)
    return stopwatch.copies, time.process_time()


class Field:
    """The contestants of a race, by name: `ppo` and `bptt` are ours.

    Attributes:
        start_up: Each one's CPU seconds from the start of its process to the end of its first few updates.
    """

    def __init__(self, processes: dict[str, Executor], mini: bool) -> None:
        self.names, self._processes, self._mini = list(processes), processes, mini
        self.start_up, self._compiled = dict[str, float](), set[str]()

    def learn(self, name: str, heat: Heat, settings: Settings, seed: int) -> list[Copy]:
        """One run, with no compilation in it. A miniature's run is the warm-up."""
        process = self._processes[name]
        if (key := repr((name, *map(settings.get, _SHAPES)))) not in self._compiled or self._mini:
            warm_up = heat._replace(cap=math.inf, first_copy=math.inf)
            copies, seconds = process.submit(_learn, name, warm_up, settings, TUNING_SEEDS[0], WARM_UP_UPDATES).result()
            self.start_up.setdefault(name, seconds)
            self._compiled.add(key)
            if self._mini:
                return copies
        return process.submit(_learn, name, heat, settings, seed, math.inf).result()[0]


@contextmanager
def open_field(run: Run, ours: Sequence[str], peers: Sequence[str]) -> Iterator[Field]:
    present = [it for it in peers if run.has(LIBRARIES[it][1])]
    with contestants(present if run.mini else [*ours[1:], *present], run.mini) as processes:
        yield Field({name: processes.get(name, processes["ours"]) for name in (*ours, *present)}, run.mini)


def title(name: str) -> str:
    return f"{LIBRARIES[name][0]} {version(LIBRARIES[name][2])}" if name in LIBRARIES else f"Our `{name}`"


def first_passing(copies: Sequence[Copy], passes: Callable[[Copy], bool]) -> Copy:
    """By bisection, a copy that passes after one that fails. It is NEVER unless the last passes."""
    if not (copies and passes(copies[-1])):
        return NEVER
    return copies[bisect_left(copies, True, hi=len(copies) - 1, key=passes)]
