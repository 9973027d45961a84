"""Poses on a flat floor."""

import cmath
import math
from typing import NamedTuple

from geometry_msgs.msg import Point, Quaternion, Vector3


class Pose(NamedTuple):
    """Also the transform from the pose's own frame to the frame that it is given in."""

    position: complex = 0j  # x + iy, m
    yaw: float = 0.0

    @classmethod
    def of(cls, point: Point | Vector3, rotation: Quaternion) -> "Pose":
        w, x, y, z = rotation.w, rotation.x, rotation.y, rotation.z
        return cls(complex(point.x, point.y), math.atan2(2 * (w * z + x * y), w * w + x * x - y * y - z * z))

    def write(self, point: Point | Vector3, rotation: Quaternion) -> None:
        point.x, point.y = float(self.position.real), float(self.position.imag)
        rotation.w, rotation.z = math.cos(self.yaw / 2), math.sin(self.yaw / 2)

    def then(self, local: "Pose") -> "Pose":
        """The pose that is `local` in this pose's frame."""
        position = self.position + local.position * cmath.rect(1, self.yaw)
        return Pose(position, math.remainder(self.yaw + local.yaw, math.tau))

    def inverse(self) -> "Pose":
        return Pose(-self.position * cmath.rect(1, -self.yaw), -self.yaw)

    def to(self, other: "Pose") -> "Pose":
        """`other` in this pose's frame."""
        return self.inverse().then(other)

    def is_finite(self) -> bool:
        return abs(self.position) + abs(self.yaw) < 1e6


def motion(velocity: complex, yaw_rate: float, seconds: float) -> Pose:
    """Where a constant twist takes a body, in the frame that it starts from. `velocity` is forward + i left."""
    turn = yaw_rate * seconds
    return Pose(velocity * seconds * cmath.rect(1, turn / 2), turn)
