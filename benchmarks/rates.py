"""The `quadrotor-rates` task: `python benchmarks/rates.py REFERENCE_FILE` for its figures, or `tune` for its gains."""

import sys
import time
from collections import defaultdict
from tempfile import TemporaryDirectory

import numpy as np
from report import SEEDS, show
from scipy.optimize import minimize
from scoring import score

import entropy_ctrl as ec
from entropy_policies.quadrotor.rates_control import RateGains, RatesControl
from entropy_sim.references.course import load_reference
from entropy_training.calibration.rollouts import trace

ROBOT, EPISODES, LAPS = "quadrotor-rates", 40, 600
RATE_ERROR = "rate_error_radps"
TUNING_SEED = 1000
TUNING_FAULTS = ["", "latency=0.04,push=1.5@5", "motor=0.9@4,wind=3@6", "noise=3"]


def figures(reference):
    found = defaultdict(list)
    for seed in SEEDS:
        with TemporaryDirectory() as folder:
            began = time.process_time()
            ec.train(ROBOT, seed=seed, out=folder, progress=False)
            found["training, with the export and the calibration", "CPU s"].append(time.process_time() - began)
            policy = ec.load_policy(folder)
        found["calibrated for", "false alarms an hour"].append(policy.metadata.calibration.rate_per_hour)
        laps = trace(policy, LAPS, [seed, 1000], steps=2000)
        found["random laps, unmonitored: crashes", f"of {LAPS}"].append(laps.failed.sum())
        found["random laps: largest rate error", "rad/s"].append(laps.signals[..., laps.names.index(RATE_ERROR)].max())
        for name, control, faults in [
            ("policy", RatesControl(policy, EPISODES), ""),
            ("policy, unmonitored", RatesControl(policy, EPISODES, monitored=False), ""),
            ("policy, 20 ms more delay", RatesControl(policy, EPISODES), "latency=0.02"),
            ("fallback", RatesControl(None, EPISODES), ""),
        ]:
            scores = score(ROBOT, control, "pybullet", reference, faults, seed)
            found[f"{name}: RMSE", "cm"].append(100 * scores["rmse_m"])
            found[f"{name}: crashes", f"of {EPISODES}"].append(EPISODES * scores["failure_rate"])
            found[f"{name}: alarms", f"of {EPISODES}"].append(EPISODES * scores["alarm_rate"])
    for (name, unit), values in found.items():
        show(name, values, unit)


def tune():
    """On the built-in figure eight. The heading's gain does not show in the position, and is left as it is."""
    reference, names = load_reference("figure-eight"), [name for name in RateGains._fields if name != "yaw"]

    def gains(logs):
        return RateGains(**{name: float(f"{gain:.3g}") for name, gain in zip(names, np.exp(logs), strict=True)})

    def cost(logs):
        control = RatesControl(None, 16, gains=gains(logs))
        return sum(score(ROBOT, control, "batched", reference, it, TUNING_SEED)["rmse_m"] for it in TUNING_FAULTS)

    start = np.log([8, 3.5, 4, 20, 7, 25, 2, 7, 0.2, 0.04])
    options = {"maxfev": 200, "initial_simplex": np.vstack([start, start + 0.4 * np.eye(len(start))]), "adaptive": True}
    best = minimize(cost, start, method="Nelder-Mead", options=options)
    print(gains(best.x), f"summed RMSE {cost(start):.3f} m to {best.fun:.3f} m")


if __name__ == "__main__":
    tune() if sys.argv[1] == "tune" else figures(load_reference(sys.argv[1]))
