"""The quickest world, for healthy robots: the servos set the shape, and impulses from the floor move it as a whole.

Momentum is kept about the common centre of mass, so swinging legs turn the torso as they should. Only the paws and the
battery's corners touch the floor. The contacts are a spring and damper, a friction cone and Gauss-Seidel.
"""

import math

import numpy as np

from entropy_sim.kernels import Record, kernel
from entropy_sim.opencat import constants as c
from entropy_sim.opencat.body import CONTACTS, JOINT_COUNT
from entropy_sim.opencat.contacts import CONTACT, anisotropy_along_axes, solve, touch
from entropy_sim.opencat.imu import sense, vertical
from entropy_sim.opencat.legs import HIPS, LEG, aim_legs, knee_place, underside
from entropy_sim.opencat.masses import ZERO, Masses, about_y, masses_of
from entropy_sim.opencat.world import PASS, PASSES, OpenCatWorld, ramp
from entropy_sim.rotations import Axes, axes_of, quaternion, to_body, to_world, turned
from entropy_sim.vectors import clamp, cross, minus, plus, scaled, store, vector

_LEGS = len(c.LEGS)
_CORNERS = underside(c.BATTERY_SIZE, c.BATTERY_PLACE)
_BATTERY_FRICTION = 0.5  # PyBullet's default
# An overloaded joint gives way as if it turned this inertia: half the body's mass, at a paw's lever.
_YIELDING_INERTIA = 3e-4
_SWINGING_TORQUE = 0.01  # that a leg takes in the air


class StiffWorld(OpenCatWorld):
    _scratch = np.zeros(_LEGS, LEG), np.zeros(CONTACTS, CONTACT)

    def _move(self) -> None:
        _move_all(self.robots, self._targets, *self._scratch)


@kernel
def _drive(robot: Record, targets: np.ndarray, response: float) -> None:
    for joint in range(JOINT_COUNT):
        gap = 0.0 if robot.limp else targets[joint] + robot.trims[joint] - robot.angles[joint]
        most = robot.top_speed * min(1.0, robot.torques[joint] / _SWINGING_TORQUE)
        wanted = clamp(response * gap, -most, most)
        if robot.yielding[joint]:  # it is at its full torque already, so a wider gap does not speed it up
            behind = robot.speeds[joint] - wanted
            robot.yielding[joint] = behind if behind * robot.yielding[joint] > 0 else 0.0
        robot.speeds[joint] = wanted + robot.yielding[joint]


@kernel
def _find_contacts(robot: Record, legs: np.ndarray, axes: Axes, masses: Masses, contacts: np.ndarray) -> None:
    up = (axes[0][2], axes[1][2], axes[2][2])
    for leg in range(_LEGS):
        upper = vector(legs[leg].upper)
        shin = plus(scaled(vector(legs[leg].lower), c.LOWER_LENGTH), up, -c.PAW_RADIUS)  # to where the paw rolls
        hip_speed, knee_speed = robot.speeds[2 * leg], robot.speeds[2 * leg + 1]
        motion = plus(about_y(upper, c.UPPER_LENGTH * hip_speed), about_y(shin, hip_speed + knee_speed))
        touch(contacts[leg], robot, axes, masses, plus(knee_place(leg, upper), shin), motion, robot.friction)
        touch(contacts[_LEGS + leg], robot, axes, masses, _CORNERS[leg], ZERO, _BATTERY_FRICTION)


@kernel
def _yield(robot: Record, joint: int, turning_impulse: float) -> None:
    """A servo slips like a clutch, under a load beyond its torque."""
    held = (c.LIMP_TORQUE if robot.limp else robot.torques[joint]) * PASS / _YIELDING_INERTIA
    speed = robot.yielding[joint] + turning_impulse / _YIELDING_INERTIA
    speed = speed - clamp(speed, -held, held) if turning_impulse else 0.0  # a leg in the air is light
    robot.speeds[joint] += speed - robot.yielding[joint]
    robot.yielding[joint] = speed


@kernel
def _turn_joints(robot: Record, legs: np.ndarray, axes: Axes, contacts: np.ndarray) -> None:
    for joint in range(JOINT_COUNT):
        robot.angles[joint] = clamp(robot.angles[joint] + PASS * robot.speeds[joint], -math.pi / 2, math.pi / 2)
    for leg in range(_LEGS):
        impulse, place = to_body(axes, vector(robot.impulses[leg])), vector(contacts[leg].place)
        _yield(robot, 2 * leg, cross(minus(place, HIPS[leg]), impulse)[1])
        _yield(robot, 2 * leg + 1, cross(minus(place, knee_place(leg, vector(legs[leg].upper))), impulse)[1])


@kernel
def _move_all(robots: np.ndarray, all_targets: np.ndarray, legs: np.ndarray, contacts: np.ndarray) -> None:
    """Semi-implicit Euler, a pass of the firmware at a time. `velocity` and `momentum` are in the world frame."""
    for index in range(len(robots)):
        robot, targets = robots[index], all_targets[index]
        aim_legs(robot, legs)
        axes, masses, rates = axes_of(quaternion(robot.attitude)), masses_of(robot, legs), vector(robot.rates)
        velocity = plus(vector(robot.velocity), to_world(axes, plus(cross(rates, masses.centre), masses.drift)))
        momentum = to_world(axes, plus(to_world(masses.inertia, rates), masses.swing))
        response = -math.expm1(-PASS / robot.lag) / PASS
        for this_pass in range(PASSES):
            ramp(robot, this_pass, targets)
            _drive(robot, targets, response)
            masses = masses_of(robot, legs)
            _find_contacts(robot, legs, axes, masses, contacts)
            velocity = plus(velocity, vertical(robot), -c.GRAVITY * PASS)
            rates = to_world(masses.mobility, minus(to_body(axes, momentum), masses.swing))
            velocity, rates = solve(
                contacts, robot.impulses, masses.total, anisotropy_along_axes(robot, axes), velocity, rates
            )
            momentum = to_world(axes, plus(to_world(masses.inertia, rates), masses.swing))

            of_torso = minus(velocity, to_world(axes, plus(cross(rates, masses.centre), masses.drift)))
            store(robot.velocity, 0, of_torso)
            store(robot.rates, 0, rates)
            store(robot.position, 0, plus(vector(robot.position), of_torso, PASS))
            store(robot.attitude, 0, turned(quaternion(robot.attitude), scaled(rates, PASS)))
            sense(robot, PASS)
            _turn_joints(robot, legs, axes, contacts)
            if this_pass + 1 < PASSES:
                aim_legs(robot, legs)
                axes = axes_of(quaternion(robot.attitude))
