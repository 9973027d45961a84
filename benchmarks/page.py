"""Filling the manual from the results. A page marks a place with `<!-- RESULT/TABLE -->` and `<!-- end -->`."""

import json
import re
from pathlib import Path
from typing import Any

from benchmarks import ROOT
from entropy_sim.files import write_atomically

RESULTS = "benchmarks/results"
MARKED = re.compile(r"<!-- (?P<result>[\w.=-]+)/(?P<name>[\w-]+) -->(?P<text>.*?)<!-- end -->", re.DOTALL)


def pages(root: Path = ROOT) -> list[Path]:
    return [root / "README.md", *sorted(root.glob("docs/**/*.md"))]


def markdown(table: dict[str, list]) -> str:
    rows = [table["header"], *([it if isinstance(it, str) else it["text"] for it in row] for row in table["rows"])]
    lines = [f"| {' | '.join(row)} |" for row in rows]
    return "\n".join([lines[0], "|---" * len(table["header"]) + "|", *lines[1:]])


def generated(record: dict[str, Any], name: str) -> str:
    """One of a result's figures, or one of its tables and where that came from."""
    if name in record["figures"]:
        return record["figures"][name]
    commit = record["commit"][:7] + " with changes" * record["dirty"] if record["commit"] else "unknown"
    machine = "{cores} cores of {processor}".format(**record["machine"])
    cost = "It took {wall_s:,.0f} s, and other work used {other_cores:.1f} cores.".format(**record)
    source = f"Measured by `{record['command']}` at commit {commit}, on {machine}.\n{cost}"
    return f"\n\n{markdown(record['tables'][name])}\n\n{source}\n\n"


def filled(text: str, root: Path = ROOT) -> str:
    """A place whose benchmark has no result yet is left as it is."""

    def fill(place: re.Match[str]) -> str:
        if not (path := root / RESULTS / f"{place['result']}.json").exists():
            return place[0]
        content = generated(json.loads(path.read_bytes()), place["name"])
        return f"<!-- {place['result']}/{place['name']} -->{content}<!-- end -->"

    return MARKED.sub(fill, text)


def fill_pages(root: Path = ROOT) -> None:
    for page in pages(root):
        if (new := filled(old := page.read_text("utf-8"), root)) != old:
            write_atomically(page, new.encode())
