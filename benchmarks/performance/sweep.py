"""A sweep on two cores and on one."""

import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from statistics import fmean
from tempfile import mkdtemp
from typing import Any, Literal

import entropy_ctrl as ec
from benchmarks.ray_nodes import can_isolate, two_nodes
from benchmarks.run import Missing, Run


def sweep(run: Run, where: Literal["local", "ray"] = "local") -> None:
    """How much sooner a sweep ends on two cores than on one, start-up included."""
    run.seeds, (task, steps) = list(range(run.size(16, 1))), run.size(("quadrotor", 2_500_000), ("toy", 1))
    file, hidden, nodes = run.folder / "grid.yaml", Path(mkdtemp(dir=run.folder)), None
    file.write_text(f"tasks: {task}\nalgos: ppo\nsettings: {{steps: {steps}}}\nseeds: {run.seeds}\n")
    add, found = run.table("times", "Runs at once", "Sweep, s", "A run learns for, s", "Same policies"), []
    with ExitStack() as stack:
        if where == "ray":
            run.require("ray")
            if not can_isolate(hidden):
                raise Missing("needs `unshare` and `ip`, and leave to make a private network namespace")
            nodes = stack.enter_context(two_nodes(hidden))
        for cores in run.size([2, 1], [1]):  # whatever a first sweep pays counts against the gain
            out = hidden / str(cores)
            command = [sys.executable, "-m", "entropy_ctrl", "sweep", str(file), f"--out={out}", f"--jobs={cores}"]
            command = [*nodes.prefix, *command, "--address", nodes.address] if nodes else command
            began = time.perf_counter()
            subprocess.run(command, env=nodes.environment if nodes else None, stdout=subprocess.DEVNULL, check=True)
            seconds = time.perf_counter() - began
            metadata: list[Any] = [ec.load_policy(path).metadata for path in sorted(out.rglob("policy.onnx"))]
            found.append([each.samples for each in metadata])
            learning = fmean(each.training["learn_s"] for each in metadata)
            add(cores, f"{seconds:.1f}", f"{learning:.2f}", "Yes" if found[-1] == found[0] else "No")
