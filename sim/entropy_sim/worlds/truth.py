"""The true motion of a batch of robots, laid out as a sensed state."""

import numpy as np

from entropy_sim.kernels import kernel
from entropy_sim.rotations import axes_of, quaternion, to_body
from entropy_sim.vectors import store, vector

MOTION = {
    "position": slice(0, 3),
    "attitude": slice(3, 7),
    "velocity": slice(7, 10),  # body frame, as are the rest
    "rates": slice(10, 13),
    "projected_gravity": slice(13, 16),  # a unit vector
}


@kernel
def motion_of(robots: np.ndarray, rows: np.ndarray) -> None:
    """Fill in a row of `MOTION` for each robot."""
    for index in range(len(robots)):
        robot = robots[index]
        axes = axes_of(quaternion(robot.attitude))
        pose = vector(robot.position) + quaternion(robot.attitude)
        twist = to_body(axes, vector(robot.velocity)) + vector(robot.rates)
        store(rows[index], 0, pose + twist + to_body(axes, (0.0, 0.0, -1.0)))
