"""Reading the logs of one robot for identification."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from entropy_policies.bags.describe import is_ours
from entropy_policies.bags.flight import Recording
from entropy_policies.logs.reading import read_log
from entropy_policies.registry import ROBOTS, robot_spec
from entropy_policies.spec import RobotSpec
from entropy_sim.errors import InputError
from entropy_sim.robot_constants import STOCK, Constants
from entropy_training.identification.dataset import Dataset, TooShort, dataset_of

MAX_LOGS, MAX_SECONDS = 500, 3600
_FEWEST_STEPS = 100


class Logs(NamedTuple):
    datasets: list[Dataset]
    dropped_s: dict[str, float]  # by cause


class FirstLog(NamedTuple):
    robot: RobotSpec  # the way of commanding the robot that the log holds
    constants: Constants  # the robot config that a bag of ours notes
    recording: Recording | None  # if it was read as `read_logs` would read it for that robot


def read_first_log(path: str | Path, robot: RobotSpec, columns: str | Path | None) -> FirstLog:
    ours, found = Path(path).exists() and is_ours(Path(path)), robot
    recording = read_log(path, columns, None if ours else robot)
    noted = recording.about.get("robot")
    if recording.unlogged or noted not in (robot.name, None):
        others = (robot_spec(name) for name in ROBOTS.own if name != robot.name)
        found = next((one for one in others if one.body == robot.body and noted in (one.name, robot.name, None)), robot)
    fits = (noted, recording.actuators) == (found.name, found.actuators.names) if ours else found is robot
    return FirstLog(found, recording.constants or STOCK, recording if fits else None)


def read_logs(
    paths: Sequence[str | Path],
    robot: RobotSpec,
    constants: Constants,
    columns: str | Path | None,
    first: Recording | None = None,
) -> Logs:
    """Read logs, but for a `first` that is given. One with too little motion is dropped whole, unless all are so."""
    if not 1 <= len(paths) <= MAX_LOGS:
        raise InputError(f"give from 1 to {MAX_LOGS} logs, not {len(paths)}")
    datasets, dropped, seconds, refusal = [], Counter[str](), 0.0, None
    for path in paths:
        recording, first = first or read_log(path, columns, robot), None
        _require_commands(path, recording)
        dropped.update(recording.dropped_s())
        usable = float(recording.usable_steps().sum()) * robot.period
        if (seconds := seconds + usable) > MAX_SECONDS:
            raise InputError(f"{path}: with it the logs hold over {MAX_SECONDS} s of motion, which is the most")
        try:
            datasets.append(dataset_of(str(path), recording, robot, constants))
        except TooShort as error:
            refusal = refusal or error
            dropped.update({"short": usable})
    if refusal and not datasets:
        raise refusal
    if (steps := sum(int(data.recording.usable_steps().sum()) for data in datasets)) < _FEWEST_STEPS:
        raise TooShort(f"{paths[0]}: the logs hold {steps} usable steps, and {_FEWEST_STEPS} are the fewest")
    return Logs(datasets, {str(cause): round(total, 3) for cause, total in dropped.items() if total})


def _require_commands(path: str | Path, recording: Recording) -> None:
    if recording.unlogged:
        raise InputError(f"{path}: lacks the commands {', '.join(recording.unlogged)}, which the other logs have")
