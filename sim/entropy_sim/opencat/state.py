"""What a stock OpenCat board lets us know, as one row of numbers, and the pace at which it takes commands."""

import math

from entropy_sim import state

PERIOD = 0.04
# A BiBoard's frame takes 35 ms if no joint moves more than 6°, and 43 ms for 7°.
LARGEST_STEP = math.radians(6)
IMU_PERIOD = 0.2

ATTITUDE, IMU_AGE, TARGETS = state.IMU_ATTITUDE, state.IMU_AGE, state.JOINT_TARGETS
STATE_SIZE = 13
