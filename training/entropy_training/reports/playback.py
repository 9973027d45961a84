"""What the script of a bag's page plays back: the frames, and the robot's links and solids."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.spatial.transform import Rotation

from entropy_policies.bags.moments import Event
from entropy_policies.registry import robot_spec
from entropy_sim.errors import InputError
from entropy_sim.geometry import Geometry
from entropy_training.json_file import Json
from entropy_training.reports import plots, solids
from entropy_training.reports.poses import COLOURS, Poses

BEFORE_S, AFTER_S = 4.0, 2.0  # of an event, in which every state is a frame
_SPREAD_FRAMES = 3000  # further frames, spread over the whole bag


def frames_around(time: np.ndarray, events: Sequence[Event], most: int) -> tuple[np.ndarray, int]:
    """The rows near the events, and the stride that kept them to about `most`."""
    near, rows = np.zeros(len(time), bool), np.array([event.row for event in events], int)
    for row in rows:
        near[np.searchsorted(time, time[row] - BEFORE_S) : np.searchsorted(time, time[row] + AFTER_S, "right")] = True
    stride = -(-int(near.sum()) // most)
    return np.union1d(np.flatnonzero(near)[::stride], rows), stride


def geometry_of(robot: str) -> Geometry | None:
    """None for a robot that is not installed, or whose URDF has nothing that a page can draw."""
    try:
        geometry = Geometry(robot_spec(robot).urdf)
    except InputError:
        return None
    return geometry if solids.shapes_of(geometry) else None


def playback(time: np.ndarray, poses: Poses, geometry: Geometry | None, near: np.ndarray) -> Json:
    """The frames are the rows `near` events, and some more from all over the bag."""
    rows = np.union1d(near, np.arange(0, len(time), math.ceil(len(time) / _SPREAD_FRAMES)))
    position, angles, reference = poses.position[rows], poses.angles[rows], poses.reference[rows]
    joints = {name: values[rows] for name, values in poses.joints.items()}
    if not poses.flies:
        reference[:, 2] = 0
    if not poses.located:
        angles[:, 2] = 0  # an IMU's heading is arbitrary, and drifts
        position[:, 2] = _height_on_floor(geometry, angles, joints) if geometry else 0.1
    return {
        "time": plots.packed(time[rows]),
        "mode": plots.packed(poses.modes[rows]),
        "modes": list(COLOURS.items()),
        "position": plots.packed(position),
        "angles": plots.packed(angles),
        "reference": plots.packed(reference),
        "base": geometry.base if geometry else "",
        "joints": [
            joint._asdict()
            | {"origin": joint.origin.T.ravel().tolist(), "axis": joint.axis.tolist()}
            | {"values": plots.packed(joints[joint.name]) if joint.name in joints else None}
            for joint in (geometry.joints if geometry else ())
        ],
        "solids": [solids.solid(shape) for shape in (solids.shapes_of(geometry) if geometry else solids.MARKER)],
        "fixed": bool(geometry and joints) and not (np.diff(position, axis=0).any() or np.diff(angles, axis=0).any()),
        "flies": poses.flies,
        "before": BEFORE_S,
        "after": AFTER_S,
    }


def _height_on_floor(geometry: Geometry, angles: np.ndarray, joints: dict[str, np.ndarray]) -> np.ndarray:
    """The base's height at which the robot touches the floor. A base that never turns is fixed, and keeps one."""
    turns = Rotation.from_euler("xyz", np.nan_to_num(angles)).as_matrix()
    lowest = geometry.lowest(turns, geometry.link_poses({name: np.nan_to_num(row) for name, row in joints.items()}))
    return -lowest if angles.any() else np.full(len(angles), -lowest.min())
