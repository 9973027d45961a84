"""The IMU of a BiBoard with an ICM-42670: the chip's samples, and the firmware's attitude filter.

The firmware (OpenCatEsp32, `petoi_icm42670p.cpp`) runs Madgwick's filter with a high gain, so the jolts of a gait pull
its estimate some degrees off. It reports roll and pitch as the mean of four samples, and takes slow turns for drift.
"""

import math

from entropy_sim.kernels import Record, kernel
from entropy_sim.opencat import constants as c
from entropy_sim.randomness import normal_vector
from entropy_sim.rotations import Quaternion, axes_of, product, quaternion, to_body, turned
from entropy_sim.vectors import Vector, clamp, cross, dot, minus, norm, plus, scaled, store, vector
from entropy_sim.worlds.world import Fields

SAMPLE_PERIOD = 0.006  # the firmware reads the chip once more than 5 ms have passed
_MEAN_OF = 4
_BETA, _ZETA = math.sqrt(0.75) * math.radians(40), math.sqrt(0.75) * math.radians(2)  # rad/s, rad/s^2
_YAW_DEAD_BAND = math.tan(math.radians(0.1))  # the tangent of a turn in one sample
_ACCELERATION_RANGE, _RATE_RANGE = 2 * c.GRAVITY, math.radians(250)

# Fields of a robot's record. Vectors are in the body frame, unless they say otherwise.
FIELDS: Fields = [
    ("estimate", float, 4),  # of the attitude
    ("gyro_bias", float, 3),  # as the filter estimates it
    ("ups", float, (_MEAN_OF, 3)),  # the estimated vertical at each of the last samples, newest first
    ("felt", float, 3),  # the accelerometer's last sample: +g along z at rest
    ("ignored_yaw", float),  # the sum of the turns inside the dead band
    ("last_velocity", float, 3),  # world frame
    ("sample_wait", float),  # s
]


@kernel
def vertical(robot: Record) -> Vector:
    """The direction against gravity, in the world frame."""
    x, y = robot.slope[0], robot.slope[1]
    return x, y, math.sqrt(1 - x * x - y * y)


@kernel
def _up(attitude: Quaternion) -> Vector:
    """The vertical in the body frame, for a unit quaternion."""
    w, x, y, z = attitude
    return 2 * (x * z - w * y), 2 * (y * z + w * x), 1 - 2 * (x * x + y * y)


@kernel
def _heading(attitude: Quaternion) -> tuple[float, float]:
    """The cosine and sine of the yaw, times a common factor."""
    w, x, y, z = attitude
    return w * w + x * x - y * y - z * z, 2 * (x * y + w * z)


@kernel
def _ignored_turn(before: Quaternion, after: Quaternion) -> float:
    """The change of yaw if it is inside the dead band, or else 0. It avoids atan2, which is slow."""
    (x0, y0), (x1, y1) = _heading(before), _heading(after)
    sine, cosine = x0 * y1 - y0 * x1, x0 * x1 + y0 * y1
    wraps = (x1 < 0) & (y0 * y1 < 0)  # the firmware sees a jump of a whole turn at 180°
    tangent = sine / cosine
    return tangent - tangent**3 / 3 if (abs(sine) < _YAW_DEAD_BAND * cosine) & (not wraps) else 0.0


@kernel
def settle(robot: Record) -> None:
    """Set the filter to have converged on the robot's present attitude. Call it after placing a robot."""
    x, y, z = vertical(robot)
    unit = 1 / math.sqrt(2 + 2 * z)
    store(robot.estimate, 0, product(((1 + z) * unit, y * unit, -x * unit, 0.0), quaternion(robot.attitude)))
    store(robot.last_velocity, 0, vector(robot.velocity))
    store(robot.gyro_bias, 0, (0.0, 0.0, 0.0))
    up = to_body(axes_of(quaternion(robot.attitude)), (x, y, z))
    robot.ignored_yaw = robot.sample_wait = 0.0
    for age in range(_MEAN_OF):
        store(robot.ups[age], 0, up)
    store(robot.felt, 0, scaled(up, c.GRAVITY))


@kernel
def filter_sample(robot: Record, felt: Vector, rates: Vector) -> None:
    """Madgwick's update (2010), with the gradient taken in the body frame."""
    if norm(felt) == 0:
        return
    up, felt_up = vector(robot.ups[0]), scaled(felt, 1 / norm(felt))
    miss = minus(up, felt_up)
    # The gradient has a part that turns the quaternion, and one that stretches it. The step's length counts both.
    turning, stretching = cross(up, felt_up), dot(up, miss) - miss[2]
    length = max(math.sqrt(dot(turning, turning) + stretching * stretching), 1e-12)
    bias, before = vector(robot.gyro_bias), quaternion(robot.estimate)
    # The corrected rates, with the new bias, times `length`: the turn then waits for only one division.
    corrected = plus(scaled(minus(rates, bias), length), turning, -2 * (_BETA + _ZETA * SAMPLE_PERIOD))
    after = turned(before, scaled(corrected, SAMPLE_PERIOD / (length - _BETA * SAMPLE_PERIOD * stretching)))
    store(robot.gyro_bias, 0, plus(bias, turning, 2 * _ZETA * SAMPLE_PERIOD / length))
    store(robot.estimate, 0, after)

    robot.ignored_yaw += _ignored_turn(before, after)
    for age in range(_MEAN_OF - 1, 0, -1):
        store(robot.ups[age], 0, vector(robot.ups[age - 1]))
    store(robot.ups[0], 0, _up(after))
    store(robot.felt, 0, felt)


@kernel
def _measured(robot: Record, true: Vector, noise: float, most: float) -> Vector:
    x, y, z = plus(true, normal_vector(robot, robot.noise * noise))
    return clamp(x, -most, most), clamp(y, -most, most), clamp(z, -most, most)


@kernel
def sense(robot: Record, seconds: float) -> None:
    """Take the samples that fell due in a step of the physics. The chip is at the torso's centre."""
    change = minus(vector(robot.velocity), vector(robot.last_velocity))
    store(robot.last_velocity, 0, vector(robot.velocity))
    support = scaled(vertical(robot), c.GRAVITY)
    robot.sample_wait -= seconds
    while robot.sample_wait < -1e-9:
        robot.sample_wait += SAMPLE_PERIOD
        felt = to_body(axes_of(quaternion(robot.attitude)), plus(support, change, 1 / seconds))
        rates = plus(vector(robot.rates), (0.0, 0.0, robot.yaw_drift))
        felt = _measured(robot, felt, c.ACCELERATION_NOISE, _ACCELERATION_RANGE)
        filter_sample(robot, felt, _measured(robot, rates, c.RATE_NOISE, _RATE_RANGE))


@kernel
def read_imu(robot: Record) -> Vector:
    """Roll, pitch and yaw, with the offsets that the robot's calibration has left.

    The firmware's mean is of angles. That of verticals differs by about 0.001°, and does not wrap.
    """
    up = (0.0, 0.0, 0.0)
    for age in range(_MEAN_OF):
        up = plus(up, vector(robot.ups[age]))
    roll, pitch = math.atan2(up[1], up[2]), math.atan2(-up[0], math.hypot(up[1], up[2]))
    cosine, sine = _heading(quaternion(robot.estimate))
    return plus((roll, pitch, math.atan2(sine, cosine) - robot.ignored_yaw), vector(robot.imu_bias))
