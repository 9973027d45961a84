"""Tracks from files: centre lines, race lines and plain waypoints."""

import logging
import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from entropy_sim.errors import InputError
from entropy_sim.tables import Table, read_table
from entropy_sim.tracks.curves import lap_points
from entropy_sim.tracks.paths import SAME_POINT, track_through
from entropy_sim.tracks.track import CURVATURE, SPEED, Track

logger = logging.getLogger(__name__)

DEFAULT_TRACK = "lap"
_RACE_LINE = ("s", "x", "y", "psi", "kappa", "speed", "ax")
_WIDTHS = ("w_tr_right", "w_tr_left")
_ALIASES = {"vx": "speed", "v": "speed", "velocity": "speed", "width_right": _WIDTHS[0], "width_left": _WIDTHS[1]}
# The line itself gives these, in our own convention.
_DERIVED = ("s", "psi", "yaw", "heading", "kappa", "kappa_radpm", "ax", "ax_mps2")
_FASTEST = 200.0  # m/s in a file, which may be for a full-size car
_FEWEST_TO_CLOSE, _CLOSING_GAP = 8, 1.5  # points; times their usual spacing


def load_track(source: str | Path, speed_scale: float = 1.0) -> Track:
    """The built-in lap by name, or else a file."""
    if source == DEFAULT_TRACK:
        return track_through(DEFAULT_TRACK, lap_points(), closed=True, speed_scale=speed_scale)
    table = _named(read_table(source))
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
    track = track_through(str(source), points, _is_closed(points), speeds, widths, speed_scale)
    if unknown := [name for name in table.names if name and name not in (*_RACE_LINE, *_WIDTHS, *_DERIVED)]:
        logger.warning("%s: ignoring the columns %s", source, ", ".join(unknown))
    return track


def is_track(path: Path) -> bool:
    """Whether a file holds a line in the plane, and so no flight."""
    try:
        names = _named(read_table(path)).names
    except InputError:
        return False
    return {"x", "y"} <= set(names) and ("z" not in names or not {"speed", *_WIDTHS}.isdisjoint(names))


def describe_track(source: str | Path) -> dict[str, Any]:
    """What a car would make of it, ready for JSON."""
    track = load_track(source)
    rows = track.rows[: track.end]
    return {
        "kind": "reference",
        "format": "track",
        "length_m": track.length,
        "duration_s": track.duration,
        "closed": track.closed,
        "peak_speed_mps": float(rows[:, SPEED].max()),
        "peak_curvature_radpm": float(np.abs(rows[:, CURVATURE]).max()),
        "feasible": True,
    }


def _named(table: Table) -> Table:
    return replace(table, names=tuple(_ALIASES.get(name, name) for name in table.names or _guess_names(table)))


def _guess_names(table: Table) -> tuple[str, ...]:
    """The columns of a table without a header, where only one meaning fits."""
    if table.width == 2:
        return ("x", "y")
    if table.width == len(_RACE_LINE) and len(table.rows) > 1:
        along, x, y = (np.diff(table.column(index)) for index in range(3))
        if np.allclose(along, np.hypot(x, y), rtol=0.05):
            return _RACE_LINE
    raise table.error(
        f"cannot tell what its {table.width} columns mean; add a header such as x,y,speed or x,y,{','.join(_WIDTHS)}"
    )


def _is_closed(points: np.ndarray) -> bool:
    gap = math.dist(points[0], points[-1])
    if len(points) < _FEWEST_TO_CLOSE:
        return len(points) > 3 and gap <= SAME_POINT
    with np.errstate(over="ignore"):
        return bool(gap <= max(SAME_POINT, _CLOSING_GAP * np.median(np.hypot(*np.diff(points, axis=0).T))))
