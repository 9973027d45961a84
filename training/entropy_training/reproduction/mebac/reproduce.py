"""Running the CartPole experiments as far as they are unfinished, and reporting them."""

import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from entropy_sim.errors import require_choice
from entropy_sim.files import require_writable, write_atomically
from entropy_training import intervals
from entropy_training.reproduction import verdicts
from entropy_training.reproduction.cells import Cell
from entropy_training.reproduction.experiments import Claim, Experiment
from entropy_training.reproduction.mebac.scoring import TASK
from entropy_training.reproduction.mebac.trials import METHODS, SIZES, PoleCurve, PoleTrial
from entropy_training.reproduction.presentation import tables
from entropy_training.reproduction.reproduce import Reproduction
from entropy_training.reproduction.results import LEVELLED_OFF, TRIAL_RUN, Result
from entropy_training.reproduction.trials import run_trials, trial_workers

_PANELS = {"returns": "return without noise", "sampled_returns": "return with noise", "entropies": "entropy, nats"}


def _experiment(title: str, *pairs: tuple[str, str]) -> Experiment:
    cells = [Cell(TASK, method) for method in METHODS if any(method in pair for pair in pairs)]
    return Experiment(title, cells, [Claim(Cell(TASK, first), Cell(TASK, second)) for first, second in pairs])


EXPERIMENTS = {
    "mebac": _experiment(
        "BAC, MEBAC and Monte Carlo, by natural and conventional gradients",
        ("mebac-natural", "bac-natural"),
        ("mebac-conventional", "bac-conventional"),
        ("mebac-natural", "mebac-conventional"),
        ("bac-natural", "bac-conventional"),
        ("bac-natural", "monte-carlo-natural"),
        ("bac-conventional", "monte-carlo-conventional"),
        ("mebac-natural", "mebac-paper-critic"),
    ),
    "mebac-temperature": _experiment(
        "MEBAC over temperatures, by the natural gradient",
        ("mebac-natural", "bac-natural"),
        ("mebac-alpha-0.03", "bac-natural"),
        ("mebac-alpha-3", "bac-natural"),
    ),
}


def reproduce(
    name: str,
    *,
    size: str = "quick",
    out: str | Path = "runs/reproduction",
    jobs: int | None = None,
    address: str | None = None,
) -> Reproduction:
    require_choice("experiment", name, EXPERIMENTS)
    require_choice("size", size, SIZES)
    experiment, out, seeds = EXPERIMENTS[name], Path(out), range(SIZES[size].seeds)
    require_writable(out)
    trials = {cell: [PoleTrial(out, size, cell, seed) for seed in seeds] for cell in experiment.cells}
    with trial_workers(jobs, address) as workers:
        if unfinished := [trial for own in trials.values() for trial in own if not trial.curve().returns]:
            run_trials(unfinished, 1, workers)

    curves = {cell: [trial.curve() for trial in own] for cell, own in trials.items()}
    cells = [_summary(cell, own, size) for cell, own in curves.items()]
    claims = [_judge(claim, curves, size) for claim in experiment.claims]
    report, picture = out / size / f"{name}.md", out / size / f"{name}.png"
    write_atomically(picture, _draw(experiment.title, curves, SIZES[size].steps))
    text = f"# {experiment.title}\n\n{tables(cells, claims)}\n\n![Learning curves]({picture.name})\n"
    write_atomically(report, text.encode())
    return Reproduction(name, size, cells, claims, round(sum(cell["cpu_s"] for cell in cells), 1), report, picture)


def _table(curves: Sequence[PoleCurve], field: str = "returns") -> np.ndarray:
    """[seed, point]."""
    return np.array([getattr(curve, field) for curve in curves])


def _summary(cell: Cell, curves: Sequence[PoleCurve], size: str) -> dict[str, Any]:
    returns = _table(curves)
    status = LEVELLED_OFF if size != "quick" and verdicts.has_levelled_off(returns) else TRIAL_RUN
    result = Result(cell, status, returns, SIZES[size].steps, sum(curve.cpu_s for curve in curves), None)
    others = {
        "curve_mean": returns.mean(axis=1),
        "sampled_return": intervals.final_returns(_table(curves, "sampled_returns")),
        "entropy": intervals.final_returns(_table(curves, "entropies")),
    }
    return result.summary() | {name: intervals.mean_interval(values)._asdict() for name, values in others.items()}


def _judge(claim: Claim, curves: Mapping[Cell, Sequence[PoleCurve]], size: str) -> dict[str, Any]:
    """By the mean of the whole curve: most methods end at the time limit, and differ in how soon."""
    text = f"{claim.first.method} learns sooner than {claim.second.method}"
    if size == "quick":
        return {"claim": text, "verdict": verdicts.NO_VERDICT, "gap": None}
    gap = intervals.gap_interval(*(_table(curves[cell]).mean(axis=1) for cell in (claim.first, claim.second)))
    return {"claim": text, "verdict": verdicts.verdict(gap, 0.0), "gap": gap._asdict()}


def _draw(title: str, curves: Mapping[Cell, Sequence[PoleCurve]], steps: int) -> bytes:
    figure = Figure(figsize=(12.6, 4.2), layout="constrained")
    figure.suptitle(f"{title}, on {TASK}. Bands: 95% intervals", fontsize=9)
    for axes, (field, label) in zip(figure.subplots(1, len(_PANELS)), _PANELS.items(), strict=True):
        axes.set(xlabel="steps", ylabel=label)
        for cell, own in curves.items():
            values, colour = _table(own, field), f"C{list(METHODS).index(cell.method)}"
            marks = np.linspace(0, steps, values.shape[1] + 1)[1:]
            axes.plot(marks, values.mean(axis=0), color=colour, label=cell.method)
            band = intervals.limits(intervals.resampled_means(values), len(values))
            axes.fill_between(marks, *band, color=colour, alpha=0.1, linewidth=0)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=len(curves), fontsize=8)
    content = io.BytesIO()
    figure.savefig(content, format="png", dpi=80)
    return content.getvalue()
