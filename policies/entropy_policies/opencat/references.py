"""The OpenCat's references: a speed in m/s and a yaw rate in rad/s. It knows no position."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from entropy_policies.opencat.control import Control
from entropy_policies.references import PaceTracker, References
from entropy_sim.errors import InputError
from entropy_sim.faults import Fault
from entropy_sim.opencat.constants import STAND
from entropy_sim.opencat.interface import feasible
from entropy_sim.opencat.state import PERIOD

Walk = tuple[float, float]
WALKS = {
    "walk": (0.15, 0.0),
    "fast": (0.22, 0.0),
    "stand": (0.0, 0.0),
    "back": (-0.08, 0.0),
    "left": (0.1, 0.3),
    "right": (0.1, -0.3),
    "spin-left": (0.0, 0.3),
    "spin-right": (0.0, -0.3),
}
_DURATION, _AFTER_FAULT = 20.0, 3.0  # seconds


def duration(faults: Sequence[Fault]) -> float:
    return max([_DURATION, *(fault.last_change + _AFTER_FAULT for fault in faults)])


@dataclass(frozen=True)
class Walks(References[Walk]):
    default, still, takes_cmd_vel = "walk", "stand", True
    kind = (tuple, list, np.ndarray)

    def load(self, name: str) -> Walk:
        if name not in WALKS:
            choice = f"choose from {', '.join(WALKS)}"
            raise InputError(f"{name}: the OpenCat knows no position, so it follows no file; {choice}")
        return WALKS[name]

    def plan(self, topic: str, poses: np.ndarray, target: np.ndarray) -> Walk:
        raise InputError(f"{topic}: the OpenCat knows no position, and follows only cmd_vel")

    def duration(self, reference: Walk, faults: Sequence[Fault]) -> float:
        return duration(faults)


class WalkTracker(PaceTracker):
    parts, at_rest = ("speed", "yaw_rate"), (1, 0, 0, 0, 0, *STAND)

    def __init__(self, control: Control, reference: Walk) -> None:
        super().__init__(reference, PERIOD)
        self.attach(control)

    def attach(self, control: Control) -> None:
        self._control, self._memory = control, control.memories[0]

    def after_step(self) -> None:
        # From when the ramp first meets what is asked for, so that standing up does not count against the speed.
        due = feasible(*self._pace, self._control.top_speed)
        self.scored |= due == tuple(self.signals()) and bool(self._control.up[0])

    def signals(self) -> list[float]:
        return [float(self._memory["speed"]), float(self._memory["yaw_rate"])]
