"""Our SAC, stepped as `train` steps it, without the log."""

from types import SimpleNamespace

import torch

from benchmarks.peers.narrow import open_task
from benchmarks.peers.sac_trials import Trial
from entropy_policies.metadata import ACTION
from entropy_training.learners.off_policy_settings import SacSettings
from entropy_training.learners.sac import Sac


@torch.inference_mode()
def learn(task: str, settings: SimpleNamespace, seed: int, trial: Trial) -> None:
    torch.set_flush_denormal(True)
    learner = Sac(open_task(task, settings.num_envs, seed), SacSettings(**vars(settings)), seed, torch.device("cpu"))
    trial.start(lambda observations: learner.act(observations)[ACTION])
    while trial.goes_on(learner.steps, learner.updates):
        learner.train_step()
