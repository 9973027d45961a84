"""Pure pursuit's gains, from benchmarks/tune_pursuit.py."""

from typing import NamedTuple

import numpy as np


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


GAINS = np.dtype([(name, float) for name in Gains._fields])
FALLBACK = Gains(0.213, 0.297, 0.0614, 1.69, 0.0366, 0.0959, 0.251, 2.03, 0.56)
# For accuracy alone, on nominal cars at the track's full speed: the baseline that a policy is scored against.
PRECISE = Gains(0.00469, 0.171, 0.0143, 2.84, 0.0212)
