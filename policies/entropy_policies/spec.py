"""The definition of a robot. Every command, node and learner works from it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np

from entropy_policies.control import ControlStep, TaskAndLimits
from entropy_policies.episodes import Episodes
from entropy_policies.identification import IdentificationSpec
from entropy_policies.limits import Limits
from entropy_policies.logs.spec import LogSpec
from entropy_policies.policy import Policy
from entropy_policies.references import References, Tracker
from entropy_policies.registry import require_defaults
from entropy_policies.repair import RepairSpec
from entropy_sim.errors import InputError
from entropy_sim.faults import Fault
from entropy_sim.parameters import Parameters
from entropy_sim.robot_constants import STOCK, Constants
from entropy_sim.state import StateLayout
from entropy_sim.task import Task, TaskSpec
from entropy_sim.terms import TaskConfig
from entropy_sim.variation import DEFAULT_RANGES, Range
from entropy_sim.worlds.world import World, Worlds, open_world


class ControlledStop(Protocol):
    """Brings a robot to rest without the policy node. A driver holds one."""

    def begin(self, sensed: np.ndarray, settled: np.ndarray) -> None:
        """Start from this state. `settled` is the estimated present value of each actuator."""

    def command(self, sensed: np.ndarray) -> np.ndarray | None:
        """The command for this period, or None once the robot is at rest."""


class EmergencyStop(Protocol):
    """For a robot that must be steered to rest in an emergency."""

    def command(self, sensed: np.ndarray, wanted: np.ndarray | None) -> np.ndarray:
        """Pass `wanted` on, or make the emergency stop if it is None."""


class ControlFactory(Protocol):
    def __call__(
        self, policy: Policy | None, count: int, monitored: bool, *, constants: Constants, robot: TaskAndLimits
    ) -> ControlStep: ...


class Actuators(NamedTuple):
    """What a command holds: one number for each name."""

    names: tuple[str, ...]
    clip: Callable[[Constants], Callable[[Sequence[float]], np.ndarray]]  # gives the function that limits a command
    by_position: tuple[str, ...] = ()  # those neither here nor in `by_effort` are commanded by velocity
    rest: float = 0.0  # the command for motors off, full brake or limp
    response: float = 1.0  # the share of the gap to its command that an actuator closes in a period
    # For importing an actor that gives commands: their units and, where the task's actions are
    # commands @ matrix + offset whatever the state, a function from a robot config to that matrix and offset.
    units: tuple[str, ...] = ()
    to_actions: Callable[[Constants], tuple[np.ndarray, np.ndarray]] | None = None
    by_effort: tuple[str, ...] = ()


class GoalRegion(NamedTuple):
    """Where a tracking task counts as achieved: each error within its radius, for `dwell` steps in a row."""

    radii: Mapping[str, float]  # by the name of an observation, or of a vector's three without their axis
    dwell: int

    def bounds(self, spec: TaskSpec) -> list[tuple[list[bool], float]]:
        """A mask of the observations that each radius bounds, and the radius. Unobserved errors are left out."""
        masks = (
            [channel.name in (name, *(f"{name}_{axis}" for axis in "xyz")) for channel in spec.observations]
            for name in self.radii
        )
        return [(mask, radius) for mask, radius in zip(masks, self.radii.values(), strict=True) if any(mask)]


class CalibrationSpec(NamedTuple):
    """How the monitor's risks are learned in simulation. Times are in seconds."""

    episodes: Callable[..., Episodes]  # on random references; from the control step, a generator and the steps
    seconds: float  # of an episode in the envelope
    guards: tuple[str, ...]  # the fixed limits that calibration relaxes, since the risks see that trouble coming
    grace: float  # for which those must then be exceeded
    goal: GoalRegion  # the reachability entropy, here and in imitation, measures the time to reach it
    faults: Mapping[str, Range]  # by name, sizes from those that the policy survives to those that nothing does
    onsets: Range  # of those faults
    horizon: float  # a risk is the chance of failing within this time
    patience: float = 0.06  # for which `regret` must exceed its threshold
    # A guard is raised clear of what the envelope brings about, but no higher than this, where it would come too late.
    widest: Mapping[str, float] = {}
    # For trouble that comes too fast for the risks: guards without grace.
    sudden: Mapping[str, Limits] = {}
    costs: tuple[float, float] = 0.03, 0.2  # of handing over and of stopping, where a crash costs 1
    robots: int = 1200  # that get a fault. Each is run three times: once for each response.
    # Columns of `Senses.drives` that the dynamics model leaves out, since they would explain a fault by its effect.
    effects: tuple[int, ...] = ()


@dataclass(frozen=True, kw_only=True, eq=False)
class RobotSpec:
    """One robot, commanded in one way. `RobotModel` is the short way to write one in NumPy.

    Attributes:
        task: The name, control period, observations and actions of its task.
        make_task: Makes that task from a number of copies and a seed.
        body: Robots of one body differ only in how they are commanded. It is their ROS namespace.
        state: The layout of what it senses.
        frames: The frame of each observation term that is a vector: world, body, or heading, which is level.
        actuators: The layout and limits of its command.
        worlds: Its simulator backends by name. The first is the default, and `batched` is for training.
        parameters: Its physical parameters, for configs, randomization, faults and system identification.
        references: Loads and plans what it is asked to do. The class's fields are the robot's options.
        control: Makes the batched control step: actor, monitor and classical controller. It passes `robot` on.
        has_classical: Whether it has a classical controller. Otherwise its fallback is its stop.
        limits: The monitor's fixed limits, by signal.
        tracker: Follows a reference in real time, from the control step and the reference.
        episodes: Sets and scores the episodes of `eval`, from the control step, a reference and the faults.
        controlled_stop: Makes the stop that the driver owns, for a robot config.
        emergency_stop: The same, where the rest command alone is not the shortest safe stop.
        crash: What a crash is, in words.
        crashed: Whether a state alone shows a crash. It guards drivers that know no better.
        falls_in_stop: Whether a stop drops what it balances. The driver then looks for a crash only while it is armed.
        urdf: Its picture, for the view, reports, RViz and videos.
        calibration: How `calibrate` fits its monitor.
        demonstrator: Makes its task with a method `classical`, which gives demonstrations to imitate.
        replayable: Whether its bags serve as demonstrations. They need `ControlStep.actions_for` and `Tracker.seek`.
        logs: How logs that others recorded are turned into its commands, and checked.
        identification: How its parameters are fitted to logs.
        repair: How `improve` and `compare` identify, fine-tune and gate it.
        hyperparameters: Default settings, by family of learners.
        configured_hyperparameters: Takes a robot config's constants, and returns overrides of `hyperparameters`.
        recurrent_config: How its task differs for an actor that learns its own memory, which needs no observers.
        feedforward_config: How its task differs for every other learner.
        off_policy_config: How it differs from that for the off-policy learners.
    """

    task: TaskSpec
    make_task: Callable[..., Task]
    body: str
    state: StateLayout
    frames: Mapping[str, str] = field(default_factory=dict)
    actuators: Actuators
    worlds: Worlds
    parameters: Parameters
    references: Callable[..., References]
    control: ControlFactory
    has_classical: bool = True
    limits: Mapping[str, Limits]
    tracker: Callable[..., Tracker]
    episodes: Callable[..., Episodes]
    controlled_stop: Callable[[Constants], ControlledStop]
    emergency_stop: Callable[[Constants], EmergencyStop] | None = None
    crash: str
    crashed: Callable[[np.ndarray], bool] = field(default=lambda _: False)
    falls_in_stop: bool = False
    urdf: Path
    calibration: CalibrationSpec
    demonstrator: Callable[..., Task] | None = None
    replayable: bool = False
    logs: LogSpec = field(default_factory=LogSpec)
    identification: IdentificationSpec = field(default_factory=IdentificationSpec)
    repair: RepairSpec = field(default_factory=RepairSpec)
    hyperparameters: Mapping[str, Mapping[str, object]] = field(default_factory=dict)
    configured_hyperparameters: Callable[[Constants], Mapping[str, Mapping[str, object]]] = lambda constants: {}
    recurrent_config: TaskConfig = field(default_factory=TaskConfig)
    feedforward_config: TaskConfig = field(default_factory=TaskConfig)
    off_policy_config: TaskConfig = field(default_factory=TaskConfig)

    def __post_init__(self) -> None:
        """Refuse parts that name what the others do not have."""
        for kind, names, known in [
            ("world", ["batched"], self.worlds),
            ("actuator", (*self.actuators.by_position, *self.actuators.by_effort), self.actuators.names),
            ("signal", self.calibration.guards, self.limits),
        ]:
            if unknown := [name for name in names if name not in known]:
                raise InputError(f"the {self.name} has no {kind} '{unknown[0]}', only {', '.join(known)}")

    @property
    def name(self) -> str:
        return self.task.name

    @property
    def period(self) -> float:
        """Seconds between control steps."""
        assert self.task.period is not None
        return self.task.period

    @property
    def default_world(self) -> str:
        return next(iter(self.worlds))

    def open_control(
        self, policy: Policy | None, count: int = 1, monitored: bool = True, constants: Constants = STOCK
    ) -> ControlStep:
        """The control step for `count` robots. Without a policy, the classical controller is in charge."""
        return self.control(
            policy, count, monitored, constants=constants, robot=TaskAndLimits(self.task, self.limits, self.state)
        )

    def open_references(self, constants: Constants = STOCK, **options: object) -> References:
        """Its references under these options. Another robot's option is refused, unless it has its default value."""
        own = self.references(constants).options().keys()
        require_defaults(self.name, {name: value for name, value in options.items() if name not in own})
        return self.references(constants, **{name: options[name] for name in own & options.keys()})

    def open_world(
        self, name: str, count: int, seed: int, faults: Sequence[Fault], constants: Constants, **options: Any
    ) -> World:
        options.setdefault("randomization", DEFAULT_RANGES)
        return open_world(self.worlds, name or self.default_world, count, seed, faults, constants=constants, **options)
