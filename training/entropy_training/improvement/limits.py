"""What is too much to ask of a changed robot. Given its values, a `cannot_` function says why no controller will do."""

import math
from typing import Any

import numpy as np

from entropy_sim.quadrotor import constants as quad
from entropy_sim.quadrotor.airframe import airframe
from entropy_sim.robot_constants import Constants
from entropy_sim.tracks import speeds
from entropy_sim.tracks.track import CURVATURE, SPEED, Track
from entropy_sim.vehicle import constants as car
from entropy_sim.vehicle.chassis import chassis
from entropy_sim.vehicle.task import VehicleTask

_CORNER_CUTTING = 0.8  # a track's width lets a car do with about this share of what its line asks
_SLOWED_SHARE, _GENTLEST = 0.75, 2.0  # of the lines; m/s^2


def cannot_hover(values: dict[str, float], reference: Any, constants: Constants) -> str | None:
    """To hold its heading, each rotor must carry a quarter of the weight and of the wind's drag."""
    frame = airframe(constants)
    drag = frame.drag[0] * math.hypot(values["wind_x"], values["wind_y"])
    needed = math.hypot(frame.mass * (1 + values["payload"]) * quad.GRAVITY, drag) / (4 * quad.MAX_THRUST)
    left = values.get("thrust", 1) * min(values[rotor.replace("rotor", "motor")] for rotor in quad.ROTORS)
    if left < needed:
        return f"hovering takes {needed:.0%} of a sound rotor's full thrust, and the weakest has {left:.0%}"
    return None


def cannot_corner(values: dict[str, float], track: Track, constants: Constants) -> str | None:
    curvatures, nominal = np.abs(track.rows[:, CURVATURE]), chassis(constants)
    needed, grip = _cornering(track), values["friction"] * car.FRICTION * car.GRAVITY
    if grip < _CORNER_CUTTING * needed:
        return f"the bends of {track.name} take {needed:.1f} m/s^2 and the tyres give {grip:.1f}, so lower its speeds"
    needed, lock = math.atan(nominal.wheelbase * curvatures.max()), values["steering"] * nominal.max_steering
    if lock < _CORNER_CUTTING * needed:
        return f"the bends of {track.name} take {needed:.2f} rad of steering, and full lock is {lock:.2f}"
    return None


def slow_lines(task: VehicleTask, track: Track) -> None:
    """Most of the task's lines are faster than a usual track, and a changed car would learn little by losing them."""
    top = max(track.rows[:, SPEED].max(), speeds.SLOWEST)
    cornering = max(_cornering(track), _GENTLEST)
    task._lines = lines = task._lines.copy()
    for line in lines[: round(_SLOWED_SHARE * len(lines))]:
        line[:, SPEED] = np.minimum(line[:, SPEED], speeds.cornering_speeds(line[:, CURVATURE], top, cornering))
        speeds.limit_speeds(line, closed=False)


def _cornering(track: Track) -> float:
    return float((np.abs(track.rows[:, CURVATURE]) * track.rows[:, SPEED] ** 2).max())
