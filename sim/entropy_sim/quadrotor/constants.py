"""A Crazyflie 2 in SI units. Kernels compile these in, except those in the parameter table.

Body values are the `cf2x_L250` set of utiasDSL/drone-models (77f04ab, params.toml).
Frames follow REP 103: x forward, y left, z up.
"""

import math
from pathlib import Path

URDF = Path(__file__).with_name("crazyflie.urdf")

GRAVITY = 9.81
MASS = 0.0319
INERTIA = (1.68e-5, 1.68e-5, 2.98e-5)
DRAG = (0.01472, 0.01472, 0.01278)  # N per m/s of airspeed, along the body axes
REST_HEIGHT = 0.0125  # of the centre of mass, standing on the floor

ROTORS = ("rotor_front_right", "rotor_back_right", "rotor_back_left", "rotor_front_left")
ARM = 0.046  # from the centre to a rotor
ROTOR_OFFSET = 0.03253  # from the centre, along both x and y
# The sign of the torque that each rotor's thrust gives about each body axis.
ROLL_SIGNS = (-1.0, -1.0, 1.0, 1.0)
PITCH_SIGNS = (-1.0, 1.0, 1.0, -1.0)
YAW_SIGNS = (-1.0, 1.0, -1.0, 1.0)
TORQUE_PER_THRUST = 0.00735
MOTOR_LAG = 1 / 6.887  # first-order time constant of rotor speed
MIN_THRUST, MAX_THRUST = 0.0128, 0.12  # of one running rotor

# thrust = THRUST_QUADRATIC * speed^2 + THRUST_LINEAR * speed, with the source's rpm turned into rad/s
_RPM = 60 / math.tau
THRUST_QUADRATIC = 2.4583e-10 * _RPM**2
THRUST_LINEAR = -5.3822e-7 * _RPM

PERIOD = 0.01
SUBSTEPS = 2
# Seconds there and back over the radio, on top of the period that every command takes.
LONGEST_RADIO_DELAY = 0.04

# Standard deviations of the state estimate, on each axis.
POSITION_NOISE = 0.002
VELOCITY_NOISE = 0.02
ATTITUDE_NOISE = math.radians(0.5)
RATE_NOISE = 0.02
SIGMAS = POSITION_NOISE, ATTITUDE_NOISE, VELOCITY_NOISE, RATE_NOISE

HOVER_POINT = (0.0, 0.0, 1.0)
VOLUME_HALF_WIDTH, VOLUME_HEIGHT = 10.0, 5.0
# Meeting the floor faster or more tilted than this is a crash, not a landing.
CRASH_SPEED = 1.5
CRASH_TILT = math.radians(45)
