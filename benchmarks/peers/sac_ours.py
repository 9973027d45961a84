"""Our SAC, stepped as `train` steps it, without the log."""

from types import SimpleNamespace

import torch

from benchmarks.peers.sac_trials import Trial
from entropy_policies.metadata import ACTION
from entropy_training.gym_task import open_task
from entropy_training.learners.off_policy_settings import SacSettings
from entropy_training.learners.sac import Sac


@torch.inference_mode()
def learn(task: str, settings: SimpleNamespace, seed: int, trial: Trial) -> None:
    torch.set_flush_denormal(True)
    chosen = SacSettings.for_task(task, vars(settings) | {"bfloat16": False})
    learner = Sac(open_task(task, chosen.num_envs, seed), chosen, seed, torch.device("cpu"))
    trial.start(lambda observations: learner.act(observations)[ACTION])
    while trial.goes_on(learner.steps, learner.updates):
        learner.train_step()
