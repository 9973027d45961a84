"""Our PPO and BPTT, stepped as `train` steps them, without the log."""

from functools import partial

import torch

from benchmarks.peers.ppo_common import policy_file
from benchmarks.peers.ppo_runs import Stopwatch
from benchmarks.peers.search import Settings
from entropy_sim.task import Task
from entropy_training.learners.bptt.learner import Bptt
from entropy_training.learners.learner import Learner
from entropy_training.learners.ppo import Ppo


@torch.inference_mode()
def _learn(kind: type[Learner], task: Task, changes: Settings, seed: int, stopwatch: Stopwatch) -> None:
    settings = kind.settings_class.for_task(task.spec.name, changes | {"decay_steps": changes["steps"]})
    learner = kind(task, settings, seed, torch.device("cpu"))
    stopwatch.start(partial(policy_file, learner.history, learner.build, getattr(settings, "state", 0)))
    while True:
        learner.train_step()
        stopwatch.updated(learner.steps)


ppo, bptt = partial(_learn, Ppo), partial(_learn, Bptt)
