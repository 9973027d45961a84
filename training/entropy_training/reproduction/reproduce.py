"""Running an experiment as far as it is unfinished, and reporting it."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from entropy_sim.errors import InputError, require_choice
from entropy_sim.files import require_writable, write_atomically
from entropy_sim.results import Result as CommandResult
from entropy_training.gym_task import open_task
from entropy_training.reproduction.cells import HOPPER, Cell
from entropy_training.reproduction.experiments import EXPERIMENTS
from entropy_training.reproduction.presentation import draw_curves, tables
from entropy_training.reproduction.results import FAILED, LEVELLED_OFF, Result, judge, trials_of
from entropy_training.reproduction.sizes import SIZES
from entropy_training.reproduction.trials import run_trials, trial_workers
from entropy_training.sweeps.jobs import Workers


@dataclass(frozen=True)
class Reproduction(CommandResult):
    experiment: str
    size: str
    cells: list[dict[str, Any]]
    claims: list[dict[str, Any]]
    cpu_s: float
    report: Path
    picture: Path | None

    def as_text(self) -> str:
        return "\n".join([tables(self.cells, self.claims), "", *map(str, filter(None, (self.report, self.picture)))])


def reproduce(
    name: str,
    *,
    size: str = "quick",
    out: str | Path = "runs/reproduction",
    tasks: Sequence[str] = (),
    budgets: int = 1,
    jobs: int | None = None,
    address: str | None = None,
) -> Reproduction:
    """Give each cell its budget of steps until it levels off, `budgets` times at most. With 0 it only reports."""
    require_choice("experiment", name, EXPERIMENTS)
    require_choice("size", size, SIZES)
    experiment, out = EXPERIMENTS[name], Path(out)
    for task in tasks:
        require_choice("task", task, dict.fromkeys(cell.task for cell in experiment.cells))
    if budgets < 0:
        raise InputError(f"budgets must be 0 or more, not {budgets}")
    require_writable(out)
    cells = [cell for cell in experiment.cells if not tasks or cell.task in tasks]
    with trial_workers(jobs, address) as workers:
        _train(out, size, cells, budgets, workers)

    results = {cell: Result.read(out, size, cell) for cell in cells}
    summaries = [result.summary() for result in results.values()]
    claims = [judge(claim, results) for claim in experiment.claims if {claim.first, claim.second} <= results.keys()]
    report, picture = out / size / f"{'_'.join([name, *sorted(set(tasks))])}.md", None
    report.parent.mkdir(parents=True, exist_ok=True)
    text = f"# {experiment.title}\n\n{tables(summaries, claims)}\n"
    if drawn := [result for result in results.values() if result.steps]:
        picture = report.with_suffix(".png")
        write_atomically(picture, draw_curves(experiment.title, drawn))
        text += f"\n![Learning curves]({picture.name})\n"
    write_atomically(report, text.encode())
    cpu_s = round(sum(result.cpu_s for result in results.values()), 1)
    return Reproduction(name, size, summaries, claims, cpu_s, report, picture)


def _train(out: Path, size: str, cells: Sequence[Cell], budgets: int, workers: Workers) -> None:
    for budget in range(1, budgets + 1):
        unsettled = [cell for cell in cells if Result.read(out, size, cell).status not in (LEVELLED_OFF, FAILED)]
        trials = [trial for cell in unsettled for trial in trials_of(out, size, cell)]
        if trials := [trial for trial in trials if len(trial.curve().returns) < budget * SIZES[size].points]:
            if any(trial.cell.task == HOPPER for trial in trials):
                _require_hopper()
            run_trials(trials, budget, workers)
        elif not unsettled:
            break


def _require_hopper() -> None:
    """Now, and not after hours on the other tasks."""
    try:
        with closing(open_task(HOPPER, 1, 0)):
            pass
    except InputError as error:
        raise InputError(
            f"{HOPPER} needs this project's `hopper` extra, or leave it out with --tasks: {error}"
        ) from None
