"""The nominal car that kernels are given: an F1TENTH, or one with a user's constants."""

import math
from typing import NamedTuple

import numpy as np

from entropy_sim.errors import InputError
from entropy_sim.robot_constants import STOCK, BadConstant, Constants, Range, chosen, require_names
from entropy_sim.tracks.speeds import MOST_CURVATURE
from entropy_sim.tracks.track import CURVATURE, Track
from entropy_sim.vectors import Vector
from entropy_sim.vehicle import constants as c

_SPARE_LOCK = 1.1  # times the tightest bend, which leaves some to correct with
_LEAST_CURVATURE = 0.52  # 1/m, which every car must be able to follow: the built-in lap takes 0.505


class Chassis(NamedTuple):
    mass: float
    inertia: Vector
    front: float  # from the centre of mass to each axle
    rear: float
    wheelbase: float
    height: float  # of the centre of mass, for the load's transfer
    max_steering: float  # to the left
    max_steering_right: float


def chassis(constants: Constants = STOCK) -> Chassis:
    """What is not given grows as in a scale model."""
    require_names(constants, "vehicle", ("mass", "wheelbase", "max_steering", "max_steering_right", "inertia_z"))
    mass = chosen(constants, "mass", c.MASS, Range(0.3, 20, "kg"))
    wheelbase = chosen(constants, "wheelbase", c.WHEELBASE, Range(0.16, 0.55, "m"))
    lock = chosen(constants, "max_steering", c.MAX_STEERING, Range(0.2, 0.7, "rad"))
    right = chosen(constants, "max_steering_right", lock, Range(0.2, 0.7, "rad"))
    if min(lock, right) < (needed := math.atan(_SPARE_LOCK * _LEAST_CURVATURE * wheelbase)):
        name = "max_steering_right" if right < lock else "max_steering"
        cause = f"with that wheelbase, a bend of {1 / _LEAST_CURVATURE:.1f} m radius takes a {name} of {needed:.2f} rad"
        raise BadConstant(f"{cause}, and it is {min(lock, right):.2f}", name)
    size = wheelbase / c.WHEELBASE
    x, y, z = (inertia * (mass / c.MASS) * size**2 for inertia in c.INERTIA)
    z = chosen(constants, "inertia_z", z, Range.around(z, "kg m^2"))
    return Chassis(mass, (x, y, z), c.FRONT * size, c.REAR * size, wheelbase, c.REST_HEIGHT * size, lock, right)


def curvature_limits(car: Chassis) -> tuple[float, float]:
    """The tightest bends that it can follow, in 1/m: to the right, which is negative, and to the left."""
    right, left = (math.tan(lock) / car.wheelbase / _SPARE_LOCK for lock in (car.max_steering_right, car.max_steering))
    return -min(right, MOST_CURVATURE), min(left, MOST_CURVATURE)


def require_steerable(track: Track, car: Chassis) -> None:
    right, left = curvature_limits(car)
    curvatures = track.rows[:, CURVATURE]
    excess = np.maximum(curvatures / left, curvatures / right)
    if excess.max() > 1 + 1e-9:
        x, y, _ = track.pose(worst := int(excess.argmax()))
        side, radius = ("left", 1 / left) if curvatures[worst] > 0 else ("right", -1 / right)
        cause = f"near ({x:.2f}, {y:.2f}) it turns {side} inside the car's {radius:.2f} m radius"
        raise InputError(f"{track.name}: not feasible: {cause}")


F1TENTH = chassis()
