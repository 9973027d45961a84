"""The goals of the SAC race, and where each contestant's search starts and may go. The names are `SacSettings`'."""

import math
from typing import NamedTuple

from benchmarks.peers.sac_trials import Goal
from benchmarks.peers.search import Settings, Space, among, near_one, scaled


class Plan(NamedTuple):
    goal: Goal
    search_cap: float  # seconds
    trials: int
    tuning_seeds: int
    starts: dict[str, Settings]


_PENDULUM = {
    "num_envs": 8,
    "rollout": 8,
    "updates": 12,
    "actor_every": 2,
    "batch": 128,
    "buffer_size": 20_000,
    "warm_up": 128,
    "gamma": 0.95,
    "n_step": 4,
    "tau": 0.3,
    "actor": (32,),
    "critic": (32, 32),
    "critics": 1,
    "actor_lr": 0.1,
    "critic_lr": 0.12,
    "alpha": 0.02,
}
# Adam does not stand the rates that SOAP does.
_PEER_PENDULUM = _PENDULUM | {"updates": 36, "tau": 0.2, "actor": (32, 32), "actor_lr": 0.02, "critic_lr": 0.035}
_HOPPER = {
    "num_envs": 8,
    "rollout": 32,
    "updates": 32,
    "actor_every": 2,
    "batch": 256,
    "buffer_size": 10_000,
    "warm_up": 2000,
    "gamma": 0.99,
    "n_step": 10,
    "tau": 0.05,
    "actor": (64, 64),
    "critic": (64, 64),
    "critics": 2,
    "actor_lr": 1e-3,
    "critic_lr": 3e-3,
    "alpha": 0.6,
}


def _without(settings: Settings, *names: str) -> Settings:
    return {name: value for name, value in settings.items() if name not in names}


def _starts(ours: Settings, peer: Settings, rltools: Settings) -> dict[str, Settings]:
    """Each has only the settings that it can express."""
    return {
        "ours": ours,
        "rltools": _without(peer, "num_envs", "rollout", "updates", "n_step", "critics", "actor_lr") | rltools,
        "sbx": peer,
        "crossq": _without(peer, "tau"),
        "droq": peer | {"dropout": 0.01},
        "sb3": _without(peer, "actor_every"),
    }


COURSES = {
    "pendulum": Plan(
        Goal("Pendulum-v1", target=-200, cap=4, first_check=0.02, episodes=10, length=200, best_reward=0),
        search_cap=1.5,
        trials=15,
        tuning_seeds=3,
        starts=_starts(
            _PENDULUM,
            _PEER_PENDULUM,
            {"steps_per_update": 2, "warm_up": 500, "gamma": 0.97, "tau": 0.1, "critic_lr": 0.01, "alpha": 0.2},
        ),
    ),
    "hopper": Plan(
        # Standing still earns about 1,000.
        Goal("Hopper-v5", target=3000, cap=30, first_check=4, episodes=3, length=1000, best_reward=math.inf),
        search_cap=18,
        trials=4,
        tuning_seeds=2,
        starts=_starts(
            _HOPPER,
            _HOPPER,
            {"steps_per_update": 4, "batch": 128, "buffer_size": 50_000, "critic_lr": 2e-3, "alpha": 0.2},
        ),
    ),
}

_MOVES: Space = {
    "updates": scaled(4, 128, 1.6),
    "steps_per_update": among(1, 2, 3, 4, 6, 8, 12),
    "actor_every": among(1, 2, 3),
    "batch": among(32, 64, 128, 256, 512),
    "warm_up": scaled(64, 8000),
    "gamma": near_one(0.9, 0.995, 1.5),
    "tau": scaled(0.005, 0.5),
    "critic": among((16, 16), (32, 32), (64, 64), (128, 128)),
    "actor_lr": scaled(1e-4, 0.2),
    "critic_lr": scaled(1e-4, 0.2),
    "alpha": scaled(0.005, 2.0),
}


def space_of(start: Settings) -> Space:
    moves = {**_MOVES, "n_step": scaled(1, start.get("rollout", 1), 1.5)}
    return {name: move for name, move in moves.items() if name in start}
