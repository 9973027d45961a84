"""A track: evenly spaced rows along a line, and a car's progress through them."""

import math
from dataclasses import dataclass

import numpy as np

from entropy_sim.kernels import kernel
from entropy_sim.vectors import clamp
from entropy_sim.vehicle.forces import rotated

# Columns of a row. The last two are the distances to the track's edges.
X, Y, COS, SIN, CURVATURE, SPEED, RIGHT, LEFT = range(8)
SPACING = 0.1  # m between rows, to within a rounding that fits a whole number of them
DEFAULT_WIDTH = 1.1  # to each side, as on the F1TENTH circuits
SIGHT = 100  # rows: the farthest that a controller looks ahead
_LONGEST_ADVANCE = 15.0  # rows in a step, which covers a few lost states at full speed


@dataclass(frozen=True, eq=False)
class Track:
    """A line with speeds. Progress counts its rows, from lap to lap. An open track ends in rows of zero speed."""

    name: str
    rows: np.ndarray
    closed: bool

    @property
    def end(self) -> int:
        """The progress at the end of the first pass."""
        return len(self.rows) if self.closed else len(self.rows) - SIGHT - 1

    @property
    def length(self) -> float:
        return float(self._steps()[0].sum())

    @property
    def duration(self) -> float:
        """The seconds of one pass at its own speeds, from a flying start."""
        lengths, speeds = self._steps()
        return float((lengths / speeds).sum())

    @property
    def start(self) -> tuple[float, float, float]:
        return self.pose(0)

    def pose(self, row: int) -> tuple[float, float, float]:
        x, y, cosine, sine = self.rows[row % len(self.rows), :CURVATURE].tolist()
        return x, y, math.atan2(sine, cosine)

    def _steps(self) -> tuple[np.ndarray, np.ndarray]:
        before, after = self.rows[: self.end], np.roll(self.rows, -1, axis=0)[: self.end]
        return np.hypot(*(after - before)[:, :COS].T), (before[:, SPEED] + after[:, SPEED]) / 2


def rows_of(points: np.ndarray, yaws: np.ndarray, curvatures: np.ndarray, speeds: np.ndarray | float) -> np.ndarray:
    rows = np.full((len(points), LEFT + 1), DEFAULT_WIDTH)
    rows[:, :COS], rows[:, COS], rows[:, SIN] = points, np.cos(yaws), np.sin(yaws)
    rows[:, CURVATURE], rows[:, SPEED] = curvatures, speeds
    return rows


def rows_along(
    start: tuple[float, float, float], curvatures: np.ndarray, speed: float, spacing: float = SPACING
) -> np.ndarray:
    """The line that leaves a pose and holds each curvature for a row."""
    turns = curvatures * spacing
    yaws = start[2] + turns.cumsum() - turns
    chords = spacing * np.exp(1j * (yaws + turns / 2))
    points = complex(start[0], start[1]) + chords.cumsum() - chords
    return rows_of(np.column_stack([points.real, points.imag]), yaws, curvatures, speed)


@kernel
def value_at(rows: np.ndarray, progress: float, column: int) -> float:
    whole = int(progress)
    row = whole if whole < len(rows) else whole % len(rows)
    before, after = rows[row, column], rows[row + 1 if row + 1 < len(rows) else 0, column]
    return before + (progress - whole) * (after - before)


@kernel
def offset(rows: np.ndarray, progress: float, x: float, y: float) -> tuple[float, float]:
    """How far a point is ahead of the line's point at `progress`, and to its left."""
    cosine, sine = value_at(rows, progress, COS), value_at(rows, progress, SIN)
    return rotated(x - value_at(rows, progress, X), y - value_at(rows, progress, Y), cosine, -sine)


@kernel
def advanced(rows: np.ndarray, progress: float, x: float, y: float) -> float:
    """Move `progress` towards a point. The step is local, so it cannot jump branches where the line crosses itself."""
    if value_at(rows, progress, SPEED) == 0:
        return progress
    ahead, _ = offset(rows, progress, x, y)
    return max(0.0, progress + clamp(ahead / SPACING, -_LONGEST_ADVANCE, _LONGEST_ADVANCE))


@kernel
def projected(rows: np.ndarray, progress: float, x: float, y: float) -> float:
    """As `advanced`, by a Newton step: it is accurate far from the line too, and goes on past an open track's end."""
    ahead, left = offset(rows, progress, x, y)
    ahead /= max(0.3, 1 - left * value_at(rows, progress, CURVATURE))
    return max(0.0, progress + clamp(ahead / SPACING, -_LONGEST_ADVANCE, _LONGEST_ADVANCE))
