"""What is too much to ask of a changed robot. Given its values, a `cannot_` function says why no policy will do."""

import math
from statistics import fmean
from typing import Any

import numpy as np

from entropy_sim.kernels import kernel
from entropy_sim.quadrotor import constants as quad
from entropy_sim.quadrotor import firmware
from entropy_sim.quadrotor.airframe import airframe
from entropy_sim.robot_constants import Constants
from entropy_sim.tracks.speeds import SLOWEST
from entropy_sim.tracks.track import CURVATURE, SPEED, Track
from entropy_sim.vehicle import constants as car
from entropy_sim.vehicle.chassis import Chassis, chassis
from entropy_sim.vehicle.interface import MEMORY, apply_action, steady_steering

# A track's width lets a policy do with about these shares of what its line asks. They are measured, not derived.
_LEAST_GRIP, _LEAST_STEERING = 0.9, 0.8
_EASY_GRIP = 0.8  # the share of the grip that a slowed track should ask for


def cannot_hover(values: dict[str, float], reference: Any, constants: Constants) -> str | None:
    """To hold its heading, each rotor must carry a quarter of the weight and of the wind's drag."""
    frame = airframe(constants)
    drag = frame.drag[0] * math.hypot(values["wind_x"], values["wind_y"])
    needed = math.hypot(frame.mass * (1 + values["payload"]) * quad.GRAVITY, drag) / (4 * quad.MAX_THRUST)
    strengths = [values.get("thrust", 1) * values[rotor.replace("rotor", "motor")] for rotor in quad.ROTORS]
    if (left := min(strengths)) < needed:
        return f"hovering takes {needed:.0%} of a sound rotor's full thrust, and the weakest has {left:.0%}"
    asked = needed * fmean(1 / strength for strength in strengths)
    if "thrust" in values and asked > (most := firmware.MAX_THRUST / (4 * quad.MAX_THRUST)):
        return f"hovering takes a command of {asked:.0%} of full thrust, and {most:.0%} is the most that can be sent"
    return None


def cannot_corner(values: dict[str, float], track: Track, constants: Constants) -> str | None:
    """A policy keeps within 0.3 m/s of the track's speed, and near the steering that a sound car needs."""
    needed = float((np.abs(track.rows[:, CURVATURE]) * track.rows[:, SPEED] ** 2).max())
    if (grip := values["friction"] * car.FRICTION * car.GRAVITY) < _LEAST_GRIP * needed:
        slower = f"lower its speeds by {1 - math.sqrt(_EASY_GRIP * grip / needed):.0%}"
        return f"the bends of {track.name} take {needed:.1f} m/s^2 and the tyres give {grip:.1f}, so {slower}"
    reach = _steering_share(chassis(constants), track.rows, np.zeros(1, MEMORY), np.ones(2), np.zeros(2))
    if (share := values["steering"] * reach) < _LEAST_STEERING:
        return f"at its fullest action, the wheels reach {share:.0%} of the angle that a bend of {track.name} takes"
    return None


@kernel
def _steering_share(
    car: Chassis, rows: np.ndarray, memories: np.ndarray, action: np.ndarray, command: np.ndarray
) -> float:
    """The least, along the track, of the most steering that a policy can ask for over what the bend takes."""
    memory, least = memories[0], math.inf
    for row in range(len(rows)):
        memory.speed = rows[row, SPEED]
        memory.steady_steering = steady_steering(car, memory.speed, abs(rows[row, CURVATURE]))
        apply_action(car, memory, action, command)
        if memory.speed >= SLOWEST and memory.steady_steering > 0:
            least = min(least, command[0] / memory.steady_steering)
    return least
