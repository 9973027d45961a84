"""Stable-Baselines3 with opencat-gym's set-up: `python benchmarks/peers/opencat_sb3.py CPU_SECONDS [SEED]`.

Its task is `opencat-sprint`. The eight worlds share our process, so that CPU time counts them and no pipes.
"""

import sys
import time

import gymnasium
import numpy as np
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import DummyVecEnv

from entropy_sim.study.opencat_sprint import OpenCatSprint

WORLDS, ROLLOUT = 8, 2048


def make():
    return gymnasium.make("entropy_sim:entropy/opencat-sprint-v0")


def speed(model, world, deterministic):
    """Over one episode. A fresh world has next to no penalties, so its rewards are millimetres."""
    observation, _ = world.reset(seed=0)
    rewards, over = [], False
    while not over:
        observation, reward, *endings, _ = world.step(model.predict(observation, deterministic=deterministic)[0])
        rewards.append(reward)
        over = any(endings)
    return np.mean(rewards) / 1000 / OpenCatSprint.spec.period


def main(budget, seed=42):
    torch.set_num_threads(1)
    worlds, judge, spent = DummyVecEnv([make] * WORLDS), make(), 0.0
    model = PPO("MlpPolicy", worlds, seed=seed, n_steps=ROLLOUT, policy_kwargs={"net_arch": [256, 256]}, device="cpu")
    while spent < budget:
        began = time.process_time()
        model.learn(WORLDS * ROLLOUT, reset_num_timesteps=False)
        spent += time.process_time() - began
        speeds = f"mean action {speed(model, judge, True):.3f} m/s, sampled {speed(model, judge, False):.3f} m/s"
        print(f"{spent:.0f} s, {model.num_timesteps} steps: {speeds}", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
