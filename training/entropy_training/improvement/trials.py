"""The episodes of `eval`, one figure for each, with a chance to alter the robots between steps."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from entropy_policies.monitor import Monitor
from entropy_policies.opencat.control import Control as CatControl
from entropy_policies.policy import Policy
from entropy_policies.vehicle.control import Control as CarControl
from entropy_sim.faults import Fault
from entropy_sim.opencat import references as cat_references
from entropy_sim.references.course import DEFAULT_REFERENCE, from_the_floor, load_reference
from entropy_sim.tracks.files import DEFAULT_TRACK, load_track
from entropy_training import flights, laps, walks
from entropy_training.scores import Alter, Outcomes


class Episodes(NamedTuple):
    """One value of each for every episode."""

    failed: np.ndarray
    errors: np.ndarray
    returns: np.ndarray
    stopped: np.ndarray  # by the monitor
    alarmed: np.ndarray


def _episodes(outcomes: Outcomes, monitor: Monitor) -> Episodes:
    return Episodes(outcomes.failed, outcomes.errors, outcomes.returns, monitor.stopping, monitor.alarms > 0)


@dataclass(frozen=True)
class Trial(ABC):
    """One policy's episodes. With the `monitor` on, they include what its fallback does."""

    error: ClassVar[str] = "rmse_m"
    policy: Policy
    reference: Any  # from `load`
    faults: Sequence[Fault]
    count: int
    seed: int
    world: str = "pybullet"
    monitor: bool = False

    @staticmethod
    @abstractmethod
    def load(reference: str, absolute: bool, speed_scale: float) -> Any: ...

    @abstractmethod
    def run(self, alter: Alter | None = None) -> Episodes: ...


class Flight(Trial):
    @staticmethod
    def load(reference: str, absolute: bool, speed_scale: float) -> Any:
        """One that cannot be reached from the floor is refused now."""
        return from_the_floor(load_reference(reference or DEFAULT_REFERENCE, absolute)).reference

    def run(self, alter: Alter | None = None) -> Episodes:
        control = flights.control_for(self.policy)(self.policy, self.count, self.monitor)
        outcomes = flights.fly_each(control, self.world, self.reference, self.faults, self.seed, alter=alter)[1]
        return _episodes(outcomes, control.monitor)


class Lap(Trial):
    @staticmethod
    def load(reference: str, absolute: bool, speed_scale: float) -> Any:
        return load_track(reference or DEFAULT_TRACK, speed_scale)

    def run(self, alter: Alter | None = None) -> Episodes:
        control = CarControl(self.policy, self.count, self.monitor)
        outcomes = laps.drive_each(control, self.world, self.reference, self.faults, self.seed, alter=alter)[1]
        return _episodes(outcomes, control.monitor)


class Walk(Trial):
    """Its error is how far its mean speed and turn are from those asked for, as speeds of its paws."""

    error = "pace_error_mps"

    @staticmethod
    def load(reference: str, absolute: bool, speed_scale: float) -> Any:
        return cat_references.load_walk(reference or cat_references.DEFAULT_WALK)

    def run(self, alter: Alter | None = None) -> Episodes:
        control = CatControl(self.policy, self.count, self.monitor)
        outcomes = walks.walk_each(control, self.world, self.reference, self.faults, self.seed, alter=alter)[1]
        return _episodes(outcomes, control.monitor)
