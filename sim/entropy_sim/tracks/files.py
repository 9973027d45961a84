"""Tracks from files: centre lines, race lines and plain waypoints."""

import logging
import math
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from entropy_sim.errors import InputError
from entropy_sim.pose_columns import QUATERNION, pose_names
from entropy_sim.tables import Table, read_table
from entropy_sim.tracks.curves import circuit_points, lap_points, slalom_points, slalom_speeds
from entropy_sim.tracks.paths import SAME_POINT, track_through, without_jitter
from entropy_sim.tracks.track import CURVATURE, SPEED, Track

logger = logging.getLogger(__name__)

DEFAULT_TRACK, DEFAULT_CIRCUIT, SLALOM = "lap", "circuit", "slalom"
BUILT_IN = {DEFAULT_TRACK: lap_points, DEFAULT_CIRCUIT: circuit_points, SLALOM: slalom_points}
_RACE_LINE = ("s", "x", "y", "psi", "kappa", "speed", "ax")
_WIDTHS = ("w_tr_right", "w_tr_left")
_ALIASES = {"vx": "speed", "v": "speed", "velocity": "speed", "width_right": _WIDTHS[0], "width_left": _WIDTHS[1]}
# These columns are ignored without a warning, as they are computed from the line.
_DERIVED = ("s", "psi", "yaw", "heading", "kappa", "kappa_radpm", "ax", "ax_mps2", *QUATERNION)
_FASTEST = 200.0  # m/s in a file, which may be for a full-size car
_FEWEST_TO_CLOSE, _CLOSING_GAP = 8, 1.5  # points; times their spacing
_CLOSING_TURN = math.radians(100)  # at both ends of the gap together, so that a lap may start in a square corner
_LARGEST_GUESSED = 20.0  # m/s or m, in a column without a name
_WIDTH_RATIO = 2.0  # between two columns without names. Beyond it they may be a height and a speed


class Line(NamedTuple):
    """A track as its source gives it."""

    points: np.ndarray
    closed: bool
    speeds: np.ndarray | None = None
    widths: np.ndarray | None = None  # to the right and left


def load_track(source: str | Path, speed_scale: float = 1.0) -> Track:
    """Load a track, smoothed and slowed to what the car can drive.

    Args:
        source: "lap", "circuit" or "slalom", which are built in, or a file of a centre line, a race line or waypoints.
        speed_scale: A factor on its speeds.
    """
    return track_through(str(source), *read_line(source), speed_scale)


def read_line(source: str | Path) -> Line:
    if source in BUILT_IN:
        return Line(BUILT_IN[str(source)](), closed=True, speeds=slalom_speeds() if source == SLALOM else None)
    bare = read_table(source)
    table = _named(bare)
    points = np.column_stack([table.column(axis, "m") for axis in "xy"])
    speeds = widths = None
    if "speed" in table.names:
        speeds = table.column("speed", "m/s")
        table.require((speeds >= 0) & (speeds <= _FASTEST), f"the speed must be from 0 to {_FASTEST:g} m/s")
        if not speeds.any():
            raise table.error("every speed is 0; remove the column to take speeds from the curvature")
    if any(side in table.names for side in _WIDTHS):
        widths = np.column_stack([table.column(side, "m") for side in _WIDTHS])
        table.require(widths.min(axis=1) > 0, "a width must be above 0")
    if not bare.names and bare.width in (3, 4):
        logger.warning("%s: has no header; reading its columns as %s", source, ",".join(table.names))
    if unknown := [name for name in table.names if name and name not in (*_RACE_LINE, *_WIDTHS, *_DERIVED)]:
        logger.warning("%s: ignoring the columns %s", source, ", ".join(unknown))
    return Line(points, _is_closed(points[without_jitter(points)]), speeds, widths)


def require_named(source: str | Path) -> None:
    """Refuse a file whose speeds or widths would be guessed. A wrong guess could drive a real car too fast."""
    if source not in BUILT_IN and not (table := read_table(source)).names and table.width in (3, 4):
        names = ",".join(_named(table).names)
        raise table.error(f"on hardware its columns need names; add a header, or give it as {source}#{names}")


def is_track(path: Path) -> bool:
    """Whether a file holds a line in the plane, as opposed to a quadrotor's reference."""
    try:
        names = _named(read_table(path)).names
    except InputError:
        return False
    return {"x", "y"} <= set(names) and ("z" not in names or not {"speed", *_WIDTHS}.isdisjoint(names))


def is_ambiguous(path: Path) -> bool:
    """Whether a file has three columns and no header: x, y and z to a quadrotor, but not to a car."""
    try:
        table = read_table(path)
    except InputError:
        return False
    return not table.names and table.width == 3


def describe_track(source: str | Path) -> dict[str, object]:
    """Describe a track for `inspect`."""
    track = load_track(source)
    rows = track.rows[: track.end]
    return {
        "kind": "reference",
        "format": "track",
        "columns": [] if source in BUILT_IN else list(_named(read_table(source)).names),
        "length_m": track.length,
        "duration_s": track.duration,
        "closed": track.closed,
        "peak_speed_mps": float(rows[:, SPEED].max()),
        "peak_curvature_radpm": float(np.abs(rows[:, CURVATURE]).max()),
        "feasible": True,
    }


def _named(table: Table) -> Table:
    names = pose_names(table.names or _guess_names(table))
    return replace(table, names=tuple(_ALIASES.get(name, name) for name in names))


def _guess_names(table: Table) -> tuple[str, ...]:
    """The columns of a table without a header, where their values fit one of the usual layouts."""
    if table.width == 2:
        return ("x", "y")
    with np.errstate(over="ignore", invalid="ignore"):
        if table.width in (3, 4) and (names := _guess_after_xy(*map(table.column, range(table.width)))):
            return ("x", "y", *names)
        if table.width == len(_RACE_LINE) and len(table.rows) > 1:
            along, x, y = (np.diff(table.column(index)) for index in range(3))
            if np.allclose(along, np.hypot(x, y), rtol=0.05):
                return _RACE_LINE
    example = f"x,y,{','.join(_WIDTHS)}" if table.width == 4 else "x,y,speed"
    raise table.error(
        f"cannot tell what its {table.width} columns mean; name them in a header, or as in {table.path}#{example}"
    )


def _guess_after_xy(x: np.ndarray, y: np.ndarray, *others: np.ndarray) -> tuple[str, ...] | None:
    """Names for one or two further columns. A column of zeros gets the empty name, and is not used."""
    if len(x) < 2 or (_rises(x) and any(np.ptp(column) for column in others)):  # the first may be a time
        return None
    headings = np.arctan2(np.gradient(y), np.gradient(x))
    turns = abs(np.exp(1j * headings).mean()) < 0.95  # on a straight, any constant could match the heading
    fits = [np.median(np.cos(column - headings)) > 0.995 for column in others]
    names = [
        "" if not column.any() else "yaw" if turns and fit else "speed"
        for column, fit in zip(others, fits, strict=True)
    ]
    unknown = [column for column, name in zip(others, names, strict=True) if name == "speed"]
    if any(column.min() < 0 or column.max() > _LARGEST_GUESSED or _rises(column) for column in unknown):
        return None
    if len(unknown) < 2:
        return tuple(names)
    narrow, wide = sorted(np.median(column) for column in unknown)
    return _WIDTHS if np.min(unknown) > 0 and not any(fits) and wide <= _WIDTH_RATIO * narrow else None


def _rises(column: np.ndarray) -> bool:
    """Whether a column always increases, as a time, an index or a distance does."""
    return bool((np.diff(column) > 0).all())


def _is_closed(points: np.ndarray) -> bool:
    """Whether the way from the last point to the first is one more step of the line."""
    gap = math.dist(points[0], points[-1])
    if len(points) < _FEWEST_TO_CLOSE or gap <= SAME_POINT:
        return len(points) > 3 and gap <= SAME_POINT
    with np.errstate(over="ignore", invalid="ignore"):
        steps = np.diff(points[:, 0] + 1j * points[:, 1], append=complex(*points[0]))
        lengths = np.abs(steps[:-1])
        if gap <= _CLOSING_GAP * np.median(lengths):
            return True
        # Unevenly spaced points may leave a longer gap. So do the legs of a U, but they do not run on across it.
        moves = steps[np.abs(steps) > SAME_POINT]
        turn = np.abs(np.angle(moves[-1] / moves[[0, len(moves) - 2]])).sum()
        return bool(gap <= _CLOSING_GAP * lengths.max() and turn <= _CLOSING_TURN)
