"""The world for training: rigid bodies over a floor, integrated in one kernel."""

import math

import numpy as np

from entropy_sim.kernels import Record, kernel
from entropy_sim.quadrotor import constants as c
from entropy_sim.quadrotor.airframe import Airframe
from entropy_sim.quadrotor.forces import SUBSTEP, spin_rotors, wrench
from entropy_sim.quadrotor.world import QuadrotorWorld
from entropy_sim.rotations import axes_of, quaternion, turned
from entropy_sim.vectors import cross, minus, plus, scaled, shortened, store, times, vector

_FASTEST_SPIN = 100.0  # rad/s, as in PyBullet. The integration of a faster tumble diverges.


class BatchedWorld(QuadrotorWorld):
    def _integrate(self, substeps: int) -> None:
        _move_all(self.frame, self.robots, substeps)


@kernel
def _move_all(frame: Airframe, robots: np.ndarray, substeps: int) -> None:
    # Robots in the inner loop do not wait for each other's results, so the processor overlaps them.
    for _ in range(substeps):
        for index in range(len(robots)):
            _substep(frame, robots[index])


@kernel
def _substep(frame: Airframe, robot: Record) -> None:
    """Semi-implicit Euler, as in PyBullet."""
    spin_rotors(robot)
    attitude, rates, inertia = quaternion(robot.attitude), vector(robot.rates), vector(robot.inertia)
    force, torque = wrench(frame, robot, axes_of(attitude))
    velocity = plus(vector(robot.velocity), plus((0.0, 0.0, -c.GRAVITY), force, 1 / robot.mass), SUBSTEP)
    torque = minus(torque, cross(rates, times(inertia, rates)))
    rates = plus(rates, (torque[0] / inertia[0], torque[1] / inertia[1], torque[2] / inertia[2]), SUBSTEP)
    rates = shortened(rates, _FASTEST_SPIN)
    store(robot.position, 0, plus(vector(robot.position), velocity, SUBSTEP))
    store(robot.attitude, 0, turned(attitude, scaled(rates, SUBSTEP)))
    store(robot.velocity, 0, velocity)
    store(robot.rates, 0, rates)
    if robot.position[2] < c.REST_HEIGHT:
        stand(robot)


@kernel
def stand(robot: Record) -> None:
    half_yaw = math.atan2(robot.attitude[3], robot.attitude[0])
    robot.position[2] = c.REST_HEIGHT
    store(robot.attitude, 0, (math.cos(half_yaw), 0.0, 0.0, math.sin(half_yaw)))
    store(robot.velocity, 0, (0.0, 0.0, 0.0))
    store(robot.rates, 0, (0.0, 0.0, 0.0))
