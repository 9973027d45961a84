"""Making the inputs that are named on the command line."""

import sys
from pathlib import Path

import numpy as np

from paths import by_size


def bag(path):
    from report_page import write_bag

    write_bag(path, *by_size((1 / 6, 1), (10, 10)))


def failures(path):
    from simulated_bags import record, write_bag

    for seed in range(by_size(1, 10)):
        write_bag(path / str(seed), record("quadrotor-ppo", ["latency=0.045@4"], seed))


def track(path):
    """A circle with a bend every 25 m."""
    length = by_size(400, 4000)
    angles = np.linspace(0, 2 * np.pi, 5 * length, endpoint=False)
    radii = length / (2 * np.pi) + np.sin(angles * length / 25)
    _save(path, x=radii * np.cos(angles), y=radii * np.sin(angles))


def reference(path):
    """Figure eights, from rest to rest."""
    seconds = by_size(10, 600)
    times = np.arange(100 * seconds + 1) / 100
    size = np.sin(np.pi * times / seconds) ** 2
    _save(path, t=times, x=size * np.sin(times / 2), y=size * np.sin(times) / 2, z=np.ones_like(times))


def demonstrations(path):
    from entropy_sim.quadrotor.interface import SPEC

    rows, random = 300 * by_size(10, 6000), np.random.default_rng(0)
    state, action = (random.uniform(-1, 1, (rows, len(part))).astype("f") for part in (SPEC.observations, SPEC.actions))
    np.savez(path, state=state, action=action, episode_ends=np.arange(300, rows + 1, 300))


def model(path):
    from stable_baselines3 import PPO

    PPO("MlpPolicy", "Pendulum-v1", seed=0, policy_kwargs={"net_arch": [by_size(64, 640)] * 2}).save(path)


def actor(path):
    from entropy_training.importing.import_policy import import_policy

    import_policy("model.zip", task="Pendulum-v1", normaliser="none", out=path)


def grid(path):
    path.write_text(f"tasks: quadrotor\nseeds: {list(range(by_size(2, 160)))}\nsettings: {{steps: 1}}\n")


def _save(path, **columns):
    np.savetxt(path, np.column_stack(list(columns.values())), "%.6f", ",", header=",".join(columns), comments="")


if __name__ == "__main__":
    for path in map(Path, sys.argv[1:]):
        globals()[path.stem](path)
    print("{}")
