"""The inputs of `commands` and `functions`. Each is made by the function of its name, at its folder's size."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import onnx

import entropy_ctrl as ec
from benchmarks import EXAMPLES
from benchmarks.performance.made_up_bag import write_made_up_bag
from benchmarks.simulated_logs import record, write_log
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


def log(path: Path) -> None:
    """One flight of 20 s, again and again. Its mapping is written beside it."""
    rows = np.tile(record("quadrotor", {}, 20), (by_size(path, 1, 30), 1))
    rows[:, 0] = np.arange(len(rows)) / 100
    write_log(path, "quadrotor", rows)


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


def gru(path: Path) -> None:
    """An actor with the ports of `examples/recurrent.yaml`, as rsl_rl exports one."""
    units, random = by_size(path, 64, 640), np.random.default_rng(0)
    graph = onnx.parser.parse_model(f"""<ir_version: 8, opset_import: ["": 18]>
        actor (float[1, 16] obs, float[1, 1, {units}] h_in) => (float[1, 4] actions, float[1, 1, {units}] h_out)
        <int64[1] first = {{0}}, int64[2] leading = {{0, 1}}> {{
            x = Unsqueeze(obs, first)
            y, h_out = GRU<hidden_size = {units}, linear_before_reset = 1>(x, w, r, , , h_in)
            features = Squeeze(y, leading)
            actions = MatMul(features, head)
        }}""")
    for name, shape in {"w": (1, 3 * units, 16), "r": (1, 3 * units, units), "head": (units, 4)}.items():
        weights = random.normal(0, 0.5 / units**0.5, shape).astype(np.float32)
        graph.graph.initializer.append(onnx.numpy_helper.from_array(weights, name))
    onnx.save(graph, path)


def walker(path: Path) -> None:
    """An untrained policy, under which the quadruped's gait alone moves it."""
    ec.train(EXAMPLES / "quadruped.yaml", out=path, steps=1, monitor=False)


def grid(path: Path) -> None:
    path.write_text(
        f"tasks: quadrotor\nalgos: ppo\nseeds: {list(range(by_size(path, 2, 160)))}\nsettings: {{steps: 1}}\n"
    )


def _save(path: Path, **columns: np.ndarray) -> None:
    np.savetxt(path, np.column_stack(list(columns.values())), "%.6f", ",", header=",".join(columns), comments="")
