"""Taking hairpins wide. Smoothing rounds a corner, but only makes a U-turn tighter."""

import numpy as np
from scipy import sparse
from scipy.interpolate import CubicSpline
from scipy.ndimage import maximum_filter1d

from entropy_sim.tracks.track import SPACING

MAX_ROWS = 4000  # that may move, which is some forty hairpins
_REACH = 30  # rows to each side of a tight bend that may move
_STEPS = (0.2, 0.2, 0.2, 0.15, 0.1, 0.1, 0.05, 0.02)  # m that each pass may move a row
_MARGINS = (0.97, 0.85)  # on the limits, for the error of linearizing and resampling
_TANGENTS = (0.1, 0.2, 0.35, 0.55)  # m, where straight lines touch the cost, which is the squared shift
_SMALL_SHIFT_COST, _EXCESS_COST = 0.05, 100.0


def widened(
    line: CubicSpline, closed: bool, most_curvature: float, most_change: float
) -> tuple[np.ndarray, np.ndarray] | None:
    """The nearest line within limits on curvature (1/m) and its change (1/m^2), by sequential linear programming.

    Returns its points and where each lies along `line`, or None if there is none nearby.
    """
    places = line.x
    points = line(places)
    limits = np.multiply(_MARGINS, (most_curvature, most_change))
    for step in _STEPS:
        along = np.append(0, np.hypot(*np.diff(points, axis=0).T).cumsum()) + 1e-9 * np.arange(len(points))
        even, spacing = np.linspace(0, along[-1], max(4, round(along[-1] / SPACING)) + 1, retstep=True)
        points, places = CubicSpline(along, points)(even), np.interp(even, along, places)
        count = len(points) - closed
        moves = _moves(points[:count] @ (1, 1j), line(places[:count]) @ (1, 1j), float(spacing), closed, limits, step)
        if moves is None:
            return None
        points[:count] += np.column_stack([moves.real, moves.imag])
        points[count:] = points[0]
        if np.abs(moves).max() < _STEPS[-1]:
            break
    return points, places


def _moves(
    points: np.ndarray, targets: np.ndarray, spacing: float, closed: bool, limits: np.ndarray, step: float
) -> np.ndarray | None:
    """One pass: how to move each of these evenly spaced points along its normal. Points are complex numbers."""
    from scipy.optimize import linprog  # slow to import, and few lines need it

    ahead, behind = np.roll(points, -1) - points, points - np.roll(points, 1)
    normals, curvatures = 1j * np.exp(1j * np.angle(ahead + behind)), np.angle(ahead * behind.conj()) / spacing
    offsets, changes = ((points - targets) * normals.conj()).real, (np.roll(curvatures, -1) - curvatures) / spacing
    inner = np.ones(len(points), bool)
    inner[[0, -2, -1]] = closed
    tight = inner & ((np.abs(curvatures) > limits[0]) | (np.abs(changes) > limits[1]) | (np.abs(offsets) > 0.01))
    free, held = (inner & maximum_filter1d(tight, 2 * reach + 1, mode="wrap") for reach in (_REACH, _REACH + 2))
    if not free.any():
        return np.zeros(len(points), complex)
    if free.sum() > MAX_ROWS:
        return None

    # A shift n to the left changes the curvature k by n'' + k^2 n.
    same = sparse.identity(len(points), format="csr")
    forward = same[np.roll(np.arange(len(points)), -1)]
    bending = (forward + forward.T - 2 * same) / spacing**2 + sparse.diags(curvatures**2)
    slopes = sparse.vstack([part.tocsr()[held] for part in (bending, (forward - same) @ bending / spacing)], "csr")
    values, most = np.append(curvatures[held], changes[held]), limits.repeat(held.sum())
    # The unknowns are the shifts, their costs, and the excess over each limit.
    own, excess = sparse.identity(free.sum()), sparse.identity(len(values))
    blocks, bounds = [], []
    for sign in (1, -1):
        blocks.append([sign * slopes[:, free], None, -excess])
        bounds.append(most - sign * values)
        for slope, drop in [(_SMALL_SHIFT_COST, 0), *((2 * shift, shift**2) for shift in _TANGENTS)]:
            blocks.append([sign * slope * own, -own, None])
            bounds.append(drop - sign * slope * offsets[free])
    sizes = [free.sum(), free.sum(), len(values)]
    ranges = np.repeat([(-step, step), (0, np.inf), (0, np.inf)], sizes, axis=0)
    result = linprog(np.repeat([0, 1, _EXCESS_COST], sizes), sparse.bmat(blocks), np.concatenate(bounds), bounds=ranges)
    if not result.success:
        return None
    shifts = np.zeros(len(points))
    shifts[free] = result.x[: sizes[0]]
    return shifts * normals
