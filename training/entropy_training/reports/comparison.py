"""The page for a comparison of two policies."""

from pathlib import Path

from entropy_training.improvement.comparison_file import Comparison, Condition
from entropy_training.json_file import read_json
from entropy_training.reports import plots
from entropy_training.reports.page import Page, Section, plain

_COLUMNS = 3


def comparison_page(path: Path) -> Page:
    comparison = read_json(path, Comparison, "comparison")
    rows = [
        (condition.name, one.name, one.old, one.new, one.difference, f"{plain(one.low)} to {plain(one.high)}")
        for condition in comparison.conditions
        for one in condition.measures
    ]
    runs = [
        (one.name, one.world, one.episodes or comparison.episodes, "on" if one.monitor else "off")
        for one in comparison.conditions
    ]
    note = "New minus old, with its interval. A filled mark has an interval that leaves out zero."
    return Page(
        f"Comparison: {comparison.verdict}",
        comparison.model_dump(include={"old", "new", "reason", "episodes"}),
        [
            Section("Differences", note, _differences(comparison.conditions)),
            Section("Figures", header=("Condition", "Measure", "Old", "New", "Difference", "Interval"), rows=rows),
            Section("Conditions", header=("Condition", "World", "Episodes", "Monitor"), rows=runs),
        ],
    )


def _differences(conditions: list[Condition]) -> plots.Figure:
    """A panel for each measure, with a row for each condition."""
    names = list(dict.fromkeys(one.name for condition in conditions for one in condition.measures))
    traces, colour = [], plots.colour(0)
    for row, condition in enumerate(conditions):
        for one in condition.measures:
            axes = plots.on_axes(names.index(one.name) + 1, names.index(one.name) + 1) | {"hoverinfo": "x"}
            clear = False
            if one.low is not None and one.high is not None:
                clear = one.low > 0 or one.high < 0
                traces.append(plots.line(condition.name, [one.low, one.high], [row, row], colour, 2) | axes)
            if one.difference is not None:
                marker = {"size": 9, "color": colour if clear else "white", "line": {"color": colour, "width": 2}}
                mark = plots.line(condition.name, [one.difference], [row], colour)
                traces.append(mark | axes | {"mode": "markers", "marker": marker})
    labels = [plots.text(condition.name) for condition in conditions]
    height, columns = 20 + 26 * len(conditions), min(_COLUMNS, len(names))
    layout = plots.grid(
        names,
        columns,
        (0.1, 70 / height),
        x={"zeroline": True, "zerolinecolor": "black"},
        y={"tickvals": list(range(len(labels))), "ticktext": labels, "range": [len(labels) - 0.5, -0.5]},
    )
    for index in range(len(names)):
        layout[f"yaxis{plots.suffix(index + 1)}"]["showticklabels"] = index % columns == 0
        unseen = {"mode": "markers", "opacity": 0, "hoverinfo": "skip"}  # it keeps zero in view
        traces.append(plots.line("zero", [0], [0], colour) | plots.on_axes(index + 1, index + 1) | unseen)
    return plots.figure(traces, (height + 70) * -(-len(names) // columns), **layout)
