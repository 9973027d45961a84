"""Lines of our own: the built-in lap, and random ones to train on."""

import math
from functools import cache

import numpy as np
from scipy.ndimage import gaussian_filter1d

from entropy_sim.tracks import speeds
from entropy_sim.tracks.track import SPACING, SPEED, rows_along

RANDOM_ROWS = 1500


def lap_points() -> np.ndarray:
    """A circuit that crosses itself, at the origin, where it starts."""
    angles = np.linspace(0, math.tau, 240, endpoint=False)
    return np.column_stack([12 * np.sin(angles), 4.5 * np.sin(2 * angles) + 0.8 * np.sin(3 * angles)])


@cache
def random_lines(count: int, seed: int) -> np.ndarray:
    """[line, row, column]: straights and bends, from a crawl to the limits. They do not close."""
    generator = np.random.default_rng(seed)
    return np.array([_random_line(generator) for _ in range(count)])


def _random_line(generator: np.random.Generator) -> np.ndarray:
    racing = generator.random() < 0.7
    sharpest = generator.uniform(0.15, 0.6) if racing else generator.uniform(0.3, speeds.MOST_CURVATURE)
    bends = sharpest * generator.uniform(-1, 1, 150) * (generator.random(150) < 0.7)
    pieces = bends.repeat(generator.integers(15, 110 if racing else 50, 150))[:RANDOM_ROWS]
    curvatures = gaussian_filter1d(pieces, generator.uniform(0.3, 2.0 if racing else 0.8) / SPACING)
    top = min(speeds.TOP_SPEED, generator.uniform(5, 9.5)) if racing else generator.uniform(speeds.SLOWEST, 5)
    cornering = min(speeds.MOST_CORNERING, generator.uniform(4, 11))
    rows = rows_along((0, 0, 0), curvatures, 0)
    rows[:, SPEED] = speeds.cornering_speeds(curvatures, top, cornering)
    speeds.limit_speeds(rows, closed=False)
    return rows
