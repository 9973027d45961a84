"""Tune pure pursuit's gains on random lines, in the batched world.

There are two results. The precise gains are tuned for sound cars at the lines' full speed, and are the baseline for a
policy. The fallback's are tuned with faults, at the speed that it brakes to.
"""

import numpy as np
from scipy.optimize import minimize

from entropy_policies.vehicle.control import FALLBACK_SHARE, Control
from entropy_policies.vehicle.gains import Gains
from entropy_sim.faults import parse_faults
from entropy_sim.tracks.curves import random_lines
from entropy_sim.tracks.track import SPEED, rows_along
from entropy_sim.vehicle.batched_world import BatchedWorld

SEED = 2000
STEPS = 500
FAULTS = ["friction=0.6", "steering=0.6", "payload=0.5", "latency=0.1", "latency=0.06,push=1.5@5", "noise=4"]
RUN_IN = rows_along((-1, 0, 0), np.zeros(10), 1.0)  # behind each start, so that noise cannot reach the line before
LINES = np.array([np.concatenate([RUN_IN, line]) for line in random_lines(48, SEED)])
LOST = 1.1


def errors(gains, share=1.0, faults=()):
    """Each car's RMSE, on a line of its own. They all start at the origin."""
    count, lines = len(LINES), LINES.copy()
    lines[..., SPEED] *= share
    rows = lines.reshape(-1, lines.shape[-1])
    world, control = BatchedWorld(count, SEED, parse_faults(faults)), Control(None, count, gains=gains)
    control.memories["progress"] = lines.shape[1] * np.arange(count) + len(RUN_IN)
    states, lateral = world.reset(), np.zeros((STEPS, count))
    for step in range(STEPS):
        states = world.step(control.step(states, rows))
        lateral[step] = control.memories["lateral_error"]
    lost = np.maximum.accumulate(np.abs(lateral), axis=0) > LOST
    return np.sqrt((np.where(lost, LOST, lateral) ** 2).mean(axis=0))


def precise_cost(gains):
    return errors(gains).mean()


def fallback_cost(gains):
    return np.mean([errors(gains, FALLBACK_SHARE, [fault]) for fault in FAULTS])


def tune(cost, evaluations):
    best = np.log(Gains(0.4, 0.1, 0.02, 1.0, 0.01))
    for size in (0.7, 0.3):  # Nelder-Mead stalls, and a fresh simplex moves it on
        options = {"maxfev": evaluations, "initial_simplex": np.vstack([best, best + size * np.eye(len(best))])}
        best = minimize(lambda logs: cost(Gains(*np.exp(logs))), best, method="Nelder-Mead", options=options).x
    return Gains(*(float(f"{gain:.3g}") for gain in np.exp(best)))


if __name__ == "__main__":
    for name, cost, evaluations in [("precise", precise_cost, 200), ("fallback", fallback_cost, 80)]:
        gains = tune(cost, evaluations)
        print(name, gains, f"{100 * cost(gains):.2f} cm", flush=True)
