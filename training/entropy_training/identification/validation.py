"""How well the fitted and the stock robot predict logs, open loop."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pkgutil import resolve_name

from entropy_sim.robot_constants import Constants
from entropy_training.identification.dataset import Dataset, centred
from entropy_training.identification.forecast import Forecast, rms


@dataclass(frozen=True)
class Validation:
    """RMS errors at the horizon. Those of position are None for a robot that senses none."""

    held_out: bool  # whether the logs are others than were fitted
    horizon_s: float
    given_attitude: bool  # whether the predictions of position were
    predictions: int
    error_m: float | None
    stock_error_m: float | None
    constant_velocity_error_m: float | None
    attitude_error_deg: float | None  # from the commands alone
    stock_attitude_error_deg: float | None
    constant_attitude_error_deg: float | None
    joint_error: float | None = None  # rad or m, in place of those, for a robot that measures its joints
    stock_joint_error: float | None = None
    constant_joint_error: float | None = None


def validate(datasets: Sequence[Dataset], fitted: Constants, origin: str, held_out: bool) -> Validation:
    """Score the robot with these values, whose states the logs give at this origin, and that of the logs' config."""
    robot, stock = datasets[0].robot, datasets[0].constants
    spec = robot.identification
    if spec.method:
        scores = [resolve_name(spec.method).attitude_errors(datasets, values) for values in (fitted, stock)]
        own, other = (round(math.degrees(rms(angles)), 3) for angles in scores)
        return Validation(held_out, spec.horizon_s, False, len(scores[0]), None, None, None, own, other, None)
    if spec.sigmas:
        (ours, still), (theirs, _) = (Forecast(datasets, values).joint_misses() for values in (fitted, stock))
        joints = (float(f"{rms(misses.ravel()):.4g}") for misses in (ours, theirs, still))
        return Validation(held_out, spec.horizon_s, False, len(ours), None, None, None, None, None, None, *joints)
    metres, degrees = [], []
    for logs, values in ((centred(datasets, origin), fitted), (datasets, stock)):
        forecast = Forecast(logs, values)
        free = forecast.predict(False)
        metres.append(rms(forecast.misses(forecast.predict(True) if spec.given_attitude else free)))
        degrees.append(math.degrees(rms(forecast.angles(free))))
    metres.append(rms(forecast.misses(forecast.coasting())))
    degrees.append(math.degrees(rms(forecast.angles(forecast.coasting()))))
    errors = (float(f"{error:.4g}") for error in (*metres, *degrees))
    return Validation(held_out, spec.horizon_s, spec.given_attitude, len(forecast.starts), *errors)
