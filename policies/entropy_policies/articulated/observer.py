"""The observer of system identification, for a robot that measures its joints."""

import numpy as np

from entropy_policies.observer import correct_attitude, correct_vector
from entropy_sim.articulated.description import Description
from entropy_sim.kernels import kernel
from entropy_sim.rotations import quaternion
from entropy_sim.state import JOINT_TARGETS
from entropy_sim.vectors import vector

# Simulators and robots disagree on each impact with the floor by more than any sensor's noise. With larger values,
# a wrong fit to a walk passes for a good one.
_CONTACT_ERRORS = 0.01, 0.25, 0.005, 0.1


def sigmas_of(robot: Description) -> tuple[float, ...]:
    """The expected error of each part of the residuals: of positions and of velocities in threes, and the IMU's two."""
    noise, parts = robot.noise, -(-len(robot.sensed) // 3)
    own = noise.joint_position, noise.joint_velocity, noise.attitude, noise.rates
    position, velocity, attitude, rates = np.hypot(own, np.multiply(_CONTACT_ERRORS, robot.floor)).tolist()
    return (position,) * parts + (velocity,) * parts + (attitude, rates) * robot.imu


@kernel
def correct_joints(
    joints: np.ndarray, imu: bool, robots: np.ndarray, sensed: np.ndarray, gain: float, residuals: np.ndarray
) -> None:
    """As `correct_bodies`, for the `joints` that are sensed. A floating base's position and velocity run free."""
    count, parts = len(joints), (len(joints) + 2) // 3
    gain = 1 - (1 - gain) ** 3  # a robot that balances falls faster than the usual gain would correct it
    for index in range(len(robots)):
        robot, residual = robots[index], residuals[index]
        for at in range(count):
            position = sensed[JOINT_TARGETS + at] - robot.joint_positions[joints[at]]
            velocity = sensed[JOINT_TARGETS + count + at] - robot.joint_velocities[joints[at]]
            residual[at // 3, at % 3], residual[parts + at // 3, at % 3] = position, velocity
            robot.joint_positions[joints[at]] += gain * position
            robot.joint_velocities[joints[at]] += gain * velocity
        if imu:
            correct_attitude(robot, quaternion(sensed), gain, residual[2 * parts])
            correct_vector(robot.rates, vector(sensed, len(sensed) - 3), gain, residual[2 * parts + 1])
        robot.crashed = False
