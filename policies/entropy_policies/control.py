"""The control step for a batch of robots: observe, run the actor, update the monitor, and command."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from entropy_policies import heads
from entropy_policies.actors import BoundPolicy
from entropy_policies.metadata import ACTION
from entropy_policies.monitor import Limits, Monitor, Stages
from entropy_policies.policy import Policy
from entropy_sim.robot_constants import STOCK, Constants
from entropy_sim.task import TaskSpec, TermBuffer
from entropy_sim.terms import require_terms

Reference = TypeVar("Reference")  # what the robot's tracker or episodes give for one step
# For a kernel that makes commands: the monitor's watches, where the classical controller is in charge, the actions,
# the last commands, and the commands.
CommandArrays = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]


class TaskAndLimits(NamedTuple):
    """What a control step takes from its RobotSpec."""

    task: TaskSpec
    limits: Mapping[str, Limits]


class ControlStep(ABC, Generic[Reference]):
    """The base of every robot's control step. A subclass gives `_observe`, `_watch` and `_command`.

    The actor runs at every step, under the fallback too, so a recurrent state is up to date when control returns.

    Args:
        policy: Without one, the classical controller is in charge throughout.
        spec: The robot's task. The policy's list of terms selects from its library.
        limits: The monitor's fixed limits, by signal.
        count: The number of robots.
        monitored: If not, only a non-finite signal hands over.
        constants: How the robot differs from ours. A policy brings its own.
        robot: Its task and limits take the place of those, so that a RobotSpec can be derived from another.

    Attributes:
        terms: [robot, column] of the observation terms, in the library's order.
        observations: The policy's selection from them.
    """

    memories: np.ndarray  # a record for each robot, of what its observation remembers
    stages = Stages()  # the same for every policy, calibrated or not

    def __init__(
        self,
        policy: Policy | None,
        spec: TaskSpec,
        limits: Mapping[str, Limits],
        count: int,
        monitored: bool,
        constants: Constants = STOCK,
        robot: TaskAndLimits | None = None,
    ) -> None:
        if robot:
            require_terms(robot.task.name, "signal", robot.limits, limits)  # a limit on no signal would never trip
            spec, limits = robot.task, {**limits, **robot.limits}
        self.constants = policy.metadata.constants if policy else constants
        spec = policy.variant_of(spec) if policy else spec
        assert spec.period is not None
        self.period = spec.period
        every_limit = _every_limit(policy, limits) if policy else limits
        watched = every_limit if monitored else dict.fromkeys(every_limit, Limits())
        stages = self.stages._replace(calm=limits) if policy and monitored else None
        self.monitor = Monitor(watched, count, self.period, stages)
        self.commands, self._last_commands = np.zeros((2, count, len(spec.actions)))
        self._heads: heads.HeadSignals | None = None
        self._actor: BoundPolicy | None = None
        self._signals: list[tuple[int, np.ndarray]] = []  # by their column in the monitor
        if policy is None:
            self.actions = np.zeros((count, len(spec.actions)), np.float32)
        else:
            self._actor = actor = policy.bind(count)
            self.actions = actor.outputs[ACTION]
            self._signals += enumerate((actor.outputs[name].reshape(count) for name in policy.signals), len(limits))
            if fitted := policy.metadata.heads:
                columns = self.monitor.signals[:, -len(heads.SIGNALS) :]
                self._heads = heads.HeadSignals(fitted, actor, self.period, columns)
        self._in_charge = self.monitor.fallback if policy else np.ones(count, bool)
        self._arrays = self.monitor.watches, self._in_charge, self.actions, self._last_commands, self.commands
        self.observe(spec)

    def observe(self, spec: TaskSpec) -> None:
        """Build `observations` from the terms of this variant. Call it only without a policy, which lists its own."""
        shape = len(self.commands), len(spec.observations)
        self.observations = self._actor.observations if self._actor else np.zeros(shape, np.float32)
        self._buffer = TermBuffer(spec, self.observations)
        self.terms = self._buffer.terms

    def reset(self) -> None:
        """Begin a new episode: clear the monitor, the heads and the actor's state."""
        self._last_commands.fill(np.nan)
        for part in (self.monitor, self._actor, self._heads):
            if part is not None:
                part.reset()

    def step(
        self, states: np.ndarray, reference: Reference, state_age: float | None = None, invalid: int = 0
    ) -> np.ndarray:
        """The commands [robot, actuator], a period after the last.

        Args:
            states: [robot, column], all valid.
            reference: What the robot's tracker or episodes give.
            state_age: The true time since the last step, in seconds; by default a period.
            invalid: The number of states that were refused in that time.
        """
        age = state_age or self.period
        self._observe(states, reference)
        self._buffer.select()
        self._act(age)
        self._watch(states, reference, age, invalid)
        if self._actor is not None:  # the classical controller's signals are reported, but it has no fallback
            self.monitor.update()
        self._command(states, reference)
        return self.commands

    def replay(self, states: np.ndarray, reference: Reference, commands: np.ndarray, fallback: bool) -> None:
        """Step through a recording without a policy, and remember its commands in place of the classical controller's.

        Args:
            states: [robot, column].
            reference: What the robot's tracker gives.
            commands: [robot, actuator], as applied. Where they are NaN, the classical controller's are remembered.
            fallback: Whether the fallback was in control.
        """
        self._last_commands[:], self.monitor.watches["lag"] = commands, 1.0  # `ease` then copies them
        self.step(states, reference)
        self.monitor.fallback[:] = fallback

    def actions_for(self, commands: np.ndarray) -> np.ndarray:
        """The actions that come nearest to giving these commands at the last step, or NaN where no policy would act."""
        return commands

    def drop_chunk(self) -> None:
        """Discard the actor's planned actions. Call it after lost periods, which make them stale."""
        if self._actor is not None:
            self._actor.drop_chunk()

    def overruled(self) -> None:
        """Reset the heads. Call it after changing `commands`, which makes their prediction wrong."""
        if self._heads is not None:
            self._heads.reset()

    @abstractmethod
    def _observe(self, states: np.ndarray, reference: Reference) -> None:
        """Fill in `terms`."""

    @abstractmethod
    def _watch(self, states: np.ndarray, reference: Reference, state_age: float, invalid: int) -> None:
        """Fill in the robot's own signals, in the order of its limits."""

    @abstractmethod
    def _command(self, states: np.ndarray, reference: Reference) -> None:
        """Fill in `commands`, from `actions` or from the classical controller."""

    def _act(self, state_age: float) -> None:
        """Run the actor on `observations`, and hand its signals to the monitor."""
        if self._actor is None:
            return
        self._actor.run()
        for column, values in self._signals:
            self.monitor.signals[:, column] = values
        if self._heads is not None:
            self._heads.update(self.monitor.fallback, state_age)


def _every_limit(policy: Policy, fixed: Mapping[str, Limits]) -> dict[str, Limits]:
    """The robot's signals, the policy's own and its heads'. The file's thresholds override the robot's limits."""
    thresholds, of_heads = policy.metadata.thresholds, heads.SIGNALS if policy.metadata.heads else ()
    return (
        {name: thresholds.get(name, limits) for name, limits in fixed.items()}
        | policy.signal_limits()
        | {name: thresholds.get(name, Limits()) for name in of_heads}
    )
