"""Scoring a car's laps: start from rest, reach the track's speed and drive it once, with the node's control step."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

import numpy as np

from entropy_policies.policy import Policy
from entropy_policies.vehicle.control import Control
from entropy_sim.faults import Fault
from entropy_sim.kernels import kernel
from entropy_sim.tracks.files import DEFAULT_TRACK, load_track
from entropy_sim.tracks.track import LEFT, RIGHT, SPEED, Track, X, Y, value_at
from entropy_sim.vectors import norm, vector
from entropy_sim.vehicle.constants import PERIOD, URDF
from entropy_sim.vehicle.task import make_world, reward, true_error
from entropy_training.scores import TALLY, AlarmTally, Alter, Conditions, Outcomes, Scores, periods, summarise
from entropy_training.video import Film

_TALLY = np.dtype(
    [
        *TALLY,
        ("scored_steps", np.int64),
        ("finish", float),  # the progress at which the timed lap ends
        ("lap_time", float),
        ("lost", bool),
        ("done", bool),
    ],
    align=True,
)
_AFTER_FAULT = 3.0
_PATIENCE, _RUN_UP = 3.0, 10.0  # a lap is lost after this many times its own duration, and these seconds
_ARRIVED = 1.0  # rows short of an open track's end


@dataclass(frozen=True)
class LapScores(Scores):
    """Errors are across the track. An episode ends where its lap is lost, and has no lap time."""

    lap_time_s: float | None


def score(policy: Policy, given: Conditions) -> dict[str, Any]:
    track = load_track(given.reference or DEFAULT_TRACK, given.speed_scale)
    control = partial(Control, count=given.episodes, monitored=given.monitor, constants=policy.metadata.constants)
    scores, classical = (
        asdict(drive(control(actor), given.world, track, given.faults, given.seed, film))
        for actor, film in ((policy, given.film), (None, None))
    )
    return {"reference": track.name, "speed_scale": given.speed_scale, **scores, "classical": classical}


def drive(
    control: Control, world: str, track: Track, faults: Sequence[Fault], seed: int, film: Film | None = None
) -> LapScores:
    return drive_each(control, world, track, faults, seed, film)[0]


def drive_each(
    control: Control,
    world: str,
    track: Track,
    faults: Sequence[Fault],
    seed: int,
    film: Film | None = None,
    alter: Alter | None = None,
) -> tuple[LapScores, Outcomes]:
    """One episode for each car of the control step. On a closed track it goes on until every fault has shown."""
    count = len(control.commands)
    least = max([0, *(round((fault.start + _AFTER_FAULT) / PERIOD) for fault in faults)]) if track.closed else 0
    steps = max(least + 1, round((_PATIENCE * track.duration + _RUN_UP) / PERIOD))
    tallies, alarms = np.zeros(count, _TALLY), AlarmTally(control.monitor)
    control.reset()
    with closing(make_world(world, count, seed, faults, track.start, control.constants)) as cars:
        for step in periods(cars, steps, PERIOD, alter):
            commands = control.step(cars.states, track.rows)
            if film:
                film.note(URDF, cars.robots, control, track.rows[:, X : Y + 1])
            scored_before = tallies["scored_steps"].copy()
            over = _tally_all(
                tallies, cars.robots, control.memories, track.rows, track.end, track.closed, step >= least
            )
            alarms.note(tallies["scored_steps"] > scored_before)
            if over:
                break
            cars.step(commands)
    lapped = tallies["done"] & ~tallies["lost"]
    failed = tallies["lost"] | ~(lapped | alarms.stopped)
    scores, outcomes = summarise(tallies, np.maximum(1, tallies["scored_steps"]), failed, alarms)
    lap_time = float(tallies["lap_time"][lapped].mean()) if lapped.any() else None
    return LapScores(**asdict(scores), lap_time_s=lap_time), outcomes


@kernel
def _tally_all(
    tallies: np.ndarray,
    robots: np.ndarray,
    memories: np.ndarray,
    rows: np.ndarray,
    end: int,
    closed: bool,
    may_end: bool,
) -> bool:
    """Whether every episode is over."""
    all_done = True
    for index in range(len(robots)):
        tally, robot, memory = tallies[index], robots[index], memories[index]
        if tally.done:
            continue
        error, progress = true_error(robot, memory, rows), memory.progress
        tally.returns += reward(robot, memory, error)
        tally.lost = robot.crashed or not -value_at(rows, progress, RIGHT) < error < value_at(rows, progress, LEFT)
        if not tally.scored_steps:
            tally.finish = progress + end if closed else end - _ARRIVED
        if tally.scored_steps or memory.at_pace or tally.lost:
            if not tally.lap_time and (progress >= tally.finish or value_at(rows, progress, SPEED) == 0):
                tally.lap_time = max(1, tally.scored_steps) * PERIOD
            tally.scored_steps += 1
            tally.squared_errors += error * error
            tally.largest_error = max(tally.largest_error, abs(error))
            tally.speeds += norm(vector(robot.velocity))
        tally.done = tally.lost or (tally.lap_time > 0 and may_end)
        all_done &= tally.done
    return all_done
