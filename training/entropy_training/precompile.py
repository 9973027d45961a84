"""Compiling the kernels ahead of their first use, by running each robot's commands in miniature."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

from entropy_policies.controller import Controller
from entropy_policies.registry import ROBOTS, robot_spec
from entropy_sim.errors import CheckFailed, require_choice
from entropy_sim.progress import shows_progress
from entropy_sim.results import Result
from entropy_training.evaluate import evaluate
from entropy_training.forks import in_parallel


@dataclass(frozen=True)
class Precompiled(Result):
    """The result of `precompile`."""

    robots: list[str]
    training: bool  # whether training's kernels are included, which needs the `train` extra


@shows_progress("precompile")
def precompile(robots: Sequence[str] = (), *, progress: bool = True) -> Precompiled:
    """Compile what `eval`, `run` and `train` need, so that their first use starts at once.

    Args:
        robots: Built-in robots; by default all of them.
        progress: Show progress on stderr.
    """
    names, training = list(robots or ROBOTS.own), bool(find_spec("torch"))
    for name in names:
        require_choice("built-in robot", name, ROBOTS.own)
    bodies: dict[str, list[str]] = {}  # robots of one body share most of their kernels
    for name in names:
        bodies.setdefault(robot_spec(name).body, []).append(name)

    def exercise(group: list[str]) -> None:
        for name in group:
            _exercise(name, training)

    in_parallel(exercise, [*bodies.values()], "compiling", "robots")
    return Precompiled(names, training)


def _exercise(name: str, training: bool) -> None:
    robot = robot_spec(name)
    Controller(name, robot.open_references().default)
    for world in (robot.default_world, "batched"):
        evaluate(name, world=world, episodes=1, progress=False)
    if training:
        from entropy_training.calibration.calibrate import calibrate
        from entropy_training.train import train

        with TemporaryDirectory() as folder, suppress(CheckFailed):
            train(name, out=Path(folder, "run"), steps=1, monitor=False, progress=False)
            calibrate(
                name, out=Path(folder, "calibrated.onnx"), rate=100, effort=0.01, best_effort=True, progress=False
            )
