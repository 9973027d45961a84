"""A robot task as data: named terms for observation, reward and termination, its starts and its randomization."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from itertools import takewhile
from numbers import Real
from operator import methodcaller
from typing import TYPE_CHECKING

import numpy as np

from entropy_sim.errors import InputError
from entropy_sim.variation import Randomization, Scenario, read_variation

if TYPE_CHECKING:  # it would import numba
    from entropy_sim.kernels import Record

_NUMERIC = {"rewards": "reward term", "terminations": "termination term", "start": "start setting"}


@dataclass(frozen=True, eq=False)
class Fingerprint:
    """What a custom term's function gave for fixed inputs. Two are equal if their values are, but for rounding."""

    module: str  # for messages only. It is never imported.
    samples: tuple[float, ...]

    def __eq__(self, other: object) -> bool:
        is_alike = isinstance(other, Fingerprint) and len(other.samples) == len(self.samples)
        return is_alike and np.allclose(self.samples, other.samples, 1e-5, 1e-9)  # type: ignore[attr-defined]


@dataclass(frozen=True, kw_only=True)
class TaskConfig:
    """The terms of a robot task. A variant gives only what differs from the task's default.

    Args:
        observations: The observation terms, in the order that the policy gets them. Empty means the default's.
        rewards: The weight of each reward term. A weight of 0 turns a term off.
        terminations: The threshold at which each term ends an episode, in the unit that ends its name.
        start: The settings of the distribution that episodes start from.
        randomization: For domain randomization, the range or the `Variation` of physical parameters, by name,
            and any `Scenario`.
        inherit_randomization: Whether the default's randomization holds for the parameters that it does not name.
        functions: The fingerprint of each custom term, which the task fills in. A term that the task lacks is a
            custom one: the function of that name in an included module.
    """

    observations: tuple[str, ...] = ()
    rewards: Mapping[str, float] = field(default_factory=dict)
    terminations: Mapping[str, float] = field(default_factory=dict)
    start: Mapping[str, float] = field(default_factory=dict)
    randomization: Randomization = field(default_factory=dict)
    inherit_randomization: bool = True
    functions: Mapping[str, Fingerprint] = field(default_factory=dict)

    __pydantic_config__ = {"extra": "forbid"}  # noqa: RUF012  (a misspelt section of a file is an error)

    def __post_init__(self) -> None:
        if isinstance(self.observations, str):
            raise InputError(f"observations must be a list of terms, not the text '{self.observations}'")
        object.__setattr__(self, "observations", tuple(self.observations))
        for section, kind in _NUMERIC.items():
            for name, value in getattr(self, section).items():
                if not (isinstance(value, Real) and 0 <= float(value) < math.inf):
                    raise InputError(f"the {kind} '{name}' must be a finite number, 0 or more, not {value!r}")
                if (section == "terminations" and not value) or (name.endswith("_share") and float(value) > 1):
                    raise InputError(f"the {kind} '{name}' must be {'1 at most' if value else 'above 0'}, not {value}")
            object.__setattr__(self, section, {name: float(value) for name, value in getattr(self, section).items()})
        ranges = {
            name: given if isinstance(given, Scenario) else read_variation(name, given)
            for name, given in self.randomization.items()
        }
        object.__setattr__(self, "randomization", ranges)

    def updated(self, variant: "TaskConfig", task: str) -> "TaskConfig":
        """This config with the changes of a variant. A name that it lacks is refused."""
        for section, kind in _NUMERIC.items():
            require_terms(task, kind, getattr(variant, section), getattr(self, section))
        return replace(variant.over(self), inherit_randomization=False)

    def over(self, base: "TaskConfig") -> "TaskConfig":
        """This config, with that of `base` for whatever it leaves out."""
        sections = (*_NUMERIC, "randomization") if self.inherit_randomization else _NUMERIC
        merged = {name: {**getattr(base, name), **getattr(self, name)} for name in (*sections, "functions")}
        return replace(self, observations=self.observations or base.observations, **merged)  # type: ignore[arg-type]

    def as_record(self, like: "TaskConfig | None" = None) -> "Record":
        """The numbers as one record, for kernels to read as `config.rewards.NAME`. It has only the terms of `like`."""
        sections = {
            section: {name: getattr(self, section)[name] for name in getattr(like or self, section)}
            for section in _NUMERIC
        }
        layout = [(section, [(name, float) for name in values]) for section, values in sections.items()]
        return np.array([tuple(tuple(values.values()) for values in sections.values())], np.dtype(layout, True))[0]


def require_terms(task: str, kind: str, names: Collection[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            nearest = "".join(f" (did you mean '{near}'?)" for near in get_close_matches(name, known, 1))
            raise InputError(f"the task '{task}' has no {kind} '{name}'{nearest}; it has {', '.join(known) or 'none'}")


def group_terms(channels: Sequence[str]) -> dict[str, range]:
    """The columns of each observation term.

    NAME_x, NAME_y and NAME_z in a row make NAME, as does any run of NAME[PART]. Any other channel is its own term.
    """
    terms, column = dict[str, range](), 0
    while column < len(channels):
        stem = channels[column].removesuffix("_x")
        is_vector = [*channels[column : column + 3]] == [f"{stem}_{axis}" for axis in "xyz"] and stem not in channels
        name, size = (stem, 3) if is_vector else (channels[column], 1)
        if name.endswith("]"):
            name = name.partition("[")[0]
            size = len([*takewhile(methodcaller("startswith", name + "["), channels[column:])]) or 1
        terms.setdefault(name, range(column, column + size))
        column += size
    return terms
