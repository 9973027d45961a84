"""The classical controller: pure pursuit (Coulter, 1992), with a look-ahead and a gain that grow with speed.

It steers from where the car will be once its steering has responded.
"""

import math
from typing import NamedTuple

import numpy as np

from entropy_sim import state
from entropy_sim.kernels import Record, kernel
from entropy_sim.tracks.track import SIGHT, SPACING, X, Y, value_at
from entropy_sim.vectors import clamp
from entropy_sim.vehicle.chassis import Chassis
from entropy_sim.vehicle.constants import PERIOD
from entropy_sim.vehicle.forces import heading, rotated
from entropy_sim.vehicle.interface import speed_command

_SLIDE_FLOOR = 2.0  # m/s, below which the rear's direction of travel is mostly noise


class Gains(NamedTuple):
    """The look-ahead in metres, and a factor on the steering angle, as polynomials of the speed in m/s."""

    reach: float
    reach_by_speed: float
    reach_by_speed_squared: float
    gain: float
    gain_by_speed_squared: float
    # For a car that is losing its grip. Plain pure pursuit has none of these.
    yaw_damping: float = 0.0  # rad of steering, for each rad/s by which the car turns less than its arc
    slide_steering: float = 0.0  # rad into the bend, for each rad by which the rear slides out
    slide_release: float = 0.0  # the share of its braking that it gives up, for each rad of that slide
    least_braking: float = 1.0  # the share that it always keeps
    prediction: float = 0.0  # s by which it looks ahead for the delay and the lag of the steering
    command_share: float = 0.0  # of the predicted turning, that comes from recent commands and not the yaw rate


GAINS = np.dtype([(name, float) for name in Gains._fields])
# All come from benchmarks/tune_pursuit.py, but for the fallback's braking, which is firmer to keep its stops short.
FALLBACK = Gains(0.302, 0.118, 0.0315, 1.43, 0.0357, 0.194, 0.452, 2.03, 0.56, 0.0787, 0.674)
# For accuracy alone, over the envelope at the track's full speed: the baseline that a policy is scored against.
PRECISE = Gains(0.0949, 0.0381, 0.0172, 1.99, 0.0422, 0.0204, 0.272, 0.424, 0.311, 0.0905, 0.286)
# For braking along the frame of a circuit, after a hand-over at racing speed.
RACING = Gains(0.36, 0.113, 0.0354, 3.63, 0.0213, 0.182, 0.394, 1.32, 0.694, 0.0524, 0.34)


@kernel
def steer(
    car: Chassis, gains: Record, progress: float, recent: float, sensed: np.ndarray, rows: np.ndarray
) -> tuple[float, float]:
    """The steering along the arc to a point ahead on the line, and the rear's slide (rad). `recent` was commanded."""
    speed, sideways, yaw_rate = abs(sensed[state.VELOCITY]), sensed[state.VELOCITY + 1], sensed[state.RATES + 2]
    turn = gains.prediction * (yaw_rate + gains.command_share * (speed * recent / car.wheelbase - yaw_rate))
    moved_ahead, moved_left = gains.prediction * speed, gains.prediction * (sideways + speed * turn / 2)
    reach = gains.reach + speed * (gains.reach_by_speed + speed * gains.reach_by_speed_squared)
    aim = progress + min((moved_ahead + reach) / SPACING, SIGHT - 1)
    cosine, sine = heading(sensed, state.ATTITUDE)
    x, y = value_at(rows, aim, X) - sensed[state.POSITION], value_at(rows, aim, Y) - sensed[state.POSITION + 1]
    ahead, left = rotated(x, y, cosine, -sine)
    ahead, left = rotated(ahead - moved_ahead, left - moved_left, math.cos(turn), -math.sin(turn))
    ahead += car.rear  # the arc is that of the rear axle
    curvature = 2 * left / (ahead * ahead + left * left + 1e-6)
    steering = (gains.gain + gains.gain_by_speed_squared * speed * speed) * math.atan(car.wheelbase * curvature)
    slide = (sideways - car.rear * yaw_rate) / max(speed, _SLIDE_FLOOR)
    steering += gains.yaw_damping * (speed * curvature - yaw_rate) - gains.slide_steering * slide
    return clamp(steering, -car.max_steering_right, car.max_steering), slide


@kernel
def pursue(
    car: Chassis, gains: Record, memory: Record, sensed: np.ndarray, rows: np.ndarray, command: np.ndarray
) -> None:
    """Steer along the line, at the speed of the ramp."""
    command[0], slide = steer(car, gains, memory.progress, memory.steering, sensed, rows)
    # Braking takes grip and load from the rear tyres, and so turns a slide into a spin.
    released = min(0.0, memory.acceleration) * min(1 - gains.least_braking, gains.slide_release * abs(slide))
    memory.acceleration -= released
    memory.speed -= PERIOD * released
    command[1] = speed_command(memory)
