"""Learning on the processor and on a GPU."""

from collections.abc import Sequence
from tempfile import mkdtemp

import torch

import entropy_ctrl as ec
from benchmarks.cells import spread
from benchmarks.peers.narrow import OUR_PPO
from benchmarks.run import Missing, Run

_WIDE = {"actor": "512,512", "critic": "512,512"}
CASES = {
    "PPO on `quadrotor`, with a linear actor": ("quadrotor", "ppo", OUR_PPO),
    "200,000 steps of it, with layers of 512 and 2,048 environments": (
        "quadrotor",
        "ppo",
        OUR_PPO | _WIDE | {"steps": 200_000, "num_envs": 2048},
    ),
    "600 steps of SAC on Pendulum, with layers of 512": (
        "Pendulum-v1",
        "sac",
        {"steps": 600, "warm_up": 100, "batch": 256, **_WIDE},
    ),
}


def devices(run: Run, *, seeds: Sequence[int] = (0, 1, 2)) -> None:
    """The time to learn on one thread and on a GPU, for a linear actor and for large networks."""
    if not (torch.cuda.is_available() or run.mini):
        raise Missing("needs a CUDA device")
    names = {"cpu": "One thread"} | ({"cuda": torch.cuda.get_device_name()} if torch.cuda.is_available() else {})
    add = run.table("times", "Run", *names.values())

    def learn_s(label: str, device: str, seed: int) -> float:
        (task, algo, settings), out, steps = CASES[label], mkdtemp(dir=run.folder), run.size(None, 1)
        return ec.train(
            task, algo, seed=seed, settings=settings, steps=steps, device=device, out=out, monitor=False
        ).learn_s

    for label in list(CASES)[: run.size(None, 1)]:
        add(label, *(spread((learn_s(label, device, seed) for seed in seeds), 1, "s") for device in names))
