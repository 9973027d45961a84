"""Running one of the paper's experiments as far as it is unfinished, and reporting it."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from entropy_policies.policy import load_policy
from entropy_sim.catalogue import make_task
from entropy_sim.errors import InputError, require_choice
from entropy_sim.files import require_writable, write_atomically
from entropy_training import intervals
from entropy_training.demonstrations.sources import read_demonstrations
from entropy_training.reproduction import verdicts
from entropy_training.reproduction.efp.experiments import EFP, EXPERIMENTS, PAPER, SIZES, Study
from entropy_training.reproduction.efp.landscapes import draw_landscapes
from entropy_training.reproduction.efp.trials import Trial
from entropy_training.reproduction.reproduce import Reproduction
from entropy_training.reproduction.trials import run_trials, trial_workers

NAMES = tuple(EXPERIMENTS)


@dataclass(frozen=True)
class EfpReproduction(Reproduction):
    def as_text(self) -> str:
        return "\n".join([_tables(self.cells, self.claims), "", *map(str, filter(None, (self.report, self.picture)))])


def reproduce(
    name: str,
    *,
    size: str = "quick",
    out: str | Path = "runs/reproduction",
    jobs: int | None = None,
    address: str | None = None,
    demos: Sequence[str | Path] = (),
) -> EfpReproduction:
    """`demos` are the human Push-T demonstrations, for the experiments that learn from them."""
    require_choice("experiment", name, EXPERIMENTS)
    require_choice("size", size, SIZES)
    if demos and address is not None:
        raise InputError("--demos are not sent to a cluster; run it without --address")
    experiment, out, paths = EXPERIMENTS[name], Path(out), tuple(map(str, demos))
    if any(study.human for study in experiment.studies) != bool(demos):
        raise InputError(
            f"{name} " + ("takes no --demos" if demos else "needs the human Push-T dataset, as --demos PATH")
        )
    require_writable(out)
    trials = {
        study.name: [
            Trial(out, size, study, seed, experiment.methods, paths)
            for seed in range(SIZES[size].seeds * study.repeats)
        ]
        for study in experiment.studies
    }
    unfinished: list[Any] = [trial for seeds in trials.values() for trial in seeds if trial.unfinished()]
    if task := next((trial.cell.task for trial in unfinished if trial.cell.human), None):
        with closing(make_task(task, 1, 0)) as opened:
            read_demonstrations(opened.spec, paths)  # a bad file is refused now, and not by each trial
    with trial_workers(jobs, address) as workers:
        run_trials(unfinished, 1, workers)

    cells, claims, cpu_s = [], [], 0.0
    for study in experiment.studies:
        results = [trial.results() for trial in trials[study.name]]
        cpu_s += sum(result[method]["cpu_s"] for result in results for method in experiment.methods)
        own = [_cell(study, method, starts, results) for starts in study.starts for method in experiment.methods]
        cells += own
        claims += _claims(own, experiment.methods[0], judged=SIZES[size].share == 1)
    report, picture = out / size / f"{name}.md", None
    text = f"# {experiment.title}\n\n{_tables(cells, claims)}\n"
    if EFP in experiment.methods:
        picture = report.with_suffix(".png")
        policies = {study: load_policy(seeds[0].policy_path(EFP)) for study, seeds in trials.items()}
        starts = {study.name: study.starts[0 if study.human else -1] for study in experiment.studies}
        write_atomically(picture, draw_landscapes(policies, starts))
        text += f"\n![The entropy landscape of seed 0]({picture.name})\n"
    write_atomically(report, text.encode())
    return EfpReproduction(name, size, cells, claims, round(cpu_s, 1), report, picture)


def _cell(study: Study, method: str, starts: str, results: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    seeds = {name: [result[method][starts][name] for result in results] for name in results[0][method][starts]}
    intervals = {name: intervals.mean_interval(np.array(values))._asdict() for name, values in seeds.items()}
    names = {"study": study.name, "method": method, "starts": starts}
    return names | intervals | {"seeds": seeds, "paper": PAPER.get((study.name, method, starts))}


def _claims(cells: Sequence[Mapping[str, Any]], first: str, judged: bool) -> list[dict[str, Any]]:
    """That the first method beats each other one. A seed gives both the same data and starts, so gaps are paired."""
    leaders, claims = {cell["starts"]: cell for cell in cells if cell["method"] == first}, []
    for cell in (cell for cell in cells if cell["method"] != first):
        figure = "score" if "score" in cell else "success_rate"
        gap = intervals.mean_interval(np.subtract(leaders[cell["starts"]]["seeds"][figure], cell["seeds"][figure]))
        claim = f"{first} above {cell['method']}: {figure} on {cell['study']}, {cell['starts']} starts"
        verdict = verdicts.verdict(gap, 0) if judged else verdicts.NO_VERDICT
        claims.append({"claim": claim, "verdict": verdict, "gap": gap._asdict()})
    return claims


def _tables(cells: Sequence[Mapping[str, Any]], claims: Sequence[Mapping[str, Any]]) -> str:
    titles = {"score": "Score", "success_rate": "Success", "paper_success_rate": "Score above 0.35"}
    figures = [name for name in titles if name in cells[0]]
    rows = [["Study", "Starts", "Method", *(f"{titles[name]} [95% interval]" for name in figures), "Paper"]]
    rows.append(["---"] * len(rows[0]))
    for cell in cells:
        own = (_interval(cell[name]) for name in figures)
        rows.append([cell["study"], cell["starts"], cell["method"], *own, cell["paper"] or ""])
    lines = [f"| {' | '.join(row)} |" for row in rows] + ["", "| Claim | Paired gap | Verdict |", "|---" * 3 + "|"]
    return "\n".join(
        lines + [f"| {claim['claim']} | {_interval(claim['gap'])} | {claim['verdict']} |" for claim in claims]
    )


def _interval(interval: Mapping[str, float]) -> str:
    return "{:.3f} [{:.3f}, {:.3f}]".format(*interval.values())
