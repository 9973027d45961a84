"""How a model's monitor is calibrated. The meaning of its observations is found by probing `observe`."""

import numpy as np

from entropy_policies.model.episodes import RandomRoutes
from entropy_policies.spec import CalibrationSpec, GoalRegion
from entropy_sim.plugins.model import RobotModel
from entropy_sim.plugins.situation import Situation, at_origin, standing

_GOAL_SHARE = 0.1  # of `lost_m`: the radius of the goal region
_DWELL_S = 0.1


def calibration_of(model: RobotModel) -> CalibrationSpec:
    """A fault is tried over the sizes that system identification searches for its parameter."""
    own = {name: row.search for name, row in model.parameter_table.faults.items() if name in model.faults}
    return CalibrationSpec(
        RandomRoutes,
        seconds=20.0,
        guards=(),  # a model's limits are its author's word on what is safe
        grace=0.0,
        goal=GoalRegion(_tracking_errors(model), dwell=round(_DWELL_S / model.period)),
        faults={"latency": (0, min(0.2, 20 * model.period)), "noise": (1, 30), **own},
        onsets=(1.0, 4.0),
        horizon=5.0,
        robots=400,
    )


def _tracking_errors(model: RobotModel) -> dict[str, float]:
    """The observations that are zero on the target and nonzero beside it, with their size at the goal's edge."""
    offsets = _GOAL_SHARE * model.lost_m * np.vstack([np.zeros(3), np.eye(3), -np.eye(3)])
    observed = _observe(model, offsets)
    return {name: float(np.abs(values).max()) for name, values in observed.items() if values.any() and not values[0]}


def _observe(model: RobotModel, offsets: np.ndarray) -> dict[str, np.ndarray]:
    """Observations of robots with these offsets to a standing target."""
    states, names = at_origin(len(offsets)), [channel.name for channel in model.spec.observations]
    states.position[:] = model.corners[1]  # at the origin, an absolute position would look like an error
    commands, observations = np.zeros((len(states), len(model.actuators))), np.zeros((len(states), len(names)))
    model.observe_into(Situation(states.rows, standing(states.position + offsets), commands), observations)
    return dict(zip(names, observations.T, strict=True))
