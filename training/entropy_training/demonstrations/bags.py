"""A bag as demonstrations."""

import logging
from pathlib import Path

import numpy as np

from entropy_policies.bags.layout import Phase
from entropy_sim.errors import InputError
from entropy_sim.task import TaskSpec
from entropy_training.demonstrations.episodes import Episode, Outcome
from entropy_training.demonstrations.replay import Replay, replay_bag

logger = logging.getLogger(__name__)

_ALARM_REACH = 10.5  # periods from the last recorded state to an alarm that still ends its episode


def read_bag(path: Path, spec: TaskSpec, failed: bool) -> tuple[list[Episode], float]:
    """Its episodes, and its control period. An episode runs from arming to an alarm, a crash, a stop or the bag's end.

    One that ends in an alarm, a crash or an emergency stop has failed. The others are good, unless the bag is given as
    a failure or was saved as one. Then they have failed if the bag records no failure, and otherwise count as neither.
    """
    replay = replay_bag(path, spec.name, spec.constants)
    flight, usable = replay.flight, np.zeros(len(replay.actions), bool)
    usable[flight.transitions().rows] = True
    rows = np.flatnonzero(np.isfinite(replay.observations).all(axis=1))
    usable[rows[:-1][np.diff(rows) > 1]] = False
    actions = np.where(usable[:, None], replay.actions, np.float32("nan"))
    strayed = f"{replay.strayed} steps follow a goal, a path or a changed file, not the reference that its notes name"
    if not np.isfinite(actions[rows]).any():
        raise InputError(
            f"{path}: holds no step to learn from" + (f": {strayed}" if replay.strayed else " while armed")
        )
    for loss in filter(None, (flight.loss, replay.strayed and f"{strayed}, and are left out")):
        logger.warning("%s: %s", path, loss)

    ends_badly = _failures(replay, rows)
    parts = np.split(np.arange(len(rows)), np.flatnonzero(ends_badly[:-1] | (np.diff(replay.runs[rows]) != 0)) + 1)
    other = Outcome.GOOD
    if failed or "reason" in flight.about:
        other = Outcome.UNKNOWN if ends_badly.any() else Outcome.FAILED
    return [
        Episode(replay.observations[rows[part]], actions[rows[part]], Outcome.FAILED if ends_badly[part[-1]] else other)
        for part in parts
    ], flight.period_s


def _failures(replay: Replay, rows: np.ndarray) -> np.ndarray:
    """Which of these rows are the last before a recorded failure."""
    flight, moments = replay.flight, []
    for alarm in flight.alarms:  # the state that raised it may have been lost, and then the one before stands for it
        ages = np.where(flight.time <= alarm.time, alarm.time - flight.time, np.inf)
        moments += np.flatnonzero(ages == ages.min(initial=_ALARM_REACH * flight.period_s)).tolist()
    moments += [change.row - 1 for change in flight.phases if change.phase in (Phase.CRASHED, Phase.ESTOP)]
    # After a controlled stop, or steps that were left out, the last row known says little of the failure.
    near = np.searchsorted(rows, moments, side="right") - 1
    marks = np.zeros(len(rows), bool)
    marks[near[(near >= 0) & (np.array(moments) - rows[near] <= 2)]] = True
    return marks
