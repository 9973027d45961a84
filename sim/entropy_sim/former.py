"""What earlier releases took for granted, by task. The files that they stored are completed with it."""

import math
from dataclasses import replace

from entropy_sim.robot_constants import Constants
from entropy_sim.terms import TaskConfig

# The nominal values that have changed since version 3 of policies and runs.
CONSTANTS: dict[str, Constants] = {
    "quadrotor": {"motor_lag": 1 / 6.887},
    "quadrotor-rates": {"motor_lag": 1 / 6.887},
    "vehicle": {"steering_lag": 0.03},
}

_FLIGHT = TaskConfig(
    rewards={"overturn": 0.0},
    terminations={"tracking_error_m": 0.8, "tilt_rad": math.pi / 2, "time_limit_s": 4.0},
    start={"position_m": 0.12, "velocity_mps": 0.6, "attitude_rad": 0.2, "rates_radps": 1.0, "heading_rad": 1.0}
    | {"floor_share": 0.0, "thrown_share": 0.0},
)
# The terms whose defaults may have changed since, and for each later term the value that turns it off.
TERMS = {
    "quadrotor": _FLIGHT,
    "quadrotor-rates": _FLIGHT,
    "vehicle": TaskConfig(
        terminations={"tracking_error_m": 0.8, "time_limit_s": 5.0},
        start={"lateral_m": 0.15, "heading_rad": 0.3, "curvature_radpm": 0.1, "standing_share": 0.15},
    ),
    "opencat": TaskConfig(
        rewards={"speed_error": 30, "yaw_rate_error": 4, "heading_error": 1, "tilt": 10, "paw_dragging": 1}
        | dict.fromkeys(("giving_way", "joint_speed", "roughness", "fall"), 0),
        terminations={"time_limit_s": 10.0},
        start={"heading_rad": math.pi, "command_interval_s": 4.0, "top_speed_mps": 0.18},
    ),
}


def former_constants(task: str, stored: Constants) -> dict[str, float]:
    """Return the robot config of an older file, with the nominal values of its time."""
    return {**CONSTANTS.get(task, {}), **stored}


def former_config(task: str, stored: TaskConfig) -> TaskConfig:
    """Return the terms of an older file, with the defaults of its time. Those randomized only healthy robots."""
    if not (former := TERMS.get(task)):
        return stored
    sections = ("rewards", "terminations", "start")
    merged = {name: {**getattr(former, name), **getattr(stored, name)} for name in sections}
    observations = stored.observations or former.observations
    return replace(stored, observations=observations, inherit_randomization=False, **merged)


def same_config(task: str, one: Constants, other: Constants) -> bool:
    """Whether two robot configs are the same as their user wrote them, without any former nominal values."""
    return not (one.items() ^ other.items()) - CONSTANTS.get(task, {}).items()
