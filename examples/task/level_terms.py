import numpy as np


def level(true_projected_gravity):
    """Keep a camera level: 0 when upright, and lower with the square of the tilt."""
    return -np.square(true_projected_gravity[:, :2]).sum(axis=1)


def air_drag(velocity):
    """The drag of still air grows with the square of the speed."""
    return velocity * np.linalg.norm(velocity, axis=1, keepdims=True)
