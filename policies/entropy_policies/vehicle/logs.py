"""The commands that other people's logs of a car hold, as ours."""

import numpy as np

from entropy_policies.logs.spec import Command, Conversion, Logged, LogSpec
from entropy_sim import state
from entropy_sim.robot_constants import STOCK
from entropy_sim.vehicle.chassis import chassis


def _of_twist(logged: Logged, _: np.ndarray) -> np.ndarray:
    """The steering at which the stock car turns at the yaw rate. At rest there is none."""
    speed, turn = logged["speed"], chassis(STOCK).wheelbase * logged["yaw_rate"]
    return np.column_stack([np.arctan2(turn * np.sign(speed), np.abs(speed)), speed])


def _expected(applied: np.ndarray, states: np.ndarray) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    speed = states[:, state.VELOCITY]
    turn = speed * np.tan(applied[:, 0]) / chassis(STOCK).wheelbase
    return {"speed": (applied[:, 1], speed), "steering": (turn, states[:, state.RATES + 2])}


LOGS = LogSpec(
    {
        "steering": Command("rad", peak=(0.0, 1.2), mirrored=True),
        "speed": Command("m/s", peak=(0.0, 40.0)),
        "yaw_rate": Command("rad/s", peak=(0.0, 20.0), mirrored=True),
    },
    (Conversion(("speed", "yaw_rate"), _of_twist),),
    expected=_expected,
    holonomic=False,
)
