"""Reading another program's log."""

import time
from itertools import cycle, islice

import entropy_ctrl as ec
from benchmarks import EXAMPLES
from benchmarks.cells import number
from benchmarks.performance import peak_mb
from benchmarks.run import NANOBENCH, Run

COLUMNS = EXAMPLES / "nanobench-columns.yaml"


def logs(run: Run) -> None:
    """The time and memory to read a NanoBench log, repeated to two lengths."""
    log, path = min(run.file(NANOBENCH).glob("fit/*.csv")), run.folder / "long.csv"
    header, *rows = log.read_text().splitlines()
    ec.read_bag(log, columns=COLUMNS)  # loads the robot
    add = run.table("reading", "NanoBench's 52 columns", "CPU time", "Peak memory of the process")
    for minutes in run.size([3, 30], [1]):
        with path.open("w") as file:
            print(header, file=file)
            for step, row in enumerate(islice(cycle(rows), 6000 * minutes)):
                print(f"{step / 100},{row.partition(',')[2]}", file=file)
        began = time.process_time()
        ec.read_bag(path, columns=COLUMNS).usable_steps()
        seconds = number(time.process_time() - began, 2)
        add(f"{minutes} minutes, {path.stat().st_size / 1e6:.0f} MB", f"{seconds} s", f"{peak_mb():.0f} MB")
