"""One Bittle's record: its own build, drawn within the tolerances, its faults and its IMU."""

import math
from typing import Any

import numpy as np

from entropy_sim.kernels import kernel
from entropy_sim.opencat import constants as c
from entropy_sim.opencat import imu
from entropy_sim.opencat.description import box_inertia
from entropy_sim.opencat.state import PERIOD
from entropy_sim.randomness import uniform
from entropy_sim.vectors import Quaternion, Vector, axes_of, clamp, scaled, store
from entropy_sim.worlds.world import BODY, bookkeeping

FAULTS = ("servo", "friction", "payload", "latency", "noise", "push")
_SERVO, _FRICTION, _PAYLOAD, _LATENCY, _NOISE, _PUSH = range(len(FAULTS))

JOINT_COUNT = len(c.JOINTS)
CONTACTS = 8  # of the stiff world: the paws, then the battery's corners
ROBOT = np.dtype(
    [
        *BODY,  # of the torso alone
        ("head_mass", float),
        ("friction", float),
        ("angles", float, JOINT_COUNT),
        ("speeds", float, JOINT_COUNT),
        ("torques", float, JOINT_COUNT),  # the most that each servo has
        ("trims", float, JOINT_COUNT),
        ("top_speed", float),
        ("lag", float),
        ("link_delay", float),
        ("limp", bool),
        ("edited", bool),  # by a reset or a fault, since PyBullet was last told
        ("imu_bias", float, 3),
        ("yaw_drift", float),  # the gyro's offset about z
        ("imu_wait", np.int64),  # periods until the next record
        ("yielding", float, JOINT_COUNT),  # of the stiff world: how fast each joint gives way to its load
        ("impulses", float, (CONTACTS, 3)),
        ("grain", float),  # from 1 to BULLET_GRAIN
        *bookkeeping(JOINT_COUNT),
        *imu.FIELDS,  # last, since older checkpoints end before them
    ],
    align=True,
)

LIMBS_MASS = c.BATTERY_MASS + len(c.LEGS) * (c.UPPER_MASS + c.LOWER_MASS + c.PAW_MASS)
TORSO_INERTIA_PER_KG = box_inertia(1.0, c.TORSO_SIZE)
LEAST_TORSO_MASS = 0.01
_START_HEIGHT = 0.035  # where the paws just touch, in REST


@kernel
def _weigh(robot: Any, torso_mass: float) -> None:
    robot.mass = max(torso_mass, LEAST_TORSO_MASS)
    store(robot.inertia, 0, scaled(TORSO_INERTIA_PER_KG, robot.mass))


@kernel
def renew(robot: Any) -> None:
    """Draw a sound robot, limp and in REST at the origin."""
    _weigh(robot, uniform(robot, *c.TORSO_MASSES))
    robot.head_mass, robot.friction = uniform(robot, *c.HEAD_MASSES), uniform(robot, *c.FRICTIONS)
    robot.grain = clamp(uniform(robot, -0.5, 1.5) * c.BULLET_GRAIN, 1.0, c.BULLET_GRAIN)
    robot.top_speed, robot.lag = uniform(robot, *c.SERVO_SPEEDS), uniform(robot, *c.SERVO_LAGS)
    robot.link_delay = uniform(robot, *c.LINK_DELAYS)
    robot.delay = 1 + robot.link_delay / PERIOD
    for joint in range(JOINT_COUNT):
        robot.torques[joint] = uniform(robot, *c.SERVO_TORQUES)
        robot.trims[joint] = uniform(robot, -c.LARGEST_TRIM, c.LARGEST_TRIM)
        robot.angles[joint] = c.REST[joint]
        robot.speeds[joint] = robot.yielding[joint] = 0.0
    for axis in range(3):
        robot.imu_bias[axis] = uniform(robot, -c.LARGEST_IMU_BIAS, c.LARGEST_IMU_BIAS)
        robot.velocity[axis] = robot.rates[axis] = 0.0
        for contact in range(CONTACTS):
            robot.impulses[contact, axis] = 0.0
    robot.yaw_drift = uniform(robot, -c.LARGEST_YAW_DRIFT, c.LARGEST_YAW_DRIFT)
    store(robot.position, 0, (0.0, 0.0, _START_HEIGHT))
    store(robot.attitude, 0, (1.0, 0.0, 0.0, 0.0))
    robot.noise, robot.steps, robot.imu_wait = 1.0, 0, 0
    robot.limp = robot.edited = True
    robot.crashed = False


@kernel
def inject(robot: Any, kind: int, size: float) -> None:
    robot.edited = True
    if kind == _SERVO:
        robot.torques[0] *= size
    elif kind == _FRICTION:
        robot.friction *= size
    elif kind == _PAYLOAD:
        _weigh(robot, robot.mass + size * (robot.mass + robot.head_mass + LIMBS_MASS))
    elif kind == _LATENCY:
        robot.delay = 1 + (robot.link_delay + size) / PERIOD
    elif kind == _NOISE:
        robot.noise = size
    elif kind == _PUSH:
        robot.velocity[1] += size


@kernel
def tilt(attitude: Quaternion) -> float:
    return math.acos(clamp(axes_of(attitude)[2][2], -1.0, 1.0))


@kernel
def euler_angles(attitude: Quaternion) -> Vector:
    """Roll, pitch and yaw."""
    x, y, z = axes_of(attitude)
    return math.atan2(y[2], z[2]), -math.asin(clamp(x[2], -1.0, 1.0)), math.atan2(x[1], x[0])
