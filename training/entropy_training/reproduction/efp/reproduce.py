"""Running one of the paper's experiments as far as it is unfinished, and reporting it."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from entropy_policies.policy import load_policy
from entropy_sim.errors import InputError
from entropy_sim.study.pusht import PushT
from entropy_training import intervals
from entropy_training.demonstrations.sources import read_demonstrations
from entropy_training.json_file import Json
from entropy_training.reproduction.efp.experiments import EFP, EXPERIMENTS, PAPER, SIZES, Study
from entropy_training.reproduction.efp.landscapes import draw_landscapes
from entropy_training.reproduction.efp.trials import Trial
from entropy_training.reproduction.presentation import Outcome, interval_text, with_claims
from entropy_training.reproduction.results import NO_VERDICT, verdict
from entropy_training.reproduction.trials import run_trials
from entropy_training.sweeps.executor import Workers

FIGURES = {"score": "Score", "success_rate": "Success", "paper_success_rate": "Score above 0.35"}


def run(name: str, size: str, out: Path, workers: Workers, demos: Sequence[str | Path] = ()) -> Outcome:
    """`demos` are the human Push-T demonstrations, for the experiments that learn from them."""
    experiment, paths = EXPERIMENTS[name], tuple(map(str, demos))
    if any(study.human for study in experiment.studies) != bool(demos):
        cause = "takes no --demos" if demos else "needs the human Push-T dataset, as --demos PATH"
        raise InputError(f"{name} {cause}")
    trials: dict[str, list[Trial]] = {}
    for study in experiment.studies:
        seeds = range(SIZES[size].seeds * study.repeats)
        trials[study.name] = [Trial(out, size, study, seed, experiment.methods, paths) for seed in seeds]
    unfinished = [trial for own in trials.values() for trial in own if trial.unfinished()]
    if any(trial.cell.human for trial in unfinished):
        read_demonstrations(PushT.spec, paths)  # a bad file is refused now, and not by each trial
    run_trials(unfinished, workers)

    cells, claims, cpu_s = [], [], 0.0
    for study in experiment.studies:
        results = [trial.results() for trial in trials[study.name]]
        cpu_s += sum(result[method]["cpu_s"] for result in results for method in experiment.methods)
        own = [_cell(study, method, starts, results) for starts in study.starts for method in experiment.methods]
        cells += own
        claims += _claims(own, experiment.methods[0], judged=SIZES[size].share == 1)
    if EFP not in experiment.methods:
        return Outcome(cells, claims, cpu_s, None)
    policies = {study: load_policy(own[0].policy_path(EFP)) for study, own in trials.items()}
    starts = {study.name: study.starts[0 if study.human else -1] for study in experiment.studies}
    return Outcome(cells, claims, cpu_s, draw_landscapes(policies, starts))


def _cell(study: Study, method: str, starts: str, results: Sequence[Json]) -> Json:
    seeds = {name: [result[method][starts][name] for result in results] for name in results[0][method][starts]}
    means = {name: intervals.mean_interval(np.array(values))._asdict() for name, values in seeds.items()}
    names = {"study": study.name, "method": method, "starts": starts}
    return names | means | {"seeds": seeds, "paper": PAPER.get((study.name, method, starts))}


def _claims(cells: Sequence[Json], first: str, judged: bool) -> list[Json]:
    """Judge whether the first method beats each other one. Gaps are paired, since a seed fixes data and starts."""
    leaders, claims = {cell["starts"]: cell for cell in cells if cell["method"] == first}, []
    for cell in (cell for cell in cells if cell["method"] != first):
        figure = "score" if "score" in cell else "success_rate"
        gap = intervals.mean_interval(np.subtract(leaders[cell["starts"]]["seeds"][figure], cell["seeds"][figure]))
        claim = f"{first} above {cell['method']}: {figure} on {cell['study']}, {cell['starts']} starts"
        claims.append({"claim": claim, "verdict": verdict(gap, 0) if judged else NO_VERDICT, "gap": gap._asdict()})
    return claims


def tables(cells: Sequence[Json], claims: Sequence[Json]) -> str:
    figures = [name for name in FIGURES if name in cells[0]]
    rows = [["Study", "Starts", "Method", *(f"{FIGURES[name]} [95% interval]" for name in figures), "Paper"]]
    for cell in cells:
        own = (interval_text(cell[name], "{:.3f}".format) for name in figures)
        rows.append([cell["study"], cell["starts"], cell["method"], *own, cell["paper"] or ""])
    return with_claims(rows, claims, "Paired gap", "{:.3f}".format)
