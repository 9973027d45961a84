"""An F1TENTH car in SI units. Kernels compile these in, except those in the parameter table.

Body, tyre and limit values are the defaults of f1tenth/f1tenth_gym (4fdb9c7). The steering's lag is from
41 runs of a real car (Kochdumper and Bak, 2022), whose turning trails its command by 0.1 to 0.125 s. The speed loop's
lag and the noise are our own.
Frames follow REP 103: x forward, y left, z up. A state is that of the centre of mass.
"""

import math
from pathlib import Path

URDF = Path(__file__).with_name("car.urdf")

GRAVITY = 9.81
MASS = 3.74
INERTIA = (0.02, 0.04, 0.04712)  # only the last is the source's, and only it acts on a flat floor
FRONT, REAR = 0.15875, 0.17145  # from the centre of mass to each axle
WHEELBASE = FRONT + REAR
LENGTH, WIDTH = 0.58, 0.31  # of the body
REST_HEIGHT = 0.074  # of the centre of mass
FRICTION = 1.0489
FRONT_STIFFNESS, REAR_STIFFNESS = 4.718, 5.4562  # side force per radian of slip, as a share of the grip

ACTUATORS = ("steering", "speed")  # rad, positive to the left; m/s
MAX_STEERING, MAX_STEERING_RATE = 0.4189, 3.2
MAX_ACCELERATION = 9.51
MIN_SPEED, MAX_SPEED = -5.0, 20.0
# First-order time constants of the steering servo, and of the base's own speed loop.
STEERING_LAG, SPEED_LAG = 0.08, 0.15

PERIOD = 0.02
SUBSTEPS = 4

# Standard deviations of the state estimate, on each axis.
POSITION_NOISE = 0.01
VELOCITY_NOISE = 0.03
ATTITUDE_NOISE = math.radians(0.5)
RATE_NOISE = 0.02
SIGMAS = POSITION_NOISE, ATTITUDE_NOISE, VELOCITY_NOISE, RATE_NOISE

# Sliding sideways faster than this, and faster than it rolls, a car has spun out.
SPIN_SPEED = 2.0
