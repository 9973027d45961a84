"""The race to 2 cm on the nominal quadrotor. The method is in docs/results/learning.md."""

import math
from collections.abc import Sequence
from functools import cache, partial
from itertools import chain, pairwise
from statistics import median

import entropy_ctrl as ec
from benchmarks.cells import spread
from benchmarks.peers.narrow import open_task
from benchmarks.peers.ppo_runs import NEVER, PEERS, SPACES, Copy, Heat, Peer, first_passing, open_field, title
from benchmarks.peers.search import Searches, Settings, chosen, scaled, time_score
from benchmarks.run import FIGURE_EIGHT, SEEDS, Run

TARGET, SCREEN = 0.02, 0.03  # m of RMSE; a copy that misses SCREEN in the batched world is not flown in PyBullet
HEAT = Heat(partial(open_task, "quadrotor"), cap=8.0, first_copy=0.05, growth=1.06)
OURS = ("ppo", "bptt")

# Where the search starts.
PEER: Settings = {
    "steps": 750_000,
    "num_envs": 256,
    "rollout": 32,
    "epochs": 1,
    "minibatch": 1024,
    "gamma": 0.975,
    "gae_lambda": 0.978,
    "clip": 0.25,
    "critic": (32, 32),
    "actor_lr": 8e-3,
    "critic_lr": 2.5e-2,
    "std_lr": 1e-2,
    "final_rate_share": 0.75,
    "std": 0.62,
    "value_scale": 14.0,
    "max_grad_norm": 1.0,
}
STARTS: dict[str, Settings] = {
    "ppo": {
        "steps": 700_000,
        "num_envs": 128,
        "rollout": 32,
        "epochs": 1,
        "minibatch": 1024,
        "gamma": 0.978,
        "gae_lambda": 0.975,
        "clip": 0.19,
        "actor": (),
        "critic": (16, 16),
        "history": (),
        "state_dependent_std": False,
        "actor_lr": 5e-3,
        "critic_lr": 2.2e-2,
        "std_lr": 1.2e-2,
        "final_rate_share": 0.85,
        "std": 0.55,
    },
    "bptt": {
        "steps": 150_000,
        "num_envs": 32,
        "rollout": 32,
        "gamma": 0.99,
        "state": 8,
        "hidden": 8,
        "jacobian_every": 32,
        "estimation": 0.0,
        "actor_lr": 2e-2,
        "final_rate_share": 0.3,
        "std": 0.005,
    },
    **dict.fromkeys(PEERS, PEER),
}


def error(copy: Copy, world: str, reference: str | None, seed: int, episodes: int) -> float:
    scores = ec.evaluate(copy.policy, world=world, reference=reference, episodes=episodes, seed=seed, monitor=False)
    return math.inf if scores.failure_rate else scores.rmse_m


def ppo_search(run: Run, *, trials: int = 30, peers: Sequence[Peer] = PEERS) -> None:
    """The same search for each contestant of ppo-race, by its seconds to 2 cm on our own reference."""

    def score(name: str, settings: Settings, seed: int) -> float:
        copies = field.learn(name, HEAT, settings, seed)
        flown = cache(lambda copy: error(copy, "batched", None, seed, run.size(10, 1)))
        finish = first_passing(copies, lambda copy: flown(copy) <= TARGET)
        return time_score(finish.seconds, HEAT.cap, flown(copies[-1]) / TARGET - 1 if copies else math.inf)

    searches = Searches(run, trials)
    with open_field(run, OURS, peers) as field:
        for name in field.names:
            space = {**SPACES[name], "steps": scaled(20_000, 2_000_000, 1.4)}
            searches.tune(name, partial(score, name), STARTS[name], space)


def judge(copies: Sequence[Copy], reference: str | None, seed: int, episodes: int) -> tuple[float, float, float]:
    """The seconds and millions of steps to the first of two successive copies that pass, and the last one's RMSE."""
    flown = cache(partial(error, reference=reference, seed=seed, episodes=episodes))

    def passes(*pair: Copy) -> bool:
        limits = {"batched": SCREEN, "pybullet": TARGET}
        return all(flown(copy, world) <= limit for world, limit in limits.items() for copy in pair)

    finish = next((pair[0] for pair in pairwise(copies) if passes(*pair)), NEVER)
    return finish.seconds, finish.steps / 1e6, 100 * flown(copies[-1], "pybullet") if copies else math.inf


def ppo_race(run: Run, *, seeds: Sequence[int] = SEEDS, peers: Sequence[Peer] = PEERS) -> None:
    """The learning time to 2 cm on one core: our PPO and BPTT, SBX, rsl_rl and Stable-Baselines3."""
    reference, settings = run.reference(FIGURE_EIGHT), chosen("ppo-search")
    with open_field(run, OURS, peers) as field:
        # Taking turns spreads any drift of the machine's speed over all of them.
        rounds = {seed: {it: field.learn(it, HEAT, settings[it], seed) for it in field.names} for seed in seeds}
    found = {
        name: list(zip(*(judge(rounds[seed][name], reference, seed, run.size(10, 1)) for seed in seeds), strict=True))
        for name in field.names
    }
    best = min((median(found[name][0]) for name in found if name in PEERS), default=math.inf)
    header = "Time to 2 cm, s", "Over the best peer's", "Steps, millions", "RMSE at the end, cm", "Start-up, s"
    add = run.table("times", "Learner", *header)
    for name, (seconds, steps, errors) in found.items():
        # A run ends with its steps, often well before the cap.
        missed = [rounds[seed][name][-1:] for seed, it in zip(seeds, seconds, strict=True) if it == math.inf]
        end = min(chain(*missed), default=NEVER)
        times = spread(seconds, 2, limit=end.seconds), spread(median(seconds) / best, 2, limit=end.seconds / best)
        rest = spread(steps, 2, limit=end.steps / 1e6), spread(errors, 2)
        add(title(name), *times, *rest, f"{field.start_up[name]:.1f}")
    run.figure("headline", f"{median(found['ppo'][0]):.2f} s, against {best:.2f} s")
