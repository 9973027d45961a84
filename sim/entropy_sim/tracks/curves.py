"""Lines of our own: the built-in laps, and random ones to train on."""

import math
from functools import cache

import numpy as np
from scipy.ndimage import gaussian_filter1d

from entropy_sim.tracks import speeds
from entropy_sim.tracks.track import SPACING, SPEED, rows_along

RANDOM_ROWS = 1500
# The corners of the built-in circuit, in metres.
_CORNERS = [0, 24, 27 + 9j, 21 + 11j, 18 + 5j, 13 + 6j, 13 + 15j, 5 + 17j, 3 + 9j, -3 + 12j, -9 + 10j, -8]


def lap_points() -> np.ndarray:
    """A circuit that crosses itself, at the origin, where it starts."""
    angles = np.linspace(0, math.tau, 240, endpoint=False)
    return np.column_stack([12 * np.sin(angles), 4.5 * np.sin(2 * angles) + 0.8 * np.sin(3 * angles)])


def slalom_points() -> np.ndarray:
    """For system identification: a loop from the origin that weaves to both sides."""
    angles = np.linspace(0, math.tau, 240, endpoint=False)
    radii = 4.5 + 0.17 * np.sin(7 * angles) * np.sin(angles / 2) ** 2
    return np.column_stack([radii * np.sin(angles), 4.5 - radii * np.cos(angles)])


def slalom_speeds() -> np.ndarray:
    """At each of its points. They rise and fall, and keep within 4 m/s^2 sideways."""
    return 2.1 - 0.5 * np.cos(4 * np.linspace(0, math.tau, len(slalom_points()), endpoint=False))


def circuit_points() -> np.ndarray:
    """A race track with a long straight, fast bends and slow ones. It starts at the origin, along x."""
    corners = np.append(_CORNERS, _CORNERS[0])
    distances = np.append(0, np.abs(np.diff(corners)).cumsum())
    polygon = np.interp(np.linspace(0, distances[-1], 500, endpoint=False), distances, corners)
    return gaussian_filter1d(np.column_stack([polygon.real, polygon.imag]), 6, axis=0, mode="wrap")


def random_centre_line(generator: np.random.Generator, rows: int) -> tuple[np.ndarray, np.ndarray]:
    """The points and widths of an open race track, a row apart. Its character changes every 100 m or so."""
    curvatures, widths, winding = [0.0] * 50, list[float](), 0.0
    while len(curvatures) < rows:
        width, scale = generator.uniform(0.6, 1.4), generator.uniform(0.5, 1.5)
        for _ in range(12):
            straight = scale * generator.choice([0, 2, 7], p=[0.25, 0.45, 0.3]) * generator.exponential()
            radius = max(0.9, width, scale * math.exp(generator.uniform(-0.3, 1.8)))
            turn = min(generator.uniform(0.2, generator.choice([1.7, 3.3])), 10 / radius)
            side, winding = generator.choice([-1, 1]), winding * math.exp(-straight / 5)
            side = -side if abs(winding + side * turn) > 3.5 else side  # it would spiral
            winding = max(0.0, side * winding) * side + side * turn
            curvatures += [0.0] * round(straight / SPACING)
            curvatures += [side / radius] * round(turn * radius / SPACING)
            widths += [width * generator.uniform(0.85, 1.15)] * (len(curvatures) - len(widths))
    points = rows_along((0, 0, 0), gaussian_filter1d(curvatures[:rows], 3), 0)[:, :2]
    return points, gaussian_filter1d(widths[:rows], 15)[:, None].repeat(2, axis=1)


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
