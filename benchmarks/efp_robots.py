"""EFP's tracking error beside its demonstrator's, with ablations: `python benchmarks/efp_robots.py`."""

from collections import defaultdict
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from report import SEEDS, show

import entropy_ctrl as ec
from entropy_policies.registry import robot_spec
from entropy_sim.catalogue import make_task
from entropy_training.export import export_policy
from entropy_training.learners.imitation.methods import Efp
from entropy_training.learners.imitation.settings import ImitationSettings
from entropy_training.train import torch_set_up

EPISODES = 5
# None of these changes what is trained.
VARIANTS = {"efp": {}, "guidance=1": {"guidance": 1.0}, "noise_scaling=false": {"noise_scaling": False}}


def measure(robot, seed, path):
    settings, options = ImitationSettings.for_task(robot, {}), {"episodes": EPISODES, "seed": seed, "world": "batched"}
    with closing(make_task(robot, 1, seed, robot_spec(robot).feedforward_config)) as task, torch_set_up(1):
        learner = Efp.from_files(task, settings, seed, torch.device("cpu"), (), ())
        while learner.steps < settings.steps:
            learner.train_step()
        shown = None if settings.demonstrator == "classical" else ec.evaluate(settings.demonstrator, **options)
        for name, changes in VARIANTS.items():
            learner.settings = settings.model_copy(update=changes)
            export_policy(learner, path, {})
            scores = ec.evaluate(path, **options)
            yield (
                f"{robot}, {name}: RMSE over the demonstrator's",
                scores["rmse_m"] / (shown or scores["classical"])["rmse_m"],
            )
            yield f"{robot}, {name}: alarm rate", scores["alarm_rate"]


if __name__ == "__main__":
    figures = defaultdict(list)
    with TemporaryDirectory() as folder:
        for robot in ("vehicle", "quadrotor"):
            for seed in SEEDS:
                for name, value in measure(robot, seed, Path(folder, "policy.onnx")):
                    figures[name].append(value)
    for name, values in figures.items():
        show(name, values)
