"""The reference of a model's robot: a target that goes from point to point at one speed, and then stays."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from entropy_sim.errors import InputError, require_choice
from entropy_sim.faults import Fault
from entropy_sim.plugins.model import RobotModel

TOUR, HERE = "tour", "here"
_SETTLING = 3.0  # seconds after the last point, and after the last fault
_INSTANT = 1e-9  # s


class Route:
    def __init__(self, points: ArrayLike, speed: float) -> None:
        self.points, self._speed = np.array(points, float), speed
        legs = np.diff(self.points, axis=0, append=self.points[-1:])
        seconds = np.linalg.norm(legs, axis=1) / speed
        self._begins, self._velocities = seconds.cumsum() - seconds, legs / seconds.clip(_INSTANT)[:, None]

    def at(self, starts: np.ndarray, seconds: float) -> np.ndarray:
        """The targets that set out from `starts` for the first point this long ago."""
        way = self.points[0] - starts
        lead = np.linalg.norm(way, axis=1, keepdims=True) / self._speed
        along = seconds - lead
        leg = np.maximum(self._begins.searchsorted(along[:, 0], "right") - 1, 0)
        velocity = np.where(along < 0, way / np.maximum(lead, _INSTANT), self._velocities[leg])
        return np.hstack([self.points[leg] + velocity * (along - self._begins[leg, None]), velocity])

    def duration(self) -> float:
        """The seconds from the origin to the last point."""
        return float(np.linalg.norm(self.points[0]) / self._speed + self._begins[-1])


def load_route(model: RobotModel, reference: str) -> Route | None:
    """The route of this name, or None for staying in place."""
    require_choice(f"reference for the {model.spec.name}", reference or TOUR, (TOUR, HERE))
    return None if reference == HERE else Route(model.tour, model.speed)


def requested_route(model: RobotModel, topic: str, points: np.ndarray) -> Route:
    """A route through a message's points, clipped to the arena's heights, since RViz draws its goals on the floor."""
    low, high = model.corners
    if not len(points) or not np.isfinite(points).all():
        raise InputError(f"{topic}: needs at least one point, and all must be finite")
    if not ((low[:2] <= points[:, :2]) & (points[:, :2] <= high[:2])).all():
        raise InputError(f"{topic}: leaves the arena, of x {low[0]:g} to {high[0]:g} and y {low[1]:g} to {high[1]:g} m")
    return Route(points.clip(low, high), model.speed)


def duration(route: Route | None, faults: Sequence[Fault]) -> float:
    return _SETTLING + max([route.duration() if route else 0.0, *(fault.last_change for fault in faults)])
