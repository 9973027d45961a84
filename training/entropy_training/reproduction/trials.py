"""One seed of one cell: an ordinary run, trained in stages, with its score after each in `curve.json`."""

import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel, ValidationError

from entropy_sim.errors import CheckFailed, InputError
from entropy_sim.files import write_atomically
from entropy_training import runs
from entropy_training.evaluate import evaluate
from entropy_training.json_file import StoredSettings
from entropy_training.reproduction.experiments import METHODS, Cell
from entropy_training.reproduction.sizes import SIZES, settings_of
from entropy_training.sweeps.executor import Job, Workers, execute
from entropy_training.train import train

CURVE = "curve.json"
_SCORING_SEED = 1_000_000  # starts that no run has learned from


class Curve(BaseModel, allow_inf_nan=False):
    settings: StoredSettings
    returns: list[float] = []
    cpu_s: float = 0.0
    failure: str | None = None


class Trial(NamedTuple):
    out: Path
    size: str
    cell: Cell
    seed: int

    @property
    def folder(self) -> Path:
        return self.out / self.size / self.cell.task / self.cell.method / f"seed-{self.seed}"

    def curve(self) -> Curve:
        """Read the scores so far. Raises InputError if they are damaged, or came from other settings."""
        path, settings = self.folder / CURVE, settings_of(self.cell, self.size)
        if not path.exists():
            return Curve(settings=settings)
        try:
            curve = Curve.model_validate_json(path.read_bytes())
        except ValidationError as error:
            raise InputError(f"{path}: damaged: {error.errors()[0]['msg']}; remove its folder to rerun it") from None
        for key, value in settings.items():
            if (saved := curve.settings.get(key)) != value:
                raise InputError(f"{path}: its {key} is {saved}, not {value}; remove its folder to rerun it")
        return curve

    def run(self, budgets: int) -> None:
        """Train and score until the run has had its cell's steps `budgets` times."""
        curve, size = self.curve(), SIZES[self.size]
        while len(curve.returns) < budgets * size.points and not curve.failure:
            began = time.process_time()
            try:
                curve.returns.append(self._score_at(curve.settings["steps"] * (len(curve.returns) + 1) // size.points))
            except CheckFailed as error:  # one learner that diverges must not stop the others
                curve.failure = str(error)
            curve.cpu_s += time.process_time() - began
            write_atomically(self.folder / CURVE, curve.model_dump_json().encode())

    def _score_at(self, steps: int) -> float:
        trained = train(
            self.cell.task,
            METHODS[self.cell.method].algo,
            seed=self.seed,
            steps=steps,
            out=self.folder,
            settings=settings_of(self.cell, self.size),
            resume=(self.folder / runs.CONFIG).exists(),
            progress=False,
        )
        scores = evaluate(trained.policy, episodes=SIZES[self.size].episodes, seed=_SCORING_SEED, progress=False)
        return scores["return_mean"]


def run_trials(trials: Sequence[Any], workers: Workers, *arguments: object) -> None:
    """Call `run(*arguments)` of any paper's trials, which are named tuples with a `folder` under one `out`."""
    jobs = [Job(trial.folder.relative_to(trial.out), partial(_run_under, trial, arguments)) for trial in trials]
    for job, failure in execute(workers, trials[0].out, jobs) if jobs else ():
        if failure:
            raise type(failure)(f"{job.folder}: {failure}")


def _run_under(trial: Trial, arguments: tuple, out: Path) -> None:
    trial._replace(out=out).run(*arguments)
