"""How fast a car may go along a line."""

import math

import numpy as np

from entropy_sim.kernels import kernel
from entropy_sim.tracks.track import CURVATURE, SPACING, SPEED

# The most that any track asks. Policies train up to these, and the tyres give out near 10 m/s^2.
TOP_SPEED, MOST_CORNERING = 8.0, 7.3
MOST_ACCELERATION, MOST_BRAKING = 3.5, 4.2
_FULL_BRAKING_SPEED = 6.8
MOST_COMBINED = 7.4
MOST_CURVATURE = 1.1  # 1/m; full lock gives 1.3
MOST_CURVATURE_RATE = 2.0  # 1/m a second: a fifth of the servo's rate
# For a line that comes without speeds.
CRUISE_SPEED, CRUISE_CORNERING = 6.0, 5.0
SLOWEST = 0.2
STOPPING = 1.5  # m/s^2, at the end of an open track


def cornering_speeds(curvatures: np.ndarray, top: float, cornering: float) -> np.ndarray:
    return np.sqrt(cornering / np.maximum(np.abs(curvatures), cornering / top**2))


def limit_speeds(rows: np.ndarray, closed: bool) -> None:
    """Lower the speeds to what the tyres and the steering can do."""
    curvatures = rows[:, CURVATURE]
    steerable = MOST_CURVATURE_RATE / (np.abs(np.gradient(curvatures, SPACING)) + 1e-9)
    rows[:, SPEED] = np.min([rows[:, SPEED], steerable, cornering_speeds(curvatures, TOP_SPEED, MOST_CORNERING)], 0)
    _limit_changes(rows, 2 * len(rows) if closed else len(rows) - 1)


@kernel
def _spare_grip(speed: float, curvature: float, most: float) -> float:
    """The acceleration along the line, up to `most`, that a bend leaves."""
    return min(most, math.sqrt(max(1.0, MOST_COMBINED**2 - (speed * speed * curvature) ** 2)))


@kernel
def most_acceleration(speed: float, curvature: float) -> float:
    return _spare_grip(speed, curvature, MOST_ACCELERATION)


@kernel
def most_braking(speed: float, curvature: float) -> float:
    """The hardest braking (m/s^2). It falls at speed, where unloading the rear tyres makes the car unstable."""
    return _spare_grip(speed, curvature, MOST_BRAKING / max(1.0, speed / _FULL_BRAKING_SPEED) ** 4)


@kernel
def _reach(known: np.ndarray, neighbour: np.ndarray, braking: bool) -> None:
    speed, curvature = known[SPEED], known[CURVATURE]
    change = most_braking(speed, curvature) if braking else most_acceleration(speed, curvature)
    neighbour[SPEED] = min(neighbour[SPEED], math.sqrt(speed * speed + 2 * change * SPACING))


@kernel
def _limit_changes(rows: np.ndarray, steps: int) -> None:
    for step in range(steps):
        _reach(rows[step % len(rows)], rows[(step + 1) % len(rows)], False)
    for step in range(steps, 0, -1):
        _reach(rows[step % len(rows)], rows[(step - 1) % len(rows)], True)
