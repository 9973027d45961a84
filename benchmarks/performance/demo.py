"""The time of `make demo`, after the install."""

import re
import subprocess
import sys
import time

from benchmarks import EXAMPLES
from benchmarks.cells import number
from benchmarks.processes import cpu_s
from benchmarks.run import Run

# What lies between the demo's numbered lines.
STEPS = "Imports", "Training", "The first flight", "`improve`", "The second flight, and the plot"


def demo(run: Run) -> None:
    """The wall time of each step of the demo, on every core. A miniature ends before the training."""
    run.require("rclpy")
    line, marks, said, before = [sys.executable, "-u", str(EXAMPLES / "demo.py")], [time.perf_counter()], "", cpu_s()
    with subprocess.Popen(line, cwd=run.folder, stdout=subprocess.PIPE, text=True) as process:
        for text in process.stdout or ():
            said += text
            if re.match(r"[1-4]\. ", text):
                marks.append(time.perf_counter())
                if run.mini:
                    process.kill()
    if len(marks) < run.size(len(STEPS), 2) or (process.returncode and not run.mini):
        raise RuntimeError(f"the demo failed:\n{said}")
    marks.append(time.perf_counter())
    add = run.table("times", "Step", "Result")
    for step, began, ended in zip(STEPS, marks, marks[1:], strict=False):
        add(step, f"{ended - began:.1f} s")
    add("**In all**", f"**{marks[-1] - marks[0]:.1f} s**, with {number(cpu_s() - before, 2)} s of CPU")
    add("The first flight kept to real time", "No, and was flown again" if "too busy" in said else "Yes")
    add("The gate's verdict", "".join(f"`{it}`" for it in re.findall(r"The verdict is '(.*)'", said)))
