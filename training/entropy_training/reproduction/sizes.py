"""How large the experiments are: each learner's settings at each size."""

import json
import math
from typing import NamedTuple

from entropy_sim.study.hyperparameters import off_policy
from entropy_training.json_file import Json
from entropy_training.learners.defaults import task_hyperparameters
from entropy_training.learners.off_policy_settings import OffPolicySettings
from entropy_training.reproduction.experiments import (
    ACROBOT,
    HOPPER,
    METHODS,
    OBSTACLE,
    OPENCAT,
    QUADROTOR,
    SIMPLE,
    TOY,
    VEHICLE,
    Cell,
)
from entropy_training.train import learner_class

Table = dict[str, Json]  # settings by task
_EVERY_TASK = "*"

# Tables 1 and 2. Budgets, worlds and first spreads are from the paper's code.
_PAPER_PPO: Table = {
    _EVERY_TASK: {
        "steps": 2_000_000,
        "num_envs": 16,
        "rollout": 128,
        "epochs": 10,
        "minibatch": 64,
        "gamma": 0.99,
        "gae_lambda": 0.95,
        "clip": 0.2,
        "entropy_weight": 0.0,
        "actor": (256, 256),
        "critic": (256, 256),
        "optimiser": "adam",
        "actor_lr": 3e-4,
        "critic_lr": 3e-4,
        "std_lr": 3e-4,
        "std": math.exp(-0.5),
        "decay_steps": None,
    },
    # There the spread depends on the state. Ours does not, and starts where that code starts such a one.
    TOY: {"steps": 100_000, "actor": (64, 64), "critic": (64, 64), "std": math.exp(-2)},
    VEHICLE: {"std": math.exp(-1)},
    QUADROTOR: {"std": math.exp(-1)},
    SIMPLE: {"std": math.exp(-1)},
    OPENCAT: {"actor_lr": 1e-4, "critic_lr": 1e-4, "std_lr": 1e-4},
    ACROBOT: {"steps": 1_000_000},
    OBSTACLE: {"steps": 50_000},
    HOPPER: {"num_envs": 64, "rollout": 32},
}

_PAPER_TOY = off_policy(steps=100_000, warm_up=0, actor=(32, 32), critic=(32, 32), alpha=1.0)
# Every state of a batch is judged, which AdaEnt's own defaults find too slow.
_PAPER_OFF_POLICY: Table = {_EVERY_TASK: {"actor_batch": None, "switch_samples": 100, "bfloat16": False}}

_FLYING_PPO = {"steps": 3_072_000, "minibatch": 256, "gae_lambda": 0.8, "actor_lr": 5e-4, "std_lr": 3e-4}
_SMALL_PPO: Table = {
    _EVERY_TASK: {
        "steps": 1_800_000,
        "num_envs": 128,
        "rollout": 40,
        "epochs": 3,
        "minibatch": 512,
        "gae_lambda": 0.9,
        "actor": (32, 32),
        "critic": (32, 32),
        "optimiser": "soap",
        "actor_lr": 2e-3,
        "critic_lr": 5e-3,
    },
    TOY: {
        "steps": 120_000,
        "rollout": 16,
        "epochs": 10,
        "optimiser": "adam",
        "actor_lr": 1e-4,
        "critic_lr": 1e-3,
        "std_lr": 3e-3,
    },
    QUADROTOR: _FLYING_PPO,
    SIMPLE: _FLYING_PPO,
    OPENCAT: {"steps": 156_000, "num_envs": 4, "rollout": 125, "minibatch": 250, "actor_lr": 1e-3},
    OBSTACLE: {"steps": 288_000, "rollout": 16},
    HOPPER: {"steps": 480_000, "num_envs": 8, "rollout": 125, "minibatch": 250, "actor": (64, 64)},
}
# Where a step costs next to nothing, fresh steps teach more in a second than further updates on old ones.
_MANY_STEPS = {
    "steps": 1_228_800,
    "num_envs": 64,
    "rollout": 40,
    "updates": 48,
    "batch": 256,
    "actor_batch": 128,
    "buffer_size": 50_000,
    "switch_samples": 12,
    "tau": 0.1,
    "critic": (32, 32),
    "actor_lr": 3e-3,
    "critic_lr": 1e-2,
}
# An actor that outruns its critic saturates its tanh, and most seeds then end in a tumble.
_FLYING = _MANY_STEPS | {"warm_up": 2000, "n_step": 4, "tau": 0.3, "actor_lr": 1e-3, "shortcut": False}
_SMALL_OFF_POLICY: Table = {
    _EVERY_TASK: {
        "steps": 60_000,
        "num_envs": 32,
        "rollout": 10,
        "updates": 80,
        "actor_every": 2,
        "batch": 128,
        "actor_batch": 64,
        "switch_samples": 25,
        "tau": 0.02,
        "actor": (32, 32),
        "critic": (64, 64),
        "shortcut": True,
        "normalise": True,
        "optimiser": "soap",
        "actor_lr": 1e-3,
        "critic_lr": 3e-3,
    },
    TOY: {"steps": 72_000, "updates": 40, "critic": (32, 32)},
    QUADROTOR: _FLYING,
    SIMPLE: _FLYING,
    VEHICLE: _MANY_STEPS | {"n_step": 8, "actor_lr": 6e-3},
    ACROBOT: _MANY_STEPS | {"buffer_size": 200_000},
    # The goal is rarely met, so the buffer keeps every step. With a shortcut or fast targets, Q diverges.
    OBSTACLE: _MANY_STEPS
    | {"steps": 288_000, "num_envs": 48, "rollout": 10, "buffer_size": 1_000_000, "actor_every": 4, "tau": 0.005}
    | {"shortcut": False, "normalise": False},
    OPENCAT: {"steps": 156_000, "num_envs": 4, "rollout": 80, "updates": 40, "n_step": 4}
    | {"buffer_size": 100_000, "optimiser": "adam"},
    HOPPER: {"steps": 240_000, "num_envs": 8, "rollout": 32, "updates": 32, "batch": 256, "actor_batch": 128}
    | {"buffer_size": 10_000, "warm_up": 2000, "n_step": 10, "tau": 0.05, "switch_samples": 12, "actor": (64, 64)},
}

_QUICK_PPO: Table = {_EVERY_TASK: {"steps": 8192, "num_envs": 8, "rollout": 64, "minibatch": 256}}
_QUICK_OFF_POLICY: Table = {
    _EVERY_TASK: {"steps": 4096, "num_envs": 8, "rollout": 16, "updates": 16, "buffer_size": 100_000, "warm_up": 512}
}


class Size(NamedTuple):
    """An experiment's scale. Its tables override the paper's settings in turn, but no temperature or discount."""

    seeds: int
    points: int  # on the curve of one budget
    episodes: int  # behind each point
    can_level_off: bool  # a curve that has had no time to rise is flat too
    ppo: tuple[Table, ...] = ()
    off_policy: tuple[Table, ...] = ()


SIZES = {
    "quick": Size(2, 4, 2, False, (_SMALL_PPO, _QUICK_PPO), (_SMALL_OFF_POLICY, _QUICK_OFF_POLICY)),
    "small": Size(5, 12, 10, True, (_SMALL_PPO,), (_SMALL_OFF_POLICY,)),
    "paper": Size(5, 20, 10, True),
}


def paper_settings(settings_class: type[OffPolicySettings], task: str) -> Json:
    """The paper's settings for an off-policy learner. A task that it does not study gets Hopper's."""
    if task == TOY:  # its own defaults are made for speed
        return settings_class.select(task, _PAPER_TOY)
    studied = task in (VEHICLE, QUADROTOR, SIMPLE, OPENCAT, ACROBOT, OBSTACLE)
    return settings_class.select(task, task_hyperparameters(task) if studied else off_policy(n_step_entropy=True))


def settings_of(cell: Cell, size: str) -> Json:
    """A cell's settings, as JSON holds them. `steps` is one budget."""
    method = METHODS[cell.method]
    settings_class = learner_class(method.algo).settings_class
    if issubclass(settings_class, OffPolicySettings):
        settings, tables = paper_settings(settings_class, cell.task), (_PAPER_OFF_POLICY, *SIZES[size].off_policy)
    else:
        settings, tables = {}, (_PAPER_PPO, *SIZES[size].ppo)
    for table in tables:
        settings |= table[_EVERY_TASK] | table.get(cell.task, {})
    own = {name: value for name, value in settings.items() if name in settings_class.model_fields}
    return json.loads(json.dumps(own | method.changes))
