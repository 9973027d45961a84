"""Our SAC against other libraries. The method is in docs/results/learning.md."""

import hashlib
import importlib
import json
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from functools import partial
from types import SimpleNamespace
from typing import Literal

import numpy as np

from benchmarks.cells import spread
from benchmarks.peers.narrow import OUR_SAC
from benchmarks.peers.sac_settings import EQUAL, PEERS_BEST, SPEED
from benchmarks.peers.sac_trials import GOALS, Compilation, Race, Returns, Speed, Trial
from benchmarks.processes import contestants
from benchmarks.run import SEEDS, Run
from entropy_sim.errors import require_choice
from entropy_sim.files import write_atomically
from entropy_training.intervals import gap_interval

MODULES = {"sbx": "sbx", "sb3": "stable_baselines3", "rltools": "rltools"}
LIBRARIES = ("ours", *MODULES)
EXPERIMENTS = ("speed", "float32", *(f"race:{task}" for task in PEERS_BEST), *(f"equal:{task}" for task in EQUAL))
_compiled: set[str] = set()


def measure(library: str, task: str, fields: dict, seed: int, new_trial: Callable[[str], Trial]) -> dict[str, float]:
    """Each library has a process of its own, and is imported here."""
    learn = partial(importlib.import_module(f"benchmarks.peers.sac_{library}").learn, task, SimpleNamespace(**fields))
    if (key := repr((library, task, fields))) not in _compiled:
        learn(100, Compilation(task))
        _compiled.add(key)
    learn(seed, trial := new_trial(task))
    return trial.result


def plan(experiment: str) -> tuple[str, Callable[[str], Trial], dict[str, dict]]:
    """The task, what is measured, and each library's settings."""
    from entropy_training.learners.off_policy_settings import SacSettings  # with torch, which RLtools must not meet
    from entropy_training.reproduction.sizes import paper_settings

    kind, _, task = experiment.partition(":")
    task = task or "Hopper-v5"
    paper = SacSettings(**paper_settings(SacSettings, task)).model_dump()
    peer = paper | {"small_start": False}
    if kind == "speed":
        return task, Speed, {library: (paper if library == "ours" else peer) | SPEED for library in LIBRARIES}
    if kind == "float32":
        return task, Speed, {"ours": paper | SPEED | {"bfloat16": False}}
    if kind == "race":
        peers = {library: peer | changes for library, changes in PEERS_BEST[task].items()}
        ours = SacSettings.for_task(task, OUR_SAC if task == "quadrotor" else {})
        return task, Race, {"ours": ours.model_dump(), **peers}
    marks, changes = EQUAL[task]
    return task, partial(Returns, marks=marks), {"ours": paper | changes, "sb3": peer | changes}


def results_of(run: Run, experiment: str, processes: dict[str, Executor]) -> dict[str, list]:
    task, new_trial, settings = plan(experiment)
    results: dict[str, list] = {library: [] for library in settings if library in processes}
    if run.mini:
        new_trial = partial(Returns, marks=[1])
    # Taking turns spreads any drift of the machine's speed over all of them.
    for seed in run.seeds:
        for library, found in results.items():
            digest = hashlib.sha256(repr((settings[library], GOALS[task], run.mini)).encode()).hexdigest()[:8]
            path = run.folder / f"{experiment.replace(':', '-')}-{library}-{seed}-{digest}.json"
            if not path.exists():
                result = processes[library].submit(measure, library, task, settings[library], seed, new_trial).result()
                write_atomically(path, json.dumps(result).encode())
            found.append(json.loads(path.read_text()))
    return results


def sac_race(
    run: Run,
    *,
    seeds: Sequence[int] = SEEDS,
    experiments: Sequence[str] = EXPERIMENTS,
    peers: Sequence[Literal["sbx", "sb3", "rltools"]] = ("sbx", "sb3", "rltools"),
) -> None:
    """SAC's CPU time on one core: ours, SBX's, Stable-Baselines3's and RLtools'.

    With --keep, the same command resumes from the runs that have finished.
    """
    for experiment in experiments:
        require_choice("experiment", experiment, EXPERIMENTS)
    with contestants([it for it in peers if run.has(MODULES[it])], run.mini) as processes:
        add = run.table("results", "Experiment", "Measure", *processes)
        for experiment in run.size(experiments, ["race:Pendulum-v1"]):
            results = results_of(run, experiment, processes)
            for key in results["ours"][0]:
                columns = {library: np.array([each[key] for each in found]) for library, found in results.items()}
                add(f"`{experiment}`", key, *(spread(columns[it]) if it in columns else "" for it in processes))
                if experiment.startswith("equal") and len(columns) == 2 and len(seeds) > 1:
                    gap = "{:.0f} ({:.0f} to {:.0f})".format(*gap_interval(*columns.values()))
                    add("", "our mean less sb3's, with its 95% interval", gap, *[""] * (len(processes) - 1))
