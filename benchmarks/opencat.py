"""Training time, speed, turns and falls: `python benchmarks/opencat.py [--trot FILE] [--faults] [--keep FOLDER]`."""

import argparse
import time
from collections import defaultdict
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from report import SEEDS, show
from scoring import score

import entropy_ctrl as ec
from entropy_policies.opencat.control import Control
from entropy_policies.opencat.references import WALKS
from entropy_sim.catalogue import make_task
from entropy_sim.opencat.bullet_body import BulletBody
from entropy_sim.opencat.constants import REST
from entropy_sim.state import VELOCITY

EPISODES, TURNS = 100, 4  # for each seed
FRAME_TIME = 0.012  # of a BiBoard's built-in gaits
FAULTS = ["servo=0.3@5", "servo=0@5", "friction=0.3@5", "payload=1@5", "latency=0.2@5", "push=0.4@5", "push=0.8@5"]


def note_walks(figures, label, policy, seed, episodes):
    scores = score("opencat", Control(policy, episodes), "pybullet", WALKS["walk"], (), seed)
    figures[f"{label}: speed", "m/s"].append(scores["speed_mps"])
    figures[f"{label}: slowest robot", "m/s"].append(scores["slowest_mps"])
    figures[f"{label}: fastest robot", "m/s"].append(scores["fastest_mps"])
    figures[f"{label}: falls", f"of {episodes}"].append(episodes * scores["failure_rate"])
    figures[f"{label}: alarms", f"of {episodes}"].append(episodes * scores["alarm_rate"])
    for name in ("left", "right"):
        scores = score("opencat", Control(policy, TURNS), "pybullet", WALKS[name], (), seed)
        figures[f"{label}, {name}: yaw rate", "rad/s"].append(scores["yaw_rate_radps"])
        figures[f"{label}, {name}: falls", f"of {TURNS}"].append(TURNS * scores["failure_rate"])


def note_stock_trot(figures, path, seed, episodes=4):
    """The firmware plays its own table with no ramp, and so faster than any frames that a host can send."""
    table = np.radians(np.loadtxt(path, delimiter=",", skiprows=1)[:, [1, 5, 2, 6, 3, 7, 4, 8]])
    rising = np.linspace(REST, table[0], round(1 / FRAME_TIME))
    frames = np.concatenate([rising, np.resize(table, (round(19 / FRAME_TIME), table.shape[1]))])
    speeds, falls = np.zeros((episodes, len(frames))), 0
    with closing(BulletBody(seed)) as body:
        for episode in range(episodes):
            body.reset()
            for index, frame in enumerate(frames):
                body.write(frame)
                body.advance(FRAME_TIME)
                speeds[episode, index] = 0 if body.fallen else body.truth()[VELOCITY]
            falls += body.fallen
    figures["stock trot: speed", "m/s"].append(speeds[:, round(2.5 / FRAME_TIME) :].mean())
    figures["stock trot: falls", f"of {episodes}"].append(falls)


def note_worlds(figures, seed):
    for world, count in [("stiff", 256), ("batched", 256), ("pybullet", 4)]:
        with closing(make_task("opencat", count, seed, world=world)) as task:
            actions = np.random.default_rng(seed).normal(0, 0.4, (50, count, 8))
            task.reset()
            began = time.process_time()
            for action in actions:
                task.step(action)
            figures[f"{world} world", "steps/s"].append(len(actions) * count / (time.process_time() - began))


def show_faults(episodes=10):
    for fault in FAULTS:
        control = Control(ec.load_policy("opencat-ppo"), episodes)
        print(fault, score("opencat", control, "pybullet", WALKS["walk"], [fault], 0, seconds=10), flush=True)


def main(stock_trot, folder):
    figures = defaultdict(list)
    for seed in SEEDS:
        began = time.process_time()
        trained = ec.train("opencat", seed=seed, out=Path(folder, f"seed-{seed}"), progress=False, monitor=False)
        figures["training and export, CPU time", "s"].append(time.process_time() - began)
        note_walks(figures, "PPO", ec.load_policy(trained.policy), seed, EPISODES)
        note_walks(figures, "classical trot", None, seed, TURNS)
        note_worlds(figures, seed)
        if stock_trot:
            note_stock_trot(figures, stock_trot, seed)
        print(f"seed {seed}: {figures['PPO: speed', 'm/s'][-1]:.3f} m/s", flush=True)
    for (name, unit), values in figures.items():
        show(name, values, unit)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trot", help="the firmware's trF as CSV: a header, then a frame's number and joints 8 to 15")
    parser.add_argument("--faults", action="store_true", help="only score the shipped policy under faults")
    parser.add_argument("--keep", help="a folder for the runs")
    arguments = parser.parse_args()
    with TemporaryDirectory() as scratch:
        show_faults() if arguments.faults else main(arguments.trot, arguments.keep or scratch)
