"""The time from a state to its command, over ROS 2."""

import os
import sys
import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from subprocess import Popen
from typing import Any

import numpy as np

import entropy_ctrl as ec
from benchmarks.cells import spread
from benchmarks.performance import browser
from benchmarks.performance.nodes import NAMESPACE, ending, start, summary, watchdog
from benchmarks.processes import module_path
from benchmarks.run import SEEDS, Run
from entropy_ctrl.network import environment
from entropy_policies.registry import robot_spec

ROBOT = "quadrotor"
Flight = Mapping[str, Any]


def fly(run: Run, seed: int, view: bool = False) -> Flight:
    options: dict[str, Any] = {"namespace": NAMESPACE, "failure_folder": str(run.folder), "view": view, "view_port": 0}
    return ec.run(ROBOT, seed=seed, duration=run.size(None, 1.0), watchdog=watchdog(run), **options)


def fly_watched(run: Run, seed: int, stalled: bool = False) -> Flight:
    os.environ["BROWSER"], over = "true", threading.Event()
    with ThreadPoolExecutor(1) as thread:
        browsed = thread.submit(browser.browse, stalled, over)
        try:
            flight = fly(run, seed, view=True)
        finally:
            over.set()
    return {**flight, **browsed.result()}


def fly_echo(run: Run, steps: int) -> Flight:
    """The same driver times it, with the same recorder listening."""
    robot = robot_spec(ROBOT)
    command = [sys.executable, "-m", "benchmarks.performance.echo", NAMESPACE, *robot.actuators.names]
    with ending(start("recorder", run.folder), Popen(command, env=environment() | module_path())):
        start("driver", run.folder, duration=steps * robot.period, await_recorder=True, watchdog=watchdog(run)).wait()
    return summary("driver", run.folder)


def column(flights: Sequence[Flight], key: str) -> np.ndarray:
    return np.array([flight[key] for flight in flights], float)


def latency(run: Run, *, seeds: Sequence[int] = SEEDS) -> None:
    """State to command in real time: the stack, an empty node in its place, and the stack with the view open."""
    run.require("rclpy", "viser")
    plain, echoed, watched = [], [], []
    for seed in seeds:  # in turn, so that a drift of the machine's speed affects all alike
        watched.append(fly_watched(run, seed))
        plain.append(watched[-1] if run.mini else fly(run, seed))  # a miniature flies the stack only once
        echoed.append(fly_echo(run, run.size(plain[-1]["steps"], 20)))
    stalled = watched if run.mini else [fly_watched(run, seeds[0], stalled=True)]

    add = run.table("stack", "Answered by", "p50, ms", "p99, ms", "Periods missed")
    cases = {"The stack": plain, "The echo": echoed, "The stack, with the view open": watched}
    for name, flights in (cases | {"The same, with a stalled browser": stalled}).items():
        missed = f"{column(flights, 'missed').sum():,.0f} of {column(flights, 'steps').sum():,.0f}"
        add(name, *(spread(column(flights, f"latency_{it}_ms"), 2) for it in ("p50", "p99")), missed)
    for name, (one, other) in {"The stack less the echo": (plain, echoed), "The view's rise": (watched, plain)}.items():
        gaps = (column(one, key) - column(other, key) for key in ("latency_p50_ms", "latency_p99_ms"))
        add(name, *(spread(gap, 2) for gap in gaps), "")

    add, errors = run.table("flights", "What", "Figure"), 100 * column(plain, "rmse_m")
    expected = [100 * ec.evaluate(ROBOT, seed=seed, episodes=1).rmse_m for seed in seeds]
    add("Alarms", spread(column(plain, "alarms"), 0))
    add("RMSE in real time", spread(errors, 2, "cm"))
    add("The same, less `eval`'s", spread(errors - expected, 2, "cm"))
    for name, flights in {"The view": watched, "The view, with a stalled browser": stalled}.items():
        add(f"{name}: CPU", spread(100 * column(flights, "share"), 0, "% of a core"))
        add(f"{name}: memory", spread(column(flights, "mb"), 0, "MB"))
    ours, theirs = (np.median(column(flights, "latency_p50_ms")) for flights in (plain, echoed))
    run.figure("headline", f"{ours:.2f} ms, against {theirs:.2f} ms for an empty rclpy echo")
