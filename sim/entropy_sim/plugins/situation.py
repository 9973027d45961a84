"""What a model's methods are given. Every array has a row for each robot, in SI units and REP 103 frames."""

import math

import numpy as np
from numpy.typing import ArrayLike

from entropy_sim.kernels import kernel
from entropy_sim.rotations import axes_of, quaternion, to_body
from entropy_sim.state import ATTITUDE, POSITION, RATES, STATE_SIZE, VELOCITY
from entropy_sim.vectors import minus, norm, store, vector

TARGET_SIZE = 6  # position and velocity, in the world frame


class States:
    """The poses and twists of a batch of robots. The attributes are views of `rows`, so write to them in place."""

    __slots__ = ("attitude", "position", "rates", "rows", "velocity")

    def __init__(self, rows: np.ndarray) -> None:
        self.rows = rows
        self.position, self.attitude = rows[:, POSITION:ATTITUDE], rows[:, ATTITUDE:VELOCITY]  # w first
        self.velocity, self.rates = rows[:, VELOCITY:RATES], rows[:, RATES:STATE_SIZE]  # body frame

    def __len__(self) -> int:
        return len(self.rows)

    def to_body(self, vectors: ArrayLike) -> np.ndarray:
        """One vector of the world frame, or one for each robot, in each robot's own frame."""
        turned = np.empty((len(self.rows), 3))
        turned[:] = vectors
        _to_body_all(self.rows, turned)
        return turned


class Situation(States):
    """Robots, each with the moving target that it is to stay on and the command that it was last given."""

    __slots__ = ("command", "distance", "offset", "target_velocity")

    def __init__(self, rows: np.ndarray, targets: np.ndarray, command: np.ndarray) -> None:
        super().__init__(rows)
        # Both are in the body frame. The offset is from the robot to its target.
        self.offset, self.target_velocity = np.empty((len(rows), 3)), np.empty((len(rows), 3))
        self.offset[:], self.target_velocity[:] = targets[:, :3], targets[:, 3:]
        self.distance, self.command = np.empty(len(rows)), command
        _relate_all(rows, self.offset, self.target_velocity, self.distance)


def planar_state(
    x: float = 0.0, y: float = 0.0, yaw: float = 0.0, speed: float = 0.0, yaw_rate: float = 0.0
) -> tuple[float, ...]:
    """The 13 numbers of the state of a robot on a flat floor.

    Args:
        x: Its position, m.
        y: Its position, m.
        yaw: Its heading, rad.
        speed: Forwards, m/s.
        yaw_rate: To the left, rad/s.
    """
    return x, y, 0.0, math.cos(yaw / 2), 0.0, 0.0, math.sin(yaw / 2), speed, 0.0, 0.0, 0.0, 0.0, yaw_rate


def at_origin(count: int) -> States:
    return States(np.tile(planar_state(), (count, 1)))


def standing(positions: np.ndarray) -> np.ndarray:
    """Targets that stay at these positions."""
    return np.hstack([positions, np.zeros_like(positions)])


@kernel
def _relate_all(rows: np.ndarray, places: np.ndarray, velocities: np.ndarray, distances: np.ndarray) -> None:
    """Move each target's position and velocity into its robot's frame, in place."""
    for robot in range(len(rows)):
        axes = axes_of(quaternion(rows[robot], ATTITUDE))
        offset = to_body(axes, minus(vector(places[robot]), vector(rows[robot], POSITION)))
        store(places[robot], 0, offset)
        store(velocities[robot], 0, to_body(axes, vector(velocities[robot])))
        distances[robot] = norm(offset)


@kernel
def _to_body_all(rows: np.ndarray, vectors: np.ndarray) -> None:
    for robot in range(len(rows)):
        store(vectors[robot], 0, to_body(axes_of(quaternion(rows[robot], ATTITUDE)), vector(vectors[robot])))
