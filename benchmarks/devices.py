"""Seconds of learning on the processor and on a GPU, for a linear actor and for large networks."""

from statistics import median
from tempfile import TemporaryDirectory

from peers.narrow import OUR_PPO

import entropy_ctrl as ec

CASES = [
    ("quadrotor", "ppo", OUR_PPO),
    ("quadrotor", "ppo", OUR_PPO | {"steps": 200_000, "num_envs": 2048, "actor": "512,512", "critic": "512,512"}),
    ("Pendulum-v1", "sac", {"steps": 600, "warm_up": 100, "actor": "512,512", "critic": "512,512", "batch": 256}),
]


def learn_s(task: str, algo: str, settings: dict, device: str, seed: int) -> float:
    with TemporaryDirectory() as out:
        return ec.train(
            task, algo, seed=seed, settings=settings, device=device, out=out, progress=False, monitor=False
        ).learn_s


def main():
    for task, algo, settings in CASES:
        for device in ("cpu", "cuda"):
            times = [learn_s(task, algo, settings, device, seed) for seed in range(3)]
            print(f"{task} {algo} {settings} {device}: {median(times):.1f} s ({min(times):.1f} to {max(times):.1f})")


if __name__ == "__main__":
    main()
