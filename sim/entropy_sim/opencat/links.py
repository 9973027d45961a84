"""The Bittle's equations of motion, in the torso's frame: its mass matrix, and the forces that need no contact."""

import numpy as np

from entropy_sim.kernels import Record, kernel
from entropy_sim.opencat import constants as c
from entropy_sim.opencat.batched_solver import SPEEDS, TORSO
from entropy_sim.opencat.legs import HIPS, knee_place
from entropy_sim.opencat.masses import (
    BATTERY_INERTIA,
    NO_MASS,
    SHIN_CENTRE,
    SHIN_INERTIA,
    SHIN_MASS,
    THIGH_INERTIA,
    ZERO,
    about_y,
    added,
)
from entropy_sim.vectors import Vector, cross, dot, minus, plus, scaled, times, vector

_Y = (0.0, 1.0, 0.0)
_RODS_INERTIA = len(HIPS) * (THIGH_INERTIA + SHIN_INERTIA)  # so small that it is taken as the same about every axis


@kernel
def _free_force(mass: float, place: Vector, motion: Vector, bend: Vector, rates: Vector, gravity: Vector) -> Vector:
    """Gravity, centrifugal and Coriolis force on a point mass. `bend` is its acceleration from turning joints."""
    return scaled(minus(minus(gravity, bend), cross(rates, plus(cross(rates, place), motion, 2.0))), mass)


@kernel
def _put(column: np.ndarray, linear: Vector, angular: Vector) -> None:
    column[TORSO], column[TORSO + 1], column[TORSO + 2] = linear
    column[TORSO + 3], column[TORSO + 4], column[TORSO + 5] = angular


@kernel
def describe(system: Record, lane: int, robot: Record, legs: np.ndarray, gravity: Vector, step: float) -> None:
    """Fill in one robot's `matrix`, and in `change` its free impulses over this step."""
    matrix, impulses, rates = system.matrix[:, :, lane], system.change[:, lane], vector(robot.rates)
    own = plus(vector(robot.inertia), BATTERY_INERTIA)
    sums = added(added(NO_MASS, robot.mass, ZERO, ZERO), robot.head_mass, c.HEAD_PLACE, ZERO)
    sums = added(sums, c.BATTERY_MASS, c.BATTERY_PLACE, ZERO)
    head = _free_force(robot.head_mass, c.HEAD_PLACE, ZERO, ZERO, rates, gravity)
    battery = _free_force(c.BATTERY_MASS, c.BATTERY_PLACE, ZERO, ZERO, rates, gravity)
    force = plus(plus(head, battery), gravity, robot.mass)
    torque = plus(plus(cross(c.HEAD_PLACE, head), cross(c.BATTERY_PLACE, battery)), cross(times(own, rates), rates))
    for leg in range(len(HIPS)):
        hip, knee, upper, lower = 2 * leg, 2 * leg + 1, vector(legs[leg].upper), vector(legs[leg].lower)
        thigh, shin = plus(HIPS[leg], upper, c.UPPER_CENTRE), plus(knee_place(leg, upper), lower, SHIN_CENTRE)
        sums = added(added(sums, c.UPPER_MASS, thigh, ZERO), SHIN_MASS, shin, ZERO)
        # How each centre moves with each joint.
        thigh_by_hip, shin_by_knee = about_y(upper, c.UPPER_CENTRE), about_y(lower, SHIN_CENTRE)
        shin_by_hip = plus(shin_by_knee, about_y(upper, c.UPPER_LENGTH))
        of_thigh, of_shin = scaled(thigh_by_hip, c.UPPER_MASS), scaled(shin_by_hip, SHIN_MASS)
        of_knee = scaled(shin_by_knee, SHIN_MASS)
        matrix[hip, hip] = dot(of_thigh, thigh_by_hip) + dot(of_shin, shin_by_hip) + THIGH_INERTIA + SHIN_INERTIA
        matrix[knee, hip] = dot(of_knee, shin_by_hip) + SHIN_INERTIA
        matrix[knee, knee] = dot(of_knee, shin_by_knee) + SHIN_INERTIA
        turning = plus(plus(cross(thigh, of_thigh), cross(shin, of_shin)), _Y, THIGH_INERTIA + SHIN_INERTIA)
        _put(matrix[:, hip], plus(of_thigh, of_shin), turning)
        _put(matrix[:, knee], of_knee, plus(cross(shin, of_knee), _Y, SHIN_INERTIA))

        hip_speed, knee_speed = robot.speeds[hip], robot.speeds[knee]
        motion, bend = scaled(thigh_by_hip, hip_speed), scaled(upper, -c.UPPER_CENTRE * hip_speed**2)
        on_thigh = _free_force(c.UPPER_MASS, thigh, motion, bend, rates, gravity)
        motion = plus(scaled(shin_by_hip, hip_speed), shin_by_knee, knee_speed)
        bend = plus(scaled(upper, -c.UPPER_LENGTH * hip_speed**2), lower, -SHIN_CENTRE * (hip_speed + knee_speed) ** 2)
        on_shin = _free_force(SHIN_MASS, shin, motion, bend, rates, gravity)
        impulses[hip] = step * (dot(on_thigh, thigh_by_hip) + dot(on_shin, shin_by_hip))
        impulses[knee] = step * dot(on_shin, shin_by_knee)
        force = plus(force, plus(on_thigh, on_shin))
        torque = plus(torque, plus(cross(thigh, on_thigh), cross(shin, on_shin)))
    _put(impulses, scaled(force, step), scaled(torque, step))

    total, (x, y, z), _, _, (xx, yy, zz), (yz, zx, xy) = sums
    about_x, about_side, about_up = plus(
        own, (yy + zz + _RODS_INERTIA, zz + xx + _RODS_INERTIA, xx + yy + _RODS_INERTIA)
    )
    _put(matrix[:, TORSO], (total, 0.0, 0.0), (0.0, z, -y))
    _put(matrix[:, TORSO + 1], (0.0, total, 0.0), (-z, 0.0, x))
    _put(matrix[:, TORSO + 2], (0.0, 0.0, total), (y, -x, 0.0))
    _put(matrix[:, TORSO + 3], ZERO, (about_x, -xy, -zx))
    _put(matrix[:, TORSO + 4], ZERO, (-xy, about_side, -yz))
    _put(matrix[:, SPEEDS - 1], ZERO, (-zx, -yz, about_up))
