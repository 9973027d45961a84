"""Vectors and rotations for kernels, as tuples, which compile to registers. Quaternions have w first."""

import math

import numpy as np

from entropy_sim.kernels import kernel

Vector = tuple[float, float, float]
Quaternion = tuple[float, float, float, float]
# A body's x, y and z axes in the world frame.
Axes = tuple[Vector, Vector, Vector]


@kernel
def vector(values: np.ndarray, start: int = 0) -> Vector:
    return values[start], values[start + 1], values[start + 2]


@kernel
def quaternion(values: np.ndarray, start: int = 0) -> Quaternion:
    return values[start], values[start + 1], values[start + 2], values[start + 3]


@kernel
def store(values: np.ndarray, start: int, parts: tuple[float, ...]) -> None:
    for index in range(len(parts)):
        values[start + index] = parts[index]


@kernel
def clamp(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)


@kernel
def plus(a: Vector, b: Vector, weight: float = 1.0) -> Vector:
    """a + weight * b"""
    return a[0] + weight * b[0], a[1] + weight * b[1], a[2] + weight * b[2]


@kernel
def minus(a: Vector, b: Vector) -> Vector:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@kernel
def scaled(a: Vector, factor: float) -> Vector:
    return a[0] * factor, a[1] * factor, a[2] * factor


@kernel
def times(a: Vector, b: Vector) -> Vector:
    return a[0] * b[0], a[1] * b[1], a[2] * b[2]


@kernel
def dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@kernel
def cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@kernel
def norm(a: Vector) -> float:
    return math.sqrt(dot(a, a))


@kernel
def shortened(a: Vector, longest: float) -> Vector:
    squared = dot(a, a)
    return a if squared <= longest * longest else scaled(a, longest / math.sqrt(squared))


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
