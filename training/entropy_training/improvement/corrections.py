"""Comparing simulated robots with one sensed state, and drawing them towards it.

Each kernel takes the robots, the state and the share of the gap to close, and fills in `misses` [robot, part, axis].
"""

import math
from typing import Any

import numpy as np

from entropy_sim import state
from entropy_sim.kernels import kernel
from entropy_sim.opencat.body import euler_angles
from entropy_sim.opencat.imu import read_imu, settle
from entropy_sim.opencat.state import ATTITUDE, TARGETS
from entropy_sim.vectors import (
    Quaternion,
    Vector,
    axes_of,
    minus,
    norm,
    plus,
    quaternion,
    store,
    to_world,
    turned,
    vector,
)

_ASTRAY = 0.35  # rad of tilt between a simulated Bittle and the real one
_DROP_HEIGHT = 0.085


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
def _turn_between(a: Quaternion, b: Quaternion) -> Vector:
    w, x, y, z = product((a[0], -a[1], -a[2], -a[3]), b)
    twice = math.copysign(2.0, w)
    return twice * x, twice * y, twice * z


@kernel
def _wrapped(angle: float) -> float:
    return (angle + math.pi) % math.tau - math.pi


@kernel
def _draw(values: np.ndarray, sensed: Vector, share: float, miss: np.ndarray) -> None:
    store(miss, 0, minus(sensed, vector(values)))
    store(values, 0, plus(vector(values), vector(miss), share))


@kernel
def _correct_body(robot: Any, sensed: np.ndarray, share: float, misses: np.ndarray) -> None:
    own, attitude = quaternion(robot.attitude), quaternion(sensed, state.ATTITUDE)
    turn = _turn_between(own, attitude)
    store(misses[1], 0, turn)
    store(robot.attitude, 0, attitude if share == 1 else turned(own, plus((0.0, 0.0, 0.0), turn, share)))
    _draw(robot.position, vector(sensed, state.POSITION), share, misses[0])
    _draw(robot.velocity, to_world(axes_of(attitude), vector(sensed, state.VELOCITY)), share, misses[2])
    _draw(robot.rates, vector(sensed, state.RATES), share, misses[3])
    robot.crashed = False


@kernel
def correct_bodies(robots: np.ndarray, sensed: np.ndarray, share: float, misses: np.ndarray) -> None:
    for index in range(len(robots)):
        _correct_body(robots[index], sensed, share, misses[index])


@kernel
def correct_firmwares(robots: np.ndarray, sensed: np.ndarray, share: float, misses: np.ndarray) -> None:
    """The firmware must not feel a correction as motion. Then its integrals find their way to the real ones."""
    for index in range(len(robots)):
        robot = robots[index]
        yaw = euler_angles(quaternion(robot.attitude))[2]
        _correct_body(robot, sensed, share, misses[index])
        robot.last_yaw += euler_angles(quaternion(robot.attitude))[2] - yaw
        store(robot.last_rates, 0, plus(vector(robot.last_rates), vector(misses[index, 3]), share))


@kernel
def _turn_bittle(robot: Any, yaw: float) -> None:
    """Its attitude filter turns with it, and so feels nothing."""
    turn = about_z(yaw)
    store(robot.attitude, 0, product(turn, quaternion(robot.attitude)))
    store(robot.estimate, 0, product(turn, quaternion(robot.estimate)))
    store(robot.velocity, 0, to_world(axes_of(turn), vector(robot.velocity)))
    store(robot.last_velocity, 0, to_world(axes_of(turn), vector(robot.last_velocity)))
    robot.estimated_yaw = _wrapped(robot.estimated_yaw + yaw)


@kernel
def correct_bittles(robots: np.ndarray, sensed: np.ndarray, share: float, misses: np.ndarray) -> None:
    """Its legs set its tilt, so only the heading is corrected, and in full. One that has gone astray is stood anew."""
    attitude = quaternion(sensed, ATTITUDE)
    for index in range(len(robots) if share else 0):
        robot = robots[index]
        roll, pitch, yaw = minus(euler_angles(attitude), read_imu(robot))
        store(misses[index, 0], 0, (roll, pitch, _wrapped(yaw)))
        _turn_bittle(robot, yaw)
        if share == 1 or norm((roll, pitch, 0.0)) > _ASTRAY:
            store(robot.attitude, 0, attitude)
            robot.position[2] = _DROP_HEIGHT
            robot.velocity[:] = robot.rates[:] = 0.0
            for joint in range(len(robot.angles)):
                robot.angles[joint] = sensed[TARGETS + joint]
            settle(robot)
            robot.ignored_yaw = robot.imu_bias[2]
        robot.crashed = False
