"""Tuning the OpenCat's classical trot."""

import numpy as np

from benchmarks.cma_es import search
from benchmarks.run import Run
from benchmarks.tracking.opencat_walks import FORMER_GAIT, steady_walks
from entropy_policies.opencat.control import Control
from entropy_policies.opencat.references import WALKS
from entropy_policies.opencat.trot import Gait
from entropy_sim.opencat.task import DEFAULT

POPULATION, GENERATIONS = 16, 30
ROBOTS, SECONDS = 32, 6.5
MIX = [*(WALKS[name] for name in ("fast", "fast", "walk", "left", "right", "spin-right", "back")), (0.17, 0.5)]
SCALES = np.array(Gait(0.003, 0.05, 0.005, 0.005, 0.02, 0.15, 0.04, 0.08, 0.02))
START = FORMER_GAIT._replace(top_speed=0.21)


def gait_at(point: np.ndarray) -> Gait:
    return Gait(*(float(f"{value:.3g}") for value in START + SCALES * point))


def same_robots(robots: np.ndarray, time: float) -> None:
    if not time:
        robots[:] = np.resize(robots[:ROBOTS], len(robots))


def tune_trot(run: Run, *, seed: int = 2000) -> None:
    """Tune the OpenCat's trot by CMA-ES, for the task's own reward and randomization, in the batched world."""
    population, generations, seconds = run.size((POPULATION, GENERATIONS, SECONDS), (2, 1, 3.0))

    def costs(points: np.ndarray, generation: int) -> np.ndarray:
        """Every candidate walks the same robots, and each generation new ones."""
        gaits = [gait for gait in map(gait_at, points) for _ in range(ROBOTS)]
        control = Control(None, len(gaits), gait=gaits)
        result = steady_walks(control, MIX, DEFAULT.randomization, seed + generation, seconds, alter=same_robots)
        return -result.returns.reshape(len(points), ROBOTS).mean(axis=1)

    add = run.table("generations", "Return", *Gait._fields)
    for mean, cost in search(costs, np.zeros(len(SCALES)), 1.0, population, generations, seed):
        add(f"{-cost:.1f}", *gait_at(mean))
