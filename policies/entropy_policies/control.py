"""The control step for a batch of robots: observe, run the actor, update the monitor, and command."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Mapping
from operator import attrgetter
from typing import Generic, NamedTuple, TypeVar

import numpy as np
from typing_extensions import Self

from entropy_policies import heads, risk
from entropy_policies.metadata import ACTION
from entropy_policies.monitor import Decision, Limits, Monitor, Stages
from entropy_policies.policy import Policy
from entropy_policies.senses import Senses
from entropy_sim.errors import InputError
from entropy_sim.robot_constants import STOCK, Constants
from entropy_sim.state import ODOMETRY, StateLayout
from entropy_sim.task import TaskSpec, open_buffer
from entropy_sim.terms import require_terms

logger = logging.getLogger(__name__)

Reference = TypeVar("Reference")  # what the robot's tracker or episodes give for one step
# For a kernel that makes commands: the monitor's watches, where the classical controller is in charge, the actions,
# the last commands, and the commands.
CommandArrays = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]


class TaskAndLimits(NamedTuple):
    """What a control step takes from its RobotSpec."""

    task: TaskSpec
    limits: Mapping[str, Limits]
    state: StateLayout = ODOMETRY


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
        term_names: The names of those columns.
        observations: The policy's selection from them.
    """

    memories: np.ndarray  # a record for each robot, of what its observation remembers
    # The arrays that hold an episode, whichever policy acts in it. A policy that is swapped in goes on from them.
    episode_arrays: tuple[str, ...] = ("memories",)
    stages = Stages()  # the same for every policy, calibrated or not
    senses = Senses  # what the monitor reads of the robot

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
        self.commands, self._last_commands = np.zeros((2, count, len(spec.actions)))
        self._actor = actor = policy.bind(count) if policy else None
        self.observe(spec)
        self._sensed = (*limits, *(policy.signals if policy else ()))
        self._layout = robot.state if robot else ODOMETRY
        self._reader: risk.Reader | None = None
        self._estimator: risk.RiskEstimator | None = None
        self.has_read = False  # whether the senses were read in the last step
        every_limit, decision = _every_limit(policy, limits) if policy else limits, None
        if policy and (model := policy.metadata.risk):
            self._estimator = risk.RiskEstimator(policy.name, model, self.open_senses(), count)
            self._estimated = [index for index, name in enumerate(risk.SIGNALS) if name not in self._sensed]
            decision = Decision(model.costs, every_limit.keys() - limits.keys(), self._estimator.chief_cause)
        watched = every_limit if monitored else dict.fromkeys(every_limit, Limits())
        stages = self.stages._replace(calm=limits) if policy and monitored else Stages(final=self.stages.final)
        if monitored and decision:  # the risks decide when to stop, so these too are only a last guard
            stages = stages._replace(
                stops={name: _looser(stop, watched.get(name)) for name, stop in stages.stops.items()}
            )
        self.monitor = Monitor(watched, count, self.period, stages, decision if monitored else None)
        self._heads: heads.HeadSignals | None = None
        self._signals: list[tuple[int, np.ndarray]] = []  # by their column in the monitor
        if policy is None or actor is None:
            self.actions = np.zeros((count, len(spec.actions)), np.float32)
        else:
            self.actions = actor.outputs[ACTION]
            self._signals += enumerate((actor.outputs[name].reshape(count) for name in policy.signals), len(limits))
            if (fitted := policy.metadata.heads) and not decision:
                columns = self.monitor.signals[:, -len(heads.SIGNALS) :]
                self._heads = heads.HeadSignals(fitted, actor, self.period, columns)
        # A signal with limits of its own is needed at every step.
        unlimited = policy and not self._heads and all(watched[name] == Limits() for name in policy.signals)
        self._bare_actor = actor.with_graph(policy.bare) if actor and policy and policy.bare and unlimited else None
        self._in_charge = self.monitor.fallback if policy else np.ones(count, bool)
        self._arrays = self.monitor.watches, self._in_charge, self.actions, self._last_commands, self.commands

    def observe(self, spec: TaskSpec) -> None:
        """Build `observations` from the terms of this variant. Call it only without a policy, which lists its own."""
        shape = len(self.commands), len(spec.observations)
        self.observations = self._actor.observations if self._actor else np.zeros(shape, np.float32)
        self._buffer, self._has_custom, self._warned = open_buffer(spec, self.observations), bool(spec.custom), False
        self.terms = self._buffer.terms
        self.term_names = [channel.name for channel in spec.library[: self.terms.shape[1]]]

    def open_senses(self) -> Senses:
        """What the monitor reads. From now on `step` fills it in, and says so in `has_read`."""
        self._reader = self._reader or risk.Reader(self.senses(self, self._sensed, self._layout))
        return self._reader.senses

    def reset(self) -> None:
        """Begin a new episode: clear the memory of the monitor and of the actor."""
        self._last_commands.fill(np.nan)
        self.monitor.signals.fill(0)
        if self._has_custom:
            self.commands.fill(0)  # custom terms read the last command
        for part in (self.monitor, self._actor, self._heads, self._reader, self._estimator):
            if part is not None:
                part.reset()

    def continue_from(self, other: Self) -> None:
        """Take up the episode of another policy's control step. The actor and the monitor keep their own memory."""
        for name in ("commands", "_last_commands", *self.episode_arrays):
            if hasattr(self, name.partition(".")[0]):
                np.copyto(attrgetter(name)(self), attrgetter(name)(other))
        self.monitor.continue_from(other.monitor)
        if self._actor is None:  # its monitor is never updated, so nothing would wear off
            self.monitor.reset()

    def step(
        self,
        states: np.ndarray,
        reference: Reference,
        state_age: float | None = None,
        invalid: int = 0,
        fading: "tuple[ControlStep, float] | None" = None,
    ) -> np.ndarray:
        """The commands [robot, actuator], a period after the last.

        Args:
            states: [robot, column], all valid.
            reference: What the robot's tracker or episodes give.
            state_age: The true time since the last step, in seconds; by default a period.
            invalid: The number of states that were refused in that time.
            fading: A control step whose last commands are blended in, and their share. It may be this one itself.
        """
        age = state_age or self.period
        self._observe(states, reference)
        try:
            self._buffer.select(states, reference, self.commands)
        except InputError as error:
            self._act_without(error, age)
        else:
            self._act(age)
        self._watch(states, reference, age, invalid)
        if self._reader is not None:
            self._read(self._reader, states, reference, age)
        if self._actor is not None:  # the classical controller's signals are reported, but it has no fallback
            self.monitor.update()
        if fading and not self.monitor.fallback.any():
            self._blend_commands(states, reference, *fading)
        else:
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
        """Call it after changing `commands`. The heads of an older policy file would take that for a surprise."""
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

    def _blend_commands(self, states: np.ndarray, reference: Reference, other: "ControlStep", share: float) -> None:
        """Where `_command` calls `ease`, that does the blending, so that the robot's memory holds what was sent."""
        if self.stages.easing:
            self._last_commands[:], self.monitor.watches["lag"] = other._last_commands, share
            self._command(states, reference)
            self.monitor.watches["lag"] = 0.0
        else:
            self._command(states, reference)
            self.commands += share * (other.commands - self.commands)
        self.overruled()

    def _act(self, state_age: float) -> None:
        """Run the actor on `observations`, and hand its signals to the monitor."""
        if self._actor is None:
            return
        if self._bare_actor and self._reader and not self._reader.is_next:
            self._bare_actor.run()
        else:
            self._actor.run()
        for column, values in self._signals:
            self.monitor.signals[:, column] = values
        if self._heads is not None:
            self._heads.update(self.monitor.fallback, state_age)

    def _act_without(self, error: InputError, state_age: float) -> None:
        """A custom term has failed. Hand over the robots that it left without an observation, by a NaN action."""
        if not self._warned:
            logger.warning("%s; handing over to the classical controller", error)
            self._warned = True
        failed = ~np.isfinite(self.observations).all(axis=1)
        if self._actor is not None:
            self.observations[failed] = 0  # a NaN would stay in a recurrent state
            self._act(state_age)
            self.actions[failed] = np.nan

    def _read(self, reader: risk.Reader, states: np.ndarray, reference: Reference, state_age: float) -> None:
        """If a reading is due, take it, and hand the estimated risks to the monitor."""
        self.has_read = reader.due(states, self.commands, state_age)
        if not self.has_read:
            return
        signals, own = self.monitor.signals, len(self._sensed)
        reader.senses.read_cues(states, reference)
        reader.senses.signals[:] = signals[:, :own]
        if self._estimator is not None:
            self._estimator.update(reader.senses.rows, self.monitor.fallback)
            signals[:, own:] = self._estimator.signals.take(self._estimated, axis=1)


def _looser(stop: Limits, guard: Limits | None) -> Limits:
    """The fallback gets longer than the policy, since it begins where the policy has left it."""
    if guard is None or guard.high is None:
        return stop
    return Limits(high=max(stop.bounds()[1], guard.high), patience=guard.patience + 2 * stop.patience)


def _every_limit(policy: Policy, fixed: Mapping[str, Limits]) -> dict[str, Limits]:
    """The robot's signals, the policy's own and the learned ones. The file's thresholds override the robot's limits."""
    metadata = policy.metadata
    thresholds, learned = (
        metadata.thresholds,
        risk.SIGNALS if metadata.risk else heads.SIGNALS if metadata.heads else (),
    )
    return (
        {name: thresholds.get(name, limits) for name, limits in fixed.items()}
        | policy.signal_limits()
        | {name: thresholds.get(name, Limits()) for name in learned if name not in policy.signals}
    )
