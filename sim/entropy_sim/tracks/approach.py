"""The way from wherever a car is on to a track."""

import cmath
import itertools
import math
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d

from entropy_sim.errors import InputError
from entropy_sim.tracks import speeds
from entropy_sim.tracks.track import COS, CURVATURE, SIGHT, SIN, SPACING, SPEED, Track, rows_along
from entropy_sim.vehicle.world import Pose

APPROACH_SPEED, TURNING_RADIUS = 1.5, 1.2
FARTHEST = 200.0
_NEAR, _ALIGNED = 0.15, math.cos(0.3)  # within these, a car is on the track already
_ENTRIES = (0, 10, 20, 30)  # rows further on, where joining may save a loop
_BRAKING = 3.0
_LAST_STRAIGHT = 0.6

Piece = tuple[float, float]  # curvature, length


class Approach(NamedTuple):
    """Follow `track`, if there is one, for `rows`. From there the car is at row `entry` of the track it joins."""

    track: Track | None
    rows: int
    entry: int


def approach(track: Track, pose: Pose, speed: float, radius: float = TURNING_RADIUS) -> Approach:
    """Brake in a straight line, then turn, cross and turn: to an open track's start, or a closed one's nearest part."""
    rows = track.rows[: max(1, track.end)]
    gaps = np.hypot(*(rows[:, :COS] - pose[:2]).T)
    on_track = (gaps < _NEAR) & (rows[:, COS] * math.cos(pose[2]) + rows[:, SIN] * math.sin(pose[2]) > _ALIGNED)
    if on_track.any():
        return Approach(None, 0, int(on_track.argmax()))
    first = int(gaps.argmin()) if track.closed else 0
    if gaps[first] > FARTHEST:
        raise InputError(f"{track.name}: not feasible: it starts more than {FARTHEST:g} m from the robot")
    braking = max(0.0, speed**2 - APPROACH_SPEED**2) / (2 * _BRAKING)
    slowed = _ahead(pose, braking)
    entries = [(first + rows_on) % len(rows) for rows_on in _ENTRIES if track.closed or rows_on < len(rows)]
    ways = [(way, entry) for entry in entries for way in _turn_cross_turn(slowed, track.pose(entry), radius)]
    way, entry = min(ways, key=lambda option: _length(option[0]))
    if not track.end:
        # In a bend the nose points outside the line, so a car that is to park ends straight, unless that costs a loop.
        straighter = min(_turn_cross_turn(slowed, _ahead(track.start, -_LAST_STRAIGHT), radius), key=_length)
        way = [*straighter, (0.0, _LAST_STRAIGHT)] if _length(straighter) < _length(way) + math.pi else way
    lead = _rows_of_pieces(pose, [(0.0, braking), *way])
    if not track.closed:  # `entry` may be close to the end
        left_to_go = SPACING * (track.end - entry + len(lead) - np.arange(len(lead)))
        lead[:, SPEED] = np.minimum(lead[:, SPEED], np.sqrt(2 * speeds.STOPPING * left_to_go))
    joined = np.concatenate([lead, track.rows.take(range(entry, entry + SIGHT + 1), axis=0, mode="wrap")])
    joined[:, CURVATURE] = gaussian_filter1d(joined[:, CURVATURE], 1.5, mode="nearest")  # steering cannot jump
    speeds.limit_speeds(joined, closed=False)
    return Approach(Track(track.name, joined, closed=False), len(lead), entry)


def _ahead(pose: Pose, distance: float) -> Pose:
    return pose[0] + distance * math.cos(pose[2]), pose[1] + distance * math.sin(pose[2]), pose[2]


def _length(way: list[Piece]) -> float:
    return sum(length for _, length in way)


def _turn_cross_turn(start: Pose, end: Pose, radius: float) -> list[list[Piece]]:
    """Dubins' paths that have a straight between their two arcs. A side is 1 for left, and -1 for right."""
    ways = []
    for first, last in itertools.product((1, -1), repeat=2):
        between = _centre(end, last, radius) - _centre(start, first, radius)
        across = (last - first) * radius
        if (squared := abs(between) ** 2 - across**2) >= 0:
            straight = math.sqrt(squared)
            yaw = cmath.phase(between) - math.atan2(across, straight)
            ways.append([_arc(first, yaw - start[2], radius), (0.0, straight), _arc(last, end[2] - yaw, radius)])
    return ways


def _centre(pose: Pose, side: int, radius: float) -> complex:
    return complex(pose[0], pose[1]) + side * 1j * cmath.rect(radius, pose[2])


def _arc(side: int, turn: float, radius: float) -> Piece:
    return side / radius, radius * max(0.0, (side * turn + 1e-6) % math.tau - 1e-6)


def _rows_of_pieces(start: Pose, pieces: list[Piece]) -> np.ndarray:
    curvatures, lengths = np.array(pieces).T
    ends, turns = np.append(0, lengths.cumsum()), np.append(0, (curvatures * lengths).cumsum())
    places = np.linspace(0, ends[-1], max(1, round(ends[-1] / SPACING)) + 1)
    return rows_along(start, np.diff(np.interp(places, ends, turns)) / places[1], APPROACH_SPEED, places[1])
