"""Tune the geometric controller's gains on random references, in the batched world.

There are two results. The fallback weighs faults heavily. The precise gains are tuned for sound robots alone, and are
the harder baseline for a policy.
"""

import numpy as np
from scipy.optimize import minimize

from entropy_policies.quadrotor.control import Control
from entropy_policies.quadrotor.geometric import Gains
from entropy_sim.faults import parse_faults
from entropy_sim.quadrotor.airframe import CRAZYFLIE
from entropy_sim.quadrotor.batched_world import BatchedWorld
from entropy_sim.references.curves import random_laps
from entropy_sim.references.reference import POSITION, VELOCITY, YAW

SEED = 1000
SETTLING_STEPS, STEPS = 250, 650
FAULTS = [
    "motor=0.85@2.5",
    "payload=0.2@2.5",
    "push=2@3",
    "latency=0.03,push=2@3",
    "latency=0.05,push=0.5@3",
    "wind=4@2.5",
    "noise=3",
]
LAPS = np.ascontiguousarray(random_laps(64, SEED).swapaxes(0, 1))


def errors(gains, count, faults=()):
    """Each robot's RMSE of position, and of heading."""
    world, control = BatchedWorld(count, SEED, parse_faults(faults)), Control(None, count, gains=gains)
    robots, first = world.robots, LAPS[0, :count]
    world.reset()
    robots["position"], robots["velocity"] = first[:, POSITION : POSITION + 3], first[:, VELOCITY : VELOCITY + 3]
    yaw = first[:, YAW] + 0.3  # off, so that the heading gain matters
    robots["attitude"][:, 0], robots["attitude"][:, 3] = np.cos(yaw / 2), np.sin(yaw / 2)
    robots["rotors"] = robots["commands"] = CRAZYFLIE.hover_speed
    control.reset(CRAZYFLIE.hover_speed)
    states = world.step(np.full((count, 4), CRAZYFLIE.hover_speed))
    position, heading = np.zeros((2, STEPS, count, 3))
    for step in range(1, STEPS):
        position[step] = robots["position"] - LAPS[step, :count, POSITION : POSITION + 3]
        states = world.step(control.step(states, LAPS[step, :count]))
        heading[step, :, 0] = control.observations[:, 21]
    return [np.sqrt((error[SETTLING_STEPS:] ** 2).sum(axis=2).mean(axis=0)) for error in (position, heading)]


def cost(log_gains, fault_weight):
    gains = Gains(*np.exp(log_gains))
    position, heading = errors(gains, 64)
    faulty = np.mean([np.minimum(errors(gains, 12, [fault])[0], 3.0) for fault in FAULTS]) if fault_weight else 0
    return position.mean() + (0.02 + fault_weight / 2) * heading.mean() + fault_weight * faulty


def tune(fault_weight):
    best = np.log(Gains(8, 4, 5, 20, 8, 20, 60, 12, 60, 20, 8, 2, 2))
    for size in (0.5, 0.2):  # Nelder-Mead stalls, and a fresh simplex moves it on
        simplex = np.vstack([best, best + size * np.eye(len(best))])
        options = {"maxfev": 900, "initial_simplex": simplex, "adaptive": True}
        best = minimize(cost, best, (fault_weight,), "Nelder-Mead", options=options).x
    return Gains(*(float(f"{gain:.3g}") for gain in np.exp(best)))


if __name__ == "__main__":
    for name, fault_weight in [("fallback", 0.5), ("precise", 0)]:
        gains = tune(fault_weight)
        print(name, gains)
        for faults in [[], *([fault] for fault in FAULTS)]:
            print(" ", *faults or ["sound"], f"{100 * errors(gains, 64, faults)[0].mean():.2f} cm", flush=True)
