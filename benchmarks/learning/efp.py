"""EFP: its tracking error on the robots, its score on Push-T, its estimator and its cost."""

import time
from collections.abc import Sequence
from contextlib import closing
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from scipy.stats import spearmanr

import entropy_ctrl as ec
from benchmarks.cells import spread
from benchmarks.run import PUSH_T, PUSH_T_ARRAYS, SEEDS, Run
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
from entropy_training.reproduction.efp.trials import SCORING_SEED
from entropy_training.train import torch_set_up

CPU = torch.device("cpu")
# None of these changes what is trained.
VARIANTS: dict[str, dict] = {
    "Default": {},
    "`guidance=1`": {"guidance": 1.0},
    "`noise_scaling=false`": {"noise_scaling": False},
}
RAW_STATE = {"task_features": False, "observation_noise": (3, 3, 3, 3, 0.05, 3, 3), "steps": 4500}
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


def human_demonstrations(run: Run, needed: bool = False) -> list[str]:
    """Push-T's, as published or repacked. A miniature takes none, unless they are `needed`."""
    if run.mini and not needed:
        return []
    return [str(run.file(PUSH_T_ARRAYS if (run.data / PUSH_T_ARRAYS).exists() else PUSH_T))]


def efp_pusht(run: Run, *, seeds: Sequence[int] = SEEDS[:3]) -> None:
    """EFP's score on Push-T from the raw state, on starts that no demonstration and no tuning had."""
    run.require("gym_pusht")
    add = run.table("scores", "Seed", "Score", "Episodes that reach 95% coverage", "Training, CPU s")
    options: dict[str, Any] = {"demos": human_demonstrations(run), "settings": RAW_STATE | run.size({}, _TINY)}
    scores = []
    for seed in seeds:
        with TemporaryDirectory() as folder:
            began = time.process_time()
            trained = ec.train("pusht", "efp", seed=seed, out=folder, **options)
            seconds = time.process_time() - began
            found = ec.evaluate(trained.policy, episodes=run.size(100, 1), seed=SCORING_SEED + seed)
        scores.append(found["score"])
        add(seed, spread(scores[-1], 3), f"{found['success_rate']:.0%}", f"{seconds:.0f}")
    add("**Mean**", f"**{np.mean(scores):.3f}**", "", "")


def efp_estimator(run: Run, *, seeds: Sequence[int] = SEEDS) -> None:
    """The rank correlation of the reachability entropy with the steps left, on every fifth good episode, held out.

    States at the goal are left out: in a tracking task most are, and all tie.
    """
    add, human = run.table("correlations", "Task", "Rank correlation"), human_demonstrations(run)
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
