"""The nominal car that kernels are given: an F1TENTH, or one with a user's constants."""

import math
from typing import NamedTuple

from entropy_sim.robot_constants import STOCK, BadConstant, Constants, Range, chosen, require_names
from entropy_sim.tracks.speeds import MOST_CURVATURE
from entropy_sim.vectors import Vector
from entropy_sim.vehicle import constants as c

_SPARE_LOCK = 1.1  # times the tightest bend, which leaves some to correct with


class Chassis(NamedTuple):
    mass: float
    inertia: Vector
    front: float  # from the centre of mass to each axle
    rear: float
    wheelbase: float
    height: float  # of the centre of mass, for the load's transfer
    max_steering: float


def chassis(constants: Constants = STOCK) -> Chassis:
    """What is not given grows as in a scale model."""
    require_names(constants, "vehicle", ("mass", "wheelbase", "max_steering", "inertia_z"))
    mass = chosen(constants, "mass", c.MASS, Range(0.3, 20, "kg"))
    wheelbase = chosen(constants, "wheelbase", c.WHEELBASE, Range(0.16, 0.55, "m"))
    lock = chosen(constants, "max_steering", c.MAX_STEERING, Range(0.2, 0.7, "rad"))
    if lock < (needed := math.atan(_SPARE_LOCK * MOST_CURVATURE * wheelbase)):
        cause = f"with that wheelbase, the tightest bends of a track take a max_steering of {needed:.2f} rad"
        raise BadConstant(f"{cause}, and it is {lock:.2f}", "wheelbase" if "wheelbase" in constants else "max_steering")
    size = wheelbase / c.WHEELBASE
    x, y, z = (inertia * (mass / c.MASS) * size**2 for inertia in c.INERTIA)
    z = chosen(constants, "inertia_z", z, Range.around(z, "kg m^2"))
    return Chassis(mass, (x, y, z), c.FRONT * size, c.REAR * size, wheelbase, c.REST_HEIGHT * size, lock)


F1TENTH = chassis()
