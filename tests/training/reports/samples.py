"""Made-up inputs for reports."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np

from entropy_policies.bags.flight import Alarm, PhaseChange, Recording
from entropy_training.curves import Curves

RELEASED = Path(__file__).parents[2] / "released"
MARKUP = '</script><a href="#x">a</a><img src=x onerror="window.ran=1">{{ 7*7 }} &amp;'


def make_flight(rows, signals=("tilt_rad",), **changes):
    """At 100 Hz, along x at 1 m/s."""
    random, time = np.random.default_rng(0), np.arange(rows) / 100
    states = np.zeros((rows, 13))
    states[:, 0], states[:, 3] = time, 1
    states[:, :7] += random.normal(0, 0.001, (rows, 7))
    values = {name: random.random(rows) for name in signals}
    values |= {f"reference_{axis}": states[:, index].round(2) for index, axis in enumerate("xyz")}
    applied, sources = random.random((rows, 4)), np.full(rows, "policy", "U8")
    flight = Recording(1.8e9 + time, states, tuple("abcd"), applied, sources, values, [], [], 0.01, {}, None)
    return replace(flight, **{"limits": {signals[0]: (-np.inf, 2.0)}} | changes)


def stopped_flight():
    """12 s from 5 s after arming. A fault at 6 s on its axis is followed by a hand-over at 7 s and a stop at 8 s."""
    notes = {"robot": "quadrotor", "stack": '{"policy": "quadrotor-bptt", "fault": "latency=0.04@11"}'}
    limits = {"tilt_rad": (-np.inf, 2.0), "error_m": (-np.inf, 3.0)}
    flight = make_flight(1200, ["tilt_rad", "error_m"], about=notes, limits=limits)
    flight.signals["mode"] = np.digitize(np.arange(1200), [700, 800]).astype(float)
    flight.signals["tilt_rad"][700], flight.signals["error_m"][790:] = 2.5, 6.5
    flight.sources[700:], flight.sources[-1] = "fallback", ""
    flight.phases.append(PhaseChange(flight.time[0] - 5, "armed", "arm", 0))
    flight.alarms.append(Alarm(flight.time[700], "tilt_rad is 2.5, above 2"))
    flight.alarms.append(Alarm(flight.time[800], "stopping, since under the fallback error_m is 6.5, above 6"))
    return flight


def write_run(folder, returns, seed=0, **settings):
    folder.mkdir(parents=True)
    config = {"task": "toy", "algo": "ppo", "seed": seed, "device": "cpu", "settings": {"gamma": 0.9} | settings}
    (folder / "config.json").write_text(json.dumps(config))
    curves = Curves(folder, 1)
    for point, value in enumerate(returns, 1):
        curves.add(100 * point, {"loss": 1} if value is None else {"return": value})
    return folder


def write_sweep(folder, levels):
    """`levels` has the final return of each seed, by gamma. None finishes no episode, and a text is a failure."""
    runs = []
    for gamma, seed, level in [(gamma, *one) for gamma, own in levels.items() for one in enumerate(own)]:
        runs.append(
            {"task": "toy", "algo": "ppo", "settings": {"gamma": gamma}, "seed": seed, "folder": str(len(runs))}
        )
        if isinstance(level, str):
            runs[-1] |= {"status": "failed", "failure": level}
        else:
            runs[-1] |= {"status": "finished"}
            write_run(folder / runs[-1]["folder"], [None] * 4 if level is None else [0, 0, level, level], seed)
    (folder / "sweep.json").write_text(json.dumps({"runs": runs}))
    return folder


def write_improvement(folder, verdict="better", failures=0.0, warnings=()):
    """The stored folder, as today's `improve` would have written it. Without a gate's verdict, nothing was trained."""
    folder.mkdir()
    names = ["findings.json", *["policy.onnx"] * (trained := verdict in ("better", "worse"))]
    for name in names:
        (folder / name).write_bytes((RELEASED / "improved" / name).read_bytes())
    summary = {"old": "quadrotor-ppo", "verdict": verdict, "method": "How it went.", "warnings": list(warnings)}
    (folder / "summary.json").write_text(json.dumps(summary))
    if trained:
        gate = json.loads((RELEASED / "improved/comparison.json").read_text()) | {"verdict": verdict}
        gate["conditions"][1]["measures"][0]["new"] = failures
        gate["conditions"].append(gate["conditions"][0] | {"name": "wind=9@4", "target": False, "monitor": True})
        (folder / "comparison.json").write_text(json.dumps(gate))
    return folder
