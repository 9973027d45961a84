import numpy as np


def clearance(true_position_error):
    """A penalty for each metre that the robot is short of 2 cm above its reference."""
    return -np.maximum(true_position_error[:, 2] + 0.02, 0)


def sink_rate(velocity, projected_gravity):
    """How fast it descends, in m/s."""
    return np.maximum((velocity * projected_gravity).sum(axis=1), 0)
