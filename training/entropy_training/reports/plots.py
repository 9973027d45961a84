"""Figures as the plain data that plotly.js takes, and downsampling a signal for them without losing its spikes."""

import base64
import html
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from plotly.colors import qualitative

from entropy_training.json_file import Json

Figure: TypeAlias = Json
Trace: TypeAlias = Json

RED, GREY = "#d62728", "#999999"
_GRID = {"gridcolor": "#e8e8e8", "zeroline": False, "automargin": True}
_COLOURS = [colour for colour in qualitative.D3 if colour.lower() != RED] + qualitative.Dark24
_LARGEST = 1e30  # float32 holds it, and an axis can still be laid out


class Chart(NamedTuple):
    title: str
    figure: Figure
    note: str = ""


def colour(index: int) -> str:
    return _COLOURS[index % len(_COLOURS)]


def text(raw: str) -> str:
    """Escape a label. Plotly would interpret HTML tags in it, links among them."""
    return html.escape(raw, quote=False)


def packed(values: ArrayLike) -> dict[str, str]:
    """Encode values as a plotly typed array. NaN breaks a line."""
    content = np.clip(values, -_LARGEST, _LARGEST).astype("<f4").tobytes()
    return {"dtype": "f4", "bdata": base64.b64encode(content).decode()}


def line(name: str, x: ArrayLike, y: ArrayLike, color: str, width: float = 1.5, dash: str = "solid") -> Trace:
    style = {"color": color, "width": width, "dash": dash, "simplify": False}
    return {"name": text(name), "x": packed(x), "y": packed(y), "mode": "lines", "line": style}


def listed(trace: Trace, name: str) -> Trace:
    """Give a trace an entry in the legend. A click on that hides every trace of this name."""
    return trace | {"legendgroup": name}


def legend_of(charts: Sequence[Chart]) -> dict[str, str]:
    """The colour of each entry. The page draws the legend, since plotly's does not fit a narrow screen."""
    traces = (trace for chart in charts for trace in chart.figure["data"])
    return {trace["legendgroup"]: trace["line"]["color"] for trace in traces if "legendgroup" in trace}


def figure(
    traces: Sequence[Trace], height: int, x: Json | None = None, y: Json | None = None, **layout: object
) -> Figure:
    """One panel, with these settings of its axes. The page arranges panels to suit the screen."""
    common = {
        "height": height,
        "margin": {"l": 45, "r": 8, "t": 4, "b": 24},
        "font": {"family": "system-ui, sans-serif", "size": 11},
        "plot_bgcolor": "rgba(0,0,0,0)",
        "hoverlabel": {"namelength": -1},
        "showlegend": False,
        "xaxis": _GRID | (x or {}),
        "yaxis": _GRID | (y or {}),
    }
    return {"data": list(traces), "layout": common | layout}


def titled(title: str) -> Json:
    """The settings of an axis with a title."""
    return {"title": {"text": text(title), "standoff": 4}}


def extremes(values: np.ndarray, buckets: int) -> np.ndarray:
    """The rows of both ends, and of the minimum and maximum in each of `buckets` stretches. NaN is skipped."""
    rows = np.flatnonzero(np.isfinite(values))
    if len(rows) <= 2 * buckets:
        return rows
    size = -(-len(rows) // buckets)
    stretches = np.pad(rows, (0, -len(rows) % size), "edge").reshape(-1, size)
    picks = np.column_stack([values[stretches].argmin(axis=1), values[stretches].argmax(axis=1)])
    return np.union1d(np.take_along_axis(stretches, picks, axis=1), rows[[0, -1]])


def thin(
    time: np.ndarray, values: np.ndarray, buckets: int, keep: np.ndarray, gap_s: float
) -> tuple[np.ndarray, np.ndarray]:
    """A line through the extremes and the rows in `keep`, with a NaN wherever `gap_s` passed without a value."""
    finite = np.flatnonzero(np.isfinite(values))
    gaps = np.flatnonzero(np.diff(time[finite]) > gap_s)
    chosen = [extremes(values, buckets), keep[np.isfinite(values[keep])], finite[gaps], finite[gaps + 1]]
    rows = np.unique(np.concatenate(chosen))
    breaks = np.searchsorted(rows, finite[gaps + 1])
    return np.insert(time[rows], breaks, np.nan), np.insert(values[rows], breaks, np.nan)


def spans(time: np.ndarray, holds: np.ndarray, period: float, most: int) -> tuple[np.ndarray, np.ndarray]:
    """When each stretch of true rows starts and ends. Past `most`, the closest are joined, so that none is lost."""
    edges = np.diff(holds.astype(np.int8), prepend=0, append=0)
    starts, ends = time[edges[:-1] > 0], time[edges[1:] < 0] + period
    joined = np.argsort(starts[1:] - ends[:-1])[: max(0, len(starts) - most)]
    return np.delete(starts, joined + 1), np.delete(ends, joined)
