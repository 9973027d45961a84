"""Stable-Baselines3 on the batched world, and what SBX shares with it."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Box
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.vec_env import VecEnv

from benchmarks.peers.ppo_common import (
    CRITIC_GAIN,
    OBSERVATIONS,
    SPEC,
    GroupedAdam,
    Layers,
    PeerSettings,
    Stopwatch,
    Worlds,
    linear_layers,
)


class BatchedVecEnv(VecEnv):
    def __init__(self, worlds: Worlds) -> None:
        self.worlds = worlds
        super().__init__(worlds.task.count, Box(-np.inf, np.inf, (OBSERVATIONS,), np.float32), SPEC.action_space)

    def reset(self) -> np.ndarray:
        return self.worlds.reset()

    def step(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, list[dict]]:
        step, ended, last = self.worlds.step(actions)
        infos: list[dict] = [{}] * self.num_envs
        for index in step.truncated.nonzero()[0]:
            infos[index] = {"TimeLimit.truncated": True, "terminal_observation": last[index]}
        return step.observations, step.rewards, ended, infos

    def get_attr(self, attr_name: str, indices: object = None) -> list[None]:
        return [None] * self.num_envs  # asked only for the render mode

    step_async = step_wait = close = set_attr = env_method = env_is_wrapped = None  # PPO calls none of these


class _Snapshots(BaseCallback):
    def __init__(self, stopwatch: Stopwatch, layers: Callable[[], Layers]) -> None:
        super().__init__()
        self._stopwatch, self._layers = stopwatch, layers

    def _on_training_start(self) -> None:
        self._stopwatch.start(self.model.env.worlds.normaliser, self._layers)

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
        BatchedVecEnv(Worlds(settings, seed)),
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
    model.set_logger(Logger(None, []))
    model._update_info_buffer = lambda *_: None  # a Python loop over the worlds, which only feeds the log
    return model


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
