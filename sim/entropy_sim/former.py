"""What earlier releases took for granted, by task. The files that they stored are completed with it."""

from dataclasses import replace
from pkgutil import resolve_name
from typing import NamedTuple

from entropy_sim.catalogue import TASKS
from entropy_sim.robot_constants import Constants
from entropy_sim.terms import TaskConfig


class Former(NamedTuple):
    """A task as it was up to version 3 of policies and runs."""

    constants: Constants  # the nominal values that have changed since
    config: TaskConfig  # the terms whose defaults may have changed, and for each later term the value that turns it off


def _former(task: str) -> Former | None:
    entry = TASKS.own.get(task)
    return resolve_name(entry.former) if entry and entry.former else None


def former_constants(task: str, stored: Constants) -> dict[str, float]:
    """Return the robot config of an older file, with the nominal values of its time."""
    former = _former(task)
    return {**(former.constants if former else {}), **stored}


def former_config(task: str, stored: TaskConfig) -> TaskConfig:
    """Return the terms of an older file, with the defaults of its time. Those randomized only healthy robots."""
    if not (former := _former(task)):
        return stored
    sections = ("rewards", "terminations", "start")
    merged = {name: {**getattr(former.config, name), **getattr(stored, name)} for name in sections}
    observations = stored.observations or former.config.observations
    return replace(stored, observations=observations, inherit_randomization=False, **merged)


def same_config(task: str, one: Constants, other: Constants) -> bool:
    """Whether two robot configs are the same as their user wrote them, without any former nominal values."""
    return not (one.items() ^ other.items()) - former_constants(task, {}).items()
