"""The observation terms that are computed only when listed: parts of the raw state, and users' functions."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from entropy_sim.custom.functions import OBSERVATION, Term, find_term
from entropy_sim.task import Channel, Part, TaskSpec, TermBuffer
from entropy_sim.terms import group_terms

_TERMS, _STATES, _REFERENCE, _COMMANDS = range(4)  # the arrays that inputs come from


class Source(NamedTuple):
    """Where an input lies."""

    array: int
    start: int
    channels: tuple[Channel, ...]

    @property
    def columns(self) -> int | slice:
        return self.start if len(self.channels) == 1 else slice(self.start, self.start + len(self.channels))


def sources_of(spec: TaskSpec) -> dict[str, Source]:
    """All that a deployed robot knows, by name: its sensed state, reference, last command and observation terms."""
    sources = {}
    for array, parts in (
        (_STATES, spec.sensed),
        (_REFERENCE, spec.reference),
        (_COMMANDS, [("command", len(spec.actions))]),
    ):
        start = 0
        for name, size, unit in (Part(*part) for part in parts):
            if name:
                sources[name] = Source(array, start, _channels(name, size, unit))
            start += size
    computed = spec.computed
    for name, columns in group_terms([channel.name for channel in computed]).items():
        sources[name] = Source(_TERMS, columns.start, computed[columns.start : columns.stop])
    return sources


def with_custom_terms(spec: TaskSpec, terms: Sequence[str]) -> tuple[TaskSpec, dict[str, tuple[Channel, ...]]]:
    """The spec with those of these terms that no kernel computes in its library, and the channels of each term."""
    sources, functions = sources_of(spec), _functions(spec, terms)
    channels = {name: source.channels for name, source in sources.items()}
    for name, term in functions.items():
        channels[name] = _channels(name, term.shape[0] if term.shape else 1)
    custom = [one for name in terms if name in functions or sources[name].array != _TERMS for one in channels[name]]
    for name, term in functions.items():
        if taken := [one.name for one in channels[name] if [*spec.computed, *custom].count(one) > 1]:
            raise term.error(f"gives the observation '{taken[0]}', which the task has already; rename it")
    fingerprints = {**spec.config.functions, **{name: term.fingerprint for name, term in functions.items()}}
    return spec._replace(custom=tuple(custom), config=replace(spec.config, functions=fingerprints)), channels


class CustomBuffer(TermBuffer):
    """Also computes the custom terms, from the same inputs in training and on the robot."""

    def __init__(self, spec: TaskSpec, observations: np.ndarray) -> None:
        self.observations, self.terms = observations, np.zeros((len(observations), len(spec.computed)), np.float32)
        self._columns, self._commands = np.array(spec.columns), np.zeros((len(observations), len(spec.actions)))
        sources, functions = sources_of(spec), _functions(spec, spec.terms)
        self._copied: list[tuple[int | slice, int, int | slice]] = []
        self._called: list[tuple[int | slice, Term, list[tuple[int, int | slice]]]] = []
        start = 0
        for name in spec.terms:
            if term := functions.get(name):
                size = term.shape[0] if term.shape else 1
                inputs = [(sources[one].array, sources[one].columns) for one in term.inputs]
                self._called.append((slice(start, start + size) if term.shape else start, term, inputs))
            else:
                size = len((source := sources[name]).channels)
                if source.array != _TERMS:
                    self._copied.append((source._replace(start=start).columns, source.array, source.columns))
            start += size

    def select(self, states: np.ndarray, reference: object, commands: np.ndarray) -> np.ndarray:
        """A term that is not finite raises TermError, after the other robots' observations have been filled in."""
        observations, problem = super().select(states, reference, commands), None
        arrays = self.arrays(states, reference, commands)
        for place, array, columns in self._copied:
            observations[:, place] = arrays[array][:, columns]
        for place, term, sources in self._called:
            inputs = [arrays[array][:, columns] for array, columns in sources]
            observations[:, place] = np.nan  # if it raises
            observations[:, place] = values = term(inputs)
            if not np.isfinite(values).all():
                problem = problem or term.not_finite(inputs, values)
        if problem:
            raise problem
        return observations

    def arrays(self, states: np.ndarray, reference: object, commands: np.ndarray) -> Sequence[np.ndarray]:
        """The arrays that `Source.array` counts."""
        np.copyto(self._commands, commands, where=commands == commands)  # a limp robot's command is NaN
        return self.terms, states, reference if isinstance(reference, np.ndarray) else states, self._commands


def _functions(spec: TaskSpec, terms: Sequence[str]) -> dict[str, Term]:
    sizes = {name: len(source.channels) for name, source in sources_of(spec).items()}
    return {
        name: find_term(spec.name, OBSERVATION, name, sizes, sizes, spec.config.functions.get(name))
        for name in terms
        if name not in sizes
    }


def _channels(name: str, size: int, unit: str = "") -> tuple[Channel, ...]:
    if size == 1:
        return (Channel(name, unit),)
    axes = "xyz" if size == 3 else "wxyz" if (name, size) == ("attitude", 4) else range(size)
    return tuple(Channel(f"{name}_{axis}", unit) for axis in axes)
