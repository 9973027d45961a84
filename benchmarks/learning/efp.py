"""EFP on the robots: its tracking error, its estimator and its cost."""

import time
from collections.abc import Sequence
from contextlib import closing

import numpy as np
import torch
from scipy.stats import spearmanr

import entropy_ctrl as ec
from benchmarks.cells import spread
from benchmarks.run import PUSH_T, SEEDS, Run
from entropy_policies.registry import CLASSICAL, ROBOTS, robot_spec
from entropy_sim.catalogue import make_task
from entropy_sim.task import TaskSpec
from entropy_training.demonstrations.episodes import Episode, Outcome
from entropy_training.demonstrations.scripted import script
from entropy_training.demonstrations.sources import read_demonstrations
from entropy_training.export import export_policy
from entropy_training.learners.imitation.dataset import DemonstrationDataset
from entropy_training.learners.imitation.guide import Guide
from entropy_training.learners.imitation.methods import Efp
from entropy_training.learners.imitation.settings import ImitationSettings
from entropy_training.train import torch_set_up

CPU = torch.device("cpu")
# None of these changes what is trained.
VARIANTS: dict[str, dict] = {
    "Default": {},
    "`guidance=1`": {"guidance": 1.0},
    "`noise_scaling=false`": {"noise_scaling": False},
}
_TINY = {"steps": 1, "head_steps": 1, "scripted": 5, "scripted_failures": 0}


def error_ratios(run: Run, robot: str, settings: ImitationSettings, seed: int) -> list[float]:
    """Each variant's RMSE over the demonstrator's."""

    def scores(policy: str) -> ec.Evaluation:
        return ec.evaluate(policy, episodes=run.size(5, 1), seed=seed, world="batched")

    path, found = run.folder / "policy.onnx", []
    with closing(make_task(robot, 1, seed, robot_spec(robot).feedforward_config)) as task, torch_set_up(1):
        learner = Efp.from_files(task, settings, seed, CPU, (), ())
        while learner.steps < settings.steps:
            learner.train_step()
        for changes in VARIANTS.values():
            learner.settings = settings.model_copy(update=changes)
            export_policy(learner, path, {})
            found.append(scores(str(path)))
    shown = found[0].classical if settings.demonstrator == CLASSICAL else scores(settings.demonstrator)
    return [each.rmse_m / shown.rmse_m for each in found]


def efp_robots(run: Run, *, seeds: Sequence[int] = SEEDS) -> None:
    """EFP's tracking error over its demonstrator's, with ablations."""
    add = run.table("errors", "Task and demonstrator", *VARIANTS)
    for robot in run.size(["vehicle", "quadrotor"], ["vehicle"]):
        settings = ImitationSettings.for_task(robot, run.size({}, _TINY))
        ratios = np.transpose([error_ratios(run, robot, settings, seed) for seed in seeds])
        add(f"`{robot}`, `{settings.demonstrator}`", *(spread(each, 2) for each in ratios))


def correlation(spec: TaskSpec, episodes: Sequence[Episode], settings: ImitationSettings, seed: int) -> float:
    held = [index % 5 == seed % 5 and episode.outcome is Outcome.GOOD for index, episode in enumerate(episodes)]
    taught, unseen = ([e for e, out in zip(episodes, held, strict=True) if out == side] for side in (False, True))
    guide = Guide(DemonstrationDataset(spec, taught, settings, CPU), settings, torch.Generator().manual_seed(seed))
    guide.entropy.fit(settings.head_steps)
    test = DemonstrationDataset(spec, unseen, settings.model_copy(update={"hindsight": 0}), CPU)
    under_way = np.flatnonzero(test.steps_left > 0)
    return spearmanr(guide.entropy(test.features[under_way])[:, 0], test.steps_left[under_way]).statistic


def efp_estimator(run: Run, *, seeds: Sequence[int] = SEEDS) -> None:
    """The rank correlation of the reachability entropy with the steps left, on every fifth good episode, held out.

    States at the goal are left out: in a tracking task most are, and all tie.
    """
    add, human = run.table("correlations", "Task", "Rank correlation"), [] if run.mini else [str(run.file(PUSH_T))]
    for task in run.size(["arm", "nav-open", "nav-closed", "vehicle", "quadrotor", "pusht"], ["nav-open"]):
        settings, values = ImitationSettings.for_task(task, run.size({}, _TINY)), []
        config = robot_spec(task).feedforward_config if task in ROBOTS else None
        with closing(make_task(task, 1, 0)) as opened, torch_set_up(1):
            for seed in seeds:
                counts = settings.scripted, settings.scripted_failures, seed, settings.demonstrator
                episodes = (
                    read_demonstrations(opened.spec, human) if task == "pusht" else script(task, *counts, config=config)
                )
                values.append(correlation(opened.spec, episodes, settings, seed))
        add(f"`{task}`", spread(values, 2))


def efp_latency(run: Run, *, policies: Sequence[str] = ("quadrotor-efp", "vehicle-efp")) -> None:
    """The CPU time of one guided chunk, on one thread."""
    add = run.table("times", "Policy", "The median chunk, ms")
    for policy in map(ec.load_policy, policies):
        actor, times = policy.bind(1), []
        actor.observations[:] = policy.metadata.samples["obs"][0]
        for _ in range(run.size(1000, 3)):
            began = time.process_time()
            actor.drop_chunk()
            actor.run()
            times.append(1e3 * (time.process_time() - began))
        add(f"`{policy.metadata.task}`", f"{np.median(times):.2f}")
