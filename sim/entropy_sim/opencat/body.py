"""One Bittle's record: its state, and the physical parameters that are drawn for it."""

import math

import numpy as np

from entropy_sim.kernels import Record, kernel
from entropy_sim.opencat import constants as c
from entropy_sim.opencat import imu
from entropy_sim.opencat.description import box_inertia
from entropy_sim.opencat.state import PERIOD
from entropy_sim.rotations import Quaternion, about_z, axes_of, product, quaternion, to_world
from entropy_sim.vectors import Vector, clamp, scaled, store, vector
from entropy_sim.worlds.world import BODY, begin_episode, bookkeeping, draw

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
        ("anisotropy", float),  # of friction, from 1 to BULLET_ANISOTROPY
        ("slope", float, 2),  # the sine of the floor's rise along x and y. The world's z is normal to the floor.
        ("backlash", float),  # each joint's whole play
        ("engaged", float, JOINT_COUNT),  # the servos' targets, less what is lost in that play
        *imu.FIELDS,
        *bookkeeping(JOINT_COUNT),
    ],
    align=True,
)

LIMBS_MASS = c.BATTERY_MASS + len(c.LEGS) * (c.UPPER_MASS + c.LOWER_MASS + c.PAW_MASS)
TORSO_INERTIA_PER_KG = box_inertia(1.0, c.TORSO_SIZE)
LEAST_TORSO_MASS = 0.01
_START_HEIGHT = 0.035  # where the paws just touch, in REST


@kernel
def renew(ranges: Record, robot: Record) -> None:
    """Draw a robot's parameters, and place it limp and in REST at the origin."""
    robot.mass = max(draw(robot, ranges.torso_mass), LEAST_TORSO_MASS)
    store(robot.inertia, 0, scaled(TORSO_INERTIA_PER_KG, robot.mass))
    robot.head_mass, robot.friction = draw(robot, ranges.head_mass), draw(robot, ranges.friction)
    robot.anisotropy = clamp(draw(robot, ranges.friction_anisotropy) * c.BULLET_ANISOTROPY, 1.0, c.BULLET_ANISOTROPY)
    robot.top_speed, robot.lag = draw(robot, ranges.servo_speed), draw(robot, ranges.servo_lag)
    robot.link_delay = draw(robot, ranges.link_delay)
    robot.delay = 1 + robot.link_delay / PERIOD
    for joint in range(JOINT_COUNT):
        robot.torques[joint] = draw(robot, ranges.servo_torque)
        robot.trims[joint] = draw(robot, ranges.trim)
        robot.angles[joint] = c.REST[joint]
        robot.speeds[joint] = robot.yielding[joint] = 0.0
    for axis in range(3):
        robot.imu_bias[axis] = draw(robot, ranges.imu_bias)
        robot.velocity[axis] = robot.rates[axis] = 0.0
        for contact in range(CONTACTS):
            robot.impulses[contact, axis] = 0.0
    robot.yaw_drift = draw(robot, ranges.yaw_drift)
    robot.backlash = draw(robot, ranges.backlash)
    store(robot.slope, 0, (math.sin(draw(robot, ranges.slope)), math.sin(draw(robot, ranges.side_slope))))
    store(robot.position, 0, (0.0, 0.0, _START_HEIGHT))
    store(robot.attitude, 0, (1.0, 0.0, 0.0, 0.0))
    robot.imu_wait = 0
    robot.limp = robot.edited = True
    begin_episode(robot)


@kernel
def turn(robot: Record, yaw: float) -> None:
    """Turn a robot about z, with its attitude filter and its floor, so that it senses nothing."""
    rotation = about_z(yaw)
    axes = axes_of(rotation)
    store(robot.attitude, 0, product(rotation, quaternion(robot.attitude)))
    store(robot.estimate, 0, product(rotation, quaternion(robot.estimate)))
    store(robot.velocity, 0, to_world(axes, vector(robot.velocity)))
    store(robot.last_velocity, 0, to_world(axes, vector(robot.last_velocity)))
    store(robot.slope, 0, to_world(axes, (robot.slope[0], robot.slope[1], 0.0))[:2])


@kernel
def tilt(attitude: Quaternion) -> float:
    return math.acos(clamp(axes_of(attitude)[2][2], -1.0, 1.0))


@kernel
def euler_angles(attitude: Quaternion) -> Vector:
    """Roll, pitch and yaw."""
    x, y, z = axes_of(attitude)
    return math.atan2(y[2], z[2]), -math.asin(clamp(x[2], -1.0, 1.0)), math.atan2(x[1], x[0])
