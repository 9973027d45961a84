"""The commands that other people's logs of a car hold, as ours."""

from collections.abc import Iterable
from itertools import repeat

import numpy as np

from entropy_policies.logs.spec import Command, Conversion, Logged, LogSpec
from entropy_policies.vehicle.control import Control
from entropy_sim import state
from entropy_sim.robot_constants import STOCK
from entropy_sim.tracks.track import SIGHT, SPACING, SPEED, rows_along, rows_of
from entropy_sim.vehicle.chassis import chassis
from entropy_sim.vehicle.constants import PERIOD

_SMOOTHING_S = 0.1
_CRAWL = 0.15  # m/s. A track ends where its speed is 0.


def _of_twist(logged: Logged, _: np.ndarray) -> np.ndarray:
    """The steering at which the stock car turns at the yaw rate. At rest there is none."""
    speed, turn = logged["speed"], chassis(STOCK).wheelbase * logged["yaw_rate"]
    return np.column_stack([np.arctan2(turn * np.sign(speed), np.abs(speed)), speed])


def _expected(applied: np.ndarray, states: np.ndarray) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    speed = states[:, state.VELOCITY]
    turn = speed * np.tan(applied[:, 0]) / chassis(STOCK).wheelbase
    return {"speed": (applied[:, 1], speed), "steering": (turn, states[:, state.RATES + 2])}


def _follow(control: Control, sensed: np.ndarray, path: np.ndarray) -> Iterable[np.ndarray]:
    """A track along the smoothed path, at the speeds that were driven, which goes straight on past its end."""
    from scipy.ndimage import gaussian_filter1d  # late, since every node loads this module

    control.reset(max(0.0, sensed[0, state.VELOCITY]))
    control.memories["progress"] = 0
    points = gaussian_filter1d(path[:, :2], _SMOOTHING_S / PERIOD, axis=0, mode="nearest")
    distances = np.append(0, np.linalg.norm(np.diff(points, axis=0), axis=1).cumsum())
    if distances[-1] < 2 * SPACING:
        return ()
    marks = np.arange(0, distances[-1], SPACING)
    x, y, speeds = (np.interp(marks, distances, each) for each in (*points.T, sensed[:, state.VELOCITY]))
    yaws = gaussian_filter1d(np.unwrap(np.arctan2(np.gradient(y), np.gradient(x))), 1, mode="nearest")
    rows = rows_of(np.column_stack([x, y]), yaws, np.gradient(yaws, SPACING), np.maximum(speeds, _CRAWL))
    beyond = rows_along((x[-1], y[-1], yaws[-1]), np.zeros(SIGHT + 1), rows[-1, SPEED])
    return repeat(np.vstack([rows[:-1], beyond]), len(path))


LOGS = LogSpec(
    {
        "steering": Command(
            "rad", peak=(0.0, 1.2), mirrored=True, usual_names=r".*/drive\.steering_angle|(cmd_)?steer\w*"
        ),
        "speed": Command(
            "m/s", peak=(0.0, 40.0), usual_names=r".*/drive\.speed|.*cmd_vel/(twist\.)?linear\.x|cmd_speed|speed_cmd"
        ),
        "yaw_rate": Command(
            "rad/s", peak=(0.0, 20.0), mirrored=True, usual_names=r".*cmd_vel/(twist\.)?angular\.z|cmd_yaw_rate"
        ),
    },
    (Conversion(("speed", "yaw_rate"), _of_twist),),
    expected=_expected,
    follow=_follow,
    holonomic=False,
)
