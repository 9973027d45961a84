"""An experiment's results as a picture of learning curves, and as Markdown tables."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, LogLocator, NullFormatter

from entropy_training import intervals
from entropy_training.json_file import Json
from entropy_training.png import as_png
from entropy_training.reproduction.experiments import METHODS, PAPER_RETURNS
from entropy_training.reproduction.results import LEVELLED_OFF, Result

_COLUMNS = 3
_WIDE_RANGE = 20  # a ratio of costs beyond which a linear axis hides the end of learning


class Outcome(NamedTuple):
    """What running an experiment gives."""

    cells: list[Json]
    claims: list[Json]
    cpu_s: float
    png: bytes | None


def draw_band(axes: Axes, steps: int, curves: np.ndarray, label: str, colour: str, style: str = "-") -> None:
    """Draw the mean of curves [seed, point] that end at `steps`, and its 95% interval."""
    marks = np.linspace(0, steps, curves.shape[1] + 1)[1:]
    axes.plot(marks, curves.mean(axis=0), style, color=colour, label=label)
    low, high = intervals.limits(intervals.resampled_means(curves), len(curves))
    axes.fill_between(marks, low, high, color=colour, alpha=0.15, linewidth=0)


def draw_curves(title: str, results: Sequence[Result]) -> bytes:
    """A PNG with a panel for each task."""
    tasks = list(dict.fromkeys(result.cell.task for result in results))
    columns, rows = min(_COLUMNS, len(tasks)), math.ceil(len(tasks) / _COLUMNS)
    figure = Figure(figsize=(max(6.5, 4.2 * columns), 3.3 * rows + 0.6), layout="constrained")
    figure.suptitle(f"{title}\nBands: 95% intervals. Dashed: trial run. Dotted: the paper's return", fontsize=9)
    for index, task in enumerate(tasks, 1):
        axes = figure.add_subplot(rows, columns, index, title=task, xlabel="steps", ylabel="return")
        _draw_task(axes, [result for result in results if result.cell.task == task])
    return as_png(figure)


def _draw_task(axes: Axes, results: Sequence[Result]) -> None:
    for result in results:
        colour, style = f"C{list(METHODS).index(result.cell.method)}", "-" if result.status == LEVELLED_OFF else "--"
        draw_band(axes, result.steps, result.curves, result.cell.method, colour, style)
        if result.cell in PAPER_RETURNS:
            axes.axhline(PAPER_RETURNS[result.cell][0], linestyle=":", color=colour)
    returns = np.concatenate([result.curves.ravel() for result in results])
    if returns.max() < 0 and returns.min() < _WIDE_RANGE * returns.max():
        axes.set_yscale("symlog")
        axes.autoscale(axis="y")  # or the margins of the linear axis stay, and reach far above 0
    if len({result.steps for result in results}) > 1:
        axes.set_xscale("log")
        axes.xaxis.set(major_locator=LogLocator(subs=(1, 3)), minor_formatter=NullFormatter())
    axes.xaxis.set_major_formatter(EngFormatter())
    axes.legend(fontsize=8)


def tables(cells: Sequence[Json], claims: Sequence[Json]) -> str:
    """Markdown tables of the cells' returns, and of the verdicts."""
    rows = [["Task", "Method", "Return [95% interval]", "Paper", "Steps", "CPU s", "Status"]]
    for cell in cells:
        ours = interval_text(cell["return"], return_text)
        status = f"{cell['status']}: {cell['failure']}" if cell["failure"] else cell["status"]
        budget = f"{cell['steps']:,}", f"{cell['cpu_s']:.0f}"
        rows.append([cell["task"], cell["method"], ours, paper_text(cell), *budget, status])
    return with_claims(rows, claims, "Gap [95% interval]", return_text)


def with_claims(rows: list[list[str]], claims: Sequence[Json], gap: str, number: Callable[[float], str]) -> str:
    """A Markdown table of `rows`, the first of which is its header, and then one of any claims."""
    return _table(*rows) + ("\n\n" + _table(["Claim", gap, "Verdict"], *claim_rows(claims, number)) if claims else "")


def claim_rows(claims: Sequence[Json], number: Callable[[float], str]) -> list[list[str]]:
    return [[claim["claim"], interval_text(claim["gap"], number), claim["verdict"]] for claim in claims]


def interval_text(interval: Mapping[str, float] | None, number: Callable[[float], str]) -> str:
    return "{} [{}, {}]".format(*map(number, interval.values())) if interval else ""


def paper_text(cell: Json) -> str:
    """The paper's mean and standard deviation, where it prints them."""
    return " ± ".join(return_text(part) for part in (cell["paper"] or {}).values() if part is not None)


def _table(header: list[str], *rows: list[str]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))


def return_text(value: float) -> str:
    return f"{value:,.{0 if abs(value) >= 1000 else 1}f}"
