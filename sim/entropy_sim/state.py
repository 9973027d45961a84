"""What a robot's estimator reports, as one row of numbers. Kernels compile its column numbers in."""

import math
from collections.abc import Sequence

import numpy as np
from transforms3d.euler import quat2euler

POSITION = 0
ATTITUDE = 3  # w, x, y, z
VELOCITY = 7  # body frame, as in nav_msgs/Odometry
RATES = 10  # body frame
STATE_SIZE = 13

_LARGEST = 1e6  # beyond any journey, and small enough that no controller overflows


def flaw(sensed: Sequence[float]) -> str | None:
    """Why a state cannot be used, if it cannot."""
    if not math.hypot(*sensed) < _LARGEST:
        return "the state holds a value that is not finite, or is far out of range"
    if not 0.9 < math.hypot(*sensed[ATTITUDE : ATTITUDE + 4]) < 1.1:
        return "the state's orientation is not a unit quaternion"
    return None


def yaw(sensed: np.ndarray) -> float:
    return quat2euler(sensed[ATTITUDE : ATTITUDE + 4])[2]
