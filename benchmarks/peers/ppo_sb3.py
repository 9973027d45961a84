"""Stable-Baselines3 on the batched world, and what SBX shares with it."""

import math
from collections.abc import Callable
from typing import Any

import torch
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import BaseCallback

from benchmarks.peers.ppo_common import CRITIC_GAIN, ENDLESS, GroupedAdam, Layers, PeerSettings, PeerTask, linear_layers
from benchmarks.peers.ppo_runs import Stopwatch
from benchmarks.peers.sb3_common import TaskVecEnv, silenced
from benchmarks.peers.search import Settings
from entropy_sim.task import Task


class _Snapshots(BaseCallback):
    def __init__(self, stopwatch: Stopwatch, layers: Callable[[], Layers]) -> None:
        super().__init__()
        self._stopwatch, self._layers = stopwatch, layers

    def _on_training_start(self) -> None:
        self._stopwatch.start(lambda: self.model.env.task.policy_file(self._layers()))

    def _on_rollout_start(self) -> None:
        if self.model.num_timesteps:
            self._stopwatch.updated(self.model.num_timesteps)

    def _on_step(self) -> bool:
        return True


def build(algorithm: type, task: Task, settings: PeerSettings, seed: int, stopwatch: Stopwatch, **policy: Any) -> Any:
    policy |= {"net_arch": {"pi": list(settings.actor), "vf": list(settings.critic)}, "ortho_init": True}
    model = algorithm(
        "MlpPolicy",
        TaskVecEnv(task),
        learning_rate=lambda _: settings.rate_share(stopwatch.remaining),
        n_steps=settings.rollout,
        batch_size=min(settings.minibatch, settings.num_envs * settings.rollout),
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


def run(model: Any, stopwatch: Stopwatch, layers: Callable[[], Layers]) -> None:
    model.learn(ENDLESS, _Snapshots(stopwatch, layers), log_interval=None)


def learn(task: Task, fields: Settings, seed: int, stopwatch: Stopwatch) -> None:
    settings = PeerSettings(**fields)
    worlds = PeerTask(task, settings)
    torch.distributions.Distribution.set_default_validate_args(False)
    model = build(PPO, worlds, settings, seed, stopwatch, activation_fn=torch.nn.ReLU)
    policy = model.policy
    actor = torch.nn.Sequential(policy.mlp_extractor.policy_net, policy.action_net)
    critic = torch.nn.Sequential(policy.mlp_extractor.value_net, policy.value_net)
    policy.value_net.weight.data *= CRITIC_GAIN
    policy.optimizer = GroupedAdam(
        settings, worlds.mask, [*actor.parameters()], [*critic.parameters()], [policy.log_std]
    )
    model._update_learning_rate = lambda optimiser: optimiser.decay(stopwatch.remaining)
    run(model, stopwatch, lambda: linear_layers(actor))
