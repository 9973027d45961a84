"""SAC beside Stable-Baselines3, SBX and RLtools, in CPU time on one core (Linux).

Besides this project's `train` extra it needs gymnasium[mujoco], stable-baselines3, sbx-rl and rltools, best kept in an
environment of their own. RLtools needs a C++ compiler and a BLAS. The method is in docs/results/learning.md.
"""

import argparse
import hashlib
import importlib
import json
import os
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from peers.narrow import OUR_SAC
from peers.sac_settings import EQUAL, PEERS_BEST, SPEED
from peers.sac_trials import GOALS, Compilation, Race, Returns, Speed, Trial

from entropy_sim.errors import InputError
from entropy_sim.files import require_writable, write_atomically
from entropy_training.intervals import gap_interval, mean_interval

LIBRARIES = ("ours", "sbx", "sb3", "rltools")
EXPERIMENTS = ("speed", "float32", *(f"race:{task}" for task in PEERS_BEST), *(f"equal:{task}" for task in EQUAL))
_compiled: set[str] = set()


def measure(library: str, task: str, fields: dict, seed: int, new_trial: Callable[[str], Trial]) -> dict[str, float]:
    """Each library has a process of its own, and is imported here."""
    learn = partial(importlib.import_module(f"peers.sac_{library}").learn, task, SimpleNamespace(**fields))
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


def run(experiment: str, seeds: range, folder: Path, processes: dict[str, ProcessPoolExecutor]) -> dict[str, list]:
    task, new_trial, settings = plan(experiment)
    results = {library: [] for library in settings if library in processes}
    # Taking turns spreads any drift of the machine's speed over all of them.
    for seed in seeds:
        for library, found in results.items():
            digest = hashlib.sha256(repr((settings[library], GOALS[task])).encode()).hexdigest()[:8]
            path = folder / f"{experiment.replace(':', '-')}-{library}-{seed}-{digest}.json"
            if not path.exists():
                result = processes[library].submit(measure, library, task, settings[library], seed, new_trial).result()
                write_atomically(path, json.dumps(result).encode())
            found.append(json.loads(path.read_text()))
    return results


def report(experiment: str, results: dict[str, list]) -> None:
    print(experiment)
    for key in next(iter(results.values()))[0]:
        print(f"  {key}")
        columns = {library: np.array([result[key] for result in found]) for library, found in results.items()}
        for library, values in columns.items():
            print(f"    {library}: median {np.median(values):.2f}; by seed", *(f"{value:.2f}" for value in values))
        if experiment.startswith("equal") and len(columns) == 2 and len(columns["ours"]) > 1:
            intervals = {library: mean_interval(values) for library, values in columns.items()}
            for name, interval in (intervals | {"ours less sb3": gap_interval(*columns.values())}).items():
                print("    {}: mean {:.0f} ({:.0f} to {:.0f})".format(name, *interval))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="keeps each finished run; the same command resumes from it")
    parser.add_argument("--experiments", nargs="+", choices=EXPERIMENTS, default=EXPERIMENTS)
    parser.add_argument("--peers", nargs="*", choices=LIBRARIES[1:], default=LIBRARIES[1:])
    parser.add_argument("--seeds", type=int, default=5, help="how many, from 0")
    arguments = parser.parse_args()
    if arguments.seeds < 1:
        parser.error("--seeds must be at least 1")
    try:
        require_writable(arguments.folder)
    except InputError as error:
        parser.error(str(error))
    arguments.folder.mkdir(parents=True, exist_ok=True)

    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    os.environ.update(dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1"))
    os.environ["XLA_FLAGS"] = "--xla_cpu_multi_thread_eigen=false"
    with ExitStack() as stack:
        libraries = ("ours", *arguments.peers)
        processes = {name: stack.enter_context(ProcessPoolExecutor(1, get_context("spawn"))) for name in libraries}
        for experiment in arguments.experiments:
            report(experiment, run(experiment, range(arguments.seeds), arguments.folder, processes))


if __name__ == "__main__":
    main()
