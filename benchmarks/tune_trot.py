"""Tune the OpenCat's classical trot for the task's own reward, with its randomization, in the batched world."""

import numpy as np
from cma_es import search
from opencat_walks import FORMER_GAIT, steady_walks

from entropy_policies.opencat.control import Control
from entropy_policies.opencat.references import WALKS
from entropy_policies.opencat.trot import Gait
from entropy_sim.opencat.task import DEFAULT

SEED, POPULATION, GENERATIONS = 2000, 16, 30
ROBOTS, SECONDS = 32, 6.5
MIX = [*(WALKS[name] for name in ("fast", "fast", "walk", "left", "right", "spin-right", "back")), (0.17, 0.5)]
SCALES = np.array(Gait(0.003, 0.05, 0.005, 0.005, 0.02, 0.15, 0.04, 0.08, 0.02))
START = FORMER_GAIT._replace(top_speed=0.21)


def gait_at(point):
    return Gait(*(float(f"{value:.3g}") for value in START + SCALES * point))


def same_robots(robots, time):
    if not time:
        robots[:] = np.resize(robots[:ROBOTS], len(robots))


def costs(points, generation):
    """Every candidate walks the same robots, and each generation new ones."""
    gaits = [gait for gait in map(gait_at, points) for _ in range(ROBOTS)]
    control = Control(None, len(gaits), gait=gaits)
    result = steady_walks(control, MIX, DEFAULT.randomization, SEED + generation, SECONDS, alter=same_robots)
    return -result.returns.reshape(len(points), ROBOTS).mean(axis=1)


if __name__ == "__main__":
    for mean, cost in search(costs, np.zeros(len(SCALES)), 1.0, POPULATION, GENERATIONS, SEED):
        print(gait_at(mean), f"return {-cost:.1f}", flush=True)
