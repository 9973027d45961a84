"""The nominal car that kernels are given: an F1TENTH, or one with a user's constants."""

import math
from typing import NamedTuple

import numpy as np

from entropy_sim.errors import InputError
from entropy_sim.robot_constants import STOCK, BadConstant, Constants
from entropy_sim.tracks.speeds import MOST_CURVATURE
from entropy_sim.tracks.track import CURVATURE, Track
from entropy_sim.vectors import Vector
from entropy_sim.vehicle import constants as c
from entropy_sim.vehicle.parameters import PARAMETERS

_SPARE_LOCK = 1.1  # times the tightest bend, which leaves some to correct with
_LEAST_CURVATURE = 0.52  # 1/m, which every car must be able to follow: the built-in lap takes 0.505


class Chassis(NamedTuple):
    """A car's nominal constants, in SI units."""

    mass: float
    inertia: Vector
    front: float  # from the centre of mass to each axle
    rear: float
    wheelbase: float
    height: float  # of the centre of mass, for the load's transfer
    max_steering: float  # to the left
    max_steering_right: float
    steering_lag: float


def chassis(constants: Constants = STOCK) -> Chassis:
    """Return the nominal car of a robot config. What is not given grows as in a scale model."""
    values = PARAMETERS.configured(constants)
    wheelbase, lock, right = values["wheelbase"], values["max_steering"], values["max_steering_right"]
    if min(lock, right) < (needed := math.atan(_SPARE_LOCK * _LEAST_CURVATURE * wheelbase)):
        name = "max_steering_right" if right < lock else "max_steering"
        cause = f"with that wheelbase, a bend of {1 / _LEAST_CURVATURE:.1f} m radius takes a {name} of {needed:.2f} rad"
        raise BadConstant(f"{cause}, and it is {min(lock, right):.2f}", name)
    size, inertia = wheelbase / c.WHEELBASE, (values["inertia_x"], values["inertia_y"], values["inertia_z"])
    lengths = c.FRONT * size, c.REAR * size, wheelbase, c.REST_HEIGHT * size
    return Chassis(values["mass"], inertia, *lengths, lock, right, values["steering_lag"])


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
