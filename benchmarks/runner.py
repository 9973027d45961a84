"""Running a benchmark from its command line, and keeping its result."""

import argparse
import json
import os
import re
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import entropy_ctrl as ec
from benchmarks import ROOT, catalogue, page, provenance
from benchmarks.run import Missing, Run
from entropy_sim.errors import require_choice
from entropy_sim.files import write_atomically

USAGE = "python -m benchmarks NAME [--help] [--mini] [OPTION ...]\npython -m benchmarks --fill"


def parse(name: str, arguments: Sequence[str]) -> argparse.Namespace:
    require_choice("benchmark", name, catalogue.MODULES)
    parser = catalogue.parser_of(name)
    parser.add_argument("--mini", action="store_true", help="only show that it works, and keep no result")
    parser.add_argument("--data", type=Path, default=ROOT / "benchmarks/data", help="holds other people's files")
    parser.add_argument("--keep", type=Path, help="leave its files in this folder, and use any that are there")
    return parser.parse_args(arguments)


def words_of(name: str, given: argparse.Namespace) -> list[str]:
    """The command line in one spelling: without options that have their defaults, and without folders."""
    words = [name]
    for each in catalogue.parameters(name):
        value = getattr(given, each.name)
        values = list(value) if isinstance(value, list | tuple) else [value]
        if each.kind is each.KEYWORD_ONLY:
            if each.default in (value, tuple(values)):
                continue
            words.append(f"--{each.name.replace('_', '-')}")
        words += [_short(str(it)) for it in values if it is not True]
    return words


def _short(word: str) -> str:
    return Path(word.removesuffix("/policy.onnx")).name


def result_name(words: Sequence[str]) -> str:
    """A run with other options gets another name, so it never replaces a published result."""
    return ".".join(re.sub(r"[^\w=-]+", "_", word.removeprefix("--")) for word in words)[:200]


def measure(name: str, given: argparse.Namespace) -> dict[str, Any]:
    """Run it, and return its result."""
    options = {each.name: getattr(given, each.name) for each in catalogue.parameters(name)}
    if given.mini and "seeds" in options:
        options["seeds"] = options["seeds"][:1]
    record = {"command": f"python -m benchmarks {shlex.join(words_of(name, given))}", **provenance.source()}
    record |= {"machine": provenance.machine(), "resumed": bool(given.keep and any(given.keep.glob("*")))}
    cores = os.sched_getaffinity(0)
    with TemporaryDirectory() as scratch, patch.dict(os.environ), provenance.timed() as times:
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # as after `pip install`, the code has its bytecode
        os.environ["ENTROPY_CTRL_PROGRESS"] = "0"
        folder = (given.keep or Path(scratch)).resolve()
        folder.mkdir(parents=True, exist_ok=True)
        run = Run(given.mini, folder, given.data.resolve(), list(options.get("seeds", [options.get("seed", 0)])))
        try:
            catalogue.load(name)(run, **options)
        finally:
            os.sched_setaffinity(0, cores)
    return record | times | {"seeds": run.seeds, "figures": run.figures, "tables": run.tables}


def as_json(value: Any, indent: str = "") -> str:
    """With a line for each key, and for each row of a table."""
    inner = f"{indent}  "
    if isinstance(value, dict) and value:
        brackets, lines = "{}", [f"{json.dumps(key)}: {as_json(each, inner)}" for key, each in value.items()]
    elif isinstance(value, list) and value and isinstance(value[0], list):
        brackets, lines = "[]", [json.dumps(row, ensure_ascii=False) for row in value]
    else:
        return json.dumps(value, ensure_ascii=False)
    return f"{brackets[0]}\n{inner}" + f",\n{inner}".join(lines) + f"\n{indent}{brackets[1]}"


def main(arguments: Sequence[str], root: Path = ROOT) -> int:
    if not arguments or arguments[0] in ("-h", "--help"):
        print(USAGE, "", *(f"{name:20} {catalogue.summary(name)}" for name in catalogue.MODULES), sep="\n")
        return 0
    if list(arguments) == ["--fill"]:
        page.fill_pages(root)
        return 0
    name, *rest = arguments
    try:
        record = measure(name, given := parse(name, rest))
    except (Missing, ec.InputError, ModuleNotFoundError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    print("", *map(page.markdown, record["tables"].values()), *record["figures"].values(), sep="\n\n")
    if not given.mini:
        path = root / page.RESULTS / f"{result_name(words_of(name, given))}.json"
        write_atomically(path, f"{as_json(record)}\n".encode())
        page.fill_pages(root)
        print(f"\nwrote {path}")
    return 0
