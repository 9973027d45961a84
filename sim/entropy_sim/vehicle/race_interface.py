"""The observation terms and the action of `vehicle-race`. They are in a circuit's frame, and positive to the left."""

import math

import numpy as np

from entropy_sim import state
from entropy_sim.kernels import Record, kernel
from entropy_sim.task import Channel
from entropy_sim.tracks.track import COS, CURVATURE, LEFT, RIGHT, SIN, SPACING, SPEED, offset, projected, value_at
from entropy_sim.vectors import clamp
from entropy_sim.vehicle import constants as c
from entropy_sim.vehicle import interface
from entropy_sim.vehicle.chassis import Chassis
from entropy_sim.vehicle.forces import heading, rotated
from entropy_sim.vehicle.grip import ESTIMATE, MOST_EVIDENCE, update_grip

# Seconds ahead, at the present speed.
_BENDS, _EDGES, _SPEEDS = (0.0, 0.1, 0.2, 0.32, 0.48, 0.7, 1.0), (0.15, 0.3, 0.5, 0.8), (0.1, 0.35, 0.7)
_STEERING_PREVIEW = 0.14


def _ahead(name: str, unit: str, times: tuple[float, ...]) -> tuple[Channel, ...]:
    return tuple(Channel(f"{name}_{round(1000 * time)}ms", unit) for time in times)


SPEC = interface.SPEC._replace(
    name="vehicle-race",
    observations=(
        Channel("offset", "m"),
        Channel("offset_rate", "m/s"),
        Channel("heading_error", "rad"),
        Channel("lateral_speed", "m/s"),
        Channel("yaw_rate_error", "rad/s"),
        Channel("speed", "m/s"),
        Channel("speed_headroom", "m/s"),
        Channel("curvature", "1/m"),
        Channel("cornering_size", "m/s^2"),
        Channel("slip_size", "m/s"),
        Channel("steering_command"),
        Channel("speed_command", "m/s"),
        Channel("left_clearance", "m"),
        Channel("right_clearance", "m"),
        Channel("grip"),
        Channel("grip_certainty"),
        *_ahead("cornering", "m/s^2", _BENDS),
        *_ahead("left_edge", "m", _EDGES),
        *_ahead("right_edge", "m", _EDGES),
        *_ahead("speed_for_bends", "", _SPEEDS),
    ),
    extras=(),
)
_FIRST_BEND = SPEC.observations.index(Channel("cornering_0ms", "m/s^2"))
_FIRST_EDGE = _FIRST_BEND + len(_BENDS)
_FIRST_SPEED = _FIRST_EDGE + 2 * len(_EDGES)

MEMORY = np.dtype(
    [
        # From one step to the next.
        ("progress", float),
        ("top_speed", float),
        ("command", float, 2),  # the last
        ("grip", ESTIMATE),
        ("skipped", float),  # periods without a state, just before this step
        # Of this step alone.
        ("speed", float),
        ("steady_steering", float),
        ("clearance", float),
        ("heading_error", float),
        ("yaw_rate_error", float),
    ],
    align=True,
)

_SPEED_RANGE = 2.0  # m/s over the present speed, at an action of 1
_SLOWEST = 0.6  # m/s: the least that it commands, so that it never parks
_FAR = 1.0  # m. An edge further away looks this far, so that a wide track is nothing new.


@kernel
def clearances(
    car: Chassis, frame: np.ndarray, progress: float, x: float, y: float, cosine: float, sine: float
) -> tuple[float, float]:
    """The distances from the body to the left and the right edge, at its tail, middle or nose. Negative is outside.

    `progress` is abreast of the car's centre (`x`, `y`), and `cosine` and `sine` are of its yaw.
    """
    size, left, right = car.wheelbase / c.WHEELBASE, math.inf, math.inf
    for end in (-0.5, 0.0, 0.5):
        along = end * c.LENGTH * size
        place = max(0.0, progress + along / SPACING)
        aside = offset(frame, place, x + along * cosine, y + along * sine)[1]
        left, right = min(left, value_at(frame, place, LEFT) - aside), min(right, value_at(frame, place, RIGHT) + aside)
    return left - 0.5 * c.WIDTH * size, right - 0.5 * c.WIDTH * size


@kernel
def _nearest_edges(frame: np.ndarray, first: float, last: float) -> tuple[float, float]:
    """The least distances to the left and the right edge over a stretch. Samples would miss the tip of a corner."""
    left, right = value_at(frame, last, LEFT), value_at(frame, last, RIGHT)
    for row in range(int(first) + 1, int(last) + 1):
        wrapped = row if row < len(frame) else row % len(frame)
        left, right = min(left, frame[wrapped, LEFT]), min(right, frame[wrapped, RIGHT])
    return left, right


@kernel
def _steering_range(car: Chassis, speed: float) -> float:
    """The steering (rad) that an action of 1 adds. Even at top speed it is enough to catch a slide."""
    return car.max_steering / (1 + speed / 8)


@kernel
def observe(car: Chassis, memory: Record, sensed: np.ndarray, frame: np.ndarray, observation: np.ndarray) -> None:
    x, y = sensed[state.POSITION], sensed[state.POSITION + 1]
    forward, left, yaw_rate = sensed[state.VELOCITY], sensed[state.VELOCITY + 1], sensed[state.RATES + 2]
    memory.speed = speed = clamp(forward, 0.0, c.MAX_SPEED)
    memory.progress = progress = projected(frame, memory.progress, x, y)
    aside, curvature, rows_a_second = (
        offset(frame, progress, x, y)[1],
        value_at(frame, progress, CURVATURE),
        speed / SPACING,
    )
    cosine, sine = heading(sensed, state.ATTITUDE)
    to_left, to_right = clearances(car, frame, progress, x, y, cosine, sine)
    cosine, sine = rotated(cosine, sine, value_at(frame, progress, COS), -value_at(frame, progress, SIN))
    drift = sine * forward + cosine * left
    memory.clearance, memory.heading_error = min(to_left, to_right), math.atan2(sine, cosine)
    memory.yaw_rate_error = yaw_rate - speed * curvature
    bend = value_at(frame, progress + _STEERING_PREVIEW * rows_a_second, CURVATURE)
    memory.steady_steering = interface.steady_steering(car, speed, bend)

    update_grip(car, memory.grip, forward, left, yaw_rate, (1 + memory.skipped) * c.PERIOD)

    observation[0] = clamp(aside, -_FAR, _FAR)
    observation[1] = drift
    observation[2] = memory.heading_error
    observation[3] = left
    observation[4] = memory.yaw_rate_error
    observation[5] = speed
    observation[6] = min(memory.top_speed - speed, _SPEED_RANGE)
    observation[7] = bend
    observation[8] = abs(speed * yaw_rate)
    observation[9] = abs(left - car.rear * yaw_rate)
    observation[10] = (memory.command[0] - memory.steady_steering) / _steering_range(car, speed)
    observation[11] = memory.command[1] - speed
    observation[12], observation[13] = min(to_left, _FAR), min(to_right, _FAR)
    compliance = memory.grip.compliance
    observation[14], observation[15] = 1 / compliance, math.sqrt(memory.grip.evidence / MOST_EVIDENCE)
    for index in range(len(_BENDS)):
        cornering = speed * speed * value_at(frame, progress + _BENDS[index] * rows_a_second, CURVATURE)
        observation[_FIRST_BEND + index] = clamp(cornering, -20.0, 20.0)
    for index in range(len(_EDGES)):
        since, until = _EDGES[index - 1] if index else 0.0, _EDGES[index]
        left_edge, right_edge = _nearest_edges(
            frame, progress + since * rows_a_second, progress + until * rows_a_second
        )
        reached = aside + 0.25 * (since + until) * drift
        observation[_FIRST_EDGE + index] = min(left_edge - reached, _FAR)
        observation[_FIRST_EDGE + len(_EDGES) + index] = min(right_edge + reached, _FAR)
    for index in range(len(_SPEEDS)):
        allowed = max(value_at(frame, progress + _SPEEDS[index] * rows_a_second, SPEED), _SLOWEST)
        observation[_FIRST_SPEED + index] = clamp(math.sqrt(compliance) * speed / allowed, 0.5, 1.8)


@kernel
def apply_action(car: Chassis, memory: Record, action: np.ndarray, command: np.ndarray) -> None:
    """An action adds to the steady steering for the frame's bend, and to the present speed."""
    steering = memory.steady_steering + _steering_range(car, memory.speed) * clamp(action[0], -1.0, 1.0)
    command[0] = clamp(steering, -car.max_steering_right, car.max_steering)
    command[1] = min(max(memory.speed + _SPEED_RANGE * clamp(action[1], -1.0, 1.0), _SLOWEST), memory.top_speed)


@kernel
def remember_command(memory: Record, command: np.ndarray) -> None:
    memory.command[0], memory.command[1] = command[0], command[1]
