"""The pages for a run and for a sweep."""

import json
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from entropy_sim.robot_constants import as_text
from entropy_training.intervals import final_returns
from entropy_training.json_file import Json, StoredSettings, read_json
from entropy_training.reports import plots
from entropy_training.reports.page import Page, Section, plain
from entropy_training.reports.seeds import Curve, aligned, interquartile, read_curves
from entropy_training.sweeps.index import FINISHED, Entry, Index

_RETURN = "return"
_COLUMNS, _MOST_METRICS = 3, 24
_FEWEST_SEEDS = 5  # for an interval that can be trusted
_MOST_SEEDS_DRAWN = 60  # in a task, each as a line of its own

# For each setting of a task: the curves of each of its seeds, by metric.
Groups = Mapping[str, Sequence[Mapping[str, Curve]]]


class Run(BaseModel):
    """What a page shows of `config.json`."""

    task: str
    algo: str
    seed: int
    settings: StoredSettings
    constants: dict[str, float] = {}
    versions: dict[str, str] = {}


def run_page(config: Path) -> Page:
    run = read_json(config, Run, "run")
    curves, warnings = read_curves(config.parent)
    facts: dict[str, object] = {"task": run.task, "learner": run.algo, "seed": run.seed} | _robot(run)
    sections = [
        Section("Settings", header=("Setting", "Value"), rows=[(key, str(one)) for key, one in run.settings.items()]),
        Section("Versions", header=("Package", "Version"), rows=list(run.versions.items())),
    ]
    if curves:
        facts["steps"] = f"{max(curve.steps[-1] for curve in curves.values()):,.0f}"
        note = "One seed, so no interval. The return is that of the training episodes, exploration included."
        sections.insert(0, Section("Learning curves", note, _curves({run.algo: [curves]})))
    else:
        warnings.append("the run has logged no curves")
    return Page(f"Run {config.absolute().parent.name}", facts, sections, warnings)


def sweep_page(index: Path) -> Page:
    runs, warnings = read_json(index, Index, "sweep").runs, []
    tasks: defaultdict[str, dict[str, list[dict[str, Curve]]]] = defaultdict(dict)
    planned, left_out = Counter[tuple[str, str]](), []
    for run, label in zip(runs, _labels(runs), strict=True):
        curves, losses = read_curves(index.parent / run.folder) if run.status == FINISHED else ({}, [])
        warnings += losses
        planned[run.task, label] += 1
        seeds = tasks[run.task].setdefault(label, [])
        if curves:
            seeds.append(curves)
        else:
            why = run.failure or ("no curves" if run.status == FINISHED else run.status)
            left_out.append((run.task, label, run.seed, why, run.folder))

    note = (
        "Interquartile means over seeds, with 95% bootstrap intervals. The return is that of the training episodes, "
        "exploration included, and the final return is its mean over the last quarter."
    )
    header = ("Learner", "Seeds", "Steps", "Final return", "95% interval")
    sections = []
    for task, groups in tasks.items():
        rows = [(label, *_final(seeds, planned[task, label])) for label, seeds in groups.items()]
        sections.append(Section(task, note, _curves(groups) if any(groups.values()) else None, header, rows))
    if left_out:
        warnings.append(f"{len(left_out)} of {len(runs)} runs are left out, which flatters a setting whose runs failed")
        sections.append(Section("Runs left out", header=("Task", "Learner", "Seed", "Why", "Folder"), rows=left_out))
    if any(1 < len(seeds) < _FEWEST_SEEDS for groups in tasks.values() for seeds in groups.values()):
        warnings.append(f"an interval from under {_FEWEST_SEEDS} seeds is too narrow, and holds well under 95%")
    facts = {"tasks": ", ".join(tasks), "runs": f"{len(runs) - len(left_out)} of {len(runs)}"}
    return Page(f"Sweep {index.absolute().parent.name}", facts | _robot(runs[0]), sections, warnings)


def _robot(run: Run | Entry) -> dict[str, str]:
    return {"constants": as_text(run.constants)} if run.constants else {}


def _labels(runs: Sequence[Entry]) -> list[str]:
    """Label each run by its learner, and by those of its settings that vary within the task."""
    alike: defaultdict[tuple[str, str], list[Json]] = defaultdict(list)
    for run in runs:
        alike[run.task, run.algo].append(run.settings)
    varied = {
        kind: sorted(key for key in set().union(*every) if len({json.dumps(one.get(key, "-")) for one in every}) > 1)
        for kind, every in alike.items()
    }
    return [
        " ".join(
            [run.algo, *(f"{key}={run.settings[key]}" for key in varied[run.task, run.algo] if key in run.settings)]
        )
        for run in runs
    ]


def _joined(seeds: Sequence[Mapping[str, Curve]], metric: str) -> Curve | None:
    curves = [seed[metric] for seed in seeds if metric in seed]
    return aligned(curves) if curves else None


def _final(seeds: Sequence[Mapping[str, Curve]], planned: int) -> tuple[object, ...]:
    if (returns := _joined(seeds, _RETURN)) is None:
        return f"0 of {planned}", None, None, None
    mean, ends = interquartile(final_returns(returns.values))
    interval = None if ends is None else " to ".join(map(plain, ends))
    return f"{len(returns.values)} of {planned}", f"{returns.steps[-1]:,.0f}", float(mean), interval


def _curves(groups: Groups) -> plots.Figure:
    """Draw a panel for each metric, with the return first."""
    every_seed = [seed for seeds in groups.values() for seed in seeds]
    metrics = sorted({name for seed in every_seed for name in seed}, key=lambda name: (name != _RETURN, name))
    metrics, traces = metrics[:_MOST_METRICS], []
    for index, (label, seeds) in enumerate(groups.items()):
        colour, listed = plots.colour(index), len(groups) == 1 and len(seeds) == 1
        for panel, metric in enumerate(metrics, 1):
            faint, own = [], [seed[metric] for seed in seeds if metric in seed]
            if not own or (joined := own[0] if len(own) == 1 else aligned(own)) is None:
                continue
            mean, ends = interquartile(np.atleast_2d(joined.values))
            if ends is not None:
                around = np.append(joined.steps, joined.steps[::-1]), np.append(ends[0], ends[1, ::-1])
                faint.append(plots.line(label, *around, colour, 0) | {"fill": "toself", "opacity": 0.35})
                if metric == _RETURN and len(every_seed) <= _MOST_SEEDS_DRAWN:
                    faint += [plots.line(label, *curve, colour, 0.6) | {"opacity": 0.4} for curve in own]
            main = plots.line(label, joined.steps, mean, colour, 2) | {"showlegend": not listed}
            if joined.steps[0] == joined.steps[-1]:
                main |= {"mode": "markers", "marker": {"color": colour}}
            listed = True
            shown = [*(trace | {"hoverinfo": "skip"} for trace in faint), main]
            traces += [trace | plots.on_axes(panel, panel) | {"legendgroup": str(index)} for trace in shown]
    columns = 2 if len(metrics) == 4 else min(_COLUMNS, len(metrics))
    layout = plots.grid(metrics, columns, (0.15, 0.35), x={"title": {"text": "steps", "standoff": 4}})
    return plots.figure(traces, 310 * -(-len(metrics) // columns), legend={"tracegroupgap": 0}, **layout)
