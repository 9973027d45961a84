"""Scoring a robot that a plugin describes: its tour, with the control step that the node uses."""

from dataclasses import asdict
from typing import Any

import numpy as np

from entropy_policies.plugins.control import Control
from entropy_policies.policy import Policy
from entropy_sim.catalogue import robot_model
from entropy_sim.errors import InputError
from entropy_sim.plugins.route import TOUR, Route, duration, load_route
from entropy_sim.plugins.situation import Situation, standing
from entropy_sim.plugins.world import ModelWorld
from entropy_training.scores import TALLY, AlarmTally, Conditions, Scores, summarise
from entropy_training.video import Film


def score(policy: Policy, given: Conditions) -> dict[str, Any]:
    model = robot_model(policy.metadata.task)
    if given.world != "batched":
        raise InputError(f"{policy.name}: a plugin's robot has only the batched world, of its own dynamics")
    route = load_route(model, given.reference, given.absolute, given.speed_scale)
    scores, classical = (
        asdict(tour(Control(model, actor, given.episodes, given.monitor), route, given, film))
        for actor, film in ((policy, given.film), (None, None))
    )
    return {"reference": given.reference or TOUR, **scores, "classical": classical}


def tour(control: Control, route: Route | None, given: Conditions, film: Film | None) -> Scores:
    """One episode for each robot of the control step. One that has crashed or is lost is scored up to then."""
    model, count = control.model, given.episodes
    tallies, alarms = np.zeros(count, TALLY), AlarmTally(control.monitor)
    failed, scored_steps = np.zeros(count, bool), np.zeros(count, int)
    world = ModelWorld(model, count, given.seed, given.faults)
    starts = world.reset()[:, :3].copy()
    control.reset()
    for step in range(round(duration(route, given.faults) / model.period)):
        targets = route.at(starts, step * model.period) if route else standing(starts)
        truth, going = Situation(world.true.rows, targets, control.commands), ~failed
        scored_steps += going
        tallies["returns"][going] += model.reward(truth)[going]
        tallies["squared_errors"][going] += truth.distance[going] ** 2
        tallies["largest_error"][going] = np.maximum(tallies["largest_error"], truth.distance)[going]
        tallies["speeds"][going] += np.linalg.norm(truth.velocity[going], axis=1)
        failed |= truth.distance > model.lost_m
        world.step(control.step(world.states, targets))
        failed |= world.robots["crashed"]
        alarms.note(going)
        if film:
            film.note(model.urdf, world.robots, control, route.points if route else None)
    return summarise(tallies, scored_steps, failed, alarms)[0]
