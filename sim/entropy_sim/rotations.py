"""Rotations for kernels, as tuples. Quaternions have w first."""

import math

import numpy as np

from entropy_sim.kernels import Record, kernel
from entropy_sim.vectors import Vector, dot, plus, scaled

Quaternion = tuple[float, float, float, float]
# A body's x, y and z axes in the world frame.
Axes = tuple[Vector, Vector, Vector]


@kernel
def quaternion(values: np.ndarray, start: int = 0) -> Quaternion:
    return values[start], values[start + 1], values[start + 2], values[start + 3]


@kernel
def axes_of(attitude: Quaternion) -> Axes:
    w, x, y, z = attitude
    s = 2 / (w * w + x * x + y * y + z * z)
    return (
        (1 - s * (y * y + z * z), s * (x * y + w * z), s * (x * z - w * y)),
        (s * (x * y - w * z), 1 - s * (x * x + z * z), s * (y * z + w * x)),
        (s * (x * z + w * y), s * (y * z - w * x), 1 - s * (x * x + y * y)),
    )


@kernel
def to_body(axes: Axes, a: Vector) -> Vector:
    return dot(axes[0], a), dot(axes[1], a), dot(axes[2], a)


@kernel
def to_world(axes: Axes, a: Vector) -> Vector:
    return plus(plus(scaled(axes[0], a[0]), axes[1], a[1]), axes[2], a[2])


@kernel
def turned(attitude: Quaternion, angle: Vector) -> Quaternion:
    """The attitude after a turn of up to about a radian around the body's own axes."""
    w, x, y, z = attitude
    a, b, c = scaled(angle, 0.5 + dot(angle, angle) / 24)  # tan(|angle| / 2), to third order
    w, x, y, z = (
        w - x * a - y * b - z * c,
        x + w * a + y * c - z * b,
        y + w * b + z * a - x * c,
        z + w * c + x * b - y * a,
    )
    unit = 1 / math.sqrt(w * w + x * x + y * y + z * z)
    return w * unit, x * unit, y * unit, z * unit


@kernel
def product(a: Quaternion, b: Quaternion) -> Quaternion:
    return (
        a[0] * b[0] - a[1] * b[1] - a[2] * b[2] - a[3] * b[3],
        a[0] * b[1] + a[1] * b[0] + a[2] * b[3] - a[3] * b[2],
        a[0] * b[2] - a[1] * b[3] + a[2] * b[0] + a[3] * b[1],
        a[0] * b[3] + a[1] * b[2] - a[2] * b[1] + a[3] * b[0],
    )


@kernel
def about_z(angle: float) -> Quaternion:
    return math.cos(angle / 2), 0.0, 0.0, math.sin(angle / 2)


@kernel
def yaw_of(robot: Record) -> float:
    forward = axes_of(quaternion(robot.attitude))[0]
    return math.atan2(forward[1], forward[0])


@kernel
def wrapped(angle: float) -> float:
    """Wrap an angle to between -pi and pi."""
    return (angle + math.pi) % math.tau - math.pi
