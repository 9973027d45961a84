"""What a Crazyflie's estimator reports, as one row of numbers. Kernels compile its column numbers in."""

POSITION = 0
ATTITUDE = 3  # w, x, y, z
VELOCITY = 7  # body frame, as in nav_msgs/Odometry
RATES = 10  # body frame
STATE_SIZE = 13
