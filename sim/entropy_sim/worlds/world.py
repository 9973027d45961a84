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
from entropy_sim.parameters import DEFAULT_RANGES, Parameters, Randomization
from entropy_sim.randomness import normal_vector, streams, uniform
from entropy_sim.robot_constants import STOCK, Constants
from entropy_sim.rotations import axes_of, quaternion, to_body, turned
from entropy_sim.vectors import plus, store, vector
from entropy_sim.worlds.injection import fault_changes, initial_changes

COMMAND_HISTORY = 32  # periods: room for the longest latency fault

Fields = list[tuple[str, type] | tuple[str, type, int | tuple[int, ...]]]  # of a record: name, type and shape
Sigmas = tuple[float, float, float, float]  # of the sensed position (m), attitude (rad), velocity (m/s), rates (rad/s)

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
        ("steps", np.int64),
        ("stream", np.uint64),  # the state of its random number generator
        ("crashed", bool),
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
        ranges: For kernels, the lowest and the highest value of each parameter that a reset draws. It is an array of
            one record, which numba passes faster than a record.
    """

    record: np.dtype
    parameters: Parameters
    period: float  # s
    sigmas: Sigmas

    def __init__(self, count: int, seed: int, faults: Sequence[Fault] = ()) -> None:
        self.robots, self.states = np.zeros(count, self.record), np.zeros((count, state.STATE_SIZE))
        self._faults = faults
        self.configure(STOCK)
        self.seed(seed)

    def configure(self, constants: Constants, randomization: Randomization = DEFAULT_RANGES) -> None:
        """Set how robots are drawn, from the next reset on.

        Args:
            constants: A robot config.
            randomization: Ranges to use in place of the default ones, by parameter and in its unit.
        """
        table, ranges = self.parameters, self.parameters.ranges(constants, randomization)
        self._changes = initial_changes(table, ranges) + fault_changes(table, self._faults, self.period)
        self._allow_delay(sum(ranges[name][1] for name in ranges if "delay" in table[name].effects))
        drawn = {name: span for name, span in ranges.items() if table[name].randomization}
        self.ranges: Record = np.array([tuple(drawn.values())], [(name, float, 2) for name in drawn])
        self.constants = constants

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
        for change in self._changes:
            change.apply_if_due(self.robots)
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

    def _allow_delay(self, own: float) -> None:
        """Make the queue of commands long enough for the faults, and for a robot's `own` delay in seconds."""
        latency = max((fault.size for fault in self._faults if fault.name == "latency"), default=0.0)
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
        randomization: Ranges to use in place of the default ones, by parameter and in its unit.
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
def delayed(robot: Record, actuator: int, command: float) -> float:
    """Queue this period's command, and return the one that is due."""
    periods = int(robot.delay)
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
    """Write a robot's pose and twist, with sensor noise, into `sensed`."""
    noise = robot.noise
    attitude = turned(quaternion(robot.attitude), normal_vector(robot, noise * sigmas[1]))
    velocity = plus(vector(robot.velocity), normal_vector(robot, noise * sigmas[2]))
    store(sensed, state.POSITION, plus(vector(robot.position), normal_vector(robot, noise * sigmas[0])))
    store(sensed, state.ATTITUDE, attitude)
    store(sensed, state.VELOCITY, to_body(axes_of(attitude), velocity))
    store(sensed, state.RATES, plus(vector(robot.rates), normal_vector(robot, noise * sigmas[3])))


@kernel
def _estimate_all(robots: np.ndarray, sigmas: Sigmas, states: np.ndarray) -> None:
    for index in range(len(robots)):
        estimate(robots[index], sigmas, states[index])
