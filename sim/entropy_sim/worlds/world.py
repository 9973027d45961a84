"""What every world has: a record for each robot, domain randomization, faults, a delay on commands and sensor noise."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from pkgutil import resolve_name

import numpy as np
from transforms3d.quaternions import qconjugate, rotate_vector

from entropy_sim import state
from entropy_sim.errors import InputError, require_choice
from entropy_sim.faults import Fault
from entropy_sim.kernels import Record, kernel
from entropy_sim.parameters import JUMP_RATE, Parameters
from entropy_sim.randomness import normal_vector, streams, uniform
from entropy_sim.robot_constants import STOCK, Constants
from entropy_sim.rotations import axes_of, quaternion, to_body, turned
from entropy_sim.variation import DEFAULT_RANGES, Randomization
from entropy_sim.vectors import Vector, plus, scaled, store, times, vector
from entropy_sim.worlds.injection import Changes, fault_changes, random_changes, with_scenarios

COMMAND_HISTORY = 32  # periods: room for the longest latency fault

Fields = list[tuple[str, type] | tuple[str, type, int | tuple[int, ...]]]  # of a record: name, type and shape
Sigmas = tuple[float, float, float, float]  # of the sensed position (m), attitude (rad), velocity (m/s), rates (rad/s)
# For each metre of `drift`, the RMS error along each axis: of position (m), attitude (rad) and velocity (m/s).
Drifts = tuple[Vector, Vector, Vector]
PLANAR_DRIFTS: Drifts = (0.5**0.5, 0.5**0.5, 0.0), (0.0, 0.0, 0.25), (0.0, 0.0, 0.0)  # a localiser's pose
DRIFT_TIMES = 0.5, 1.0, 0.5  # s: their correlation times
OFF = 1e-9  # a parameter below this is off. Undoing a change may leave a rounding error.

BODY: Fields = [
    ("position", float, 3),
    ("attitude", float, 4),
    ("velocity", float, 3),  # world frame
    ("rates", float, 3),  # body frame
    ("mass", float),
    ("inertia", float, 3),
]


def bookkeeping(actuators: int) -> Fields:
    """The fields that every robot's record has besides `BODY`."""
    return [
        ("noise", float),  # a factor on the sensors' standard deviations
        ("delay", float),  # periods
        *((name, float) for name in ("command_loss", "loss_duration", "drift", "estimator_delay", "jump", "jump_rate")),
        ("estimate_errors", float, (3, 3)),  # the slowly varying ones, as in `Drifts`
        ("steps", np.int64),
        ("schedule", np.uint64),  # seeds the changes in this episode
        ("next_change", np.int64),  # the step of the next
        ("stream", np.uint64),  # the state of its random number generator
        ("crashed", bool),
        ("held", bool),  # whether this period's command is lost
        ("slot_mask", np.int64),  # only as many slots of `commands` are used as the delay needs, to spare the cache
        ("commands", float, (COMMAND_HISTORY, actuators)),
    ]


class World(ABC):
    """A simulator backend: a batch of robots that do not meet.

    Args:
        count: The number of robots.
        seed: Seeds their parameters and their sensor noise.
        faults: Injected into every robot, in every episode.

    Attributes:
        robots: A record for each robot, with its true state and its physical parameters.
        states: What each robot senses.
        changes: What happens to their parameters during an episode.
        ranges: For kernels, the lowest and the highest value of each parameter that a reset draws. It is an array of
            one record, which numba passes faster than a record.
    """

    record: np.dtype
    parameters: Parameters
    period: float  # s
    sigmas: Sigmas
    drifts = PLANAR_DRIFTS

    def __init__(self, count: int, seed: int, faults: Sequence[Fault] = ()) -> None:
        self.robots, self.states = np.zeros(count, self.record), np.zeros((count, state.STATE_SIZE))
        self._faults, self._drifts = faults, np.array(self.drifts)
        self.configure(STOCK)
        self.seed(seed)

    def configure(self, constants: Constants, randomization: Randomization = DEFAULT_RANGES) -> None:
        """Set how robots are drawn, from the next reset on.

        Args:
            constants: A robot config.
            randomization: A range or a `Variation` in place of the range of healthy robots, by parameter.
        """
        table = self.parameters
        values, variations = table.configured(constants), table.variations(constants, randomization)
        # A reset draws plain ranges itself. For any other it gives the configured value, which a change then moves.
        later = {name: one for name, one in variations.items() if not (table[name].randomization and one.is_plain)}
        scenarios = table.scenarios(randomization)
        self._varied = changes = with_scenarios(
            table, random_changes(table, values, later, self.period), scenarios, self.period
        )
        self.changes = Changes(self.robots, changes + fault_changes(table, self._faults, self.period))
        if any("delay" in table[name].effects for one in scenarios for name in one.ranges):
            self.robots["slot_mask"] = COMMAND_HISTORY - 1
        delays = [name for name in variations if "delay" in table[name].effects]
        self._own_delay = sum(max(variations[name].high, table[name].range_about(values[name])[1]) for name in delays)
        self._allow_delay(self._faults)
        drawn = {
            name: (values[name],) * 2 if name in later else (one.low, one.high)
            for name, one in variations.items()
            if table[name].randomization
        }
        self.ranges: Record = np.array([tuple(drawn.values())], [(name, float, 2) for name in drawn])
        self.constants = constants

    def set_faults(self, faults: Sequence[Fault]) -> None:
        """Change the faults, even during an episode: then take them from a `FaultSchedule`, which keeps the past.

        For a latency, the queue of commands must have been made long enough before the episode began.
        """
        changes = self._varied + fault_changes(self.parameters, faults, self.period)
        self._allow_delay(faults)
        self._faults, self.changes = faults, self.changes.continued(changes)

    def seed(self, seed: int) -> None:
        self.robots["stream"] = streams(seed, len(self.robots))

    @abstractmethod
    def reset(self) -> np.ndarray:
        """Draw every robot anew, place it at the start, and return the states."""

    def step(self, commands: np.ndarray) -> np.ndarray:
        """Advance by a period, and return the states.

        Args:
            commands: An array [robot, actuator] in answer to `states`. They act from the next period on.
        """
        self.changes.apply_due()
        _disturb_all(self.robots, self._drifts, self.period)
        self._take(commands)
        self._move()
        self._sense()
        return self.states

    def truth(self, index: int) -> np.ndarray:
        """Return a robot's pose and twist without noise, laid out as a state."""
        robot = self.robots[index]
        velocity = rotate_vector(robot["velocity"], qconjugate(robot["attitude"]))
        return np.concatenate([robot["position"], robot["attitude"], velocity, robot["rates"]])

    def close(self) -> None:  # noqa: B027
        """Release the simulator, if there is one."""

    @abstractmethod
    def _take(self, commands: np.ndarray) -> None:
        """Limit and queue the commands, and hand the actuators those that are due."""

    @abstractmethod
    def _move(self) -> None:
        """Apply the force model to `robots` for one period."""

    def _sense(self) -> None:
        _estimate_all(self.robots, self.sigmas, self.states)

    def _allow_delay(self, faults: Sequence[Fault]) -> None:
        """Make the queue of commands long enough for the faults, and for a robot's own delay."""
        own = self._own_delay  # s
        latency = max((fault.size for fault in faults if fault.name == "latency"), default=0.0)
        room = (COMMAND_HISTORY - 2) * self.period - own
        if latency > room + 1e-9:
            raise InputError(f"fault 'latency': on top of the robot's own delay, it may be {room:g} s at most")
        periods = math.ceil(1 + (own + latency) / self.period)
        self.robots["slot_mask"] |= min(2 ** periods.bit_length(), COMMAND_HISTORY) - 1


# By name. A "module:Class" is imported on first use, since PyBullet is slow to import.
Worlds = Mapping[str, str | Callable[..., World]]


def open_world(
    worlds: Worlds,
    name: str,
    *arguments: object,
    constants: Constants = STOCK,
    randomization: Randomization = DEFAULT_RANGES,
    **options: object,
) -> World:
    """Make one of a robot's worlds, and configure it.

    Args:
        worlds: The robot's simulator backends.
        name: One of them.
        *arguments: Those of `World`.
        constants: A robot config.
        randomization: A range or a `Variation` in place of the range of healthy robots, by parameter.
        **options: The backend's own, such as `gui`.
    """
    require_choice("world", name, worlds)
    kind = worlds[name]
    world = (resolve_name(kind) if isinstance(kind, str) else kind)(*arguments, **options)
    try:
        world.configure(constants, randomization)
    except InputError:
        world.close()
        raise
    return world


@kernel
def draw(robot: Record, span: np.ndarray) -> float:
    """Draw a parameter from its field of `World.ranges`."""
    return uniform(robot, span[0, 0], span[0, 1])


@kernel
def begin_episode(robot: Record) -> None:
    """Reset the fields of `bookkeeping`, but for the delay and the queue of commands."""
    robot.noise, robot.jump_rate = 1.0, JUMP_RATE
    robot.command_loss = robot.loss_duration = robot.drift = robot.estimator_delay = robot.jump = 0.0
    robot.estimate_errors[:] = 0.0
    robot.steps = robot.next_change = 0
    robot.schedule = robot.stream
    robot.crashed = robot.held = False


@kernel
def delayed(robot: Record, actuator: int, command: float) -> float:
    """Queue this period's command, and return the one that is due."""
    periods = int(robot.delay)
    if robot.held:
        command = robot.commands[(robot.steps - 1) & robot.slot_mask, actuator]
    robot.commands[robot.steps & robot.slot_mask, actuator] = command
    newer = robot.commands[(robot.steps - periods) & robot.slot_mask, actuator]
    older = robot.commands[(robot.steps - periods - 1) & robot.slot_mask, actuator]
    return newer + (robot.delay - periods) * (older - newer)


@kernel
def hold_command(robot: Record, actuator: int, command: float) -> None:
    """Fill an actuator's queue with one command."""
    for age in range(robot.slot_mask + 1):
        robot.commands[age, actuator] = command


@kernel
def estimate(robot: Record, sigmas: Sigmas, sensed: np.ndarray) -> None:
    """Write a robot's pose and twist, with the estimator's errors, into `sensed`."""
    noise, errors, late = robot.noise, robot.estimate_errors, -robot.estimator_delay  # the delay is of first order
    turn = plus(plus(vector(errors[1]), vector(robot.rates), late), normal_vector(robot, noise * sigmas[1]))
    attitude = turned(quaternion(robot.attitude), turn)
    velocity = plus(plus(vector(robot.velocity), vector(errors[2])), normal_vector(robot, noise * sigmas[2]))
    position = plus(plus(vector(robot.position), vector(errors[0])), vector(robot.velocity), late)
    store(sensed, state.POSITION, plus(position, normal_vector(robot, noise * sigmas[0])))
    store(sensed, state.ATTITUDE, attitude)
    store(sensed, state.VELOCITY, to_body(axes_of(attitude), velocity))
    store(sensed, state.RATES, plus(vector(robot.rates), normal_vector(robot, noise * sigmas[3])))


@kernel
def wander(robot: Record, values: np.ndarray, rms: Vector, kept: float) -> None:
    """Advance an Ornstein-Uhlenbeck process along each axis. `kept` is exp(-period / its correlation time)."""
    noise = times(rms, normal_vector(robot, math.sqrt(1 - kept * kept)))
    store(values, 0, plus(noise, vector(values), kept))


@kernel
def _disturb_all(robots: np.ndarray, drifts: np.ndarray, period: float) -> None:
    """Advance the loss of commands, which is a Markov chain of two states, and the estimator's slow errors."""
    kept = math.exp(-period / DRIFT_TIMES[0]), math.exp(-period / DRIFT_TIMES[1]), math.exp(-period / DRIFT_TIMES[2])
    for index in range(len(robots)):
        robot = robots[index]
        if robot.command_loss > OFF:
            recovery = min(period / max(robot.loss_duration, period), 1 - robot.command_loss)
            chance = 1 - recovery if robot.held else recovery * robot.command_loss / (1 - robot.command_loss)
            robot.held = uniform(robot, 0.0, 1.0) < chance
        else:
            robot.held = False
        errors = robot.estimate_errors
        if robot.drift > OFF or robot.jump > OFF:
            for part in range(3):
                wander(robot, errors[part], scaled(vector(drifts[part]), robot.drift), kept[part])
            size = robot.jump * (uniform(robot, 0.0, 1.0) < robot.jump_rate * period)
            store(errors[0], 0, plus(vector(errors[0]), times(vector(drifts[0]), normal_vector(robot, size))))
        elif errors[0, 0] != 0:
            errors[:] = 0.0


@kernel
def _estimate_all(robots: np.ndarray, sigmas: Sigmas, states: np.ndarray) -> None:
    for index in range(len(robots)):
        estimate(robots[index], sigmas, states[index])
