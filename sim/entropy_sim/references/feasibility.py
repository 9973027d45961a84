"""Which references the quadrotor can fly."""

import numpy as np

from entropy_sim.errors import InputError
from entropy_sim.quadrotor import constants as robot
from entropy_sim.references.reference import ACCELERATION, JERK, POSITION, SNAP, VELOCITY, YAW_RATE, Reference

# The heaviest robot at full thrust manages 13.7 m/s^2. The rest is left for steering.
MAX_THRUST = 12.5
MIN_THRUST = 6.0
MAX_TILT = 30.0
MAX_SPEED = 3.0
# Jerk sets the body rates and snap the torques, which the motors' lag limits.
MAX_JERK = 20.0
MAX_SNAP = 150.0
MAX_YAW_RATE = 1.5
MIN_HEIGHT = 0.1
EDGE_MARGIN = 0.5
REST_SPEED = 0.1

# What is needed, its unit, and the lowest and highest value allowed, row by row.
Demand = tuple[str, str, np.ndarray, float, float]


def _vector(setpoints: np.ndarray, column: int) -> np.ndarray:
    return setpoints[..., column : column + 3]


def _size(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("...i,...i", vectors, vectors))


def _motion_demands(setpoints: np.ndarray) -> list[Demand]:
    velocity = _vector(setpoints, VELOCITY)
    lift = _vector(setpoints, ACCELERATION) + velocity * np.divide(robot.DRAG, robot.MASS) + (0, 0, robot.GRAVITY)
    return [
        ("a speed", "m/s", _size(velocity), 0, MAX_SPEED),
        ("a thrust", "m/s^2", _size(lift), MIN_THRUST, MAX_THRUST),
        ("a tilt", "degrees", np.degrees(np.arctan2(_size(lift[..., :2]), lift[..., 2])), 0, MAX_TILT),
        ("a jerk", "m/s^3", _size(_vector(setpoints, JERK)), 0, MAX_JERK),
        ("a snap", "m/s^4", _size(_vector(setpoints, SNAP)), 0, MAX_SNAP),
        ("a yaw rate", "rad/s", np.abs(setpoints[..., YAW_RATE]), 0, MAX_YAW_RATE),
    ]


def within_motion_limits(setpoints: np.ndarray) -> np.ndarray:
    """For each setpoint, whether the motors can follow it, wherever it is."""
    return np.all([(low <= values) & (values <= high) for *_, values, low, high in _motion_demands(setpoints)], axis=0)


def require_feasible(reference: Reference) -> Reference:
    """Return the reference, or refuse it with what it needs, when, and the limit."""
    setpoints = reference.setpoints
    if not np.isfinite(setpoints).all():
        raise InputError(f"{reference.name}: not feasible: it holds a value that is not a finite number")
    position = _vector(setpoints, POSITION)
    reach = np.abs(position[:, :2]).max(axis=1)
    for what, unit, values, low, high in [
        ("a height", "m", position[:, 2], MIN_HEIGHT, robot.VOLUME_HEIGHT - EDGE_MARGIN),
        ("a distance along x or y", "m", reach, 0, robot.VOLUME_HALF_WIDTH - EDGE_MARGIN),
        *_motion_demands(setpoints),
    ]:
        excess = np.maximum(values - high, low - values)
        worst = int(excess.argmax())
        if excess[worst] > 1e-9:
            limit = f"the most is {high:g}" if values[worst] > high else f"the least is {low:g}"
            raise InputError(
                f"{reference.name}: not feasible: it needs {what} of {values[worst]:.3g} {unit}"
                f" at {worst * robot.PERIOD:.2f} s, and {limit}"
            )
    final_speed = _size(_vector(setpoints[-1], VELOCITY))
    if reference.loop_from is None and final_speed > REST_SPEED:
        raise InputError(f"{reference.name}: not feasible: it ends at {final_speed:.2g} m/s, and must end at rest")
    return reference
