"""The world for faults: every link has its inertia, and a servo gives way to a load beyond its torque.

Servos and contacts are PyBullet's, at its time step. Paws, knees, battery, torso and head touch the floor.
"""

import math
from collections.abc import Sequence

import numpy as np

from entropy_sim.faults import Fault
from entropy_sim.kernels import Record, kernel
from entropy_sim.opencat import constants as c
from entropy_sim.opencat.batched_solver import LANES, POINTS, TORSO, empty_systems, row_of, solve
from entropy_sim.opencat.body import JOINT_COUNT
from entropy_sim.opencat.imu import sense, vertical
from entropy_sim.opencat.legs import HIPS, LEG, aim_legs, knee_place, underside
from entropy_sim.opencat.links import describe
from entropy_sim.opencat.masses import ZERO, about_y
from entropy_sim.opencat.world import PASS, PASSES, OpenCatWorld, ramp
from entropy_sim.rotations import Axes, axes_of, quaternion, to_body, to_world, turned
from entropy_sim.vectors import Vector, clamp, cross, dot, minus, plus, scaled, store, vector

_STEP = PASS / 2
_LEGS = len(c.LEGS)


_CORNERS = np.array(
    underside(c.BATTERY_SIZE, c.BATTERY_PLACE)
    + underside(c.TORSO_SIZE, (0, 0, 0))
    + underside(c.HEAD_SIZE, c.HEAD_PLACE)[:2]
)
_HIGHEST = np.array([(c.BACK_HIP_RANGE if "back_hip" in joint else c.JOINT_RANGE)[1] for joint in c.JOINTS])
# PyBullet's defaults: the friction of all but paws, the share of an overlap that a step undoes, and a contact's reach.
_SHELL_FRICTION, _SHELL_RECOVERY, _NEAR = 0.5, 0.08, 0.0002
# A paw's spring and damper, integrated implicitly, are a soft constraint.
_PAW_SOFTNESS = 1 / (_STEP * (_STEP * c.PAW_STIFFNESS + c.PAW_DAMPING))
_PAW_RECOVERY = _PAW_SOFTNESS * _STEP**2 * c.PAW_STIFFNESS
_UNBOUNDED = 1e3  # N s


class BatchedWorld(OpenCatWorld):
    def __init__(self, count: int, seed: int, faults: Sequence[Fault] = ()) -> None:
        super().__init__(count, seed, faults)
        self._systems, self._legs = empty_systems(count), np.zeros(_LEGS, LEG)

    def _move(self) -> None:
        for step in range(2 * PASSES):
            _assemble_all(self.robots, step, self._targets, self._legs, self._systems)
            solve(self._systems)
            _advance_all(self.robots, self._systems)


@kernel
def _drive(system: Record, lane: int, robot: Record, targets: np.ndarray) -> None:
    """Add the servos' constraints. Each follows with its lag, top speed and torque. A limp one only has friction."""
    response = 0.0 if robot.limp else -math.expm1(-_STEP / robot.lag) / _STEP
    for joint in range(JOINT_COUNT):
        angle, most = robot.angles[joint], _STEP * (c.LIMP_TORQUE if robot.limp else robot.torques[joint])
        speed = clamp(response * (targets[joint] + robot.trims[joint] - angle), -robot.top_speed, robot.top_speed)
        low, high, beyond = -most, most, angle - clamp(angle, c.JOINT_RANGE[0], _HIGHEST[joint])
        if beyond:  # its end stop pushes too
            speed = -_SHELL_RECOVERY * beyond / _STEP
            low, high = (-_UNBOUNDED, -most) if beyond > 0 else (most, _UNBOUNDED)
        system.weights[joint, joint % 2, lane], system.goal[joint, lane] = 1.0, speed - robot.speeds[joint]
        system.low[joint, lane], system.high[joint, lane], system.used[joint] = low, high, True


@kernel
def _point(point: int, legs: np.ndarray, up: Vector) -> tuple[Vector, Vector, Vector]:
    """Return a contact point's place, and its Jacobians for the hip and for the knee."""
    if point >= 2 * _LEGS:
        return vector(_CORNERS[point - 2 * _LEGS]), ZERO, ZERO
    leg = point % _LEGS
    upper = vector(legs[leg].upper)
    if point >= _LEGS:
        thigh = plus(scaled(upper, c.UPPER_LENGTH), up, -c.LEG_RADIUS)
        return plus(HIPS[leg], thigh), about_y(thigh, 1.0), ZERO
    shin = plus(scaled(vector(legs[leg].lower), c.LOWER_LENGTH), up, -c.PAW_RADIUS)  # to where the paw rolls
    place = plus(knee_place(leg, upper), shin)
    return place, about_y(minus(place, HIPS[leg]), 1.0), about_y(shin, 1.0)


@kernel
def _add_contacts(system: Record, lane: int, robot: Record, legs: np.ndarray, axes: Axes, up: Vector) -> None:
    system.anisotropy[lane] = (robot.anisotropy - 1) / (c.BULLET_ANISOTROPY - 1)
    for point in range(POINTS):
        place, by_hip, by_knee = _point(point, legs, up)
        height = robot.position[2] + dot(up, place)
        if not height < _NEAR:
            continue
        hip, is_paw = 2 * (point % _LEGS), point < _LEGS
        motion = plus(scaled(by_hip, robot.speeds[hip]), by_knee, robot.speeds[hip + 1])
        motion = plus(motion, cross(vector(robot.rates), place))
        for axis in range(3):
            row, along = row_of(point, axis), (axes[0][axis], axes[1][axis], axes[2][axis])
            weights = (dot(by_hip, along), dot(by_knee, along)) + along + cross(place, along)  # noqa: RUF005
            store(system.weights[row, :, lane], 0, weights)
            system.used[row], system.goal[row, lane] = True, -robot.velocity[axis] - dot(motion, along)
        row, recovery = row_of(point, 2), 1.0 if height > 0 else _PAW_RECOVERY if is_paw else _SHELL_RECOVERY
        system.goal[row, lane] -= recovery * height / _STEP
        system.softness[row, lane], system.high[row, lane] = _PAW_SOFTNESS * is_paw, _UNBOUNDED
        system.high[row_of(point, 0), lane] = robot.friction if is_paw else _SHELL_FRICTION


@kernel
def _assemble(system: Record, lane: int, robot: Record, targets: np.ndarray, legs: np.ndarray) -> None:
    aim_legs(robot, legs)
    axes = axes_of(quaternion(robot.attitude))
    up = (axes[0][2], axes[1][2], axes[2][2])
    describe(system, lane, robot, legs, scaled(to_body(axes, vertical(robot)), -c.GRAVITY), _STEP)
    _drive(system, lane, robot, targets)
    _add_contacts(system, lane, robot, legs, axes, up)


@kernel
def _advance(robot: Record, change: np.ndarray) -> None:
    """Semi-implicit Euler."""
    for joint in range(JOINT_COUNT):
        robot.speeds[joint] += change[joint]
        robot.angles[joint] += _STEP * robot.speeds[joint]
    attitude = quaternion(robot.attitude)
    store(robot.velocity, 0, plus(vector(robot.velocity), to_world(axes_of(attitude), vector(change, TORSO))))
    store(robot.rates, 0, plus(vector(robot.rates), vector(change, TORSO + 3)))
    store(robot.position, 0, plus(vector(robot.position), vector(robot.velocity), _STEP))
    store(robot.attitude, 0, turned(attitude, scaled(vector(robot.rates), _STEP)))
    sense(robot, _STEP)


@kernel
def _assemble_all(robots: np.ndarray, step: int, targets: np.ndarray, legs: np.ndarray, systems: np.ndarray) -> None:
    for index in range(len(robots)):
        if step % 2 == 0:
            ramp(robots[index], step // 2, targets[index])
        _assemble(systems[index // LANES], index % LANES, robots[index], targets[index], legs)


@kernel
def _advance_all(robots: np.ndarray, systems: np.ndarray) -> None:
    for index in range(len(robots)):
        system, lane = systems[index // LANES], index % LANES
        _advance(robots[index], system.change[:, lane])
