"""Stable-Baselines3's SAC on our tasks, and what SBX shares with it. It updates the actor at every update."""

import math
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Box
from stable_baselines3 import SAC
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.utils import update_learning_rate
from stable_baselines3.common.vec_env import VecEnv, VecNormalize

from benchmarks.peers.narrow import open_task
from benchmarks.peers.ppo_common import CRITIC_GAIN
from benchmarks.peers.sac_trials import Trial
from entropy_sim.task import Task

ACTOR_GAIN = 0.01  # of its last layer at the start, as in ours
_ENDLESS = 10**9  # steps; the trial ends the run


class TaskVecEnv(VecEnv):
    def __init__(self, task: Task) -> None:
        self._task = task
        observations = Box(-np.inf, np.inf, (len(task.spec.observations),), np.float32)
        super().__init__(task.count, observations, task.spec.action_space)

    def reset(self) -> np.ndarray:
        return self._task.reset().copy()

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions

    def step_wait(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, list[dict]]:
        observations, rewards, terminated, truncated = self._task.step(self._actions)
        rewards, ended = rewards.copy(), terminated | truncated
        infos: list[dict] = [{}] * self.num_envs
        for index in (truncated & ~terminated).nonzero()[0]:
            infos[index] = {"TimeLimit.truncated": True, "terminal_observation": observations[index].copy()}
        return (self._task.reset(ended) if ended.any() else observations).copy(), rewards, ended, infos

    def get_attr(self, attr_name: str, indices: object = None) -> list[None]:
        return [None] * self.num_envs  # asked only for the render mode

    close = set_attr = env_method = env_is_wrapped = None  # SAC calls none of these


def build(algorithm: type, task: str, settings: SimpleNamespace, seed: int, policy: dict, **options: Any) -> Any:
    torch.set_flush_denormal(True)  # as our trainer does
    worlds = TaskVecEnv(open_task(task, settings.num_envs, seed))
    widths = {"pi": list(settings.actor), "qf": list(settings.critic)}
    model = algorithm(
        "MlpPolicy",
        VecNormalize(worlds, norm_reward=False) if settings.normalise else worlds,
        learning_rate=settings.actor_lr,
        buffer_size=settings.buffer_size,
        learning_starts=settings.warm_up,
        batch_size=settings.batch,
        tau=settings.tau,
        gamma=settings.gamma,
        train_freq=settings.rollout,
        gradient_steps=settings.updates,
        n_steps=settings.n_step,
        ent_coef=settings.alpha,
        policy_kwargs=policy | {"net_arch": widths, "n_critics": settings.critics},
        seed=seed,
        device="cpu",
        **options,
    )
    model.set_logger(Logger(None, []))
    model._update_info_buffer = lambda *_: None  # a Python loop over the worlds, which only feeds the log
    return model


def run(model: Any, trial: Trial) -> None:
    normaliser, train, going = model.get_vec_normalize_env(), model.train, True

    def act(observations: np.ndarray) -> np.ndarray:
        scaled = normaliser.normalize_obs(observations) if normaliser else observations
        return model.predict(scaled, deterministic=True)[0]

    def train_then_ask(**sizes: int) -> None:
        nonlocal going
        train(**sizes)
        going = trial.goes_on(model.num_timesteps, model._n_updates)

    model.train = train_then_ask
    trial.start(act)
    model.learn(_ENDLESS, lambda *_: going, log_interval=None)


def learn(task: str, settings: SimpleNamespace, seed: int, trial: Trial) -> None:
    torch.distributions.Distribution.set_default_validate_args(False)
    model = build(SAC, task, settings, seed, {"optimizer_kwargs": {"fused": True}})
    update_learning_rate(model.critic.optimizer, settings.critic_lr)
    model._update_learning_rate = lambda _: None  # it would give the critics the actor's rate
    if settings.small_start:
        for values in (*model.actor.mu.parameters(), *model.actor.log_std.parameters()):
            values.data *= ACTOR_GAIN
        model.actor.log_std.bias.data += math.log(settings.std)
        for network in (*model.critic.q_networks, *model.critic_target.q_networks):
            network[-1].weight.data *= CRITIC_GAIN
    run(model, trial)
