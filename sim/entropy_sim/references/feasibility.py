"""Which references a quadrotor can fly, and the narrower limits within which its own are planned."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from entropy_sim.errors import InputError
from entropy_sim.quadrotor import constants as robot
from entropy_sim.quadrotor.airframe import CRAZYFLIE, Airframe
from entropy_sim.references.reference import ACCELERATION, JERK, POSITION, SNAP, VELOCITY, YAW_RATE, Reference

MIN_HEIGHT = 0.1
EDGE_MARGIN = 0.5
REST_SPEED = 0.1

# The share of full thrust that a planned reference uses: 12.5 m/s^2 for a Crazyflie. A healthy robot may be 10%
# heavier, and the rest is left for steering.
_THRUST_SHARE = 12.5 * robot.MASS / (4 * robot.MAX_THRUST)
_IDLE_MARGIN = 1.25  # times the least thrust that can be commanded
_RATE_SHARE = 0.9  # of the rates that can be commanded
_TORQUE_SHARE = 0.5  # of the room that hovering leaves a rotor, up or down
_BRIEF_STEPS = 20  # Demands are judged as means over this long, since a briefer excess costs centimetres at most.
_TORQUE_FREQUENCY = 10.0  # rad/s, at which lagging motors must still give that torque
_UPRIGHT = 75.0  # degrees. No controller here flies inverted.
_CONFIGURED_BY = {"a roll or pitch rate": "max_rate", "a yaw rate": "max_yaw_rate"}

# What is needed, its unit, and the lowest and highest value allowed, row by row.
Demand = tuple[str, str, np.ndarray, float, float]


class MotionLimits(NamedTuple):
    """The most that a reference may ask for. Thrusts are over the mass, and include gravity and drag."""

    speed: float  # m/s
    min_thrust: float  # m/s^2
    max_thrust: float
    tilt: float  # degrees
    tilt_rate: float  # rad/s
    jerk: float  # m/s^3
    snap: float  # m/s^4
    yaw_rate: float  # rad/s


# Those of a Crazyflie's own references.
PLANNED = MotionLimits(3.0, 6.0, 12.5, 30.0, math.inf, 20.0, 150.0, 1.5)


def _sideways(thrust: float) -> float:
    """The acceleration that a thrust gives in level flight."""
    return math.sqrt(thrust**2 - robot.GRAVITY**2)


@lru_cache(16)
def flyable_limits(frame: Airframe) -> MotionLimits:
    """What a robot can follow with all the thrust, torque and rates that can be commanded."""
    full, hover = 4 * robot.MAX_THRUST / frame.mass, frame.mass * robot.GRAVITY / 4
    most, room = robot.MOST_COLLECTIVE / frame.mass, min(robot.MAX_THRUST - hover, hover - frame.min_thrust)
    # About a diagonal, only two rotors turn it.
    spin_up = 2 * math.sqrt(2) * room * frame.levers[0] / max(frame.inertia[:2])
    return MotionLimits(
        speed=math.sqrt(2 * _sideways(most) * robot.VOLUME_HALF_WIDTH),  # it can stop in the volume
        min_thrust=frame.min_collective / frame.mass,
        max_thrust=most,
        tilt=_UPRIGHT,
        tilt_rate=frame.max_rates[0],
        jerk=math.hypot((full - robot.GRAVITY) / frame.motor_lag, most * frame.max_rates[0]),  # by thrust and by tilt
        snap=robot.GRAVITY * spin_up / (1 + _TORQUE_FREQUENCY * frame.motor_lag),
        yaw_rate=frame.max_rates[2],
    )


@lru_cache(16)
def planning_limits(frame: Airframe) -> MotionLimits:
    """The limits of approaches, paths and training references, which leave room for feedback.

    They are a Crazyflie's, scaled by the robot's spare thrust.
    """
    most, full = flyable_limits(frame), 4 * robot.MAX_THRUST / frame.mass
    scale = _sideways(_THRUST_SHARE * full) / _sideways(PLANNED.max_thrust)
    return MotionLimits(
        speed=PLANNED.speed * scale**0.5,
        min_thrust=max(_IDLE_MARGIN * most.min_thrust, PLANNED.min_thrust / max(1.0, scale) ** 0.25),
        max_thrust=_THRUST_SHARE * full,
        tilt=math.degrees(math.atan(scale * math.tan(math.radians(PLANNED.tilt)))),
        tilt_rate=_RATE_SHARE * most.tilt_rate,
        jerk=min((full - robot.GRAVITY) / frame.motor_lag, PLANNED.jerk * scale),
        snap=min(_TORQUE_SHARE * most.snap, PLANNED.snap * scale),
        yaw_rate=PLANNED.yaw_rate,
    )


def _vector(setpoints: np.ndarray, column: int) -> np.ndarray:
    return setpoints[..., column : column + 3]


def _size(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("...i,...i", vectors, vectors))


def _motion_demands(setpoints: np.ndarray, frame: Airframe, limits: MotionLimits) -> list[Demand]:
    velocity, acceleration, jerk = (_vector(setpoints, column) for column in (VELOCITY, ACCELERATION, JERK))
    lift = acceleration + velocity * frame.drag_per_mass + (0, 0, robot.GRAVITY)
    thrust = _size(lift)
    turning = _size(np.cross(lift, jerk + acceleration * frame.drag_per_mass)) / np.maximum(thrust, 1e-9) ** 2
    return [
        ("a speed", "m/s", _size(velocity), 0, limits.speed),
        ("a thrust", "m/s^2", thrust, limits.min_thrust, limits.max_thrust),
        ("a tilt", "degrees", np.degrees(np.arctan2(_size(lift[..., :2]), lift[..., 2])), 0, limits.tilt),
        ("a jerk", "m/s^3", _size(jerk), 0, limits.jerk),
        ("a roll or pitch rate", "rad/s", turning, 0, limits.tilt_rate),
        ("a snap", "m/s^4", _size(_vector(setpoints, SNAP)), 0, limits.snap),
        ("a yaw rate", "rad/s", np.abs(setpoints[..., YAW_RATE]), 0, limits.yaw_rate),
    ]


def _lasting_demands(setpoints: np.ndarray, frame: Airframe) -> list[Demand]:
    """Against what the robot can fly, each as its mean about that row."""
    window = np.ones(min(_BRIEF_STEPS, len(setpoints)))
    ends = len(window) // 2, (len(window) - 1) // 2
    return [
        (what, unit, np.pad(np.convolve(values, window / len(window), "valid"), ends, "edge"), low, high)
        for what, unit, values, low, high in _motion_demands(setpoints, frame, flyable_limits(frame))
    ]


def _place_demands(setpoints: np.ndarray) -> list[Demand]:
    position = _vector(setpoints, POSITION)
    reach = np.abs(position[..., :2]).max(axis=-1)
    return [
        ("a height", "m", position[..., 2], MIN_HEIGHT, robot.VOLUME_HEIGHT - EDGE_MARGIN),
        ("a distance along x or y", "m", reach, 0, robot.VOLUME_HALF_WIDTH - EDGE_MARGIN),
    ]


def _met(demands: list[Demand]) -> np.ndarray:
    return np.all([(low <= values) & (values <= high) for *_, values, low, high in demands], axis=0)


def within_motion_limits(setpoints: np.ndarray, frame: Airframe = CRAZYFLIE) -> np.ndarray:
    """For each setpoint, whether it is within the robot's planning limits, wherever it is."""
    return _met(_motion_demands(setpoints, frame, planning_limits(frame)))


def is_flyable(setpoints: np.ndarray, frame: Airframe) -> bool:
    """Whether the robot can follow these setpoints, wherever they are."""
    return bool(_met(_motion_demands(setpoints, frame, flyable_limits(frame))).all())


def within_volume(setpoints: np.ndarray) -> np.ndarray:
    """For each setpoint, whether it lies where a reference may go."""
    return _met(_place_demands(setpoints))


def require_feasible(reference: Reference, frame: Airframe = CRAZYFLIE) -> Reference:
    """Return the reference, or refuse it with what it needs, when, and the limit."""
    setpoints = reference.setpoints
    if not np.isfinite(setpoints).all():
        raise InputError(f"{reference.name}: not feasible: it holds a value that is not a finite number")
    for what, unit, values, low, high in _place_demands(setpoints) + _lasting_demands(setpoints, frame):
        excess = np.maximum(values - high, low - values)
        worst = int(excess.argmax())
        if excess[worst] > 1e-9:
            limit = f"the most is {high:.3g}" if values[worst] > high else f"the least is {low:.3g}"
            limit += f", the robot config's {_CONFIGURED_BY[what]}" if what in _CONFIGURED_BY else ""
            raise InputError(
                f"{reference.name}: not feasible: it needs {what} of {values[worst]:.3g} {unit}"
                f" at {worst * robot.PERIOD:.2f} s, and {limit}"
            )
    final_speed = _size(_vector(setpoints[-1], VELOCITY))
    if reference.loop_from is None and final_speed > REST_SPEED:
        raise InputError(f"{reference.name}: not feasible: it ends at {final_speed:.2g} m/s, and must end at rest")
    return reference
