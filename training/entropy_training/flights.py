"""Scoring quadrotor flights: take off, approach the reference and fly it, with the control step that the node uses."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import asdict
from functools import partial
from typing import Any

import numpy as np

from entropy_policies.policy import Policy
from entropy_policies.quadrotor.control import Control
from entropy_policies.quadrotor.rates_control import RatesControl
from entropy_sim.faults import Fault
from entropy_sim.kernels import kernel
from entropy_sim.quadrotor.constants import URDF
from entropy_sim.quadrotor.task import reward
from entropy_sim.references.course import DEFAULT_REFERENCE, from_the_floor, load_reference
from entropy_sim.references.reference import POSITION, SETPOINT_SIZE, Reference
from entropy_sim.vectors import minus, norm, vector
from entropy_sim.worlds.world import open_world
from entropy_training.scores import TALLY, AlarmTally, Alter, Conditions, Outcomes, Scores, periods, summarise
from entropy_training.video import Film


def control_for(policy: Policy) -> type[Control]:
    return RatesControl if policy.metadata.task == RatesControl.spec.name else Control


def score(policy: Policy, given: Conditions) -> dict[str, Any]:
    reference = load_reference(given.reference or DEFAULT_REFERENCE, given.absolute)
    kind, constants = control_for(policy), policy.metadata.constants
    control = partial(kind, count=given.episodes, monitored=given.monitor, constants=constants)
    scores, classical = (
        asdict(fly(control(actor), given.world, reference, given.faults, given.seed, film))
        for actor, film in ((policy, given.film), (None, None))
    )
    return {"reference": reference.name, **scores, "classical": classical}


def fly(
    control: Control, world: str, reference: Reference, faults: Sequence[Fault], seed: int, film: Film | None = None
) -> Scores:
    return fly_each(control, world, reference, faults, seed, film)[0]


def fly_each(
    control: Control,
    world: str,
    reference: Reference,
    faults: Sequence[Fault],
    seed: int,
    film: Film | None = None,
    alter: Alter | None = None,
) -> tuple[Scores, Outcomes]:
    """One episode for each robot of the control step. One that has crashed goes on adding to its error."""
    count = len(control.commands)
    course = from_the_floor(reference)
    steps = course.steps_with(faults)
    tallies, setpoints, scored_steps = np.zeros(count, TALLY), np.zeros((count, SETPOINT_SIZE)), 0
    alarms = AlarmTally(control.monitor)
    control.reset()
    with closing(open_world(control.worlds, world, count, seed, faults, constants=control.constants)) as robots:
        for step in periods(robots, steps, control.period, alter):
            setpoints[:] = course.at(step)
            scored_steps += (scored := step >= course.approach_steps)
            _tally_all(tallies, robots.robots, setpoints, scored)
            robots.step(control.step(robots.states, setpoints))
            alarms.note(scored)
            if film:
                film.note(URDF, robots.robots, control, reference.setpoints[:, POSITION : POSITION + 3])
        return summarise(tallies, scored_steps, robots.robots["crashed"], alarms)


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
