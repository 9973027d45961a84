"""What the quadrotor's worlds share: domain randomization, the delay of commands, crashes and sensors."""

import math
from abc import abstractmethod

import numpy as np

from entropy_sim.kernels import Record, kernel
from entropy_sim.quadrotor import constants as c
from entropy_sim.quadrotor.airframe import Airframe, airframe
from entropy_sim.quadrotor.forces import MAX_SPEED, ROBOT, reachable, thrust_at
from entropy_sim.quadrotor.parameters import PARAMETERS
from entropy_sim.robot_constants import Constants
from entropy_sim.rotations import axes_of, quaternion
from entropy_sim.variation import DEFAULT_RANGES, Randomization
from entropy_sim.vectors import norm, store, vector
from entropy_sim.worlds.world import OFF, World, begin_episode, delayed, draw, estimate, hold_command, wander

_FLOOR_MARGIN = 0.05  # a tilted rotor meets the floor well before the centre does
_GUST_KEPT = math.exp(-c.PERIOD / c.GUST_TIME)


class QuadrotorWorld(World):
    """Quadrotors start on the floor at the origin, and take rotor speeds."""

    record, parameters, period, sigmas, drifts = ROBOT, PARAMETERS, c.PERIOD, c.SIGMAS, c.DRIFTS

    def configure(self, constants: Constants, randomization: Randomization = DEFAULT_RANGES) -> None:
        super().configure(constants, randomization)
        self.frame = airframe(constants)

    def reset(self) -> np.ndarray:
        _renew_all(self.frame, self.ranges, self.robots)
        self._sense()
        return self.states

    def _take(self, commands: np.ndarray) -> None:
        _begin_period(self.frame, self.robots, commands)

    def _move(self) -> None:
        self._integrate(c.SUBSTEPS)

    @abstractmethod
    def _integrate(self, substeps: int) -> None:
        """Apply the force model, with the rotors' targets as they are."""


@kernel
def renew(frame: Airframe, ranges: Record, robot: Record) -> None:
    """Draw a robot's parameters, and place it at rest on the floor."""
    robot.mass = draw(robot, ranges.mass) / frame.power
    for axis, span in enumerate((ranges.inertia_x, ranges.inertia_y, ranges.inertia_z)):
        robot.inertia[axis] = draw(robot, span) / frame.power
        robot.position[axis] = robot.velocity[axis] = robot.rates[axis] = robot.wind[axis] = robot.gusting[axis] = 0.0
    robot.motor_lag = draw(robot, ranges.motor_lag)
    flat, upward = draw(robot, ranges.drag_xy), draw(robot, ranges.drag_z)
    for axis, drag in enumerate((flat, flat, upward)):
        robot.drag_scale[axis] = drag / frame.drag_per_mass[axis]
    robot.yaw_scale = draw(robot, ranges.torque_per_thrust) / frame.levers[2]
    robot.position[2] = c.REST_HEIGHT
    store(robot.attitude, 0, (1.0, 0.0, 0.0, 0.0))
    store(robot.strength, 0, (1.0, 1.0, 1.0, 1.0))
    robot.thrust_scale = robot.delay = 1.0
    robot.gust = robot.sag = robot.load_time = robot.curve = robot.drag_height = robot.damping = 0.0
    robot.sag_time, robot.top_speed = c.SAG_TIME, MAX_SPEED
    robot.lean[:] = 0.0
    begin_episode(robot)
    hold_rotors(robot, 0.0)


@kernel
def hold_rotors(robot: Record, speed: float) -> None:
    """Set the rotors and their queued commands to a steady speed, in rad/s."""
    for rotor in range(4):
        robot.rotors[rotor] = speed
        hold_command(robot, rotor, speed)


@kernel
def sense(robot: Record, sensed: np.ndarray) -> None:
    estimate(robot, c.SIGMAS, sensed)


@kernel
def is_crashing(robot: Record) -> bool:
    x, y, z = vector(robot.position)
    if not (abs(x) < c.VOLUME_HALF_WIDTH and abs(y) < c.VOLUME_HALF_WIDTH and z < c.VOLUME_HEIGHT):
        return True
    # Judged before the step, because the floor takes the speed away within it.
    clearance = z + robot.velocity[2] * c.PERIOD - c.REST_HEIGHT
    if clearance > _FLOOR_MARGIN:
        return False
    tipped = axes_of(quaternion(robot.attitude))[2][2] < math.cos(c.CRASH_TILT)
    return tipped or (clearance < _FLOOR_MARGIN / 5 and norm(vector(robot.velocity)) > c.CRASH_SPEED)


@kernel
def begin_period(frame: Airframe, robot: Record) -> None:
    """Look for a crash, and advance the gusts and the battery."""
    robot.crashed |= is_crashing(robot)
    if robot.gust > OFF:
        rms = robot.gust / math.sqrt(3)
        wander(robot, robot.gusting, (rms, rms, rms), _GUST_KEPT)
    else:
        store(robot.gusting, 0, (0.0, 0.0, 0.0))
    if abs(robot.sag) > OFF:
        load = 0.0
        for rotor in range(4):
            load += thrust_at(robot.rotors[rotor]) / (frame.mass * c.GRAVITY)
        # By momentum theory, power grows as thrust to the 3/2.
        robot.load_time += load * math.sqrt(load) * c.PERIOD


@kernel
def _begin_period(frame: Airframe, robots: np.ndarray, commands: np.ndarray) -> None:
    for index in range(len(robots)):
        robot = robots[index]
        begin_period(frame, robot)
        for rotor in range(4):
            target = delayed(robot, rotor, reachable(commands[index, rotor], frame.min_speed, robot.top_speed))
            robot.targets[rotor] = 0.0 if robot.crashed else target
        robot.steps += 1


@kernel
def _renew_all(frame: Airframe, ranges: Record, robots: np.ndarray) -> None:
    for index in range(len(robots)):
        renew(frame, ranges, robots[index])
