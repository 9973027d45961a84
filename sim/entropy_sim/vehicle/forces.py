"""The force model: a single-track car with load transfer and tyres that saturate. Both worlds apply it."""

import math

import numpy as np

from entropy_sim.kernels import Record, kernel
from entropy_sim.vectors import clamp
from entropy_sim.vehicle import constants as c
from entropy_sim.worlds.world import BODY, bookkeeping

SUBSTEP = c.PERIOD / c.SUBSTEPS
_CREEP = 0.6  # m/s. Slip is taken against this speed at least, or its stiffness would outrun the substep.
_MOST_TRACTION = 0.9  # of the grip, which leaves some to steer with

ROBOT = np.dtype(
    [
        *BODY,
        ("steering", float),  # the servo's angle
        ("targets", float, 2),  # the angle and speed being commanded now, after the delay
        ("steering_lag", float),
        ("speed_lag", float),
        ("speed_gain", float),  # the speed that it settles at, over its command
        ("braking", float),  # the speed loop's gain when it slows the car, over that when it speeds it up
        ("friction", float),
        ("stiffness", float, 2),  # front, rear
        ("trim", float),
        ("linkage", float),  # the share of the servo's angle that the wheels reach
        *bookkeeping(len(c.ACTUATORS)),
    ],
    align=True,
)


@kernel
def heading(attitude: np.ndarray, start: int = 0) -> tuple[float, float]:
    """The cosine and sine of a quaternion's yaw."""
    w, x, y, z = attitude[start], attitude[start + 1], attitude[start + 2], attitude[start + 3]
    cosine, sine = w * w + x * x - y * y - z * z, 2 * (w * z + x * y)
    unit = 1 / math.sqrt(cosine * cosine + sine * sine + 1e-18)
    return cosine * unit, sine * unit


@kernel
def rotated(x: float, y: float, cosine: float, sine: float) -> tuple[float, float]:
    return cosine * x - sine * y, sine * x + cosine * y


@kernel
def servo_step(gap: float, response: float, duration: float) -> float:
    return clamp(response * gap, -c.MAX_STEERING_RATE * duration, c.MAX_STEERING_RATE * duration)


@kernel
def _side_force(rolling: float, sliding: float, stiffness: float, traction: float) -> float:
    """An axle's side force, as a share of its grip. It saturates at what `traction` leaves of the friction circle."""
    left = math.sqrt(1 - traction * traction)
    return -left * math.tanh(stiffness * sliding / (max(abs(rolling), _CREEP) * left))


@kernel
def steer_and_push(car: Record, robot: Record) -> tuple[float, float, float]:
    """Move the servo by a substep, and give the force along world x and y, and the torque about z."""
    robot.steering += servo_step(
        robot.targets[0] - robot.steering, 1 - math.exp(-SUBSTEP / robot.steering_lag), SUBSTEP
    )
    angle = robot.linkage * robot.steering + robot.trim
    wheel_cosine, wheel_sine = math.cos(angle), math.sin(angle)
    cosine, sine = heading(robot.attitude)
    forward, left = rotated(robot.velocity[0], robot.velocity[1], cosine, -sine)

    # The speed loop was set up for the nominal mass. All wheels drive and brake, each by its share of the load.
    gap = robot.speed_gain * robot.targets[1] - forward
    gap *= robot.braking if gap * forward < 0 else 1.0
    drive = car.mass * clamp(gap / robot.speed_lag, -c.MAX_ACCELERATION, c.MAX_ACCELERATION)
    grip = robot.friction * robot.mass * c.GRAVITY
    traction = clamp(drive / grip, -_MOST_TRACTION, _MOST_TRACTION)
    front_grip = grip * (car.rear - traction * robot.friction * car.height) / car.wheelbase
    rear_grip = grip - front_grip

    rolling, sliding = rotated(forward, left + car.front * robot.rates[2], wheel_cosine, -wheel_sine)
    front_side = _side_force(rolling, sliding, robot.stiffness[0], traction)
    front_x, front_y = rotated(front_grip * traction, front_grip * front_side, wheel_cosine, wheel_sine)
    rear_y = rear_grip * _side_force(forward, left - car.rear * robot.rates[2], robot.stiffness[1], traction)
    x, y = rotated(front_x + rear_grip * traction, front_y + rear_y, cosine, sine)
    return x, y, car.front * front_y - car.rear * rear_y
