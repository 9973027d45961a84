"""The base of every robot task. Its copies are the robots of one world."""

import zlib
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypedDict

import numpy as np
from gymnasium.spaces import Box

from entropy_sim.errors import InputError
from entropy_sim.faults import parse_faults
from entropy_sim.kernels import kernel
from entropy_sim.robot_constants import STOCK, Constants
from entropy_sim.task import Step, Task, open_buffer
from entropy_sim.terms import TaskConfig
from entropy_sim.worlds.world import Worlds, open_world

if TYPE_CHECKING:
    from entropy_sim.custom.scoring import CustomScores

# For kernels: the robots, their sensed states, episodes, observation memories and observation terms.
Batch = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]
Outcome = tuple[np.ndarray, np.ndarray, np.ndarray]  # rewards, terminated, truncated


class Cost(NamedTuple):
    """A reward term as a cost to differentiate: its weight times the norm of `size` errors, or times its square.

    A square goes on as a straight line beyond a norm of about 1.
    """

    name: str
    size: int = 1
    squared: bool = False


class TaskOptions(TypedDict, total=False):
    """The keywords of `RobotTask` that choose its world, for a subclass to pass on."""

    world: str
    faults: Sequence[str]
    constants: Constants


class RobotTask(Task):
    """A subclass gives the class attributes and the hooks `_start`, `_command` and `_score`.

    Args:
        count: The number of robots.
        seed: Draws the robots, their starts and their sensor noise.
        world: The name of the simulator backend.
        faults: Faults of every robot, written as for `--fault`.
        constants: How the robot differs from ours, as in a robot config.
        config: How the task differs from its default.

    Attributes:
        errors: [robot, column] of the signed errors of `costs`, in their order. `_score` fills them in.
        custom: Its custom rewards and terminations, if it has any.
        resized: Makes the same task from another number of robots.
    """

    custom: "CustomScores | None"
    worlds: Worlds
    default: TaskConfig  # but for the observation terms, which are those of `spec`
    episode: np.dtype  # the record of a robot's episode
    memory: np.dtype  # and that of what its observation remembers
    # For a task that can be differentiated: the float fields of a robot's record and its memory, or elements of them,
    # that carry the effect of an action from step to step.
    dynamic: tuple[str | tuple[str, int], ...] = ()
    costs: tuple[Cost, ...] = ()
    # How a custom reward counts. If the reward is the mean of 1 / (1 + cost / scale) over these scales, it is taken off
    # the sum of `costs`. Otherwise it is added to the reward, times `reward_per_cost`.
    cost_scales: tuple[float, ...] = ()
    reward_per_cost = 1.0
    urdf: Path | None = None  # for pictures
    joints: tuple[str, ...] = ()  # the names there of the record's `angles`
    # Positive fields of a robot's record that a recurrent actor also learns to estimate, which shapes its memory.
    estimated: tuple[str, ...] = ()

    def __init__(
        self,
        count: int,
        seed: int,
        world: str = "",
        faults: Sequence[str] = (),
        constants: Constants = STOCK,
        config: TaskConfig | None = None,
    ) -> None:
        config, default = config or TaskConfig(), self.default
        added = replace(
            default,
            observations=self.spec.terms,
            rewards={**default.rewards, **config.rewards},
            terminations={**default.terminations, **config.terminations},
        )
        config = added.updated(config, self.spec.name)
        self.spec = spec = self.spec._replace(config=config, constants=constants).observing(config.observations)
        # Kernels take a record inside an array of one, which numba passes five times as fast as the record itself.
        self.count, self._config = count, np.array([config.as_record(default)])
        self._prepare(constants)
        arguments = world or self._default_world(faults), count, seed, parse_faults(faults)
        self.world = open_world(self.worlds, *arguments, constants=constants, randomization=config.randomization)
        self._ranges = np.array([self.world.ranges])
        self._episodes, self._memories = np.zeros(count, self.episode), np.zeros(count, self.memory)
        self._commands, self._step = np.zeros((count, len(spec.actions))), Step.zeros(count, len(spec.observations))
        self.errors = np.zeros((count, sum(cost.size for cost in self.costs)))
        table = [(cost.size, cost.squared, config.rewards[cost.name]) for cost in self.costs]
        self._cost_table, self._costs = np.array(table, float).reshape(-1, 3), np.zeros((len(table), count))
        self._buffer, self.custom = open_buffer(spec, self._step.observations), None
        if (len(config.rewards), len(config.terminations)) != (len(default.rewards), len(default.terminations)):
            self._open_custom()
        config = self.spec.config
        self.resized: Callable[..., RobotTask] = partial(
            type(self), seed=seed, world=world, faults=faults, constants=constants, config=config
        )
        self._batch = self.world.robots, self.world.states, self._episodes, self._memories, self._buffer.terms
        # Load the kernels now, so that the first step costs what any other does.
        self.reset()
        self.step(self._commands)
        self.seed(seed)

    @property
    def batch(self) -> Batch:
        return self._batch

    @property
    def known(self) -> tuple[np.ndarray, object, np.ndarray]:
        """What custom terms read besides the library: the sensed states, the reference and the last commands."""
        return self.world.states, None, self._commands

    def weighted_costs(self) -> np.ndarray:
        """[cost, robot] of `costs` at the last step."""
        _weigh_all(self._cost_table, self.errors, self._costs)
        return self._costs

    def reward_terms(self) -> dict[str, np.ndarray]:
        """Each reward term times its weight at the last step, as a new array [robot]. Costs are negative."""
        costs = dict(zip((cost.name for cost in self.costs), -self.weighted_costs(), strict=True))
        return costs | {name: values.copy() for name, values in self.custom.rewards.items()} if self.custom else costs

    def effective_actions(self) -> Box:
        """The part of the action space in which the actuators still respond."""
        assert isinstance(self.spec.action_space, Box)
        return self.spec.action_space

    def seed(self, seed: int) -> None:
        self.world.seed(seed)

    def reset(self, which: np.ndarray | None = None) -> np.ndarray:
        which = np.ones(self.count, bool) if which is None else np.asarray(which, bool).reshape(self.count)
        self._start(which)
        if self.custom or self.spec.custom:
            self._commands[which] = 0
        if self.custom:
            self.custom.restart(which)
        return self._buffer.select(*self.known)

    def step(self, actions: np.ndarray) -> Step:
        actions = np.ascontiguousarray(actions, np.float32).reshape(self._commands.shape)
        self._command(actions)
        self.world.step(self._commands)
        self._score(self._step[1:])
        self._buffer.select(*self.known)
        if self.custom:
            self.custom.score(actions, self._step)
        return self._step

    def snapshot(self) -> dict[str, np.ndarray]:
        arrays = {name: records.view(np.uint8).copy() for name, records in self._records().items()}
        return arrays | {"layout": self._layout()}

    def restore(self, snapshot: dict[str, np.ndarray]) -> None:
        """Continue from a snapshot. If its records have another release's layout, new episodes begin instead."""
        if not np.array_equal(snapshot.get("layout", ()), self._layout()):
            self.reset()
            return
        for name, records in self._records().items():
            records.view(np.uint8)[:] = snapshot[name]
        self._buffer.select(*self.known)

    def close(self) -> None:
        self.world.close()

    def _open_custom(self) -> None:
        from entropy_sim.custom.observations import CustomBuffer  # most tasks never need these
        from entropy_sim.custom.scoring import CustomScores

        self._buffer = buffer = CustomBuffer(self.spec, self._step.observations)
        try:
            self.custom = CustomScores(self, buffer)
        except InputError:
            self.close()
            raise
        self.spec = self.spec._replace(config=self.custom.config)

    def _prepare(self, constants: Constants) -> None:
        """Set up what the hooks need, such as the references to train on."""

    def _default_world(self, faults: Sequence[str]) -> str:
        return "batched"

    @abstractmethod
    def _start(self, which: np.ndarray) -> None:
        """Begin an episode for the robots of this mask, and fill in their observation terms."""

    @abstractmethod
    def _command(self, actions: np.ndarray) -> None:
        """Fill in `_commands`."""

    @abstractmethod
    def _score(self, outcome: Outcome) -> None:
        """After the world has stepped, fill in the observation terms and the outcome."""

    def _records(self) -> dict[str, np.ndarray]:
        own = {"episodes": self._episodes, "memories": self._memories, "observations": self._buffer.terms}
        own |= {"states": self.world.states, "commands": self._commands} if self.spec.custom else {}
        own |= {"actions": self.custom.actions} if self.custom else {}
        return {"robots": self.world.robots, "replaced": self.world.changes.saved, **own}

    def _layout(self) -> np.ndarray:
        layouts = [(name, records.shape, records.dtype.descr) for name, records in self._records().items()]
        return np.array([zlib.crc32(repr(layouts).encode())])


@kernel
def _weigh_all(table: np.ndarray, errors: np.ndarray, costs: np.ndarray) -> None:
    """Each row of `table` holds a cost's size, whether it is squared, and its weight."""
    for index in range(len(errors)):
        start = 0
        for term in range(len(table)):
            squares, end = 0.0, start + int(table[term, 0])
            for column in range(start, end):
                squares += errors[index, column] ** 2
            costs[term, index], start = table[term, 2] * (squares if table[term, 1] else squares**0.5), end
