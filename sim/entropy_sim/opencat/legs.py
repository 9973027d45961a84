"""Where the parts of a leg are, in the torso's frame."""

import math

import numpy as np

from entropy_sim.kernels import Record, kernel
from entropy_sim.opencat import constants as c
from entropy_sim.vectors import Vector, clamp, plus, store

HIPS = tuple((leg.x * c.HIP_X, leg.y * c.HIP_Y, 0.0) for leg in c.LEGS)
LEG = np.dtype([("upper", float, 3), ("lower", float, 3)])


def underside(size: Vector, centre: Vector) -> tuple[Vector, ...]:
    """Return the lower corners of a box, in the order of the legs."""
    x, _, z = centre
    return tuple((x + leg.x * size[0] / 2, leg.y * size[1] / 2, z - size[2] / 2) for leg in c.LEGS)


@kernel
def directions(hip: float, knee: float) -> tuple[Vector, Vector]:
    """Return the directions of the upper and the lower leg, away from the torso."""
    return (-math.sin(hip), 0.0, -math.cos(hip)), (math.cos(hip + knee), 0.0, -math.sin(hip + knee))


@kernel
def aim_legs(robot: Record, legs: np.ndarray) -> None:
    for leg in range(len(HIPS)):
        upper, lower = directions(robot.angles[2 * leg], robot.angles[2 * leg + 1])
        store(legs[leg].upper, 0, upper)
        store(legs[leg].lower, 0, lower)


@kernel
def knee_place(leg: int, upper: Vector) -> Vector:
    x, y, z = HIPS[leg]
    return plus((x, y - math.copysign(c.KNEE_INSET, y), z), upper, c.UPPER_LENGTH)


@kernel
def paw_place(leg: int, hip: float, knee: float) -> Vector:
    upper, lower = directions(hip, knee)
    return plus(knee_place(leg, upper), lower, c.LOWER_LENGTH)


@kernel
def reach(ahead: float, below: float) -> tuple[float, float]:
    """The angles of hip and knee that put a paw this far from its hip."""
    upper, lower = c.UPPER_LENGTH, c.LOWER_LENGTH
    knee = math.asin(clamp((ahead**2 + below**2 - upper**2 - lower**2) / (2 * upper * lower), -1.0, 1.0))
    return math.atan2(lower * math.cos(knee), upper + lower * math.sin(knee)) - math.atan2(ahead, below), knee
