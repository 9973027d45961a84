"""A commanded speed and yaw rate, as an arc that is laid anew under the car at every step."""

import math

import numpy as np

from entropy_policies.references import CMD_VEL_TIMEOUT
from entropy_sim.tracks import speeds
from entropy_sim.tracks.track import SIGHT, rows_along
from entropy_sim.vehicle.constants import PERIOD
from entropy_sim.vehicle.forces import rotated
from entropy_sim.vehicle.world import Pose

FASTEST_REVERSE = 1.0
_SLACK, _HEADING_SLACK = 0.1, 0.3  # m and rad. A car that strays further drags the arc along.


class Arc:
    """`speed` is the one to have now, and is negative in reverse. The arc leaves from `pose`."""

    def __init__(self, pose: Pose, curvature: float, limits: tuple[float, float]) -> None:
        """`limits` are the least and the greatest curvature that the car can follow."""
        self.speed, self.curvature, self._limits = 0.0, curvature, limits
        self.pose, self._wanted_curvature, self._periods_left = pose, curvature, 0

    def set(self, speed: float, yaw_rate: float) -> None:
        self.speed = min(max(speed, -FASTEST_REVERSE), speeds.TOP_SPEED)
        if speed:  # a car cannot turn on the spot
            self._wanted_curvature = min(max(yaw_rate / speed, self._limits[0]), self._limits[1])
            self.speed = min(self.speed, math.sqrt(speeds.MOST_CORNERING / (abs(self._wanted_curvature) + 1e-9)))
        self._periods_left = round(CMD_VEL_TIMEOUT / PERIOD)

    def rows(self, pose: Pose, speed: float, periods: int) -> np.ndarray:
        """From abreast of a car that has this pose and speed, this many periods after the last call."""
        self._periods_left -= periods
        if self._periods_left < 0:
            self.speed = 0.0
        x, y, yaw = self.pose
        ahead, aside = rotated(pose[0] - x, pose[1] - y, math.cos(yaw), -math.sin(yaw))
        aside = _within(aside - self.curvature * ahead**2 / 2, _SLACK)
        yaw = pose[2] - _within(math.remainder(pose[2] - yaw - self.curvature * ahead, math.tau), _HEADING_SLACK)
        if speed < speeds.SLOWEST:  # standing or reversing, it has no error to make up for later
            aside, yaw = 0.0, pose[2]
        self.pose = (pose[0] + aside * math.sin(yaw), pose[1] - aside * math.cos(yaw), yaw)

        # At speed, the bend may change no faster than the tyres can follow it.
        squared = max(speed**2, 1e-9)
        wanted = _within(self._wanted_curvature, speeds.MOST_CORNERING / squared)
        change = PERIOD * min(speeds.MOST_CURVATURE_RATE, 2 * speeds.MOST_CORNERING / squared)
        curvatures = self.curvature + np.zeros(SIGHT + 1)
        self.curvature += _within(wanted - self.curvature, change)
        return rows_along(self.pose, curvatures, max(0.0, self.speed))


def _within(value: float, most: float) -> float:
    return min(max(value, -most), most)
