"""Running the CartPole experiments as far as they are unfinished, and reporting them."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from entropy_training import intervals
from entropy_training.json_file import Json
from entropy_training.png import as_png
from entropy_training.reproduction.experiments import Cell, Claim, Experiment
from entropy_training.reproduction.mebac.trials import METHODS, SIZES, TASK, PoleCurve, PoleTrial
from entropy_training.reproduction.presentation import Outcome, draw_band
from entropy_training.reproduction.presentation import tables as tables
from entropy_training.reproduction.results import LEVELLED_OFF, NO_VERDICT, TRIAL_RUN, Result, has_levelled_off, verdict
from entropy_training.reproduction.trials import run_trials
from entropy_training.sweeps.executor import Workers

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


def run(name: str, size: str, out: Path, workers: Workers) -> Outcome:
    experiment, seeds = EXPERIMENTS[name], range(SIZES[size].seeds)
    trials = {cell: [PoleTrial(out, size, cell, seed) for seed in seeds] for cell in experiment.cells}
    run_trials([trial for own in trials.values() for trial in own if not trial.curve().returns], workers, 1)
    curves = {cell: [trial.curve() for trial in own] for cell, own in trials.items()}
    cells = [_summary(cell, own, size) for cell, own in curves.items()]
    claims = [_judge(claim, curves, size) for claim in experiment.claims]
    return Outcome(
        cells, claims, sum(cell["cpu_s"] for cell in cells), _draw(experiment.title, curves, SIZES[size].steps)
    )


def _table(curves: Sequence[PoleCurve], field: str = "returns") -> np.ndarray:
    """Stack one field of the curves, as [seed, point]."""
    return np.array([getattr(curve, field) for curve in curves])


def _summary(cell: Cell, curves: Sequence[PoleCurve], size: str) -> Json:
    returns = _table(curves)
    status = LEVELLED_OFF if size != "quick" and has_levelled_off(returns) else TRIAL_RUN
    result = Result(cell, status, returns, SIZES[size].steps, sum(curve.cpu_s for curve in curves), None)
    others = {
        "curve_mean": returns.mean(axis=1),
        "sampled_return": intervals.final_returns(_table(curves, "sampled_returns")),
        "entropy": intervals.final_returns(_table(curves, "entropies")),
    }
    return result.summary() | {name: intervals.mean_interval(values)._asdict() for name, values in others.items()}


def _judge(claim: Claim, curves: Mapping[Cell, Sequence[PoleCurve]], size: str) -> Json:
    """Judge by the mean of the whole curve, since most methods reach the time limit and differ only in how soon."""
    text = f"{claim.first.method} learns sooner than {claim.second.method}"
    if size == "quick":
        return {"claim": text, "verdict": NO_VERDICT, "gap": None}
    gap = intervals.gap_interval(*(_table(curves[cell]).mean(axis=1) for cell in (claim.first, claim.second)))
    return {"claim": text, "verdict": verdict(gap, 0.0), "gap": gap._asdict()}


def _draw(title: str, curves: Mapping[Cell, Sequence[PoleCurve]], steps: int) -> bytes:
    figure = Figure(figsize=(12.6, 4.2), layout="constrained")
    figure.suptitle(f"{title}, on {TASK}. Bands: 95% intervals", fontsize=9)
    for axes, (field, label) in zip(figure.subplots(1, len(_PANELS)), _PANELS.items(), strict=True):
        axes.set(xlabel="steps", ylabel=label)
        for cell, own in curves.items():
            draw_band(axes, steps, _table(own, field), cell.method, f"C{list(METHODS).index(cell.method)}")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=len(curves), fontsize=8)
    return as_png(figure)
