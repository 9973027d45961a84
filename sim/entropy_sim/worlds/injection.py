"""Changing a parameter of simulated robots at a given step: faults, and what a world does not draw at a reset."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from entropy_sim.faults import Fault
from entropy_sim.kernels import kernel
from entropy_sim.parameters import Parameter, Parameters, Range
from entropy_sim.randomness import uniform


class Change(NamedTuple):
    """A change that each robot undergoes in one step of its episode."""

    step: int
    parameter: Parameter
    sizes: Range  # each robot's relative value is drawn from these
    sets: bool = False  # whether the size replaces the record's value

    def apply_if_due(self, robots: np.ndarray) -> None:
        if _any_at(robots, self.step):
            self.apply(robots, robots["steps"] == self.step)

    def apply(self, robots: np.ndarray, which: np.ndarray) -> None:
        """Change the robots of a mask."""
        parameter, (low, high), (indices,) = self.parameter, self.sizes, which.nonzero()
        sizes = np.full(len(indices), low, float)
        if low < high:
            _draw_all(robots, indices, low, high, sizes)
        mark_edited(robots, which)
        if parameter.inject:
            return parameter.inject(robots, which, sizes)
        for values, amount in parameter.targets(robots):
            if self.sets:
                values.T[..., indices] = sizes
            elif parameter.is_factor:
                values.T[..., indices] *= (sizes + (1 - parameter.healthy)) ** amount
            else:
                values.T[..., indices] += (sizes - parameter.healthy) * amount


def fault_changes(parameters: Parameters, faults: Sequence[Fault], period: float) -> list[Change]:
    """Turn faults into changes, in the order of their steps. `period` is in seconds."""
    parameters.require_faults(faults)
    changes, latency = [], 0.0
    for name, size, start in sorted(faults, key=lambda fault: round(fault.start / period)):
        if name == "latency":  # it replaces an earlier one, but adds to the robot's own delay
            size, latency = size - latency, size
        parameter = parameters.faults[name]
        changes.append(Change(round(start / period), parameter, (size, size), parameter.fault_sets))
    return changes


def initial_changes(parameters: Parameters, ranges: Mapping[str, Range]) -> list[Change]:
    """The changes in an episode's first step: to each parameter that is not nominal, and that no reset draws."""
    undrawn = {name: row for name in ranges if not (row := parameters[name]).randomization}
    return [Change(0, row, ranges[name]) for name, row in undrawn.items() if set(ranges[name]) != {row.nominal}]


def mark_edited(robots: np.ndarray, which: np.ndarray) -> None:
    """Flag jointed robots as changed, since PyBullet is told of their parameters only then."""
    if "edited" in (robots.dtype.names or ()):
        robots["edited"][which] = True


@kernel
def _any_at(robots: np.ndarray, step: int) -> bool:
    found = False
    for index in range(len(robots)):
        found |= robots[index].steps == step
    return found


@kernel
def _draw_all(robots: np.ndarray, indices: np.ndarray, low: float, high: float, sizes: np.ndarray) -> None:
    for place in range(len(indices)):
        sizes[place] = uniform(robots[indices[place]], low, high)
