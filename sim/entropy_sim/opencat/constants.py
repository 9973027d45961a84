"""The Bittle, in SI units, with x forward and z up.

Dimensions and masses are those of the model in opencat-gym (ger01d, MIT licence), which has no head and weighs 269 g.
At zero, an upper leg points straight down and its lower leg forward. Every joint turns about +y, as in the firmware.
"""

import math
from typing import NamedTuple

GRAVITY = 9.81

TORSO_SIZE, TORSO_MASS = (0.105, 0.08, 0.02), 0.111
BATTERY_SIZE, BATTERY_MASS = (0.09, 0.04, 0.015), 0.068
BATTERY_DROP = 0.015  # from the torso's centre to the battery's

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
