"""How a model's monitor is calibrated. The meaning of its observations is found by probing `observe`."""

import numpy as np

from entropy_policies.heads import SURPRISE
from entropy_policies.model.episodes import RandomRoutes
from entropy_policies.spec import CalibrationSpec, GoalRegion
from entropy_sim.plugins.model import RobotModel
from entropy_sim.plugins.situation import Situation, at_origin, standing
from entropy_sim.state import VELOCITY

_GOAL_SHARE = 0.1  # of `lost_m`: the radius of the goal region
_DWELL_S = 0.1


def calibration_of(model: RobotModel) -> CalibrationSpec:
    """The dynamics head predicts the observations that depend on the robot's velocity, or else its tracking errors."""
    errors = _tracking_errors(model)
    moving = _observe(model, np.zeros((6, 3)), 0.1 * np.eye(6))
    return CalibrationSpec(
        RandomRoutes,
        seconds=20.0,
        signals=(SURPRISE, "tracking_error_m", *model.own_signals),
        goal=GoalRegion(errors, dwell=round(_DWELL_S / model.period)),
        predicted=tuple(name for name, values in moving.items() if np.ptp(values) > 0) or tuple(errors),
        smoothing_s=0.3,
        settling_s=0.5,
        faults=(f"latency={min(0.3, 10 * model.period):g}", *(f"{fault}=0.3" for fault in model.faults)),
        onset=4.0,
    )


def _tracking_errors(model: RobotModel) -> dict[str, float]:
    """The observations that are zero on the target and nonzero beside it, with their size at the goal's edge."""
    offsets = _GOAL_SHARE * model.lost_m * np.vstack([np.zeros(3), np.eye(3), -np.eye(3)])
    observed = _observe(model, offsets, np.zeros((len(offsets), 6)))
    return {name: float(np.abs(values).max()) for name, values in observed.items() if values.any() and not values[0]}


def _observe(model: RobotModel, offsets: np.ndarray, twists: np.ndarray) -> dict[str, np.ndarray]:
    """Observations of robots with these offsets to a standing target, and these velocities and rates."""
    states, names = at_origin(len(offsets)), [channel.name for channel in model.spec.observations]
    states.position[:] = model.corners[1]  # at the origin, an absolute position would look like an error
    states.rows[:, VELOCITY:] = twists
    commands, observations = np.zeros((len(states), len(model.actuators))), np.zeros((len(states), len(names)))
    model.observe_into(Situation(states.rows, standing(states.position + offsets), commands), observations)
    return dict(zip(names, observations.T, strict=True))
