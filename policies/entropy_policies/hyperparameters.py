"""Learners' settings as plain data, with no torch."""

from collections.abc import Mapping
from typing import TypeVar

_Value = TypeVar("_Value")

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


def migrate_settings(stored: Mapping[str, _Value]) -> dict[str, _Value]:
    """Give settings that were read from a file their present names."""
    return {RENAMED.get(name, name): value for name, value in stored.items()}
