"""The inputs of `commands` and `functions`. Each is made by the function of its name, at its folder's size."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

import entropy_ctrl as ec
from benchmarks.performance.made_up_bag import write_made_up_bag
from entropy_sim.quadrotor.interface import SPEC

SIZES = ["small", "large"]


def provide(folder: Path, names: Iterable[str]) -> None:
    folder.mkdir(exist_ok=True)
    for path in (folder / name for name in names):
        if not path.exists():
            globals()[path.stem](path)


def by_size(path: Path, small: int, large: int) -> int:
    return (small, large)[SIZES.index(path.parent.name)]


def bag(path: Path) -> None:
    write_made_up_bag(path, by_size(path, 10, 600), by_size(path, 1, 10))


def track(path: Path) -> None:
    """A circle with a bend every 25 m."""
    length = by_size(path, 400, 4000)
    angles = np.linspace(0, 2 * np.pi, 5 * length, endpoint=False)
    radii = length / (2 * np.pi) + np.sin(angles * length / 25)
    _save(path, x=radii * np.cos(angles), y=radii * np.sin(angles))


def reference(path: Path) -> None:
    """Figure eights, from rest to rest."""
    seconds = by_size(path, 10, 600)
    times = np.arange(100 * seconds + 1) / 100
    size = np.sin(np.pi * times / seconds) ** 2
    _save(path, t=times, x=size * np.sin(times / 2), y=size * np.sin(times) / 2, z=np.ones_like(times))


def demonstrations(path: Path) -> None:
    rows, random = 300 * by_size(path, 10, 6000), np.random.default_rng(0)
    state, action = (random.uniform(-1, 1, (rows, len(part))).astype("f") for part in (SPEC.observations, SPEC.actions))
    np.savez(path, state=state, action=action, episode_ends=np.arange(300, rows + 1, 300))


def model(path: Path) -> None:
    from stable_baselines3 import PPO

    PPO("MlpPolicy", "Pendulum-v1", seed=0, policy_kwargs={"net_arch": [by_size(path, 64, 640)] * 2}).save(path)


def actor(path: Path) -> None:
    ec.import_policy(path.with_name("model.zip"), task="Pendulum-v1", normaliser="none", out=path)


def grid(path: Path) -> None:
    path.write_text(
        f"tasks: quadrotor\nalgos: ppo\nseeds: {list(range(by_size(path, 2, 160)))}\nsettings: {{steps: 1}}\n"
    )


def _save(path: Path, **columns: np.ndarray) -> None:
    np.savetxt(path, np.column_stack(list(columns.values())), "%.6f", ",", header=",".join(columns), comments="")
