"""The observer of system identification: it measures simulated robots against a sensed state, and corrects them."""

import math

import numpy as np

from entropy_sim import state
from entropy_sim.kernels import Record, kernel
from entropy_sim.rotations import Quaternion, axes_of, product, quaternion, to_world, turned
from entropy_sim.vectors import Vector, minus, plus, store, vector


@kernel
def correct_vector(values: np.ndarray, sensed: Vector, gain: float, residual: np.ndarray) -> None:
    store(residual, 0, minus(sensed, vector(values)))
    store(values, 0, plus(vector(values), vector(residual), gain))


@kernel
def correct_attitude(robot: Record, sensed: Quaternion, gain: float, residual: np.ndarray) -> None:
    own = quaternion(robot.attitude)
    w, x, y, z = product((own[0], -own[1], -own[2], -own[3]), sensed)
    twice = math.copysign(2.0, w)
    store(residual, 0, (twice * x, twice * y, twice * z))
    turn = plus((0.0, 0.0, 0.0), vector(residual), gain)
    store(robot.attitude, 0, sensed if gain == 1 else turned(own, turn))


@kernel
def correct_bodies(robots: np.ndarray, sensed: np.ndarray, gain: float, residuals: np.ndarray) -> None:
    """Move rigid bodies towards one state with odometry.

    Args:
        robots: The records of a batched world.
        sensed: The state.
        gain: The share of each residual to remove.
        residuals: Filled in as [robot, part, axis]. The parts are position, attitude, velocity and rates.
    """
    attitude = quaternion(sensed, state.ATTITUDE)
    for index in range(len(robots)):
        robot, residual = robots[index], residuals[index]
        correct_attitude(robot, attitude, gain, residual[1])
        correct_vector(robot.position, vector(sensed, state.POSITION), gain, residual[0])
        correct_vector(robot.velocity, to_world(axes_of(attitude), vector(sensed, state.VELOCITY)), gain, residual[2])
        correct_vector(robot.rates, vector(sensed, state.RATES), gain, residual[3])
        robot.crashed = False
