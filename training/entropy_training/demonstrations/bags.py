"""A bag as demonstrations."""

import logging
from pathlib import Path

import numpy as np

from entropy_policies.bags.flight import Recording
from entropy_policies.bags.layout import MARKED, ChangeKind, Phase
from entropy_sim.errors import InputError
from entropy_sim.task import TaskSpec
from entropy_training.demonstrations.episodes import Episode, Outcome
from entropy_training.demonstrations.replay import replay_bag

logger = logging.getLogger(__name__)

_ALARM_REACH = 10.5  # periods from the last recorded state to an alarm that still ends its episode


def read_bag(
    path: Path, spec: TaskSpec, failed: bool, columns: str | Path | None = None
) -> tuple[list[Episode], float]:
    """Split a bag into episodes, each from arming to an alarm, a crash, a stop, a change of controller or its end.

    An episode has failed if it ends in an alarm, a crash, an emergency stop or `mark_failure`. What follows a marked
    failure before the next arming counts as neither. The others are good, unless the bag is given as a failure or was
    saved as one. Then they have failed if the bag records no failure, and otherwise count as neither.

    Args:
        path: The bag's folder.
        spec: The task that is to be learned.
        failed: Whether the bag is given as a failure.
        columns: The mapping, if it is a log that others recorded.

    Returns:
        The episodes, and the control period in seconds.
    """
    replay = replay_bag(path, spec.name, spec.constants, spec.terms, columns)
    recording, usable = replay.recording, np.zeros(len(replay.actions), bool)
    usable[recording.transitions().rows] = True
    rows = np.flatnonzero(np.isfinite(replay.observations).all(axis=1))
    usable[rows[:-1][np.diff(rows) > 1]] = False
    actions = np.where(usable[:, None], replay.actions, np.float32("nan"))
    strayed = f"{replay.strayed} steps follow a goal, a path or a changed file, not the reference that its notes name"
    if not np.isfinite(actions[rows]).any():
        raise InputError(
            f"{path}: holds no step to learn from" + (f": {strayed}" if replay.strayed else " while armed")
        )
    for loss in filter(None, (recording.loss, replay.strayed and f"{strayed}, and are left out")):
        logger.warning("%s: %s", path, loss)

    failures, marked = _failures(recording, rows)
    other = Outcome.GOOD
    if failed or "reason" in recording.about:
        other = Outcome.UNKNOWN if failures else Outcome.FAILED
    ends = np.isin(rows[:-1], failures) | (np.diff(replay.runs[rows]) != 0)
    # What one controller did is no part of another's failure.
    for change in recording.changes:
        if change.kind in (ChangeKind.POLICY, ChangeKind.TAKE_OVER, ChangeKind.RESUME):
            ends |= (rows[:-1] < change.row) & (rows[1:] >= change.row)
    episodes = []
    for part in np.split(rows, np.flatnonzero(ends) + 1):
        after_mark = any(row < part[0] and replay.runs[row] == replay.runs[part[0]] for row in marked)
        outcome = Outcome.FAILED if part[-1] in failures else Outcome.UNKNOWN if after_mark else other
        if recording.mapped and failed and part[-1] != rows[-1]:  # a gap is not the failure
            outcome = Outcome.UNKNOWN
        episodes.append(Episode(replay.observations[part], actions[part], outcome))
    return episodes, recording.period_s


def _failures(recording: Recording, rows: np.ndarray) -> tuple[list[int], list[int]]:
    """Those of `rows` that are the last before a failure, and those among them whose failure a person marked."""
    events = [(change.row - 1, False) for change in recording.phases if change.phase in (Phase.CRASHED, Phase.ESTOP)]
    for alarm in recording.alarms:  # if the state that raised it was lost, the one before stands for it
        ages = np.where(recording.time <= alarm.time, alarm.time - recording.time, np.inf)
        nearest = np.flatnonzero(ages == ages.min(initial=_ALARM_REACH * recording.period_s))
        events += [(int(row), alarm.reason == MARKED) for row in nearest]
    failures, marked = [], []
    for row, by_hand in events:
        # After a controlled stop or a gap, the last known row says little about an alarm. But a person may well
        # stop the robot first, and mark the failure afterwards.
        if len(before := rows[rows <= row]) and (by_hand or row - before[-1] <= 2):
            failures.append(int(before[-1]))
            if by_hand:
                marked.append(failures[-1])
    return failures, marked
