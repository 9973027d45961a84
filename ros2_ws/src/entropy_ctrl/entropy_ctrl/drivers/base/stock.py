"""Facts about a stock F1TENTH, from f1tenth_system, vesc and particle_filter."""

POSE_TOPIC = "/pf/pose/odom"  # particle_filter's, which gives the laser's pose
POSE_PREFIX = "/pf/"
LASER_FRAME, LASER_AHEAD = "laser", 0.27  # m from the rear axle
# particle_filter stamps a pose with the present, and matches the last whole scan: on average, one period of 40 Hz old.
SCAN_AGE_NS = 25_000_000
STEERING = (-0.263, 0.313)  # rad, to the right and left: servo_max and servo_min of vesc.yaml
ODOMETRY_WHEELBASE = 0.25  # m, in vesc.yaml
ODOMETRY_VARIANCES = (0.2, 0.2, 0.4)  # of x, y and yaw: constants in vesc_to_odom, which identify it
