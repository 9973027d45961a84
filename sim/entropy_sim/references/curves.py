"""Generated references: the built-in ones, and the random ones that policies train on."""

import math
from collections.abc import Callable
from functools import lru_cache

import numpy as np

from entropy_sim.quadrotor.airframe import CRAZYFLIE, Airframe
from entropy_sim.quadrotor.constants import HOVER_POINT, PERIOD
from entropy_sim.references.feasibility import (
    PLANNED,
    planning_limits,
    require_feasible,
    within_motion_limits,
    within_volume,
)
from entropy_sim.references.reference import Curve, Reference, sample

_RANDOM_LAP = 10.0  # seconds
_RANDOM_HARMONICS = 14
_RANDOM_CENTRE = (0.0, 0.0, 2.5)


def harmonic_curve(centre: np.ndarray, amplitudes: np.ndarray, lap: float) -> Curve:
    """centre + Re sum_k amplitudes[k - 1] exp(2 pi i k t / lap), for x, y, z and yaw."""
    frequencies = 1j * math.tau / lap * np.arange(1, amplitudes.shape[-2] + 1)

    def curve(times: np.ndarray, order: int) -> np.ndarray:
        waves = np.exp(np.multiply.outer(times, frequencies)) * frequencies**order
        return waves.real @ amplitudes.real - waves.imag @ amplitudes.imag + (centre if order == 0 else 0)

    return curve


def hover(point: tuple[float, float, float] = HOVER_POINT, yaw: float = 0.0, duration: float = 5.0) -> Reference:
    """A reference that holds still.

    Args:
        point: x, y and z, in metres.
        yaw: The heading, rad.
        duration: Of one pass, in seconds.
    """
    still = harmonic_curve(np.array([*point, yaw]), np.zeros((1, 4), complex), 1.0)
    return Reference.from_curve("hover", still, duration, loop_from=0)


def figure_eight(width: float = 2.0, lap: float = 7.0, frame: Airframe = CRAZYFLIE) -> Reference:
    """A level figure of eight about the hover point, `width` metres long, flown in `lap` seconds."""
    amplitudes = np.zeros((2, 4), complex)
    amplitudes[0, 0], amplitudes[1, 1] = -0.5j * width, -0.25j * width
    curve = harmonic_curve(np.array([*HOVER_POINT, 0.0]), amplitudes, lap)
    return require_feasible(Reference.from_curve("figure-eight", curve, lap, loop_from=0), frame)


def multisine(lap: float = 20.0) -> Reference:
    """For system identification: waves along each axis and in heading, within 0.6 m of the hover point."""
    # By harmonic, in m and rad. No two axes share one, so that their effects can be told apart.
    across = {4: 0.45, 13: 0.08, 29: 0.006}, {5: 0.4, 11: 0.1, 31: 0.005}
    waves = *across, {7: 0.15, 19: 0.02, 43: 0.005}, {2: 0.8, 14: 0.15}
    amplitudes = np.zeros((max(map(max, waves)), 4), complex)
    for axis, sizes in enumerate(waves):
        for harmonic, size in sizes.items():
            amplitudes[harmonic - 1, axis] = size * 1j**harmonic
    curve = harmonic_curve(np.array([*HOVER_POINT, 0.0]), amplitudes, lap)
    return Reference.from_curve("multisine", curve, lap, loop_from=0)


BUILT_IN: dict[str, Callable[[], Reference]] = {"figure-eight": figure_eight, "hover": hover, "multisine": multisine}


@lru_cache(8)
def random_laps(count: int, seed: int, frame: Airframe = CRAZYFLIE) -> np.ndarray:
    """Setpoints [lap, row, column] of closed random curves, from still to the robot's planning limits."""
    rng = np.random.default_rng(seed)
    shape = (count, _RANDOM_HARMONICS, 4)
    harmonic = np.arange(1, _RANDOM_HARMONICS + 1)[:, None]
    spectrum = 1 / (1 + (harmonic / rng.uniform(1, 5, (count, 1, 1))) ** 4)
    amplitudes = (rng.normal(size=shape) + 1j * rng.normal(size=shape)) * spectrum * (1.0, 1.0, 0.4, 1.0)
    amplitudes[..., 3] *= rng.random((count, 1)) < 0.5  # most references hold their heading
    centres = np.concatenate([np.tile(_RANDOM_CENTRE, (count, 1)), rng.uniform(-np.pi, np.pi, (count, 1))], axis=1)
    times = np.arange(round(_RANDOM_LAP / PERIOD)) * PERIOD

    def laps(times: np.ndarray) -> np.ndarray:
        return sample(harmonic_curve(centres[:, None], amplitudes, _RANDOM_LAP), times)

    def fit(setpoints: np.ndarray) -> np.ndarray:
        return (within_motion_limits(setpoints, frame) & within_volume(setpoints)).all(axis=1)

    amplitudes[..., :2] *= planning_limits(frame).speed / PLANNED.speed
    while not (feasible := fit(laps(times[::10]))).all():
        amplitudes[~feasible] *= 0.8
    amplitudes *= np.sqrt(rng.random((count, 1, 1)))
    return laps(times)
