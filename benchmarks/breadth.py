"""Every command, function and topic path, on a small input and on ten times the usual one.

python benchmarks/breadth.py [--only TABLE ...]

It rewrites the tables of docs/results/performance.md. `files` and `peers` need stable-baselines3.
"""

import argparse
import json
import os
import shlex
import shutil
import subprocess
import sys
import time
from importlib.util import find_spec
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from page import table
from paths.commands import COMMANDS

HERE = Path(__file__).resolve().parent
SIZES = ("small", "large")
TABLES = (*COMMANDS, "peers", "topics")
REPEATS, ENOUGH_S = 3, 2.0  # a process is run again until it has had either
SEARCH_PATH = os.pathsep.join([str(HERE), *filter(None, [os.environ.get("PYTHONPATH")])])


def child(module, arguments, folder, **environment):
    """What a module of `paths` measures in a new process, and that process's own seconds."""
    command = [sys.executable, "-m", f"paths.{module}", *arguments]
    environment = os.environ | environment | {"PYTHONPATH": SEARCH_PATH}
    began, before = time.perf_counter(), os.times()
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"{shlex.join(command)} failed:\n{done.stderr[-3000:]}")
    wall, cpu = time.perf_counter() - began, sum(os.times()[2:4]) - sum(before[2:4])
    return json.loads(done.stdout.splitlines()[-1]) | {"wall": wall, "cpu": cpu}


def warm(measure):
    """A run that had to compile kernels does not count."""

    def kernels():
        return [path for package in ("sim", "policies", "training") for path in (HERE.parent / package).rglob("*.nbc")]

    before, result = kernels(), measure()
    return result if kernels() == before else measure()


def provide(names, folder):
    if missing := [name for name in names if not (folder / name).exists()]:
        child("inputs", missing, folder)


def time_command(case, value, folder):
    arguments = shlex.split(case.line.format(value))
    provide(case.inputs, folder)

    def measure():
        for option in {"--out", "--record"} & set(arguments):
            made = folder / arguments[arguments.index(option) + 1]
            shutil.rmtree(made) if made.is_dir() else made.unlink(missing_ok=True)
        with TemporaryDirectory() as cache:
            return child("command", arguments, folder, **({"NUMBA_CACHE_DIR": cache} if case.cold else {}))

    runs = [warm(measure)]
    while len(runs) < REPEATS and sum(run["wall"] for run in runs) < ENOUGH_S:
        runs.append(measure())
    return {key: median(run[key] for run in runs) for key in runs[0]}


def cell(results, key, scale=1):
    return "; ".join(number(scale * result[key]) for result in results if key in result)


def number(value):
    return f"{value:.2g}" if value < 10 else f"{value:,.0f}"


def commands(name, folders):
    with table(name, "Command", "Input", "Wall, s", "CPU, s", "Function, s", "Peak, MB") as add:
        for case in COMMANDS[name]:
            results = [time_command(case, *pair) for pair in zip(case.values, folders, strict=False)]
            add(case.title, case.sizes, *(cell(results, key) for key in ("wall", "cpu", "function", "mb")))


def peers(folders):
    header = ("Ours", "Input", "CPU, ms", "Peak, MB", "Peer", "CPU, ms", "Peak, MB", "Ours over the peer's")
    with table("peers", *header) as add:
        for row in child("functions", [], folders[0])["rows"]:
            for folder in folders:
                provide(row["inputs"], folder)
            ours, *others = (
                [warm(lambda: child("functions", [name], folder)) for folder in folders]  # noqa: B023
                for name in row["sides"].values()
            )
            title, *peer_titles = row["sides"]
            own = [title, row["sizes"], cell(ours, "call", 1000), cell(ours, "mb")]
            for peer, theirs in zip(peer_titles, others, strict=True):
                ratios = "; ".join(number(a["call"] / b["call"]) for a, b in zip(ours, theirs, strict=True))
                add(*own, peer, cell(theirs, "call", 1000), cell(theirs, "mb"), ratios)
                own = [""] * len(own)


def topics(folder):
    robots = ("quadrotor", "vehicle", "opencat")
    with table("topics", "Path", "Quadrotor", "Vehicle", "OpenCat") as add:
        results = [warm(lambda: child("topics", [robot], folder))["rows"] for robot in robots]  # noqa: B023
        for path in results[0]:
            add(path, *("; ".join(map(number, rows[path])) for rows in results))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", nargs="+", choices=TABLES, default=TABLES, metavar="TABLE", help=", ".join(TABLES))
    parser.add_argument("--keep", type=Path, metavar="DIR", help="leave the inputs here, and use any that are there")
    options = parser.parse_args()
    if {"files", "peers"} & set(options.only) and not find_spec("stable_baselines3"):
        parser.error("files and peers need stable-baselines3")
    with TemporaryDirectory() as scratch:
        folders = [(options.keep or Path(scratch)).resolve() / size for size in SIZES]
        for folder in folders:
            folder.mkdir(parents=True, exist_ok=True)
        for name in options.only:
            commands(name, folders) if name in COMMANDS else peers(folders) if name == "peers" else topics(folders[0])


if __name__ == "__main__":
    main()
