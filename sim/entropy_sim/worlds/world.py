"""What every world has: a record for each robot, a schedule of faults, a delay on commands and a noisy estimator."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from pkgutil import resolve_name
from typing import Any

import numpy as np
from transforms3d.quaternions import qconjugate, rotate_vector

from entropy_sim import state
from entropy_sim.errors import require_choice
from entropy_sim.faults import Fault, require_known
from entropy_sim.kernels import kernel
from entropy_sim.randomness import normal_vector, streams
from entropy_sim.robot_constants import STOCK, Constants, require_names
from entropy_sim.vectors import axes_of, plus, quaternion, store, to_body, turned, vector

COMMAND_HISTORY = 32  # periods: room for the longest latency fault

BODY: list[Any] = [
    ("position", float, 3),
    ("attitude", float, 4),
    ("velocity", float, 3),  # world frame
    ("rates", float, 3),  # body frame
    ("mass", float),
    ("inertia", float, 3),
]


def bookkeeping(actuators: int) -> list[Any]:
    """The fields that end a robot's record."""
    return [
        ("noise", float),
        ("delay", float),  # periods
        ("steps", np.int64),
        ("stream", np.uint64),
        ("crashed", bool),
        ("slot_mask", np.int64),  # only as many slots of `commands` are used as the faults need, to spare the cache
        ("commands", float, (COMMAND_HISTORY, actuators)),
    ]


class World(ABC):
    """Robots that do not meet. `robots` holds the truth about each, and `states` what it senses."""

    def __init__(
        self, robots: np.ndarray, seed: int, period: float, faults: Sequence[Fault], name: str, kinds: Sequence[str]
    ) -> None:
        require_known(faults, name, kinds)
        self.robots, self.constants, self._name = robots, STOCK, name
        self.states = np.zeros((len(robots), state.STATE_SIZE))
        rows = [(kinds.index(fault.name), fault.size, round(fault.start / period)) for fault in faults]
        self._faults = np.array(rows, dtype=float).reshape(-1, 3)
        self.robots["slot_mask"] = (COMMAND_HISTORY if any(fault.name == "latency" for fault in faults) else 2) - 1
        self.seed(seed)

    def configure(self, constants: Constants) -> None:
        """From the next reset on, robots are drawn around these constants."""
        self._adopt(constants)
        self.constants = constants

    def _adopt(self, constants: Constants) -> None:
        require_names(constants, self._name, ())

    def seed(self, seed: int) -> None:
        self.robots["stream"] = streams(seed, len(self.robots))

    @abstractmethod
    def reset(self) -> np.ndarray:
        """Stand a newly drawn robot at the start, in every place, and return the states."""

    @abstractmethod
    def step(self, commands: np.ndarray) -> np.ndarray:
        """Take commands in answer to `states`, and advance a period. They act from the period after."""

    def truth(self, index: int) -> np.ndarray:
        """A robot's pose and twist without noise, laid out as a state."""
        robot = self.robots[index]
        velocity = rotate_vector(robot["velocity"], qconjugate(robot["attitude"]))
        return np.concatenate([robot["position"], robot["attitude"], velocity, robot["rates"]])

    def close(self) -> None:  # noqa: B027
        """Release the simulator, if there is one."""

    @abstractmethod
    def _move(self) -> None:
        """Apply the force model to `robots` for one period."""


Worlds = Mapping[
    str, str | Callable[..., World]
]  # by name. "module:Class" is imported on first use, as PyBullet is slow.


def open_world(worlds: Worlds, name: str, *arguments: object, constants: Constants = STOCK, **options: object) -> World:
    require_choice("world", name, worlds)
    kind = worlds[name]
    world = (resolve_name(kind) if isinstance(kind, str) else kind)(*arguments, **options)
    world.configure(constants)
    return world


@kernel
def delayed(robot: Any, actuator: int, command: float) -> float:
    """Queue this period's command, and give the one that is due."""
    periods = int(robot.delay)
    robot.commands[robot.steps & robot.slot_mask, actuator] = command
    newer = robot.commands[(robot.steps - periods) & robot.slot_mask, actuator]
    older = robot.commands[(robot.steps - periods - 1) & robot.slot_mask, actuator]
    return newer + (robot.delay - periods) * (older - newer)


@kernel
def hold_command(robot: Any, actuator: int, command: float) -> None:
    for age in range(robot.slot_mask + 1):
        robot.commands[age, actuator] = command


@kernel
def estimate(robot: Any, sigmas: tuple[float, float, float, float], sensed: np.ndarray) -> None:
    """`sigmas` are of position, attitude, velocity and rates."""
    noise = robot.noise
    attitude = turned(quaternion(robot.attitude), normal_vector(robot, noise * sigmas[1]))
    velocity = plus(vector(robot.velocity), normal_vector(robot, noise * sigmas[2]))
    store(sensed, state.POSITION, plus(vector(robot.position), normal_vector(robot, noise * sigmas[0])))
    store(sensed, state.ATTITUDE, attitude)
    store(sensed, state.VELOCITY, to_body(axes_of(attitude), velocity))
    store(sensed, state.RATES, plus(vector(robot.rates), normal_vector(robot, noise * sigmas[3])))
