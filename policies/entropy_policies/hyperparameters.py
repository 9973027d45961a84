"""Learners' settings as plain data, with no torch: the defaults that robots start from, and former names."""

from collections.abc import Mapping
from typing import TypeVar

from entropy_sim.errors import InputError

# Settings by family of learners. `ddpg` and `adaent` hold what differs from `off-policy` for those learners.
Hyperparameters = Mapping[str, Mapping[str, object]]
FAMILIES = ("bptt", "ppo", "off-policy", "ddpg", "adaent", "bayesian", "imitation")
_Value = TypeVar("_Value")

# For a robot in a batched simulator. Fresh steps cost so little there that PPO uses each once.
PPO: dict[str, object] = {
    "steps": 3_000_000,
    "decay_steps": 3_000_000,
    "num_envs": 128,
    "rollout": 64,
    "epochs": 1,
    "minibatch": 1024,
    "clip": 0.3,
    "actor": (64,),
    "critic": (32, 32),
    "std": 0.4,
    "actor_lr": 6e-3,
    "critic_lr": 1e-2,
    "std_lr": 3e-3,
}
OFF_POLICY: dict[str, object] = {
    "steps": 600_000,
    "decay_steps": 600_000,
    "num_envs": 128,
    "updates": 24,
    "actor_every": 2,
    "batch": 512,
    "buffer_size": 20_480,
    "gamma": 0.95,
    "n_step": 8,
    "tau": 0.1,
    "actor": (64,),
    "critics": 1,
    "actor_lr": 1.5e-3,
    "alpha": 0.02,
    "target_entropy": 0.1,
    "std": 0.5,
    "noise": 0.3,
    "value_samples": 4,
}
BAYESIAN: dict[str, object] = {
    "steps": 40_000,
    "num_envs": 4,
    "gamma": 0.97,
    "rollout": 250,
    "window": 4,
    "gradient": "natural",
    "kl": 0.05,
    "trace": 0.9,
    "width": 1.5,
    "dictionary": 96,
    "alpha": 0.01,
}
# With plenty of demonstrations, guidance gains a robot nothing. Chunks let the dynamics model look ahead.
IMITATION: dict[str, object] = {
    "steps": 2000,
    "head_steps": 2000,
    "guidance": 0.0,
    "scripted": 600,
    "scripted_failures": 400,
    "chunk": 8,
    "failure_steps": 10,
}
DEFAULTS: Hyperparameters = {
    "ppo": PPO,
    "off-policy": OFF_POLICY,
    "adaent": {"actor_batch": 48},
    "bayesian": BAYESIAN,
    "imitation": IMITATION,
}
# What `ppo` and `off-policy` add for a task that draws its robots from an envelope. Returns then differ by robot,
# and not only by action, so SAC needs larger batches of fresher steps.
ENVELOPE_PPO: dict[str, object] = {"history": (20,), "state_dependent_std": True, "actor": (32,)}
ENVELOPE_OFF_POLICY: dict[str, object] = {
    "history": (20,),
    "num_envs": 256,
    "updates": 12,
    "actor_every": 1,
    "batch": 1024,
    "buffer_size": 32_768,
    "tau": 0.15,
    "critic_lr": 5e-3,
    "alpha": 0.01,
}
ENVELOPE_ADAENT: dict[str, object] = {"actor_batch": 256, "switch_samples": 16}

# Settings that earlier releases stored under other names.
RENAMED = {
    "worlds": "num_envs",
    "actor_rate": "actor_lr",
    "critic_rate": "critic_lr",
    "alpha_rate": "alpha_lr",
    "spread_rate": "std_lr",
    "rate": "lr",
    "memory": "buffer_size",
    "span": "n_step",
    "spread": "std",
}
# Settings that earlier releases lacked, by learner, with the values that describe what those releases did.
_ADDED: dict[str, dict[str, object]] = {
    "ppo": {"history": [], "state_dependent_std": False, "privileged": False},
    "ddpg": {"history": []},
    **{
        algo: {"history": [], "n_step_entropy": True} for algo in ("sac", "sac-auto", "sac-adaent", "sql", "sql-adaent")
    },
    **{
        algo: {"decay_steps": None, "final_rate_share": 0.05, "damping": 0.0, "quadratic": False}
        for algo in ("bac", "mebac")
    },
    **{
        algo: {"history": [], "task_features": True, "observation_noise": []}
        for algo in ("efp", "bc", "mdn-bc", "diffusion", "guided-bc")
    },
}


def schedule(steps: int) -> dict[str, object]:
    """The settings of a run whose learning rates decay over all of its steps."""
    return {"steps": steps, "decay_steps": steps}


def check_families(task: str, table: Hyperparameters) -> None:
    """Raise InputError unless the table maps known families to their settings."""
    for family, settings in table.items():
        if family not in FAMILIES or not isinstance(settings, Mapping):
            layout = f"they map each of {', '.join(FAMILIES)} to its settings"
            raise InputError(f"the hyperparameters of '{task}' have the entry '{family}': {settings!r}; {layout}")


def with_defaults(task: str, changes: Hyperparameters) -> Hyperparameters:
    """`DEFAULTS`, with these settings changed."""
    check_families(task, changes)
    return {family: {**DEFAULTS.get(family, {}), **changes.get(family, {})} for family in FAMILIES}


def complete_settings(algo: str, stored: Mapping[str, object]) -> dict[str, object]:
    """A run's stored settings, with those that its release lacked. Otherwise they would take today's defaults."""
    return {**stored, **{name: value for name, value in _ADDED.get(algo, {}).items() if name not in stored}}


def migrate_settings(stored: Mapping[str, _Value]) -> dict[str, _Value]:
    """Give settings that were read from a file their present names."""
    return {RENAMED.get(name, name): value for name, value in stored.items()}
