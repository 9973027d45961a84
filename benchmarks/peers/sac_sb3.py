"""Stable-Baselines3's SAC and what SBX shares with it. It updates the actor at every update."""

from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from stable_baselines3 import SAC
from stable_baselines3.common.utils import update_learning_rate
from stable_baselines3.common.vec_env import VecNormalize

from benchmarks.peers.ppo_common import CRITIC_GAIN
from benchmarks.peers.sac_trials import Trial
from benchmarks.peers.sb3_common import TaskVecEnv, silenced
from entropy_training.gym_task import open_task

ACTOR_GAIN = 0.01  # of its last layer at the start, as in ours
_ENDLESS = 10**9  # steps; the trial ends the run


def build(algorithm: type, task: str, settings: SimpleNamespace, seed: int, policy: dict, **options: Any) -> Any:
    torch.set_flush_denormal(True)  # as our trainer does
    worlds = TaskVecEnv(open_task(task, settings.num_envs, seed))
    widths = {"pi": list(settings.actor), "qf": list(settings.critic)}
    model = algorithm(
        "MlpPolicy",
        VecNormalize(worlds, norm_reward=False),
        learning_rate=settings.actor_lr,
        buffer_size=settings.buffer_size,
        learning_starts=settings.warm_up,
        batch_size=settings.batch,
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
    return silenced(model)


def run(model: Any, trial: Trial) -> None:
    normaliser, train, going = model.get_vec_normalize_env(), model.train, True

    def act(observations: np.ndarray) -> np.ndarray:
        return model.predict(normaliser.normalize_obs(observations), deterministic=True)[0]

    def train_then_ask(**sizes: int) -> None:
        nonlocal going
        train(**sizes)
        going = trial.goes_on(model.num_timesteps, model._n_updates)

    model.train = train_then_ask
    trial.start(act)
    model.learn(_ENDLESS, lambda *_: going, log_interval=None)


def learn(task: str, settings: SimpleNamespace, seed: int, trial: Trial) -> None:
    torch.distributions.Distribution.set_default_validate_args(False)
    model = build(SAC, task, settings, seed, {"optimizer_kwargs": {"fused": True}}, tau=settings.tau)
    update_learning_rate(model.critic.optimizer, settings.critic_lr)
    model._update_learning_rate = lambda _: None  # it would give the critics the actor's rate
    for values in (*model.actor.mu.parameters(), *model.actor.log_std.parameters()):
        values.data *= ACTOR_GAIN
    for network in (*model.critic.q_networks, *model.critic_target.q_networks):
        network[-1].weight.data *= CRITIC_GAIN
    run(model, trial)
