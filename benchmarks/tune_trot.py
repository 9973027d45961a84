"""Tune the OpenCat's classical trot for the task's own reward, in the batched world."""

import numpy as np
from scipy.optimize import minimize
from scoring import score

from entropy_policies.opencat.control import Control
from entropy_policies.opencat.references import WALKS
from entropy_policies.opencat.trot import Gait

SEED = 2000
ROBOTS, SECONDS = 8, 7
MIX = ("walk", "walk", "left", "spin-right", "back")
FIRST = np.array(Gait(0.008, 0.0, 0.0, 0.0, 0.03, 1.1, 0.2, 0.1))
SCALES = np.array(Gait(0.004, 0.05, 0.005, 0.005, 0.02, 0.2, 0.1, 0.1))


def loss(point):
    control = Control(None, ROBOTS, gait=Gait(*FIRST + SCALES * point))
    scores = {name: score("opencat", control, "batched", WALKS[name], (), SEED, SECONDS) for name in set(MIX)}
    return -np.mean([scores[name]["return_mean"] for name in MIX])


if __name__ == "__main__":
    best = np.zeros(len(FIRST))
    for size in (1.0, 0.5):  # Nelder-Mead stalls, and a fresh simplex moves it on
        options = {"maxfev": 250, "initial_simplex": np.vstack([best, best + size * np.eye(len(best))])}
        best = minimize(loss, best, method="Nelder-Mead", options=options).x
    print(Gait(*(float(f"{value:.3g}") for value in FIRST + SCALES * best)), f"return {-loss(best):.1f}")
