"""The page for a comparison of two policies: whether to deploy the new one, and the figures of each condition."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from entropy_training.improvement.comparison_file import Comparison, Measure
from entropy_training.json_file import read_json
from entropy_training.reports.page import Headline, Page

_HIGHER_IS_BETTER = ("return",)  # every other measure is a rate of failures, stops or alarms, or an error


class Row(NamedTuple):
    """A measure, ready for its table."""

    name: str
    higher_is_better: bool
    old: str
    new: str
    difference: str
    interval: str
    bar: tuple[float, ...]  # the interval's low end, the difference and the high end, from 0 to 100 with zero at 50
    clear: bool  # whether the interval leaves out zero


class Table(NamedTuple):
    """A condition, ready for the page."""

    name: str
    how: str
    rows: list[Row]


def read_comparison(path: Path) -> Comparison:
    return read_json(path, Comparison, "comparison")


def comparison_page(path: Path) -> Page:
    return gate_page(read_comparison(path), "Comparison", [])


def gate_page(comparison: Comparison, title: str, warnings: list[str]) -> Page:
    """The page of a comparison, which that of an `improve` adds to. Any warning casts doubt on deploying."""
    if share := comparison.still_failing():
        warnings = [
            *warnings,
            f"the new policy still fails {share:.0%} of episodes; repair the robot, or ask less of it",
        ]
    reasons = comparison.reason.removesuffix(".").split("; ")
    reach: dict[str, float] = {}  # so that all the bars of a measure share a scale
    for one in (one for condition in comparison.conditions for one in condition.measures):
        reach[one.name] = max(reach.get(one.name, 0.0), abs(one.low or 0), abs(one.high or 0))
    deciding: list[Table] = []
    further: list[Table] = []
    for condition in comparison.conditions:
        monitor = "on" if condition.monitor or comparison.monitor else "off"
        how = f"monitor {monitor}, {condition.episodes or comparison.episodes} episodes, {condition.world}"
        decides = condition.target or any(reason.startswith(f"{condition.name}: ") for reason in reasons)
        table = Table(condition.name, how, [_row(one, reach) for one in condition.measures])
        (deciding if decides else further).append(table)
    facts = {"old": comparison.old, "new": comparison.new, "verdict": comparison.verdict}
    headline = _headline(comparison, bool(warnings))._replace(details=reasons)
    return Page(title, headline, facts, [], warnings, "comparison.html", {"deciding": deciding, "further": further})


def _headline(comparison: Comparison, warned: bool) -> Headline:
    if comparison.verdict == "worse":
        return Headline("Do not deploy: the new policy is worse", "bad")
    if comparison.verdict == "unclear":
        return Headline("Do not deploy: the new policy is not clearly better", "doubtful")
    if share := comparison.still_failing():
        return Headline(f"Do not deploy yet: the new policy is better, but fails {share:.0%} of episodes", "doubtful")
    if warned:
        return Headline("Deploy only if you accept the warnings: the new policy is better", "doubtful")
    return Headline("Deploy: the new policy is better", "good")


def _row(one: Measure, reach: Mapping[str, float]) -> Row:
    def shown(value: float | None, sign: str = "") -> str:
        if value is None:
            return "-"
        if one.name.endswith("_rate"):
            return f"{100 * value:{sign}.3g}%"
        return f"{value:{sign},.0f}" if 100 <= abs(value) < 1e9 else f"{value:{sign}.3g}"

    bar: tuple[float, ...] = ()
    if one.low is not None and one.difference is not None and one.high is not None:
        bar = tuple(50 + 46 * value / (reach[one.name] or 1) for value in (one.low, one.difference, one.high))
    figures = shown(one.old), shown(one.new), shown(one.difference, "+")
    interval = f"{shown(one.low, '+')} to {shown(one.high, '+')}" if bar else ""
    return Row(one.name, one.name in _HIGHER_IS_BETTER, *figures, interval, bar, (one.low or 0) * (one.high or 0) > 0)
