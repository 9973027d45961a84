"""How much sooner a sweep ends on two cores than on one, start-up included: `python benchmarks/sweep.py ray|local`."""

import argparse
import os
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

from ray_nodes import two_nodes

import entropy_ctrl as ec

RUNS = 16


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("where", choices=("ray", "local"))
    on_ray = parser.parse_args().where == "ray"
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # as after `pip install`, the code has its bytecode
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory()))
        file, hidden = folder / "grid.yaml", folder / "runs"
        file.write_text(f"tasks: quadrotor\nalgos: ppo\nsettings: {{steps: 2500000}}\nseeds: {list(range(RUNS))}\n")
        hidden.mkdir()
        nodes = stack.enter_context(two_nodes(hidden)) if on_ray else None
        seconds, samples = {}, {}
        for cores in (2, 1):  # whatever a first sweep pays counts against the gain
            out = hidden / str(cores)
            command = [sys.executable, "-m", "entropy_ctrl", "sweep", file, "--out", out, f"--jobs={cores}"]
            command = [*nodes.prefix, *command, "--address", nodes.address] if nodes else command
            began = time.perf_counter()
            subprocess.run(command, env=nodes and nodes.environment, stdout=subprocess.DEVNULL, check=True)
            seconds[cores] = time.perf_counter() - began
            metadata = [ec.load_policy(path).metadata for path in sorted(out.rglob("policy.onnx"))]
            samples[cores] = [each.samples for each in metadata]
            learning = fmean(each.training["learn_s"] for each in metadata)
            print(f"{RUNS} runs, {cores} at once: {seconds[cores]:.1f} s; a run learns for {learning:.2f} s")
        print(f"{seconds[1] / seconds[2]:.2f} times as fast; same policies: {samples[1] == samples[2]}")


if __name__ == "__main__":
    main()
