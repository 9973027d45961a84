"""Our PPO, stepped as `train` steps it, without the log."""

import torch

from benchmarks.peers.narrow import OUR_PPO, open_task
from benchmarks.peers.ppo_common import Stopwatch
from entropy_training.learners.ppo import Ppo, PpoSettings


def configure(changes: dict) -> PpoSettings:
    return PpoSettings.for_task("quadrotor", OUR_PPO | changes)


@torch.inference_mode()
def learn(settings: PpoSettings, seed: int, stopwatch: Stopwatch) -> None:
    learner = Ppo(open_task("quadrotor", settings.num_envs, seed), settings, seed, torch.device("cpu"))
    if learner.actor.shortcut:
        raise NotImplementedError("a snapshot cannot hold an actor with a shortcut")
    layers = [(weight[:, :-1].numpy(), weight[:, -1].numpy()) for weight in learner.actor.weights]
    stopwatch.start(learner.normaliser, lambda: layers)
    while learner.steps < settings.steps:
        learner.train_step()
        stopwatch.updated(learner.steps, final=learner.steps >= settings.steps)
