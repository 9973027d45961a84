"""The hyperparameter search that every contestant of a race gets. It imports no torch.

It is a local search from the best known settings. A trial is one run on one seed. A challenger is the incumbent with a
few settings changed. It runs on one tuning seed after another while it stays ahead, and takes over if it is ahead on
them all. So a bad challenger costs one trial, and one lucky run cannot win.
"""

import hashlib
import json
import math
import random
from collections.abc import Callable, Mapping, Sequence
from statistics import geometric_mean
from typing import Any, NamedTuple

from benchmarks import ROOT
from benchmarks.cells import number
from benchmarks.page import RESULTS
from benchmarks.run import Missing, Run
from entropy_sim.files import write_atomically

TUNING_SEEDS = (100, 101, 102)
CHANGES = 3  # settings in which a challenger differs

Settings = dict[str, Any]  # numbers, strings, booleans and tuples
Move = Callable[[Any, random.Random], Any]  # from a setting's value to one near it
Space = Mapping[str, Move]
Score = Callable[[Settings, int], float]  # of one run on a seed: positive, and lower is better


def scaled(low: float, high: float, factor: float = 2.0) -> Move:
    """Multiply or divide by up to `factor`, within limits. Integer limits give integers."""

    def move(value: float, rng: random.Random) -> float:
        moved = min(high, max(low, value * factor ** (rng.choice((-1, 1)) * rng.uniform(0.3, 1))))
        return round(moved) if isinstance(low, int) else float(f"{moved:.3g}")

    return move


def near_one(low: float, high: float, factor: float = 2.0) -> Move:
    """For a discount: scale its distance from 1."""
    distance = scaled(1.0 - high, 1.0 - low, factor)
    return lambda value, rng: round(1 - distance(1 - value, rng), 6)


def among(*values: object) -> Move:
    """Step to a neighbour in a list."""

    def move(value: object, rng: random.Random) -> object:
        at = values.index(value)
        return rng.choice([*values[:at][-1:], *values[at + 1 :][:1]])

    return move


def time_score(seconds: float, cap: float, shortfall: float) -> float:
    """The seconds to a goal. A run that missed it, with infinite seconds, ranks behind all that met it within the cap.

    Args:
        shortfall: How far it stayed from the goal, as a share of the goal. It may be infinite.
    """
    return seconds if math.isfinite(seconds) else cap * (1 + math.log1p(min(max(0.0, shortfall), 1e3)))


class Found(NamedTuple):
    settings: Settings
    first: float  # the geometric mean of the scores of the start
    best: float


def search(score: Score, start: Settings, space: Space, trials: int, seeds: Sequence[int], seed: int) -> Found:
    """Call `score` exactly `trials` times. `seed` chooses the challengers."""
    rng, best = random.Random(seed), start
    scores = [score(start, each) for each in seeds[:trials]]
    first, left = geometric_mean(scores), trials - len(scores)
    while left:
        names = rng.sample(sorted(space), min(CHANGES, len(space)))
        challenger, own = best | {name: space[name](best[name], rng) for name in names}, list[float]()
        for each in seeds[:left]:
            own.append(score(challenger, each))
            if math.prod(own) >= math.prod(scores[: len(own)]):
                break
        else:
            if len(own) == len(seeds):
                best, scores = challenger, own
        left -= len(own)
    return Found(best, first, geometric_mean(scores))


class Searches:
    """Runs a benchmark's searches and reports them. With `--keep`, the same command reuses the finished trials.

    The table `scores` is for the manual, and `settings` for `chosen`.
    """

    def __init__(self, run: Run, trials: int, seeds: Sequence[int] = TUNING_SEEDS) -> None:
        self._folder, self._trials = run.folder, run.size(trials, 2)
        self._seeds = run.seeds = list(seeds[: run.size(None, 1)])
        self._add_scores = run.table("scores", "Contestant", "Trials", "Score at the start", "Score of the choice")
        self._add_settings = run.table("settings", "Contestant", "Settings")

    def tune(self, contestant: str, score: Score, start: Settings, space: Space) -> Settings:
        def kept(settings: Settings, seed: int) -> float:
            trial = {"contestant": contestant, "settings": settings, "seed": seed}
            digest = hashlib.sha256(json.dumps(trial, sort_keys=True).encode()).hexdigest()[:16]
            if not (path := self._folder / f"trial-{digest}.json").exists():
                write_atomically(path, json.dumps(trial | {"score": score(settings, seed)}).encode())
            return json.loads(path.read_bytes())["score"]

        found = search(kept, start, space, self._trials, self._seeds, self._seeds[0])
        self._add_scores(contestant, self._trials, number(found.first), number(found.best))
        self._add_settings(contestant, json.dumps(found.settings))
        return found.settings


def chosen(result: str) -> dict[str, Settings]:
    """Each contestant's settings, from the stored result of a search."""
    if not (path := ROOT / RESULTS / f"{result}.json").exists():
        raise Missing(f"needs {RESULTS}/{path.name}; run that search first")
    rows = json.loads(path.read_bytes())["tables"]["settings"]["rows"]
    return {
        contestant: {name: tuple(it) if isinstance(it, list) else it for name, it in json.loads(text).items()}
        for contestant, text in rows
    }
