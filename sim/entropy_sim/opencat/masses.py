"""The Bittle's mass as a whole, in its present shape and in the torso's frame."""

from typing import NamedTuple

import numpy as np

from entropy_sim.kernels import Record, kernel
from entropy_sim.opencat import constants as c
from entropy_sim.opencat.description import box_inertia
from entropy_sim.opencat.legs import HIPS, knee_place
from entropy_sim.rotations import Axes
from entropy_sim.vectors import Vector, cross, dot, plus, scaled, times, vector

ZERO = (0.0, 0.0, 0.0)
BATTERY_INERTIA = box_inertia(c.BATTERY_MASS, c.BATTERY_SIZE)
SHIN_MASS = c.LOWER_MASS + c.PAW_MASS
SHIN_CENTRE = (c.LOWER_MASS * c.LOWER_CENTRE + c.PAW_MASS * c.LOWER_LENGTH) / SHIN_MASS
# About the joints' axis. The thigh and the shin are rods.
THIGH_INERTIA = c.UPPER_MASS * c.UPPER_LENGTH**2 / 12
SHIN_INERTIA = c.LOWER_MASS * c.LOWER_LENGTH**2 / 12 + c.PAW_MASS * (c.LOWER_LENGTH - SHIN_CENTRE) ** 2

# Over point masses m at r, moving at v: m, m r, m v, m r x v, m (xx, yy, zz) and m (yz, zx, xy).
_Sums = tuple[float, Vector, Vector, Vector, Vector, Vector]
NO_MASS: _Sums = (0.0, ZERO, ZERO, ZERO, ZERO, ZERO)


class Masses(NamedTuple):
    total: float
    centre: Vector
    drift: Vector  # the centre's velocity, as the legs move
    swing: Vector  # the angular momentum of that motion, about the centre
    inertia: Axes  # about the centre, by columns
    mobility: Axes  # its inverse


@kernel
def about_y(arm: Vector, speed: float) -> Vector:
    """The velocity at the end of an arm that turns about a joint."""
    return speed * arm[2], 0.0, -speed * arm[0]


@kernel
def added(sums: _Sums, mass: float, place: Vector, motion: Vector) -> _Sums:
    x, y, z = place
    return (
        sums[0] + mass,
        plus(sums[1], place, mass),
        plus(sums[2], motion, mass),
        plus(sums[3], cross(place, motion), mass),
        plus(sums[4], times(place, place), mass),
        plus(sums[5], (y * z, z * x, x * y), mass),
    )


@kernel
def masses_of(robot: Record, legs: np.ndarray) -> Masses:
    """Return a robot's mass properties. `legs` hold the directions of its upper and lower legs."""
    sums = added((robot.mass, ZERO, ZERO, ZERO, ZERO, ZERO), robot.head_mass, c.HEAD_PLACE, ZERO)
    sums = added(sums, c.BATTERY_MASS, c.BATTERY_PLACE, ZERO)
    spin = 0.0
    for leg in range(len(HIPS)):
        upper, lower, hip_speed = vector(legs[leg].upper), vector(legs[leg].lower), robot.speeds[2 * leg]
        place = plus(HIPS[leg], upper, c.UPPER_CENTRE)
        sums = added(sums, c.UPPER_MASS, place, about_y(upper, c.UPPER_CENTRE * hip_speed))
        shin_speed = hip_speed + robot.speeds[2 * leg + 1]
        spin += THIGH_INERTIA * hip_speed + SHIN_INERTIA * shin_speed
        motion = plus(about_y(lower, SHIN_CENTRE * shin_speed), about_y(upper, c.UPPER_LENGTH * hip_speed))
        sums = added(sums, SHIN_MASS, plus(knee_place(leg, upper), lower, SHIN_CENTRE), motion)

    total, centre, drift = sums[0], scaled(sums[1], 1 / sums[0]), scaled(sums[2], 1 / sums[0])
    _, _, _, swing, (xx, yy, zz), (yz, zx, xy) = added(sums, -total, centre, drift)  # by parallel axes
    x, y, z = plus(plus(vector(robot.inertia), BATTERY_INERTIA), (yy + zz, zz + xx, xx + yy))
    y, swing = y + len(HIPS) * (THIGH_INERTIA + SHIN_INERTIA), plus(swing, (0.0, spin, 0.0))
    first, second, third = (x, -xy, -zx), (-xy, y, -yz), (-zx, -yz, z)
    unit = 1 / dot(first, cross(second, third))
    mobility = scaled(cross(second, third), unit), scaled(cross(third, first), unit), scaled(cross(first, second), unit)
    return Masses(total, centre, drift, swing, (first, second, third), mobility)
