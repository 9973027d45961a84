"""The geofence: the box that armed hardware must stay in."""

import json
import math
from typing import NamedTuple

import numpy as np

BRAKING_TIME = 0.4  # seconds that a driver looks ahead, unless the robot has its own


class Fence(NamedTuple):
    """Bounds on x and y, and a ceiling, in metres in the driver's frame."""

    low: tuple[float, float]
    high: tuple[float, float]
    ceiling: float = math.inf

    @classmethod
    def around(cls, points: np.ndarray, margin: float, ceiling: float = math.inf) -> "Fence":
        """The smallest box that keeps `margin` from each point. A point is a row that begins with x and y."""
        plane = np.atleast_2d(points)[:, :2]
        (left, back), (right, front) = (plane.min(axis=0) - margin).tolist(), (plane.max(axis=0) + margin).tolist()
        return cls((left, back), (right, front), ceiling)

    @classmethod
    def from_text(cls, text: str) -> "Fence":
        low, high, ceiling = json.loads(text)
        return cls(tuple(low), tuple(high), ceiling)

    def as_text(self) -> str:
        return json.dumps(self)

    def breach(self, points: np.ndarray) -> str | None:
        """The bound that some point is beyond, if any. A point is a row of x, y and perhaps z."""
        points = np.atleast_2d(points)
        if (points[:, :2] < self.low).any() or (points[:, :2] > self.high).any():
            (left, back), (right, front) = self.low, self.high
            return f"the geofence (x from {left:.1f} to {right:.1f} m, y from {back:.1f} to {front:.1f} m)"
        if (points[:, 2:3] > self.ceiling).any():
            return f"the ceiling of {self.ceiling:g} m"
        return None
