"""What a policy would have seen and done in a recorded run.

A bag holds states and applied commands. The observations come from stepping the robot's own pilot through it again, on
the reference that the bag's notes name, with its memory following the commands that were applied.
"""

from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pydantic import BaseModel, ValidationError
from rosbags.serde import SerdeError

from entropy_policies.bags import layout
from entropy_policies.bags.flight import Recording, read_flight
from entropy_policies.bags.layout import Phase, Source
from entropy_policies.bags.namespaces import split_topic
from entropy_policies.bags.origin import require_robot
from entropy_policies.bags.reader import BagReader
from entropy_policies.bags.writer import standard_types
from entropy_sim.errors import InputError
from entropy_sim.robot_constants import STOCK, Constants
from entropy_training.demonstrations.replay_pilots import PILOTS

REFERENCE_TOLERANCE = 0.01  # m between the pilot's reference and the recorded one
SETTLING = 1.0  # seconds that the pilot's memory gets, in a bag that begins under way or after straying
_SIMULATION = "pybullet"


class Notes(BaseModel):
    """Of the stack that made a bag."""

    reference: str
    absolute: bool = False
    speed_scale: float = 1.0
    driver: str = _SIMULATION


class Replay(NamedTuple):
    """A row for each of the flight's. Observations are NaN where they cannot be rebuilt, and then actions are too."""

    flight: Recording
    observations: np.ndarray
    actions: np.ndarray  # also NaN where no command was recorded
    runs: np.ndarray  # counts the times that the pilot began anew
    strayed: int  # rows that followed another reference: a goal, a path, or a file that has changed


def replay_bag(path: Path | str, robot: str, constants: Constants = STOCK) -> Replay:
    if robot not in PILOTS:
        raise InputError(f"{path}: bags can be replayed for {' and '.join(PILOTS)}, not for '{robot}'")
    flight = read_flight(path)
    require_robot(path, flight, robot, None)
    try:
        notes = Notes.model_validate_json(flight.about.get("stack", ""))
        pilot = PILOTS[robot](notes.reference, notes.absolute, notes.speed_scale, constants)
    except ValidationError:
        raise InputError(f"{path}: its notes do not name the reference; record it with `run --record`") from None
    except InputError as error:
        raise InputError(f"{path}: its reference cannot be loaded: {error}") from None
    # A real robot is what it is, and a config may describe it better than the stack did.
    if not constants or notes.driver == _SIMULATION:
        require_robot(path, flight, robot, constants)
    if sorted(flight.actuators) != sorted(pilot.actuators):
        raise InputError(f"{path}: commands {', '.join(flight.actuators)}, not {', '.join(pilot.actuators)}")
    if "reference_x" not in flight.signals:
        raise InputError(f"{path}: lacks the policy node's signals, which say where on the reference the robot was")
    applied = flight.applied.take([flight.actuators.index(name) for name in pilot.actuators], axis=1)
    return _replay(pilot, flight, applied, _teleop(path) if pilot.references.takes_cmd_vel else {})


def _replay(pilot: Any, flight: Recording, applied: np.ndarray, teleop: dict[int, list[tuple[float, float]]]) -> Replay:
    count, control = len(flight.time), pilot.control
    observations = np.full((count, control.observations.shape[1]), np.nan, np.float32)
    actions, runs = np.full(applied.shape, np.nan, np.float32), np.zeros(count, int)
    names = [name for name in pilot.signal_names if name.startswith("reference_")]
    references = np.column_stack([flight.signals.get(name, np.full(count, np.nan)) for name in names])
    known = np.isfinite(references).all(axis=1)
    # The monitor's stop leaves the reference, and so demonstrates nothing.
    stopping = flight.signals.get("mode", np.zeros(count)) == layout.STOPPING_MODE
    stamps, changes = np.rint(flight.time * 1e9).astype(np.int64), {change.row: change for change in flight.phases}
    armed, begun, run, strayed, settled = True, False, 0, 0, 0.0

    def on_reference(row: int) -> bool:
        return not known[row] or pilot.distance_to(references[row]) < REFERENCE_TOLERANCE

    for row, (sensed, stamp) in enumerate(zip(flight.states.tolist(), stamps.tolist(), strict=True)):
        if change := changes.get(row):
            armed, begun = change.phase == Phase.ARMED, False
        begun &= not pilot.pacer.jumped_back(stamp)
        for twist in teleop.get(row, ()):
            pilot.drive(*twist)
        # The node began with the first state that it gave signals for.
        if not armed or stopping[row] or not (begun or known[row]):
            continue
        if not begun:
            pilot.restart()
        if not pilot.replay(sensed, stamp, applied[row], flight.sources[row] == Source.FALLBACK):
            continue
        if not begun:
            begun, run, settled = True, run + 1, -np.inf
            saw_arming = any(change.phase != Phase.ARMED and change.row <= row for change in flight.phases)
            if not (saw_arming and on_reference(row)):
                pilot.seek(references[row:], flight.time[row:] - flight.time[row])
                settled, runs[row] = flight.time[row] + SETTLING, run
                continue
        runs[row] = run
        if not on_reference(row):
            strayed, settled = strayed + 1, flight.time[row] + SETTLING
        elif flight.time[row] >= settled:
            observations[row], actions[row] = control.observations[0], pilot.action_of(applied[row])
        if known[row]:
            pilot.keep_to(references[row])
    return Replay(flight, observations, actions, runs, strayed)


def _teleop(path: Path | str) -> dict[int, list[tuple[float, float]]]:
    """Speeds and yaw rates, by the row that they first act on: the node takes them after answering the next state."""
    twists, states = defaultdict(list), 0
    for topic, type_name, _, data in BagReader(path).messages():
        name = split_topic(topic)[1]
        states += name == layout.ODOM
        if name == layout.CMD_VEL and type_name == layout.TOPIC_TYPES[name]:
            try:
                message: Any = standard_types().deserialize_cdr(data, type_name)
            except SerdeError:
                continue
            if np.isfinite(twist := (message.twist.linear.x, message.twist.angular.z)).all():
                twists[states + 1].append(twist)
    return twists
