"""Vectors for kernels, as tuples, which compile to registers."""

import math

import numpy as np

from entropy_sim.kernels import kernel

Vector = tuple[float, float, float]


@kernel
def vector(values: np.ndarray, start: int = 0) -> Vector:
    return values[start], values[start + 1], values[start + 2]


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
