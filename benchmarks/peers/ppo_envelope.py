"""The race to the envelope's figures on `quadrotor-rates`. The method is in docs/results/learning.md."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, cached_property, partial
from statistics import median
from typing import NamedTuple

from benchmarks.cells import spread
from benchmarks.peers.ppo import PEER
from benchmarks.peers.ppo_runs import PEERS, SPACES, Copy, Heat, Peer, first_passing, open_field, title
from benchmarks.peers.search import TUNING_SEEDS, Searches, Settings, among, chosen, scaled, time_score
from benchmarks.run import FIGURE_EIGHT, SEEDS, Run
from benchmarks.tracking.conditions import SCORED, Outcomes
from benchmarks.tracking.envelope import Comparison, Course
from entropy_policies.registry import robot_spec
from entropy_sim.catalogue import make_task

TASK = "quadrotor-rates"
ROBOT = robot_spec(TASK)
# The finish line: the geometric mean of the ratios to classical, the nominal RMSE in cm, and the ratio of roughness.
RATIO, NOMINAL, ROUGHNESS = 0.5, 0.8, 1.0
EASY_RATIO = 2.0
CAP, TRIAL_CAP = 30.0, 15.0  # seconds
# The observation of `bptt`, with the starts and terminations of our PPO, with which PPO learns faster.
PEER_CONFIG = replace(ROBOT.feedforward_config, observations=ROBOT.recurrent_config.observations)
# Where a peer's search starts. Only the cap ends its run, and its learning rates decay until then.
PEER_START: Settings = PEER | {
    "steps": 10**9,
    "num_envs": 512,
    "minibatch": 2048,
    "gamma": 0.98,
    "gae_lambda": 0.97,
    "actor": (),
    "history": (20,),
    "actor_lr": 3e-3,
    "critic_lr": 1e-2,
    "std_lr": 4e-3,
    "final_rate_share": 0.02,
    "std": 0.25,
}


def heat_of(name: str, cap: float) -> Heat:
    config = ROBOT.recurrent_config if name == "bptt" else PEER_CONFIG
    return Heat(partial(make_task, TASK, config=config), cap, first_copy=0.5, growth=1.1)


class Figures(NamedTuple):
    ratio: float
    nominal: float
    roughness: float
    worst: float
    failures: float

    @property
    def shortfall(self) -> float:
        """Of the figure that is furthest from the finish line. It is positive until they all meet it."""
        return max(self.ratio / RATIO, self.nominal / NOMINAL, self.roughness / ROUGHNESS) - 1


class Judge(Course):
    """The conditions that count in the geometric mean. It flies the classical controllers, and each copy, only once."""

    def __init__(self, run: Run, reference: str | None, robots: int, tune: bool = False) -> None:
        super().__init__(TASK, reference, run.size(robots, 1), tune)
        self.conditions = [it for it in self.conditions if it.group == SCORED][: run.size(None, 1)]
        self.figures = cache(self._figures)

    @cached_property
    def _classical(self) -> Outcomes:
        return super().score_baselines()

    def score_baselines(self) -> Outcomes:
        return self._classical

    def _figures(self, copy: Copy) -> Figures:
        found = Comparison(self, [copy.policy])
        figures = found.mean, found.ours.errors[:, 0], found.roughness.max(axis=1), found.worst, found.excess_failures
        return Figures(*(float(it[0]) for it in figures))

    def seconds_to_finish(self, copies: Sequence[Copy]) -> float:
        return first_passing(copies, lambda copy: self.figures(copy).shortfall <= 0).seconds

    def seconds_to_easy_line(self, copies: Sequence[Copy]) -> float:
        return first_passing(copies, lambda copy: self.figures(copy).ratio <= EASY_RATIO).seconds


def envelope_search(run: Run, *, trials: int = 8, peers: Sequence[Peer] = PEERS) -> None:
    """The same search for each contestant of envelope-race, on the envelope's tuning references, robots and draws."""
    from entropy_training.learners.bptt.learner import BpttSettings  # a contestant's start-up counts its own imports

    def score(name: str, settings: Settings, seed: int) -> float:
        copies = field.learn(name, heat_of(name, TRIAL_CAP), settings, seed)
        shortfall = judge.figures(copies[-1]).shortfall if copies else math.inf
        return time_score(judge.seconds_to_finish(copies), TRIAL_CAP, shortfall)

    judge, searches = Judge(run, None, 12, tune=True), Searches(run, trials, TUNING_SEEDS[:2])
    with open_field(run, ["bptt"], peers) as field:
        for name in field.names:
            if name == "bptt":
                space = {**SPACES[name], "steps": scaled(200_000, 4_000_000, 1.4)}
                start = BpttSettings.for_task(TASK, {}).model_dump(include=set(space))
            else:
                space, start = {**SPACES[name], "history": among((8,), (20,), (50,), (8, 50))}, PEER_START
            searches.tune(name, partial(score, name), start, space)


def envelope_race(run: Run, *, seeds: Sequence[int] = SEEDS, peers: Sequence[Peer] = PEERS) -> None:
    """The learning time to the envelope's figures on one core: our BPTT, and PPO of SBX, rsl_rl and SB3."""
    judge, settings = Judge(run, run.reference(FIGURE_EIGHT), 20), chosen("envelope-search")
    with open_field(run, ["bptt"], peers) as field:
        # Taking turns spreads any drift of the machine's speed over all of them.
        rounds = [{it: field.learn(it, heat_of(it, CAP), settings[it], seed) for it in field.names} for seed in seeds]
    lines = "Time to the finish, s", f"Time to a ratio of {EASY_RATIO:g}, s"
    add_times = run.table("times", "Learner", *lines, "Whole run, s", "Steps, millions", "Start-up, s")
    figures = "Ratio to classical", "Nominal, cm", "Roughness", "Worst ratio", "Failures where classical has none"
    add_figures, finishes = run.table("ends", "Learner", *figures), dict[str, float]()
    for name in field.names:
        runs = [each[name] for each in rounds]
        times = [list(map(line, runs)) for line in (judge.seconds_to_finish, judge.seconds_to_easy_line)]
        ends, finishes[name] = [copies[-1] for copies in runs], median(times[0])
        cells = (spread(it, 1, limit=min(end.seconds for end in ends)) for it in times)
        whole = spread([it.seconds for it in ends], 1), spread([it.steps / 1e6 for it in ends], 1)
        add_times(title(name), *cells, *whole, f"{field.start_up[name]:.1f}")
        add_figures(title(name), *map(spread, zip(*map(judge.figures, ends), strict=True), (2, 2, 2, 1, 0)))
    ours, best = finishes.pop("bptt"), min(finishes.values(), default=math.inf)
    theirs = f"the best peer takes {best:.1f} s" if best < math.inf else f"no peer gets there in {CAP:.0f} s"
    run.figure("headline", f"{ours:.1f} s; {theirs}")
