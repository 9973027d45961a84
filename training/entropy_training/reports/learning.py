"""Learning curves, for the pages of a run and of a sweep."""

from collections.abc import Mapping, Sequence

import numpy as np

from entropy_training.algorithms import ALGORITHMS
from entropy_training.reports import plots
from entropy_training.reports.seeds import RETURN, Curve, aligned, interquartile

RETURN_NOTE = (
    "The return is that of the training episodes, exploration included, and the final return is its mean over the last "
    "quarter."
)
_MOST_METRICS = 24
_MOST_SEEDS_DRAWN = 60  # in a task, each as a line of its own

# For each setting of a task: the curves of each of its seeds, by metric.
Groups = Mapping[str, Sequence[Mapping[str, Curve]]]


def why_no_return(algo: str, curves: Mapping[str, Curve]) -> str:
    if not curves:
        return "it logged no curves"
    if ".imitation." in ALGORITHMS.get(algo, ""):
        return f"{algo} learns from demonstrations and runs no episodes; `eval` scores it"
    steps = max(curve.steps[-1] for curve in curves.values())
    return f"no episode finished in {steps:,.0f} steps; train for longer, or with a smaller num_envs"


def learning_charts(groups: Groups) -> list[plots.Chart]:
    """A chart for each metric, with the return first."""
    every_seed = [seed for seeds in groups.values() for seed in seeds]
    metrics = sorted({name for seed in every_seed for name in seed}, key=lambda name: (name != RETURN, name))
    charts = []
    for metric in metrics[:_MOST_METRICS]:
        traces, each_seed = [], metric == RETURN and len(every_seed) <= _MOST_SEEDS_DRAWN
        for index, (label, seeds) in enumerate(groups.items()):
            own = _traces(label, [seed[metric] for seed in seeds if metric in seed], plots.colour(index), each_seed)
            traces += [plots.listed(trace, label) for trace in own] if len(every_seed) > 1 else own
        figure = plots.figure(traces, 240, plots.titled("steps"))
        charts.append(plots.Chart(metric, figure, "higher is better" * (metric == RETURN)))
    return charts


def _traces(label: str, seeds: Sequence[Curve], colour: str, each_seed: bool) -> list[plots.Trace]:
    """The mean of one setting's seeds, over its interval."""
    if not seeds or (joined := seeds[0] if len(seeds) == 1 else aligned(seeds)) is None:
        return []
    faint, (mean, ends) = [], interquartile(np.atleast_2d(joined.values))
    if ends is not None:
        around = np.append(joined.steps, joined.steps[::-1]), np.append(ends[0], ends[1, ::-1])
        faint.append(plots.line(label, *around, colour, 0) | {"fill": "toself", "opacity": 0.35})
        faint += [plots.line(label, *curve, colour, 0.6) | {"opacity": 0.4} for curve in seeds if each_seed]
    main = plots.line(label, joined.steps, mean, colour, 2)
    if joined.steps[0] == joined.steps[-1]:
        main |= {"mode": "markers", "marker": {"color": colour}}
    return [*(trace | {"hoverinfo": "skip"} for trace in faint), main]
