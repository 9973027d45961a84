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


def robot_in(path: str | Path, robot: RobotSpec, columns: str | Path | None) -> tuple[RobotSpec, Constants]:
    """Return the way of commanding this robot that a log holds, and the robot config that a bag of ours notes."""
    recording = read_log(path, columns, None if Path(path).exists() and is_ours(Path(path)) else robot)
    if recording.unlogged or recording.about.get("robot", robot.name) != robot.name:
        for other in (robot_spec(name) for name in ROBOTS.own if name != robot.name):
            if other.body == robot.body and recording.about.get("robot") in (other.name, robot.name, None):
                return other, recording.constants or STOCK
    return robot, recording.constants or STOCK


def read_logs(paths: Sequence[str | Path], robot: RobotSpec, constants: Constants, columns: str | Path | None) -> Logs:
    """Read logs. One that holds too little motion is dropped whole, unless all do."""
    if not 1 <= len(paths) <= MAX_LOGS:
        raise InputError(f"give from 1 to {MAX_LOGS} logs, not {len(paths)}")
    datasets, dropped, seconds, refusal = [], Counter[str](), 0.0, None
    for path in paths:
        recording = read_log(path, columns, robot)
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
