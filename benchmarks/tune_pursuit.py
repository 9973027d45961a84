"""Tune pure pursuit's gains on random lines, in the batched world.

There are two results. The precise gains are tuned for sound cars at the lines' full speed, and are the baseline for a
policy. The fallback's are tuned on taking over from the shipped policy, at its monitor's alarm after a fault.
"""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy.optimize import minimize

import entropy_ctrl as ec
from entropy_policies.vehicle.control import Control
from entropy_policies.vehicle.pursuit import Gains
from entropy_policies.vehicle.spec import VEHICLE
from entropy_sim.tracks.curves import random_lines
from entropy_sim.tracks.track import rows_along
from entropy_sim.vehicle.batched_world import BatchedWorld
from entropy_training.calibration.rollouts import random_rollout

SEED = 2000
STEPS = 500
FAULTS = {
    "friction=0.42": 96,
    "friction=0.55": 64,
    "latency=0.18": 32,
    "steering=0.35": 32,
    "push=1.8": 32,
    "noise=12": 16,
}
ONSET, RESCUE_STEPS = 2.5, 320
POLICY = ec.load_policy("vehicle-ppo")
RUN_IN = rows_along((-1, 0, 0), np.zeros(10), 1.0)  # behind each start, so that noise cannot reach the line before
LINES = np.array([np.concatenate([RUN_IN, line]) for line in random_lines(48, SEED)])
LOST = 1.1


def errors(gains):
    """Each car's RMSE, on a line of its own. They all start at the origin."""
    count, rows = len(LINES), LINES.reshape(-1, LINES.shape[-1])
    world, control = BatchedWorld(count, SEED), Control(None, count, gains=gains)
    control.memories["progress"] = LINES.shape[1] * np.arange(count) + len(RUN_IN)
    states, lateral = world.reset(), np.zeros((STEPS, count))
    for step in range(STEPS):
        states = world.step(control.step(states, rows))
        lateral[step] = control.memories["lateral_error"]
    lost = np.maximum.accumulate(np.abs(lateral), axis=0) > LOST
    return np.sqrt((np.where(lost, LOST, lateral) ** 2).mean(axis=0))


def precise_cost(gains):
    return errors(gains).mean()


def fallback_cost(gains):
    """The mean of each car's largest error. One that is lost counts double."""
    robot, costs = replace(VEHICLE, control=partial(Control, gains=gains)), []
    for number, (fault, count) in enumerate(FAULTS.items()):
        result, episodes = random_rollout(
            robot, POLICY, count, [SEED, number], [f"{fault}@{ONSET}"], RESCUE_STEPS, monitored=True, record=["signals"]
        )
        column = episodes.control.monitor.names.index("tracking_error_m")
        costs += np.where(result.failed, 2 * LOST, result.trajectories["signals"][:, :, column].max(axis=0)).tolist()
    return np.mean(costs)


def tune(cost, start, evaluations):
    best = np.log(start)
    for size in (0.7, 0.3):  # Nelder-Mead stalls, and a fresh simplex moves it on
        options = {"maxfev": evaluations, "initial_simplex": np.vstack([best, best + size * np.eye(len(best))])}
        best = minimize(lambda logs: cost(Gains(*np.exp(logs))), best, method="Nelder-Mead", options=options).x
    return Gains(*(float(f"{gain:.3g}") for gain in np.exp(best)))


if __name__ == "__main__":
    for name, cost, start, evaluations in [
        ("precise", precise_cost, (0.4, 0.1, 0.02, 1.0, 0.01), 200),
        ("fallback", fallback_cost, (0.2, 0.15, 0.06, 1.7, 0.03, 0.1, 0.3, 3.0, 0.4), 80),
    ]:
        gains = tune(cost, start, evaluations)
        print(name, gains, f"{100 * cost(gains):.2f} cm", flush=True)
