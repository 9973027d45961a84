"""How a car is identified, fine-tuned and gated."""

import math
from collections.abc import Mapping

import numpy as np

from entropy_policies.repair import RepairSpec
from entropy_sim.kernels import kernel
from entropy_sim.robot_constants import Constants
from entropy_sim.tracks.speeds import SLOWEST
from entropy_sim.tracks.track import CURVATURE, SPEED, Track
from entropy_sim.vehicle import constants as c
from entropy_sim.vehicle.chassis import Chassis, chassis
from entropy_sim.vehicle.interface import MEMORY, apply_action, steady_steering

# A track's width lets a policy manage with about these shares of what its line needs. They were found by experiment.
_LEAST_GRIP, _LEAST_STEERING = 0.9, 0.8
_EASY_GRIP = 0.8  # the share of the grip that a slowed track should need


def _lateral_acceleration(rows: np.ndarray) -> float:
    """The most that a line needs, m/s^2."""
    return float((np.abs(rows[:, CURVATURE]) * rows[:, SPEED] ** 2).max())


def _cannot_corner(values: Mapping[str, float], track: Track, constants: Constants) -> str | None:
    """Say why it cannot take the bends. A policy keeps within 0.3 m/s of the track's speed, and near its steering."""
    needed = _lateral_acceleration(track.rows)
    if (grip := values["friction"] * c.FRICTION * c.GRAVITY) < _LEAST_GRIP * needed:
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
    """The least ratio, along the track, of the most steering that a policy can command to what the bend needs."""
    memory, least = memories[0], math.inf
    for row in range(len(rows)):
        memory.speed = rows[row, SPEED]
        memory.steady_steering = steady_steering(car, memory.speed, abs(rows[row, CURVATURE]))
        apply_action(car, memory, action, command)
        if memory.speed >= SLOWEST and memory.steady_steering > 0:
            least = min(least, command[0] / memory.steady_steering)
    return least


REPAIR = RepairSpec(
    infeasible=_cannot_corner,
    fine_tuning={"bptt": {"steps": 1_800_000}},
    standard_faults="friction=0.8 steering=0.65 payload=0.7 latency=0.04 noise=5 push=1",
)
RACE_REPAIR = RepairSpec(
    fine_tuning={"bptt": {"steps": 2_000_000}},
    standard_faults=REPAIR.standard_faults,
    judged_time="lap_time_s",  # its distance from the centre line is no error
)
