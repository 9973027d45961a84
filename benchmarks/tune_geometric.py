"""Tune a quadrotor's classical controller over the envelope: `python benchmarks/tune_geometric.py TASK`.

CMA-ES minimises the mean logarithm of the RMSE, as `envelope.py` scores it, plus a penalty for crashes. Each generation
has new robots, random draws and a new reference, none of which is reported on. It starts from the present gains.

The fallback weighs crashes heavily, at the envelope's corners and beyond it too. `--stiff` tunes for the envelope
alone, and accepts a few crashes for accuracy. Both are baselines in `envelope.py`. `--report REFERENCE` tunes nothing,
and scores each set of gains on five seeds of robots and draws.
"""

import argparse
from functools import partial

import numpy as np
from cma_es import search
from conditions import SCORED, of_faults, run_conditions
from envelope import Benchmark, figure, geometric_mean
from envelope_quadrotor import DELAYS, PRECISE, STIFF, conditions_of, tuning_reference
from report import SEEDS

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


def tune(task, generations, step, seed, stiff=False, start=None):
    robot = robot_spec(task)
    start = start or (STIFF[task] if stiff else robot.control.flight_gains.stock)
    robots = 2 if stiff else 6  # few robots are heavy and weak enough to crash
    names = [name for name in start._fields if name not in FIXED]

    def costs(candidates, generation):
        def open_control(count):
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
        reference = tuning_reference(own_seed, climbing=generation % 2)
        found = run_conditions(robot, open_control, conditions, reference, own_seed, robots, len(candidates))
        scored = np.array([[each.group == SCORED] for each in conditions])
        each = scored * np.log(np.fmin(found.errors, 1.0)) + (STIFF_CRASH_COST if stiff else CRASH_COST) * found.failed
        return each.reshape(len(conditions), -1, robots).mean(axis=2).sum(axis=0) / scored.sum()

    means, first = [], np.log([getattr(start, name) for name in names])
    for mean, cost in search(costs, first, step, POPULATION, generations, seed):
        means.append(mean)
        print(f"{100 * np.exp(cost):.2f}", end=" ", flush=True)
    best = np.exp(np.mean(means[-max(1, generations // 5) :], axis=0))  # the cost is noisy, and so is each mean
    return start._replace(**{name: float(f"{gain:.3g}") for name, gain in zip(names, best, strict=True)})


def report(task, reference):
    robot = robot_spec(task)
    schedule = robot.control.flight_gains
    choices = {"Fallback": schedule.stock, "Stiff": STIFF[task], "Release 0.1.0": schedule.slow}
    print("| Gains | Nominal, cm | Geometric mean, cm | Crashes |", "|---|---|---|---|", sep="\n")
    for name, gains in (choices | ({"Precise": PRECISE} if task == "quadrotor" else {})).items():
        nominal, means, crashes, flights = [], [], 0, 0
        for seed in SEEDS:
            benchmark = Benchmark(task, reference, count=20, conditions=conditions_of(task, seed))
            benchmark.seed = seed
            scores = benchmark.score(partial(robot.control, None, monitored=False, gains=gains))
            errors = 100 * np.compress([each.group == SCORED for each in benchmark.conditions], scores["error"])
            nominal, means = [*nominal, errors[0]], [*means, geometric_mean(errors)]
            crashes, flights = crashes + sum(scores["failures"]), flights + benchmark.count * len(benchmark.conditions)
        print(f"| {name} | {figure(nominal)} | {figure(means)} | {crashes} of {flights} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=BEYOND)
    parser.add_argument("--generations", type=int, default=120)
    parser.add_argument("--step", type=float, default=0.3, help="the first spread of the gains' logarithms")
    parser.add_argument("--seed", type=int, default=1000, help="of the first generation")
    parser.add_argument("--stiff", action="store_true")
    parser.add_argument("--report", metavar="REFERENCE")
    given = parser.parse_args()
    if given.report:
        report(given.task, given.report)
    else:
        print("\n", tune(given.task, given.generations, given.step, given.seed, given.stiff))
