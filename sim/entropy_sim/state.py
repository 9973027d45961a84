"""The layouts of a robot's sensed state, as one row of numbers. Kernels compile the column numbers in."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from transforms3d.euler import quat2euler

# With odometry.
POSITION = 0
ATTITUDE = 3  # w, x, y, z
VELOCITY = 7  # body frame, as in nav_msgs/Odometry
RATES = 10  # body frame
STATE_SIZE = 13

# With an IMU and joints.
IMU_ATTITUDE = 0  # w, x, y, z, of the last IMU record
IMU_AGE = 4  # seconds since that record
JOINT_TARGETS = 5  # the angles last sent to the servos, rad, or else the measured positions

_LARGEST_ANGLE = math.radians(200)
_LARGEST = 1e6  # beyond any journey, and small enough that no controller overflows


class StateLayout(NamedTuple):
    """Which columns a state has. A part that the robot does not sense is an empty slice."""

    names: tuple[str, ...]
    topic: str  # that carries a state every period
    validate: Callable[[Sequence[float]], str | None]  # says why a state cannot be used, if it cannot
    attitude: slice
    position: slice = slice(0)
    velocity: slice = slice(0)
    joints: tuple[str, ...] = ()
    joint_velocities: slice = slice(0)  # only where the joints are measured
    rates: slice = slice(0)  # of the IMU of such a robot

    @property
    def has_imu(self) -> bool:
        """Whether part of the state comes on `imu`."""
        return bool(self.joints) and (bool(self.rates.stop) or not self.joint_velocities.stop)


def validate(sensed: Sequence[float], attitude: int = ATTITUDE) -> str | None:
    """Why a state cannot be used, if it cannot. By default it is one with odometry."""
    if not math.hypot(*sensed) < _LARGEST:
        return "the state holds a value that is not finite, or is far out of range"
    if not 0.9 < math.hypot(*sensed[attitude : attitude + 4]) < 1.1:
        return "the state's orientation is not a unit quaternion"
    return None


def _validate_imu_and_joints(sensed: Sequence[float]) -> str | None:
    if not all(map(math.isfinite, sensed)):
        return "the state holds a value that is not finite"
    if not 0.9 < math.hypot(*sensed[IMU_ATTITUDE:IMU_AGE]) < 1.1:
        return "the state's orientation is not a unit quaternion"
    if sensed[IMU_AGE] < 0:
        return "the state's IMU record is from the future"
    if max(map(abs, sensed[JOINT_TARGETS:])) > _LARGEST_ANGLE:
        return "a joint's angle is beyond the firmware's range; angles are in radians"
    return None


_QUATERNION = ("qw", "qx", "qy", "qz")
ODOMETRY = StateLayout(
    ("x", "y", "z", *_QUATERNION, "vx", "vy", "vz", "roll_rate", "pitch_rate", "yaw_rate"),
    "odom",
    validate,
    attitude=slice(ATTITUDE, VELOCITY),
    position=slice(POSITION, ATTITUDE),
    velocity=slice(VELOCITY, RATES),
)


def imu_and_joints(joints: tuple[str, ...]) -> StateLayout:
    """For a legged robot that knows no position."""
    names, attitude = (*_QUATERNION, "imu_age", *joints), slice(IMU_ATTITUDE, IMU_AGE)
    return StateLayout(names, "joint_states", _validate_imu_and_joints, attitude, joints=joints)


def _validate_measured_joints(sensed: Sequence[float]) -> str | None:
    return validate(sensed, IMU_ATTITUDE)


def measured_joints(joints: tuple[str, ...], imu: bool) -> StateLayout:
    """For a robot that measures its joints' positions and velocities. Without an IMU, its attitude is always level."""
    first, end = JOINT_TARGETS + len(joints), JOINT_TARGETS + 2 * len(joints)
    layout, rates = imu_and_joints(joints), ODOMETRY.names[RATES:] * imu
    return layout._replace(
        names=(*layout.names, *(f"{joint}_velocity" for joint in joints), *rates),
        validate=_validate_measured_joints,
        joint_velocities=slice(first, end),
        rates=slice(end, end + 3) if imu else slice(0),
    )


def yaw(sensed: np.ndarray) -> float:
    return quat2euler(sensed[ATTITUDE : ATTITUDE + 4])[2]
