"""Tuning a quadrotor's classical controller."""

from typing import Any

import numpy as np

from benchmarks.cma_es import search
from benchmarks.run import Run
from benchmarks.tracking.conditions import SCORED, of_faults, run_conditions
from benchmarks.tracking.envelope import Quadrotor
from benchmarks.tracking.envelope_quadrotor import DELAYS, STIFF, conditions_of, tuning_reference
from entropy_policies.registry import robot_spec

POPULATION = 16
CRASH_COST, STIFF_CRASH_COST = 15.0, 3.0  # the second is as much as 20 times the error
# These do not show in the position.
FIXED = ("yaw", "yaw_rate")
# Beyond the envelope, the fallback need only stay in the air.
BEYOND = {
    "quadrotor": ("noise=3", "latency=0.06@4", "motor=0.7@4"),
    "quadrotor-rates": ("noise=5", "latency=0.1@4", "motor=0.72@4"),
}
# Random draws seldom come near the envelope's corners, where the loop's gain is least and greatest.
CORNERS = ("lag=0.18,thrust=0.9,wind=5@4", "lag=0.18,thrust=1.8", "lag=0.03,thrust=1.8")


def tune_geometric(
    run: Run,
    task: Quadrotor = "quadrotor",
    *,
    stiff: bool = False,
    generations: int = 120,
    step: float = 0.3,
    seed: int = 1000,
) -> None:
    """Tune the quadrotor's geometric controller over the envelope, by CMA-ES from its present gains.

    The cost is the mean logarithm of the RMSE, plus a penalty for crashes. Each generation has new robots, draws and a
    new reference, none of which is reported on. The fallback weighs crashes heavily, at the envelope's corners and
    beyond it too. --stiff tunes for the envelope alone, and accepts a few crashes for accuracy. --step is the first
    spread of the gains' logarithms.
    """
    robot: Any = robot_spec(task)
    start = STIFF[task] if stiff else robot.control.flight_gains.stock
    robots = 2 if stiff else 6  # few robots are heavy and weak enough to crash
    population, generations = run.size((POPULATION, generations), (2, 1))
    names = [name for name in start._fields if name not in FIXED]

    def costs(candidates: np.ndarray, generation: int) -> np.ndarray:
        def open_control(count: int) -> Any:
            control = robot.open_control(None, count, False)
            for name, values in zip(names, np.exp(candidates).T, strict=True):
                control.gains[name][:, 0] = np.resize(values.repeat(robots), count)
            return control

        own_seed = seed + generation
        conditions = [each for each in conditions_of(task, own_seed) if each.group != "drift"]
        if not stiff:
            delays = np.random.default_rng(own_seed).uniform(0.5, 1, len(CORNERS)) * DELAYS[task][-1]
            corners = of_faults(*map("{},latency={:.3f}".format, CORNERS, delays), "lag=0.18")
            conditions = (conditions + of_faults(*BEYOND[task], group="beyond"))[generation % 3 :: 3] + corners
        reference = tuning_reference(own_seed, climbing=generation % 2 == 1)
        found = run_conditions(robot, open_control, conditions, reference, own_seed, robots, len(candidates))
        scored = np.array([[each.group == SCORED] for each in conditions])
        each = scored * np.log(np.fmin(found.errors, 1.0)) + (STIFF_CRASH_COST if stiff else CRASH_COST) * found.failed
        return each.reshape(len(conditions), -1, robots).mean(axis=2).sum(axis=0) / scored.sum()

    means, first = [], np.log([getattr(start, name) for name in names])
    for mean, cost in search(costs, first, step, population, generations, seed):
        means.append(mean)
        print(f"{100 * np.exp(cost):.2f} cm", flush=True)
    best = np.exp(np.mean(means[-max(1, generations // 5) :], axis=0))  # the cost is noisy, and so is each mean
    run.table("gains", *names)(*(f"{gain:.3g}" for gain in best))
