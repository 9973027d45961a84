"""Scoring quadrotor flights: take off, approach the reference and fly it, with the control step that the node uses."""

from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass

import numpy as np

from entropy_policies.quadrotor.control import Control
from entropy_sim.faults import Fault
from entropy_sim.kernels import kernel
from entropy_sim.quadrotor.task import make_world, reward
from entropy_sim.references.course import from_the_floor
from entropy_sim.references.reference import POSITION, SETPOINT_SIZE, Reference
from entropy_sim.vectors import minus, norm, vector

_TALLY = np.dtype([(name, float) for name in ("returns", "squared_errors", "largest_error", "speeds")])


@dataclass(frozen=True)
class FlightScores:
    """Means over episodes. A robot that has crashed goes on adding to its error."""

    rmse_m: float
    rmse_std_m: float
    max_error_m: float
    speed_mps: float
    return_mean: float
    failure_rate: float
    alarm_rate: float
    alarm_causes: dict[str, int]


def fly(control: Control, world: str, reference: Reference, faults: Sequence[Fault], seed: int) -> FlightScores:
    """One episode for each robot of the control step."""
    count = len(control.commands)
    course = from_the_floor(reference)
    steps = course.steps_with(faults)
    tallies, setpoints, scored_steps = np.zeros(count, _TALLY), np.zeros((count, SETPOINT_SIZE)), 0
    alarmed = np.zeros(count, bool)
    causes = np.zeros(count, int)
    control.reset()
    with closing(make_world(world, count, seed, faults)) as robots:
        states = robots.reset()
        for step in range(steps):
            setpoints[:] = course.at(step)
            scored_steps += (scored := step >= course.approach_steps)
            _tally_all(tallies, robots.robots, setpoints, scored)
            states = robots.step(control.step(states, setpoints))
            np.copyto(causes, control.monitor.watches["cause"], where=~alarmed)
            alarmed |= control.monitor.fallback
        rmse = np.sqrt(tallies["squared_errors"] / scored_steps)
        return FlightScores(
            rmse_m=float(rmse.mean()),
            rmse_std_m=float(rmse.std()),
            max_error_m=float(tallies["largest_error"].max()),
            speed_mps=float(tallies["speeds"].mean() / scored_steps),
            return_mean=float(tallies["returns"].mean()),
            failure_rate=float(robots.robots["crashed"].mean()),
            alarm_rate=float(alarmed.mean()),
            alarm_causes=dict(Counter(control.monitor.names[cause] for cause in causes[alarmed])),
        )


@kernel
def _tally_all(tallies: np.ndarray, robots: np.ndarray, setpoints: np.ndarray, scored: bool) -> None:
    for index in range(len(robots)):
        tally, robot = tallies[index], robots[index]
        if not robot.crashed:
            tally.returns += reward(robot, setpoints[index])
        if scored:
            error = norm(minus(vector(setpoints[index], POSITION), vector(robot.position)))
            tally.squared_errors += error * error
            tally.largest_error = max(tally.largest_error, error)
            tally.speeds += norm(vector(robot.velocity))
