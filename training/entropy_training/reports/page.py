"""What a page holds, and its HTML. The templates escape all text."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Literal, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined
from plotly.offline import get_plotlyjs

from entropy_training.json_file import Json
from entropy_training.reports.plots import Chart, legend_of

Tone = Literal["good", "doubtful", "bad", "neutral"]

_OPENING = "<!doctype html>\n<!-- entropy-ctrl report -->"


class Headline(NamedTuple):
    """The answer to a reader's first question, which opens the page."""

    text: str
    tone: Tone
    details: Sequence[str] = ()


@dataclass(frozen=True)
class Section:
    """A part of a page: its note, table, list of items and charts, in that order. An empty one is left out."""

    title: str
    note: str = ""
    items: Sequence[str] = ()
    header: Sequence[str] = ()
    rows: Sequence[Sequence[object]] = ()
    charts: Sequence[Chart] = ()


@dataclass(frozen=True)
class Page:
    title: str
    headline: Headline
    facts: Mapping[str, object]  # a few short ones, which share a line
    sections: Sequence[Section]
    warnings: list[str] = field(default_factory=list)
    template: str = "page.html"
    extras: Json = field(default_factory=dict)  # what another template needs besides

    def render(self) -> bytes:
        templates = Environment(
            loader=PackageLoader("entropy_training.reports"), autoescape=True, undefined=StrictUndefined
        )
        templates.filters |= {"plain": plain, "legend_of": legend_of}
        html = templates.get_template(self.template).render(
            page=self, opening=_OPENING, plotly=get_plotlyjs, version=version("entropy-ctrl"), **self.extras
        )
        return html.encode(errors="replace")  # a file's name need not be Unicode


def is_report(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(_OPENING)) == _OPENING.encode()


def plain(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if 1e4 <= abs(value) < 1e9 else f"{value:.4g}"
    return "-" if value is None else str(value)
