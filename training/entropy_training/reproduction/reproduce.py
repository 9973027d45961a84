"""The experiments of "When Maximum Entropy Misleads Policy Optimization"."""

from collections.abc import Sequence
from pathlib import Path

from entropy_sim.errors import InputError, require_choice
from entropy_training.gym_task import open_task
from entropy_training.reproduction.experiments import EXPERIMENTS, HOPPER
from entropy_training.reproduction.presentation import Outcome, draw_curves
from entropy_training.reproduction.presentation import tables as tables
from entropy_training.reproduction.results import FAILED, LEVELLED_OFF, Result, judge, trials_of
from entropy_training.reproduction.sizes import SIZES
from entropy_training.reproduction.trials import run_trials
from entropy_training.sweeps.executor import Workers

MAX_SEEDS = 100


def run(
    name: str,
    size: str,
    out: Path,
    workers: Workers,
    tasks: Sequence[str] = (),
    budgets: int = 1,
    seeds: int | None = None,
) -> Outcome:
    """Give each cell its budget of steps until it levels off, `budgets` times at most."""
    experiment = EXPERIMENTS[name]
    for task in tasks:
        require_choice("task", task, dict.fromkeys(cell.task for cell in experiment.cells))
    if budgets < 0:
        raise InputError(f"budgets must be 0 or more, not {budgets}")
    if seeds is not None and not 2 <= seeds <= MAX_SEEDS:
        raise InputError(f"seeds must be from 2 to {MAX_SEEDS}, not {seeds}")
    cells = [cell for cell in experiment.cells if not tasks or cell.task in tasks]
    for budget in range(1, budgets + 1):
        unsettled = [cell for cell in cells if Result.read(out, size, cell, seeds).status not in (LEVELLED_OFF, FAILED)]
        if not unsettled:
            break
        trials = [trial for cell in unsettled for trial in trials_of(out, size, cell, seeds)]
        trials = [trial for trial in trials if len(trial.curve().returns) < budget * SIZES[size].points]
        if any(trial.cell.task == HOPPER for trial in trials):
            _require_hopper()
        run_trials(trials, workers, budget)

    results = {cell: Result.read(out, size, cell, seeds) for cell in cells}
    claims = [judge(claim, results) for claim in experiment.claims if {claim.first, claim.second} <= results.keys()]
    drawn, cpu_s = [each for each in results.values() if each.steps], sum(each.cpu_s for each in results.values())
    png = draw_curves(experiment.title, drawn) if drawn else None
    return Outcome([result.summary() for result in results.values()], claims, cpu_s, png)


def _require_hopper() -> None:
    """Fail now if MuJoCo is missing, and not after hours on the other tasks."""
    try:
        open_task(HOPPER, 1, 0).close()
    except InputError as error:
        advice = f"{HOPPER} needs this project's `hopper` extra, or leave it out with --tasks"
        raise InputError(f"{advice}: {error}") from None
