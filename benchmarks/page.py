"""Filling the manual from the results. A page marks a place with `<!-- RESULT/TABLE -->` and `<!-- end -->`.

`<!-- RESULT+RESULT/TABLE -->` stacks the rows of several results, each labelled with its arguments.
"""

import json
import re
from pathlib import Path
from typing import Any

from benchmarks import ROOT
from entropy_sim.files import write_atomically

RESULTS = "benchmarks/results"
MARKED = re.compile(r"<!-- (?P<result>[\w.=+-]+)/(?P<name>[\w-]+) -->(?P<text>.*?)<!-- end -->", re.DOTALL)


def pages(root: Path = ROOT) -> list[Path]:
    return [root / "README.md", *sorted(root.glob("docs/**/*.md"))]


def markdown(table: dict[str, list]) -> str:
    rows = [table["header"], *([it if isinstance(it, str) else it["text"] for it in row] for row in table["rows"])]
    lines = [f"| {' | '.join(row)} |" for row in rows]
    return "\n".join([lines[0], "|---" * len(table["header"]) + "|", *lines[1:]])


def stacked(records: list[dict[str, Any]], name: str) -> dict[str, list]:
    """One table of them all. A heading that they do not share is left blank, and no label is given twice."""
    tables = [record["tables"][name] for record in records]
    header = [first * (set(rest) <= {first}) for first, *rest in zip(*(it["header"] for it in tables), strict=True)]
    rows = [row for table in tables for row in table["rows"]]
    commands = [record["command"].split(" --")[0].split()[-1] for record in records]
    if len(set(commands)) < len(commands):
        words = [record["command"].split() for record in records]
        commands = [" ".join(it for it in each if not all(it in other for other in words)) for each in words]
    labels = [
        f"`{command}`" * (not at) for command, it in zip(commands, tables, strict=True) for at in range(len(it["rows"]))
    ]
    if len(records) == 1 or labels == [row[0] for row in rows]:
        return {"header": header, "rows": rows}
    return {"header": ["", *header], "rows": [[label, *row] for label, row in zip(labels, rows, strict=True)]}


def source(record: dict[str, Any]) -> str:
    commit = record["commit"][:7] + " with changes" * record["dirty"] if record["commit"] else "unknown"
    machine = "{cores} cores of {processor}".format(**record["machine"])
    cost = "It took {wall_s:,.0f} s, and other work used {other_cores:.1f} cores.".format(**record)
    if record["resumed"]:  # so its time is not that of a whole run
        cost = "It used what an earlier run had left under `--keep`."
    return f"Measured by `{record['command']}` at commit {commit}, on {machine}.\n{cost}"


def generated(records: list[dict[str, Any]], name: str) -> str:
    """One of a result's figures, or a table and where that came from."""
    if name in records[0]["figures"]:
        return records[0]["figures"][name]
    commands = ", ".join(f"`{it['command'].removeprefix('python -m benchmarks ')}`" for it in records)
    note = source(records[0]) if len(records) == 1 else f"Measured by the benchmarks {commands}."
    return f"\n\n{markdown(stacked(records, name))}\n\n{note}\n\n"


def filled(text: str, root: Path = ROOT) -> str:
    """A place whose benchmarks lack a result is left as it is."""

    def fill(place: re.Match[str]) -> str:
        paths = [root / RESULTS / f"{result}.json" for result in place["result"].split("+")]
        if not all(path.exists() for path in paths):
            return place[0]
        content = generated([json.loads(path.read_bytes()) for path in paths], place["name"])
        return f"<!-- {place['result']}/{place['name']} -->{content}<!-- end -->"

    return MARKED.sub(fill, text)


def fill_pages(root: Path = ROOT) -> None:
    for page in pages(root):
        if (new := filled(old := page.read_text("utf-8"), root)) != old:
            write_atomically(page, new.encode())
