"""The OpenCat's speed and missed periods through the serial emulator: `python benchmarks/emulator.py`."""

from collections import defaultdict
from tempfile import TemporaryDirectory

from report import SEEDS, show

import entropy_ctrl as ec

DURATION = 20.0


def main():
    figures = defaultdict(list)
    for seed in SEEDS:
        speeds = {}
        for driver in ("pybullet", "emulator"):
            with TemporaryDirectory() as folder:
                result = ec.run("opencat", driver=driver, seed=seed, duration=DURATION, failure_folder=folder)
            speeds[driver] = result["speed_mps"]
            figures[f"{driver}: speed", "m/s"].append(speeds[driver])
            figures[f"{driver}: periods missed", "%"].append(100 * result["missed"] / result["steps"])
            figures[f"{driver}: failures", "a run"].append(int(result["failed"]))
        figures["emulator: share of the direct speed", "%"].append(100 * speeds["emulator"] / speeds["pybullet"])
    for (name, unit), values in figures.items():
        show(name, values, unit)


if __name__ == "__main__":
    main()
