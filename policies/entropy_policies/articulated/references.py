"""A described robot's references: its pose, targets for some joints, or a speed in m/s and a yaw rate in rad/s."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from entropy_policies.articulated.control import Control
from entropy_policies.references import Pace, PaceTracker, References, Tracker
from entropy_sim.articulated.interface import Interface
from entropy_sim.errors import InputError
from entropy_sim.faults import Fault
from entropy_sim.robot_constants import from_text
from entropy_sim.yaml_file import unknown

_DURATION, _AFTER_FAULT = 10.0, 6.0  # seconds
_HELD = 2.5  # seconds, for each row of targets
_USUAL = 0.625  # of the top speed and yaw rate, and of the way to the farthest targets


def duration(faults: Sequence[Fault]) -> float:
    return max([_DURATION, *(fault.last_change + _AFTER_FAULT for fault in faults)])


def setpoint_at(rows: np.ndarray, seconds: float) -> np.ndarray:
    """The row of targets that holds at a time. They repeat."""
    return rows[int(seconds / _HELD + 1e-9) % len(rows)]


@dataclass(frozen=True)
class Poses(References[Any]):
    """A name, or numbers as in `speed=0.5,yaw_rate=0.2`. A loaded one is rows of targets, here with no columns."""

    default = still = "hold"
    kind = np.ndarray

    interface: Interface = field(kw_only=True)

    def load(self, name: str) -> Any:
        named, limits = self._named(), self.interface.asked
        if name in named:
            return named[name]
        if "=" not in name or not limits:
            numbers = f", or give numbers, as in {next(iter(limits))}=0.5" if limits else ""
            raise InputError(unknown("reference", name, named) + numbers)
        given = dict(zip(limits, self.interface.at_rest.tolist(), strict=True)) | from_text(name)
        for key, value in given.items():
            if key not in limits:
                raise InputError(f"{name}: {unknown('key', key, limits)}")
            if not limits[key][0] <= value <= limits[key][1]:
                raise InputError("{}: the robot is trained for {} from {:g} to {:g}".format(name, key, *limits[key]))
        return tuple(given.values()) if self.takes_cmd_vel else np.array([[*given.values()]])

    def plan(self, topic: str, poses: np.ndarray, target: np.ndarray) -> Any:
        raise InputError(f"{topic}: the {self.interface.robot.name} knows no position, so it follows no goal or path")

    def duration(self, reference: Any, faults: Sequence[Fault]) -> float:
        return duration(faults)

    def _named(self) -> dict[str, Any]:
        return {self.still: self.interface.at_rest[None]}


@dataclass(frozen=True)
class Targets(Poses):
    default = "steps"

    def _named(self) -> dict[str, Any]:
        rest = self.interface.at_rest
        return super()._named() | {self.default: rest + _USUAL * (self.interface.asked_limits[::-1] - rest)}


@dataclass(frozen=True)
class Paces(Poses):
    default, takes_cmd_vel = "forward", True
    kind = (tuple, list, np.ndarray)  # type: ignore[assignment]

    def _named(self) -> dict[str, Any]:
        (slowest, _), (fastest, turning) = (_USUAL * self.interface.asked_limits).tolist()
        named = {self.still: (0.0, 0.0), self.default: (fastest, 0.0), "back": (slowest, 0.0), "spin": (0.0, turning)}
        return named | {"left": (fastest / 2, turning), "right": (fastest / 2, -turning)}


class _JointTracker(Tracker[Any]):
    """What the trackers of these robots share."""

    def _set_up(self, control: Control) -> None:
        self._control, interface = control, control.interface
        at_rest = np.zeros(len(interface.robot.layout.names))
        at_rest[0], at_rest[interface.positions] = 1, interface.pose
        self.at_rest, self.parts = at_rest.tolist(), tuple(interface.asked)

    def after_step(self) -> None:
        self.scored |= bool(self._control.acting()[0])

    def signals(self) -> list[float]:
        return self._control.memories["asked"][0].tolist()


class TargetTracker(_JointTracker):
    def __init__(self, control: Control, reference: np.ndarray) -> None:
        super().__init__(reference)
        self._set_up(control)

    def advance(self, states: np.ndarray, periods: int) -> np.ndarray:
        if self.begun:
            self._seconds += periods * self._control.period
        else:
            self.begun, reference = True, self.take_next()
            self.join(self._control.interface.at_rest[None] if reference is None else reference)
        return setpoint_at(self._rows, self._seconds)

    def join(self, reference: np.ndarray) -> None:
        if reference.shape[1:] != (len(self.parts),) or not (len(reference) and np.isfinite(reference).all()):
            raise InputError(f"a reference must be rows of {len(self.parts)} finite targets")
        self._rows, self._seconds = reference, 0.0


class VelocityTracker(_JointTracker, PaceTracker):
    def __init__(self, control: Control, reference: Pace) -> None:
        super().__init__(reference, control.period)
        self._set_up(control)
