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


GAINS = np.dtype([(name, float) for name in Gains._fields])
FALLBACK = Gains(0.219, 0.114, 0.0525, 1.35, 0.0268)
# For accuracy alone, on sound cars at the track's full speed: the baseline that a policy is scored against.
PRECISE = Gains(0.00469, 0.171, 0.0143, 2.84, 0.0212)
