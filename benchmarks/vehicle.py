"""Training time, lateral error and lap times: `python benchmarks/vehicle.py RACE_LINE...`."""

import sys
import time
from collections import defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory

from report import SEEDS, show

import entropy_ctrl as ec

EPISODES = 5
SPEED_SCALE = 0.85


def main(race_lines):
    figures = defaultdict(list)
    for seed in SEEDS:
        with TemporaryDirectory() as folder:
            began = time.process_time()
            trained = ec.train("vehicle", seed=seed, out=folder, progress=False, monitor=False)
            figures["training and export, CPU time", "s"].append(time.process_time() - began)
            figures["learning", "s"].append(trained.learn_s)
            for path in race_lines:
                scores = ec.evaluate(
                    trained.policy, reference=path, speed_scale=SPEED_SCALE, episodes=EPISODES, seed=seed
                )
                for name, own in [("policy", scores), ("pure pursuit", scores["classical"])]:
                    label = f"{Path(path).stem}, {name}"
                    figures[f"{label}: RMSE", "cm"].append(100 * own["rmse_m"])
                    figures[f"{label}: lap", "s"].append(own["lap_time_s"] or float("nan"))
                    figures[f"{label}: laps lost", f"of {EPISODES}"].append(EPISODES * own["failure_rate"])
                figures[f"{Path(path).stem}, policy: alarms", f"of {EPISODES}"].append(EPISODES * scores["alarm_rate"])
    for (name, unit), values in figures.items():
        show(name, values, unit, digits=4)


if __name__ == "__main__":
    main(sys.argv[1:])
