"""The observations and actions that a policy would have had in a recorded run.

A bag holds only states and applied commands. The robot's control step and tracker are stepped through it again, on the
reference that the bag's notes name, and remember the applied commands in place of their own.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel, TypeAdapter, ValidationError

from entropy_policies.bags import layout
from entropy_policies.bags.flight import Recording, require_robot
from entropy_policies.bags.flight import runs as true_runs
from entropy_policies.bags.layout import ChangeKind, Phase, Source
from entropy_policies.control import ControlStep
from entropy_policies.logs.assembly import wanted_path
from entropy_policies.logs.reading import read_log
from entropy_policies.pacer import Pacer
from entropy_policies.references import Tracker
from entropy_policies.registry import ROBOTS, robot_spec
from entropy_policies.spec import RobotSpec
from entropy_sim.errors import InputError
from entropy_sim.robot_constants import STOCK, Constants

REFERENCE_TOLERANCE = 0.01  # m between the replayed reference and the recorded one
SETTLING = 1.0  # seconds for the control step's memory to converge, in a bag that begins under way or after straying
_FOLLOWED = 0.1  # m. A log that is mostly further from its reference shows only how to follow its own path.
_SIMULATION = "pybullet"  # the driver's name


class _Notes(BaseModel, extra="allow"):
    """The options of the stack that made a bag. The robot's own are among the extra fields."""

    reference: str
    driver: str = _SIMULATION


class Replay(NamedTuple):
    """A row for each of the recording's. Where an observation cannot be rebuilt, it and its action are NaN."""

    recording: Recording
    observations: np.ndarray
    actions: np.ndarray  # also NaN where no command was recorded
    runs: np.ndarray  # counts the restarts of the controller
    strayed: int  # rows that followed another reference: a goal, a path, or a file that has changed


def replay_bag(
    path: Path | str,
    task: str,
    constants: Constants = STOCK,
    terms: Sequence[str] = (),
    columns: str | Path | None = None,
) -> Replay:
    """Rebuild the observations and actions of a bag.

    Args:
        path: A bag from `run --record`, or a failure bag.
        task: The robot that it must have been recorded on.
        constants: How that robot differs from ours.
        terms: The observation terms to build, if not the task's default.
        columns: The mapping, if it is a log that others recorded.
    """
    if task not in ROBOTS or not (robot := robot_spec(task)).replayable:
        raise InputError(f"{path}: bags cannot be replayed for '{task}'; give its demonstrations as arrays")
    recording = read_log(path, columns, robot)
    if recording.mapped:
        return _replay_mapped(path, robot, recording, constants, terms)
    try:
        notes = _Notes.model_validate_json(recording.about.get("stack", ""))
        options = {
            name: TypeAdapter(type(default)).validate_python(getattr(notes, name, default))
            for name, default in robot.references(constants).options().items()
        }
        references, control = robot.open_references(constants, **options), robot.open_control(None, constants=constants)
        control.observe(robot.task.observing(terms or robot.task.terms))
        tracker = robot.tracker(control, references.load(notes.reference or references.default))
        changed = [change for change in recording.changes if change.kind == ChangeKind.REFERENCE]
        later = {change.row: references.load(change.value) for change in changed}
    except ValidationError:
        raise InputError(f"{path}: its notes do not name the reference; record it with `run --record`") from None
    except InputError as error:
        raise InputError(f"{path}: its reference cannot be loaded: {error}") from None
    # A config may describe real hardware better than the stack did, but a simulated robot is as its notes say.
    if not constants or notes.driver == _SIMULATION:
        require_robot(path, recording, task, constants)
    if f"reference_{tracker.parts[0]}" not in recording.signals:
        raise InputError(f"{path}: lacks the policy node's signals, which say where on the reference the robot was")
    return _replay(robot, control, tracker, recording, references.takes_cmd_vel, later)


def _replay_mapped(
    path: Path | str, robot: RobotSpec, recording: Recording, constants: Constants, terms: Sequence[str]
) -> Replay:
    """Each usable stretch is a run. It follows the log's reference if the robot kept to it, and else its path."""
    if not robot.logs.follow:
        raise InputError(f"{path}: only its own bags can be replayed for '{robot.name}'")
    if recording.unlogged:
        raise InputError(f"{path}: does not hold the commands {', '.join(recording.unlogged)}, which are to be learned")
    control, count = robot.open_control(None, constants=constants), len(recording.time)
    control.observe(robot.task.observing(terms or robot.task.terms))
    observations = np.full((count, control.observations.shape[1]), np.nan, np.float32)
    actions, runs = np.full(recording.applied.shape, np.nan, np.float32), np.zeros(count, int)
    sensed, wanted = recording.sensed, wanted_path(recording)
    misses = np.linalg.norm(wanted[:, :3] - sensed[:, :3], axis=1)[recording.unusable == ""]
    if (misses > _FOLLOWED).sum() > (misses <= _FOLLOWED).sum():
        wanted = wanted_path(replace(recording, channels={}))
    known = np.isfinite(np.hstack([sensed, wanted])).all(axis=1)
    for run, (start, end) in enumerate(zip(*true_runs(recording.usable_steps() & known[:-1]), strict=True), 1):
        if end - start <= (settling := round(SETTLING / robot.period)):
            continue
        for row, reference in enumerate(robot.logs.follow(control, sensed[start:end], wanted[start:end]), start):
            commands = recording.applied[row : row + 1]
            control.replay(sensed[row : row + 1], reference, commands, False)
            if row >= start + settling:
                observations[row], actions[row], runs[row] = (
                    control.observations[0],
                    control.actions_for(commands)[0],
                    run,
                )
    return Replay(recording, observations, actions, runs, 0)


def _replay(
    robot: RobotSpec,
    control: ControlStep,
    tracker: Tracker[object],
    recording: Recording,
    takes_cmd_vel: bool,
    later: Mapping[int, object],
) -> Replay:
    """`later` has the references that the stack was given while it ran, by their first row."""
    count, times, pacer = len(recording.time), recording.time, Pacer(robot.period)
    applied = recording.applied
    observations = np.full((count, control.observations.shape[1]), np.nan, np.float32)
    actions, runs = np.full(applied.shape, np.nan, np.float32), np.zeros(count, int)
    missing = np.full(count, np.nan)
    references = np.column_stack([recording.signals.get(f"reference_{part}", missing) for part in tracker.parts])
    known, axes = np.isfinite(references).all(axis=1), np.isin(list(tracker.parts), ("x", "y", "z"))
    # The monitor's stop leaves the reference, and so demonstrates nothing.
    stopping = recording.signals.get("mode", missing) == layout.STOPPING_MODE
    changes = {change.row: change for change in recording.phases}
    twists = defaultdict(list)
    for row, *twist in recording.cmd_vel if takes_cmd_vel else ():
        twists[row + 1].append(twist)  # the node takes each after it has answered the next state
    armed, begun, run, strayed, settled = True, False, 0, 0, 0.0
    tracker.reset()

    for row, stamp in enumerate(np.rint(times * 1e9).astype(np.int64).tolist()):
        if change := changes.get(row):
            armed, begun = change.phase == Phase.ARMED, False
        begun &= not pacer.jumped_back(stamp)
        if row in later:
            with suppress(InputError):  # its steps then count as strayed
                tracker.replace(later[row])
        for twist in twists.get(row, ()):
            tracker.drive(*twist)
        # The node began with the first state that it gave signals for.
        if not armed or stopping[row] or not (begun or known[row]) or robot.state.validate(recording.states[row]):
            continue
        if not begun:
            tracker.default = tracker.first
            for part in (pacer, control, tracker):
                part.reset()
        if not (periods := pacer.periods_passed(stamp)):
            continue
        states, commands = recording.states[row : row + 1], applied[row : row + 1]
        control.replay(states, tracker.advance(states, periods), commands, recording.sources[row] == Source.FALLBACK)
        error = math.dist(np.compress(axes, tracker.signals()), references[row, axes]) if known[row] else 0.0
        if not begun:
            begun, run, settled = True, run + 1, -math.inf
            saw_arming = any(change.phase != Phase.ARMED and change.row <= row for change in recording.phases)
            if not (saw_arming and error < REFERENCE_TOLERANCE):
                tracker.seek(references[row:], times[row:] - times[row])
                settled, runs[row] = times[row] + SETTLING, run
                continue
        runs[row] = run
        if not error < REFERENCE_TOLERANCE:
            strayed, settled = strayed + 1, times[row] + SETTLING
        elif times[row] >= settled:
            observations[row], actions[row] = control.observations[0], control.actions_for(commands)[0]
        if known[row]:
            tracker.align(references[row])
        tracker.halt_if_lost()
    return Replay(recording, observations, actions, runs, strayed)
