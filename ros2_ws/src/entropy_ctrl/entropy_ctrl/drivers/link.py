"""The hardware interface: how the driver node reaches a simulator or a real robot."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from pkgutil import resolve_name
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from entropy_ctrl.drivers import DRIVERS
from entropy_policies.fence import Fence
from entropy_sim.errors import InputError
from entropy_sim.faults import Fault

if TYPE_CHECKING:
    from rclpy.node import Node

    from entropy_ctrl.parameters import DriverParameters
    from entropy_ctrl.robots import Robot


class Finding(NamedTuple):
    """The outcome of one check, which `doctor` prints as a line."""

    check: str
    passed: bool | None  # None where only a person can tell
    detail: str
    fix: str = ""


class Link(ABC):
    """The interface to one robot. It is made from a Robot and the DriverParameters.

    Making it opens the connection, moves nothing, and raises an InputError on failure.
    Once open, no method but `close` and `findings` may block for more than a small part of a period.
    """

    state: np.ndarray  # the newest that was sensed, in the robot's own layout
    volts: float | None = None  # of the battery, where it is reported
    truth: np.ndarray | None = None  # the pose and twist of a simulated robot that cannot sense them
    missed: int = 0  # commands that it had to drop
    fence: Fence | None = None  # set on arming; the policy node refuses goals outside it
    frame: str = "odom"  # that `state` is in; it changes only while disarmed
    braking: np.ndarray | None = None  # what the last `step(None)` sent, for a robot that is steered to rest
    interrupted: bool = False  # commands and states have just failed to get through; the controlled stop waits
    paced: bool = True  # whether time passes for it between steps

    def connect(self, node: "Node") -> None:  # noqa: B027
        """Create its own publishers and subscriptions, if it has any."""

    @abstractmethod
    def step(self, command: np.ndarray | None) -> None:
        """Called once a period: send the command, and renew `state`. None is rest: motors off, full brake or limp."""

    def refusal(self) -> str | None:
        """Why it must not be armed now."""
        return self.trouble()

    def on_arming(self) -> None:  # noqa: B027
        """Called each time the driver is armed, before any command."""

    def trouble(self) -> str | None:
        """Why an armed robot must make its controlled stop: a stale sensor, a low battery, a lost link."""
        return None

    def crash(self) -> str | None:
        """What has happened, if it has crashed. That cuts the actuators until `reset`."""
        return None

    def reset(self) -> None:  # noqa: B027
        """Forget a crash. A simulation also goes back to its start."""

    def set_faults(self, faults: Sequence[Fault]) -> Sequence[Fault]:
        """In a simulation, change the faults until `reset`. Returns the `faults` of their `FaultSchedule`."""
        raise InputError("this driver takes no faults")

    def status_values(self) -> dict[str, object]:
        """More keys for the `status` topic. The policy node reads `frame` and `unlocalized`; its tracker gets all."""
        return {}

    def findings(self) -> Iterator[Finding]:
        """Check the link without commanding any motion."""
        yield from ()

    @abstractmethod
    def close(self) -> None:
        """Leave the robot at rest, whatever came before."""


def check_port(driver: str, port: str) -> list[Finding]:
    """Check a driver's port without opening it."""
    check = DRIVERS[driver].port_check
    return list(resolve_name(check)(port)) if check else []


def require_passed(findings: Iterable[Finding]) -> None:
    for finding in findings:
        if finding.passed is False:
            raise InputError(f"{finding.detail}; {finding.fix}")


def open_link(robot: "Robot", parameters: "DriverParameters") -> Link:
    try:
        kind = resolve_name(DRIVERS[parameters.driver].target)
    except ModuleNotFoundError as error:
        raise InputError(f"the {parameters.driver} driver: {error}; `entropy-ctrl doctor` says how to get it") from None
    return kind(robot, parameters)
