"""The Bittle, in SI units, with x forward and z up.

Dimensions and masses are those of the model in opencat-gym (ger01d, MIT licence), which has no head and weighs 269 g.
At zero, an upper leg points straight down and its lower leg forward. Every joint turns about +y, as in the firmware.
"""

import math
from pathlib import Path
from typing import NamedTuple

URDF = Path(__file__).with_name("bittle.urdf")
GRAVITY = 9.81

TORSO_SIZE, TORSO_MASS = (0.105, 0.08, 0.02), 0.111
BATTERY_SIZE, BATTERY_MASS = (0.09, 0.04, 0.015), 0.068
BATTERY_DROP = 0.015  # from the torso's centre to the battery's
BATTERY_PLACE = (0.0, 0.0, -BATTERY_DROP)

HIP_X, HIP_Y = 0.055, 0.05  # from the torso's centre
KNEE_INSET = 0.015  # towards the middle of the body
UPPER_LENGTH, UPPER_MASS = 0.045, 0.005
LOWER_LENGTH, LOWER_MASS = 0.05, 0.017
LEG_RADIUS = 0.003

PAW_RADIUS, PAW_WIDTH, PAW_MASS = 0.006, 0.005, 0.0005  # a disc with its axis along y
PAW_FRICTION, PAW_SPINNING_FRICTION = 1.0, 0.3
PAW_STIFFNESS, PAW_DAMPING = 2000.0, 20.0

SERVO_TORQUE = 0.2
SERVO_SPEED = 10 * math.pi  # the model's cap; real servos are slower
JOINT_RANGE, BACK_HIP_RANGE = (-1.57, 1.57), (-1.57, 2.0)


class Leg(NamedTuple):
    name: str
    x: int  # 1 in front, -1 behind
    y: int  # 1 on the left, -1 on the right


# In the firmware's order.
LEGS = (Leg("left_front", 1, 1), Leg("right_front", 1, -1), Leg("right_back", -1, -1), Leg("left_back", -1, 1))
JOINTS = tuple(f"{leg.name}_{joint}" for leg in LEGS for joint in ("hip", "knee"))


def _pose(front: tuple[int, int], back: tuple[int, int]) -> tuple[float, ...]:
    """From degrees of hip and knee."""
    return tuple(map(math.radians, 2 * front + 2 * back))


STAND = _pose((42, 12), (52, 15))  # level, with the centre of mass amid the paws
REST = _pose((75, -55), (75, -55))  # the firmware's own
# In any pose between these, no paw meets the torso or another leg.
LOWEST, HIGHEST = _pose((0, -55), (28, -55)), _pose((75, 40), (80, 45))
FALLEN_TILT = math.radians(45)

# What opencat-gym's model lacks. The head was weighed on a Bittle X; the places are estimates.
HEAD_MASS, HEAD_PLACE, HEAD_SIZE = 0.0187, (0.075, 0.0, 0.015), (0.04, 0.03, 0.03)
UPPER_CENTRE, LOWER_CENTRE = UPPER_LENGTH / 2, 0.012  # of mass, from the joint. The knee's servo is in the lower leg.

# The ranges that each servo is drawn from. The data sheet gives 0.29 N m and 15 rad/s, and measured ones have far less.
SERVO_TORQUES, SERVO_SPEEDS = (0.15, 0.29), (3.0, 12.0)
# PyBullet's solver weighs slip along each world axis by the mass that an impulse meets, and a leg swings only fore and
# aft. Facing along an axis, a paw would thus resist sideways slip this many times more than Coulomb's law says.
BULLET_ANISOTROPY = 12.0
LIMP_TORQUE = 0.01  # the gears' friction

ACCELERATION_NOISE, RATE_NOISE = 0.1, math.radians(0.1)  # of one sample
IMU_NOISE = math.radians(0.5)  # the least standard deviation that a model may expect of a record's roll or pitch
