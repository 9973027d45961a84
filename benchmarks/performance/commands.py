"""Each command in a new process, on a small input and on ten times the usual one."""

import shlex
import shutil
from collections.abc import Callable
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any, Literal

import entropy_policies
import entropy_sim
import entropy_training
from benchmarks.cells import listed
from benchmarks.performance.command_lines import COMMANDS, Case
from benchmarks.performance.inputs import SIZES, provide
from benchmarks.processes import timed_command
from benchmarks.run import Run

ENOUGH_S = 2.0  # a command is run again until it has had this, or its repeats
Measured = dict[str, Any]


def warm(measure: Callable[..., Measured], *arguments: object) -> Measured:
    """A run that had to compile kernels does not count."""

    def kernels() -> set[Path]:
        packages = entropy_sim, entropy_policies, entropy_training
        return {path for package in packages for path in Path(package.__path__[0]).rglob("*.nbc")}

    before, result = kernels(), measure(*arguments)
    return result if kernels() == before else measure(*arguments)


def time_once(case: Case, value: object, folder: Path) -> Measured:
    arguments = shlex.split(case.line.format(value))
    for option in {"--out", "--record"} & set(arguments):
        made = folder / arguments[arguments.index(option) + 1]
        shutil.rmtree(made) if made.is_dir() else made.unlink(missing_ok=True)
    with TemporaryDirectory() as cache:
        return timed_command(arguments, folder, **({"NUMBA_CACHE_DIR": cache} if case.cold else {}))


def time_case(case: Case, value: object, folder: Path, repeats: int) -> list[Measured]:
    provide(folder, case.inputs)
    runs = [warm(time_once, case, value, folder)]
    while len(runs) < repeats and sum(each["wall"] for each in runs) < ENOUGH_S:
        runs.append(time_once(case, value, folder))
    return runs


def commands(run: Run, group: Literal["files", "learning", "scoring", "running", "logs", "own"] = "files") -> None:
    """The time and memory of a group of commands, each on a small input and a large one."""
    add = run.table("times", "Command", "Input", "Wall, s", "CPU, s", "Function, s", "Peak, MB")
    for case in run.size(COMMANDS[group], COMMANDS[group][:2]):
        pairs = zip(case.values, run.size(SIZES, SIZES[:1]), strict=False)
        sizes = [time_case(case, value, run.folder / size, run.size(3, 1)) for value, size in pairs]
        cells = (
            listed(median(each[key] for each in runs) for runs in sizes if key in runs[0])
            for key in ("wall", "cpu", "function", "mb")
        )
        add(case.title, case.sizes, *cells)
