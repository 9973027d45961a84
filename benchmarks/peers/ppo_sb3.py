"""Stable-Baselines3 on the batched world, and what SBX shares with it."""

import math
from collections.abc import Callable
from typing import Any

import torch
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import BaseCallback

from benchmarks.peers.ppo_common import (
    CRITIC_GAIN,
    GroupedAdam,
    Layers,
    PeerSettings,
    Stopwatch,
    Worlds,
    linear_layers,
)
from benchmarks.peers.sb3_common import TaskVecEnv, silenced


class _Snapshots(BaseCallback):
    def __init__(self, stopwatch: Stopwatch, layers: Callable[[], Layers]) -> None:
        super().__init__()
        self._stopwatch, self._layers = stopwatch, layers

    def _on_training_start(self) -> None:
        self._stopwatch.start(self.model.env.task.normaliser, self._layers)

    def _on_rollout_start(self) -> None:
        self._stopwatch.updated(self.model.num_timesteps)

    def _on_step(self) -> bool:
        return True

    def _on_training_end(self) -> None:
        self._stopwatch.updated(self.model.num_timesteps, final=True)


def build(algorithm: type, settings: PeerSettings, seed: int, **policy: Any) -> Any:
    policy |= {"net_arch": {"pi": list(settings.actor), "vf": list(settings.critic)}, "ortho_init": True}
    model = algorithm(
        "MlpPolicy",
        TaskVecEnv(Worlds(settings, seed)),
        learning_rate=settings.rate_share,
        n_steps=settings.rollout,
        batch_size=settings.minibatch,
        n_epochs=settings.epochs,
        gamma=settings.gamma,
        gae_lambda=settings.gae_lambda,
        clip_range=settings.clip,
        max_grad_norm=settings.max_grad_norm,
        policy_kwargs=policy | {"log_std_init": math.log(settings.std)},
        seed=seed,
        device="cpu",
    )
    return silenced(model)


def run(model: Any, steps: int, stopwatch: Stopwatch, layers: Callable[[], Layers]) -> None:
    model.learn(steps, _Snapshots(stopwatch, layers), log_interval=None)


def learn(settings: PeerSettings, seed: int, stopwatch: Stopwatch) -> None:
    torch.distributions.Distribution.set_default_validate_args(False)
    model = build(PPO, settings, seed, activation_fn=torch.nn.ReLU)
    policy = model.policy
    actor = torch.nn.Sequential(policy.mlp_extractor.policy_net, policy.action_net)
    critic = torch.nn.Sequential(policy.mlp_extractor.value_net, policy.value_net)
    policy.value_net.weight.data *= CRITIC_GAIN
    policy.optimizer = GroupedAdam(settings, [*actor.parameters()], [*critic.parameters()], [policy.log_std])
    model._update_learning_rate = lambda optimiser: optimiser.decay(model._current_progress_remaining)
    run(model, settings.steps, stopwatch, lambda: linear_layers(actor))
