"""The references of a model's robot: a target that moves along a route."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from entropy_policies.fence import Fence
from entropy_policies.model.control import Control
from entropy_policies.references import MATCHED_STEPS, References, Tracker, best_match
from entropy_sim.faults import Fault
from entropy_sim.plugins.model import RobotModel
from entropy_sim.plugins.route import HERE, TOUR, Route, duration, load_route, requested_route
from entropy_sim.plugins.situation import TARGET_SIZE, planar_state


@dataclass(frozen=True)
class Routes(References[Route | None]):
    """None stands for staying where it is."""

    default, still = TOUR, HERE
    kind = Route

    model: RobotModel = field(kw_only=True)

    def load(self, name: str) -> Route | None:
        return load_route(self.model, name)

    def plan(self, topic: str, poses: np.ndarray, target: np.ndarray) -> Route:
        return requested_route(self.model, topic, poses[:, :3])

    def duration(self, reference: Route | None, faults: Sequence[Fault]) -> float:
        return duration(reference, faults)

    def points(self, reference: Route | None) -> np.ndarray | None:
        return reference.points if reference else None

    def fence(self, reference: Route | None, sensed: np.ndarray, geofence: float, ceiling: float) -> Fence | None:
        """There is none by default."""
        return Fence.around(sensed, geofence, ceiling) if geofence else None


class RouteTracker(Tracker[Route | None]):
    at_rest = planar_state()

    def __init__(self, control: Control, reference: Route | None) -> None:
        super().__init__(reference)
        self._control, self._model = control, control.model
        self._targets, self._position = np.zeros((1, TARGET_SIZE)), np.zeros((1, 3))
        self._seconds = 0.0
        self.parts = "xyz" if self._model.corners[0, 2] < self._model.corners[1, 2] else "xy"

    def advance(self, states: np.ndarray, periods: int) -> np.ndarray:
        self._position = states[:, :3]
        if self.begun:
            self._seconds += periods * self._model.period
        else:
            self.begun = self.scored = True
            self._set_out(self.take_next(), self._position)
        self._targets = self._route.at(self._start, self._seconds)
        return self._targets

    def signals(self) -> list[float]:
        return self._targets[0, : len(self.parts)].tolist()

    def follow(self, reference: Route | None) -> None:
        super().follow(reference)
        self.default = None  # arming again must not send it back to a route that it was told to leave

    def join(self, reference: Route | None) -> None:
        self._set_out(reference, self._targets[:, :3])

    def approach_time(self) -> float:
        return float(np.linalg.norm(self._route.points[0] - self._start[0])) / self._model.speed

    def halt_if_lost(self) -> str | None:
        """A robot that is too far from its target must not rush after it."""
        if not self._control.distances[0] > self._model.lost_m:
            return None
        self._set_out(None, self._position)
        self.default = None
        return "it is too far from its target"

    def seek(self, recorded: np.ndarray, times: np.ndarray) -> None:
        period, start = self._model.period, self._start.copy()
        start[0, : len(self.parts)] = 0 if self.first else recorded[0]
        self._set_out(self.first, start)
        steps = range(round(self._route.duration() / period) + 2 * MATCHED_STEPS)
        line = np.vstack([self._route.at(start, step * period) for step in steps])
        row = best_match(line[:, : len(self.parts)], recorded, times / period)
        offset, velocity = recorded[0] - line[row, : len(self.parts)], line[row, 3 : 3 + len(self.parts)]
        self._seconds = row * period + offset @ velocity / self._model.speed**2  # it may lie between two steps

    def _set_out(self, route: Route | None, start: np.ndarray) -> None:
        self._route, self._start = route or Route(start, self._model.speed), start.copy()
        self._seconds = 0.0
