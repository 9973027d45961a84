"""The race of SAC to a return, and the search for its settings. The method is in docs/results/learning.md."""

import hashlib
import json
import math
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from contextlib import contextmanager
from functools import partial
from importlib.metadata import version
from pathlib import Path
from pkgutil import resolve_name
from statistics import median
from types import SimpleNamespace
from typing import Literal, NamedTuple

from benchmarks.cells import number, spread
from benchmarks.peers.sac_settings import COURSES, space_of
from benchmarks.peers.sac_trials import Goal, Outcome, Trial, WarmUp
from benchmarks.peers.search import TUNING_SEEDS, Searches, Settings, chosen, time_score
from benchmarks.processes import contestants, cpu_s
from benchmarks.run import SEEDS, Run
from entropy_sim.files import write_atomically

Course = Literal["pendulum", "hopper"]
Peer = Literal["rltools", "sbx", "crossq", "droq", "sb3"]
PEERS: tuple[Peer, ...] = ("rltools", "sbx", "crossq", "droq", "sb3")


class Contestant(NamedTuple):
    title: str
    learn: str
    module: str = ""
    package: str = ""


CONTESTANTS = {
    "ours": Contestant("Ours", "sac_ours:learn"),
    "rltools": Contestant("RLtools {}", "sac_rltools:learn", "rltools", "rltools"),
    "sbx": Contestant("SBX {} SAC", "sac_sbx:learn_sac", "sbx", "sbx-rl"),
    "crossq": Contestant("SBX {} CrossQ", "sac_sbx:learn_crossq", "sbx", "sbx-rl"),
    "droq": Contestant("SBX {} DroQ", "sac_sbx:learn_droq", "sbx", "sbx-rl"),
    "sb3": Contestant("Stable-Baselines3 {}", "sac_sb3:learn", "stable_baselines3", "stable-baselines3"),
}
_start_ups: dict[str, float] = {}  # this process's CPU seconds after each warm-up


def measure(name: str, goal: Goal, settings: Settings, seed: int) -> tuple[float, Outcome]:
    """In the contestant's own process: its start-up, and a run with no import or compilation in it."""
    learn = partial(resolve_name(f"benchmarks.peers.{CONTESTANTS[name].learn}"), goal.task, SimpleNamespace(**settings))
    if (key := repr((name, goal.task, settings))) not in _start_ups:
        learn(TUNING_SEEDS[0], WarmUp(goal))
        _start_ups[key] = cpu_s()
    learn(seed, trial := Trial(goal))
    return _start_ups[key], trial.outcome


@contextmanager
def _processes(run: Run, peers: Sequence[Peer]) -> Iterator[dict[str, Executor]]:
    """A miniature has ours alone, since a peer compiles for longer than it may take."""
    run.require(*(CONTESTANTS[it].module for it in run.size(peers, ())))
    with contestants(run.size(peers, ()), run.mini) as processes:
        yield processes


def sac_search(run: Run, course: Course = "pendulum", *, peers: Sequence[Peer] = PEERS) -> None:
    """The same search for each contestant of sac-race, by its seconds to the return."""
    plan = COURSES[course]
    # On other test episodes than the race's.
    goal = plan.goal._replace(cap=run.size(plan.search_cap, 0.01), test_seed=TUNING_SEEDS[0])

    def score(name: str, settings: Settings, seed: int) -> float:
        _, outcome = processes[name].submit(measure, name, goal, settings, seed).result()
        return time_score(outcome.seconds, plan.search_cap, (goal.target - outcome.best_return) / abs(goal.target))

    searches = Searches(run, plan.trials, TUNING_SEEDS[: plan.tuning_seeds])
    with _processes(run, peers) as processes:
        for name, process in processes.items():
            searches.tune(name, partial(score, name), plan.starts[name], space_of(plan.starts[name]))
            process.shutdown()


def _kept(
    folder: Path, process: Executor, name: str, goal: Goal, settings: Settings, seed: int
) -> tuple[float, Outcome]:
    path = folder / f"{name}-{seed}-{hashlib.sha256(repr((goal, settings)).encode()).hexdigest()[:12]}.json"
    if not path.exists():
        write_atomically(path, json.dumps(process.submit(measure, name, goal, settings, seed).result()).encode())
    start_up, outcome = json.loads(path.read_bytes())
    return start_up, Outcome(*outcome)


def ratio(ours: float, theirs: float, cap: float) -> str:
    """Of two medians. A capped one gives only a bound."""
    if math.isinf(ours):
        return "unknown" if math.isinf(theirs) else f"over {cap / theirs:.2f}"
    return f"under {ours / cap:.2f}" if math.isinf(theirs) else f"{ours / theirs:.2f}"


def sac_race(
    run: Run, course: Course = "pendulum", *, seeds: Sequence[int] = SEEDS, peers: Sequence[Peer] = PEERS
) -> None:
    """SAC's CPU time to a return on one core: ours, RLtools, SBX's SAC, CrossQ and DroQ, and Stable-Baselines3.

    With --keep, the same command resumes from the runs that have finished.
    """
    goal = COURSES[course].goal._replace(cap=run.size(COURSES[course].goal.cap, 0.01))
    settings = chosen(f"sac-search.{course}")
    rows = [(name, CONTESTANTS[name].title, settings[name]) for name in ("ours", *run.size(peers, ()))]
    if settings["ours"] != COURSES[course].starts["ours"]:
        rows.append(("ours", "Ours, with the defaults of `train`", {}))
    header = "Seconds", "Our time over it", "Seeds finished", "Steps, thousands", "Return at the cap", "Start-up, s"
    add, medians = run.table("times", "Learner", *header), dict[str, float]()
    with _processes(run, peers) as processes:
        for name, title, own in rows:
            runs = [_kept(run.folder, processes[name], name, goal, own, seed) for seed in seeds]
            if package := CONTESTANTS[name].package:
                processes[name].shutdown()
            outcomes = [outcome for _, outcome in runs]
            capped = [it.last_return for it in outcomes if math.isinf(it.seconds)]
            medians.setdefault(name, median(it.seconds for it in outcomes))
            add(
                title.format(version(package)) if package else title,
                spread((it.seconds for it in outcomes), limit=goal.cap),
                ratio(medians["ours"], medians[name], goal.cap) if package else "",
                f"{len(outcomes) - len(capped)} of {len(outcomes)}",
                spread(it.steps / 1000 for it in outcomes),
                spread(capped) if capped else "",
                number(runs[0][0], 2) if own else "",
            )
    ours = medians.pop("ours")
    best = min(medians.values(), default=math.inf)
    run.figure("headline", f"{number(ours, 2, goal.cap)} s, against {number(best, 2, goal.cap)} s")
