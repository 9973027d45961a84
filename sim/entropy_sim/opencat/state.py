"""What a stock OpenCat board lets us know, as one row of numbers, and the pace at which it takes commands."""

import math

PERIOD = 0.04
# A BiBoard's frame takes 35 ms if no joint moves more than 6°, and 43 ms for 7°.
LARGEST_STEP = math.radians(6)
IMU_PERIOD = 0.2

ATTITUDE = 0  # w, x, y, z, of the last IMU record
IMU_AGE = 4  # seconds since that record
TARGETS = 5  # the angles last sent to the servos, in the order of JOINTS. The board measures none.
STATE_SIZE = 13
