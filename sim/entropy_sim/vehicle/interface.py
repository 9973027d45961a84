"""The car's observation terms and the meaning of its action, for training and for the controller alike."""

import math

import numpy as np
from gymnasium.spaces import Box

from entropy_sim import state
from entropy_sim.kernels import Record, kernel
from entropy_sim.task import Channel, TaskSpec
from entropy_sim.tracks import speeds
from entropy_sim.tracks.track import COS, CURVATURE, SIN, SPACING, SPEED, advanced, offset, value_at
from entropy_sim.vectors import clamp
from entropy_sim.vehicle import constants as c
from entropy_sim.vehicle.chassis import Chassis
from entropy_sim.vehicle.forces import heading, rotated, servo_step

_PREVIEWS = (0.06, 0.12, 0.2, 0.3, 0.45)  # s

# Errors are the car's value minus the line's, and are positive to the left.
SPEC = TaskSpec(
    name="vehicle",
    observations=(
        Channel("lateral_error", "m"),
        Channel("near_lateral_error", "m"),
        Channel("error_integral", "m s"),
        Channel("heading_error", "rad"),
        Channel("lateral_error_rate", "m/s"),
        Channel("slip_error", "m/s"),
        Channel("yaw_rate_error", "rad/s"),
        Channel("steering_error"),
        Channel("speed_error", "m/s"),
        Channel("speed", "m/s"),
        Channel("reference_acceleration", "m/s^2"),
        Channel("reference_curvature", "1/m"),
        Channel("reference_cornering", "m/s^2"),
        Channel("cornering_by_acceleration", "m^2/s^4"),
        *(Channel(f"cornering_change_{round(1000 * time)}ms", "m/s^2") for time in _PREVIEWS),
    ),
    actions=(Channel("steering"), Channel("speed")),
    action_space=Box(-1, 1, (2,), np.float32),
    period=c.PERIOD,
    extras=(
        Channel("lateral_speed", "m/s"),
        Channel("yaw_rate", "rad/s"),
        Channel("steering_angle", "rad"),
        Channel("steering_command"),
        Channel("speed_command", "m/s"),
        Channel("steady_steering"),
    ),
)

MEMORY = np.dtype(
    [
        # From one step to the next.
        ("progress", float),
        ("integral", float),
        ("steering", float),  # the recent steering commands, filtered as by a fast servo
        ("command", float, 2),  # the last
        ("speed", float),  # what the car should have now: the track's, reached by a ramp
        # Of this step alone.
        ("acceleration", float),
        ("speed_change", float),  # of the command
        ("at_pace", bool),  # whether the ramp has met the track's speed
        ("lateral_error", float),
        ("heading_error", float),
        ("yaw_rate_error", float),
        ("steady_steering", float),
    ],
    align=True,
)

# Errors are clipped, so that a policy far from its line acts as it did in training.
_LARGEST_ERROR, _NEAR_ERROR, _LARGEST_HEADING_ERROR = 0.4, 0.05, 0.6
_INTEGRAL_KEPT = math.exp(-c.PERIOD / 1.5)
_SERVO_RESPONSE = 1 - math.exp(-c.PERIOD / 0.03)  # policies are trained with it, so it does not follow the car's lag
_GRIP = c.FRICTION * c.GRAVITY
_UNDERSTEER = (1 / c.FRONT_STIFFNESS - 1 / c.REAR_STIFFNESS) / _GRIP  # rad per m/s^2
_SPEED_RANGE = 0.3  # m/s, at an action of 1
_LARGEST_LEAD = 1.0  # m/s of the ramp over the car, so that one that was held back does not leap
_RAMP_MARGIN = 1.1  # over the track's own changes of speed, so that the ramp keeps up with them
_STANDSTILL = 0.1  # m/s


@kernel
def steady_slip(car: Chassis, speed: float, curvature: float) -> float:
    """The angle from the nominal car's nose to its velocity, in a steady bend."""
    used = clamp(speed * speed * curvature / _GRIP, -0.9, 0.9)
    return car.rear * curvature - math.atanh(used) / c.REAR_STIFFNESS


@kernel
def steady_steering(car: Chassis, speed: float, curvature: float) -> float:
    return math.atan(car.wheelbase * curvature) + _UNDERSTEER * clamp(speed * speed * curvature, -_GRIP, _GRIP)


@kernel
def _steering_range(car: Chassis, speed: float) -> float:
    """The steering (rad) that an action of 1 adds. It shrinks with speed, as the car grows more sensitive."""
    return car.max_steering / (1 + speed / 2.5)


@kernel
def _ramp(memory: Record, rows: np.ndarray, speed: float, share: float) -> None:
    """Move the wanted speed towards the track's, as fast as the tyres allow."""
    wanted = share * value_at(rows, memory.progress + 1.5 * c.PERIOD * speed / SPACING, SPEED)
    wanted = wanted if wanted > share * _STANDSTILL else 0.0
    curvature, before = value_at(rows, memory.progress, CURVATURE), min(memory.speed, speed + _LARGEST_LEAD)
    up = _RAMP_MARGIN * c.PERIOD * speeds.most_acceleration(speed, curvature)
    down = _RAMP_MARGIN * c.PERIOD * speeds.most_braking(speed, curvature)
    memory.speed, memory.at_pace = clamp(wanted, before - down, before + up), wanted <= before + up
    memory.acceleration = (memory.speed - before) / c.PERIOD


@kernel
def observe(
    car: Chassis, memory: Record, sensed: np.ndarray, rows: np.ndarray, share: float, observation: np.ndarray
) -> None:
    """Fill in the observation terms, for this `share` of the track's speed. Call it once a period: it integrates."""
    x, y = sensed[state.POSITION], sensed[state.POSITION + 1]
    forward, left, yaw_rate = sensed[state.VELOCITY], sensed[state.VELOCITY + 1], sensed[state.RATES + 2]
    speed = min(math.sqrt(forward * forward + left * left), c.MAX_SPEED)
    memory.progress = progress = advanced(rows, memory.progress, x, y)
    _ramp(memory, rows, speed, share)

    cosine, sine = heading(sensed, state.ATTITUDE)
    cosine, sine = rotated(cosine, sine, value_at(rows, progress, COS), -value_at(rows, progress, SIN))
    curvature, rows_a_second = value_at(rows, progress, CURVATURE), speed / SPACING
    slip, cornering = steady_slip(car, speed, curvature), speed * speed * curvature
    memory.lateral_error = error = offset(rows, progress, x, y)[1]
    memory.heading_error = math.atan2(sine, cosine) + slip
    memory.yaw_rate_error = yaw_rate - math.copysign(speed, forward) * curvature
    memory.steady_steering = steady_steering(
        car, speed, value_at(rows, progress + _PREVIEWS[0] * rows_a_second, CURVATURE)
    )
    near_error = clamp(error, -_NEAR_ERROR, _NEAR_ERROR)
    memory.integral = _INTEGRAL_KEPT * memory.integral + c.PERIOD * near_error * min(1.0, memory.speed)

    observation[0] = clamp(error, -_LARGEST_ERROR, _LARGEST_ERROR)
    observation[1] = near_error
    observation[2] = memory.integral
    observation[3] = clamp(memory.heading_error, -_LARGEST_HEADING_ERROR, _LARGEST_HEADING_ERROR)
    observation[4] = clamp(sine * forward + cosine * left, -2.0, 2.0)
    observation[5] = clamp(left - speed * slip, -2.0, 2.0)
    observation[6] = clamp(memory.yaw_rate_error, -3.0, 3.0)
    observation[7] = (memory.steering - memory.steady_steering) / _steering_range(car, speed)
    observation[8] = clamp(speed - memory.speed, -1.0, 1.0)
    observation[9] = speed
    observation[10] = memory.acceleration
    observation[11] = curvature
    observation[12] = cornering
    observation[13] = cornering * memory.acceleration
    for index in range(len(_PREVIEWS)):
        ahead = value_at(rows, progress + _PREVIEWS[index] * rows_a_second, CURVATURE)
        observation[14 + index] = speed * speed * (ahead - curvature)
    if len(observation) > 19:
        observation[19], observation[20], observation[21] = left, yaw_rate, memory.steering
        observation[22] = (memory.command[0] - memory.steady_steering) / _steering_range(car, speed)
        observation[23] = clamp(memory.command[1] - speed_command(memory), -1.0, 1.0)
        observation[24] = memory.steady_steering / _steering_range(car, speed)


@kernel
def speed_command(memory: Record) -> float:
    """The ramp's speed, with a lead that cancels the lag of the base's speed loop."""
    return max(0.0, memory.speed + c.SPEED_LAG * memory.acceleration)


@kernel
def apply_action(car: Chassis, memory: Record, action: np.ndarray, command: np.ndarray) -> None:
    """An action adds to the steady steering and to the ramp. It fades at a standstill, so a parked car is still."""
    moving = min(1.0, memory.speed / speeds.SLOWEST)
    steering = memory.steady_steering + moving * _steering_range(car, memory.speed) * clamp(action[0], -1.0, 1.0)
    command[0] = clamp(steering, -car.max_steering_right, car.max_steering)
    command[1] = max(0.0, speed_command(memory) + min(1.0, memory.speed) * _SPEED_RANGE * clamp(action[1], -1.0, 1.0))


@kernel
def remember_command(memory: Record, command: np.ndarray) -> None:
    """A base does not report its servo's angle, so past commands stand in for it."""
    memory.speed_change = command[1] - memory.command[1]
    memory.command[0], memory.command[1] = command[0], command[1]
    memory.steering += servo_step(command[0] - memory.steering, _SERVO_RESPONSE, c.PERIOD)
