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
# The time constant of rotor speed. Least squares on NanoBench's flights of a Crazyflie 2.1 (arXiv 2603.09908) gives
# 0.02 to 0.06 s, and mostly 0.04.
MOTOR_LAG, MOTOR_LAGS = 0.045, (0.03, 0.06)
MIN_THRUST, MAX_THRUST = 0.0128, 0.12  # of one running rotor

# thrust = THRUST_QUADRATIC * speed^2 + THRUST_LINEAR * speed, with the source's rpm turned into rad/s
_RPM = 60 / math.tau
THRUST_QUADRATIC = 2.4583e-10 * _RPM**2
THRUST_LINEAR = -5.3822e-7 * _RPM
SAG_TIME = 30.0  # s of hovering, after which the thrust has lost half of its sag
GUST_TIME = 1.0  # s: the correlation time of gusts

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
# For each metre of drift. In NanoBench's flights, 5 cm goes with 1.5 degrees of tilt and 0.13 m/s. The three errors
# are uncorrelated, and about a third as large vertically as along x or y.
_FLAT, _TILT = (3 / 19**0.5, 3 / 19**0.5, 1 / 19**0.5), math.radians(1.5) / 0.05 / 2**0.5
DRIFTS = _FLAT, (_TILT, _TILT, 0.0), (2.6 * _FLAT[0], 2.6 * _FLAT[1], 2.6 * _FLAT[2])

# The firmware's PID loops: kp, ki, kd and the integral's limit, on errors in degrees or degrees a second.
TILT_RATE_PID = (250.0, 500.0, 2.5, 33.3)
YAW_RATE_PID = (120.0, 16.7, 0.0, 166.7)
YAW_PID = (6.0, 1.0, 0.35, 360.0)
THRUST_PER_COUNT = MAX_THRUST / 65535  # of one rotor. Battery compensation makes it linear.
LEAST_COLLECTIVE, MOST_COLLECTIVE = 4 * 10001 * THRUST_PER_COUNT, 4 * 60000 * THRUST_PER_COUNT  # that cflib can send
MAX_RATES = (4.0, 4.0, 2.5)  # of roll, pitch and yaw, that a command may ask for

HOVER_POINT = (0.0, 0.0, 1.0)
VOLUME_HALF_WIDTH, VOLUME_HEIGHT = 10.0, 5.0
# Meeting the floor faster or more tilted than this is a crash, not a landing.
CRASH_SPEED = 1.5
CRASH_TILT = math.radians(45)


def speed_for_thrust(thrust: float) -> float:
    """The speed in rad/s at which one healthy rotor gives this thrust in N."""
    return (math.sqrt(THRUST_LINEAR**2 + 4 * THRUST_QUADRATIC * thrust) - THRUST_LINEAR) / (2 * THRUST_QUADRATIC)
