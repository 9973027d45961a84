"""Rewriting the tables of docs/results/performance.md, each of which stands between two comments that name it."""

import os
import re
from contextlib import contextmanager
from pathlib import Path

PAGE = Path(__file__).parents[1] / "docs" / "results" / "performance.md"


def fill(name, header, rows, note=""):
    lines = [f"| {' | '.join(row)} |" for row in (header, *rows)]
    lines.insert(1, "|---" * len(header) + "|")
    start, end = f"<!-- {name} -->", f"<!-- end of {name} -->"
    table = "\n\n".join(filter(None, [start, "\n".join(lines), note, end]))
    text, found = re.subn(f"{start}.*?{end}", lambda _: table, PAGE.read_text(), flags=re.DOTALL)
    if found != 1:
        raise SystemExit(f"{PAGE}: needs one {start} and one {end}")
    partial = PAGE.with_suffix(".partial")
    partial.write_text(text)
    partial.replace(PAGE)


@contextmanager
def table(name, *header):
    """Gives a function that adds a row. The page changes only once all are there, and says how busy the machine was."""
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # as after `pip install`, the code has its bytecode
    rows, before = [], _seconds()

    def add(*row):
        rows.append(row)
        print(" | ".join(row), flush=True)

    yield add
    wall, others = (now - then for now, then in zip(_seconds(), before, strict=True))
    fill(
        name, header, rows, f"This table took {wall:.0f} s, in which other work used {max(0, others) / wall:.1f} cores."
    )


def _seconds():
    """On the clock, and of the CPU for anything but this process and its children."""
    user, nice, system = map(int, Path("/proc/stat").read_text().split()[1:4])
    own = os.times()
    return own.elapsed, (user + nice + system) / os.sysconf("SC_CLK_TCK") - sum(own[:4])
