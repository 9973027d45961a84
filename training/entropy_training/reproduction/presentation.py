"""An experiment's results as a picture of learning curves, and as Markdown tables."""

import io
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, LogLocator, NullFormatter

from entropy_training import intervals
from entropy_training.reproduction.cells import METHODS
from entropy_training.reproduction.experiments import PAPER_RETURNS
from entropy_training.reproduction.results import LEVELLED_OFF, Result

_COLUMNS = 3
_WIDE_RANGE = 20  # a ratio of costs beyond which a linear axis hides the end of learning


def draw_curves(title: str, results: Sequence[Result]) -> bytes:
    """A PNG with a panel for each task."""
    tasks = list(dict.fromkeys(result.cell.task for result in results))
    columns, rows = min(_COLUMNS, len(tasks)), math.ceil(len(tasks) / _COLUMNS)
    figure = Figure(figsize=(max(6.5, 4.2 * columns), 3.3 * rows + 0.6), layout="constrained")
    figure.suptitle(f"{title}\nBands: 95% intervals. Dashed: trial run. Dotted: the paper's return", fontsize=9)
    for index, task in enumerate(tasks, 1):
        axes = figure.add_subplot(rows, columns, index, title=task, xlabel="steps", ylabel="return")
        _draw_task(axes, [result for result in results if result.cell.task == task])
    content = io.BytesIO()
    figure.savefig(content, format="png", dpi=80)
    return content.getvalue()


def _draw_task(axes: Axes, results: Sequence[Result]) -> None:
    for result in results:
        (seeds, points), method = result.curves.shape, result.cell.method
        colour = f"C{list(METHODS).index(method)}"
        steps = np.linspace(0, result.steps, points + 1)[1:]
        style = "-" if result.status == LEVELLED_OFF else "--"
        axes.plot(steps, result.curves.mean(axis=0), style, color=colour, label=method)
        low, high = intervals.limits(intervals.resampled_means(result.curves), seeds)
        axes.fill_between(steps, low, high, color=colour, alpha=0.15, linewidth=0)
        if result.cell in PAPER_RETURNS:
            axes.axhline(PAPER_RETURNS[result.cell][0], linestyle=":", color=colour)
    returns = np.concatenate([result.curves.ravel() for result in results])
    if returns.max() < 0 and returns.min() < _WIDE_RANGE * returns.max():
        axes.set_yscale("symlog")
    if len({result.steps for result in results}) > 1:
        axes.set_xscale("log")
        axes.xaxis.set(major_locator=LogLocator(subs=(1, 3)), minor_formatter=NullFormatter())
    axes.xaxis.set_major_formatter(EngFormatter())
    axes.legend(fontsize=8)


def tables(cells: Sequence[Mapping[str, Any]], claims: Sequence[Mapping[str, Any]]) -> str:
    lines = ["| Task | Method | Return [95% interval] | Paper | Steps | CPU s | Status |", "|---" * 7 + "|"]
    for cell in cells:
        paper = " ± ".join(_number(part) for part in (cell["paper"] or {}).values() if part is not None)
        status = f"{cell['status']}: {cell['failure']}" if cell["failure"] else cell["status"]
        budget = f"{cell['steps']:,} | {cell['cpu_s']:.0f}"
        lines.append(
            f"| {cell['task']} | {cell['method']} | {_interval(cell['return'])} | {paper} | {budget} | {status} |"
        )
    if claims:
        lines += ["", "| Claim | Gap [95% interval] | Verdict |", "|---" * 3 + "|"]
        lines += [f"| {claim['claim']} | {_interval(claim['gap'])} | {claim['verdict']} |" for claim in claims]
    return "\n".join(lines)


def _interval(interval: Mapping[str, float] | None) -> str:
    return "{} [{}, {}]".format(*map(_number, interval.values())) if interval else ""


def _number(value: float) -> str:
    return f"{value:,.{0 if abs(value) >= 1000 else 1}f}"
