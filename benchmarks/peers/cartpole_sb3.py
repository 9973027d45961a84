"""Stable-Baselines3's PPO on CartPole-v1, with the tuned settings of the RL Zoo's `hyperparams/ppo.yml`."""

import time
from copy import deepcopy

import torch
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.logger import Logger

SCHEDULE = 100_000  # steps, over which the rate and the clip fall to 0


class _Snapshots(BaseCallback):
    def __init__(self, steps: int) -> None:
        super().__init__()
        self.snapshots, self._steps = list[tuple](), steps

    def _on_training_start(self) -> None:
        self._began = time.process_time()

    def _on_rollout_start(self) -> None:
        now, policy = time.process_time(), self.model.policy
        actor = deepcopy(torch.nn.Sequential(policy.mlp_extractor.policy_net, policy.action_net))
        self.snapshots.append((self.model.num_timesteps, now - self._began, lambda rows: actor(torch.from_numpy(rows))))
        self._began += time.process_time() - now

    def _on_step(self) -> bool:
        return self.model.num_timesteps <= self._steps


def learn(seed: int, steps: int) -> list[tuple]:
    """After each update: its steps, its CPU seconds, and a function from observations to logits."""
    torch.distributions.Distribution.set_default_validate_args(False)
    model = PPO(
        "MlpPolicy",
        make_vec_env("CartPole-v1", 8, seed),
        learning_rate=lambda remaining: 1e-3 * remaining,
        n_steps=32,
        batch_size=256,
        n_epochs=20,
        gamma=0.98,
        gae_lambda=0.8,
        clip_range=lambda remaining: 0.2 * remaining,
        ent_coef=0.0,
        policy_kwargs={"optimizer_kwargs": {"eps": 1e-5, "fused": True}},
        seed=seed,
        device="cpu",
    )
    model.set_logger(Logger(None, []))
    callback = _Snapshots(steps)
    model.learn(SCHEDULE, callback, log_interval=None)
    return callback.snapshots[1:]
