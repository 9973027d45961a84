"""What can differ between robots, and what each difference does to a robot's record.

A robot is described by deviations from the nominal one: the logarithm of a factor, or an offset. So changes add up.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from entropy_sim.worlds.world import COMMAND_HISTORY

LONGEST_DELAY = COMMAND_HISTORY - 2.0  # periods

Effects = dict[str | tuple[str, int], float]  # by a record's field, or by one element of it


class Parameter(NamedTuple):
    name: str
    words: str  # a format for its value
    sound: float  # its value in the nominal robot
    tolerance: float  # the largest deviation among sound robots
    lowest: float
    highest: float
    effects: Effects  # the powers of its factor, or the multiples of its offset
    is_factor: bool = True

    def deviation(self, value: float) -> float:
        return float(np.log1p(value - self.sound)) if self.is_factor else value - self.sound

    def value(self, deviation: float) -> float:
        return self.sound + float(np.expm1(deviation) if self.is_factor else deviation)


def share(name: str, words: str, tolerance: float, effects: Effects, lowest: float = 0.3) -> Parameter:
    return Parameter(name, f"{words} is {{:.0%}} of nominal", 1, tolerance, lowest, 3, effects)


def payload(tolerance: float, effects: Effects, is_factor: bool = True) -> Parameter:
    return Parameter("payload", "the mass is off by {:+.0%}", 0, tolerance, -0.5, 3, effects, is_factor)


def latency(period: float, tolerance: float) -> Parameter:
    """The lowest takes away the one period that every simulated command waits."""
    words = "the delay of commands is off by {:+.3f} s"
    return Parameter("latency", words, 0, tolerance, -period, 0.25, {"delay": 1 / period}, False)


def spoken(name: str) -> str:
    return name.replace("_", " ")


def numbers_of(robots: np.ndarray) -> np.ndarray:
    """Records as [robot, column], sharing their memory. Only the columns of float fields mean anything."""
    return robots.view(float).reshape(len(robots), -1)


class Alterations:
    """For each row of `deviations`, the record's `columns` are multiplied by `scales`, and `shifts` are added."""

    def __init__(self, parameters: Sequence[Parameter], record: np.dtype, deviations: np.ndarray) -> None:
        effects = np.zeros(len(parameters), record)
        for row, parameter in enumerate(parameters):
            for key, amount in parameter.effects.items():
                field, *element = (key,) if isinstance(key, str) else key
                effects[field][(row, *element)] = amount
        self.columns = np.flatnonzero(numbers_of(effects).any(axis=0))
        matrix, is_factor = numbers_of(effects)[:, self.columns], np.array([one.is_factor for one in parameters])
        self.scales, self.shifts = np.exp((deviations * is_factor) @ matrix), (deviations * ~is_factor) @ matrix

    def apply(self, robots: np.ndarray, which: np.ndarray) -> None:
        """Alter the robots at these indices, each by the row of its own index."""
        numbers, places = numbers_of(robots), np.ix_(which, self.columns)
        numbers[places] = numbers[places] * self.scales[which] + self.shifts[which]
        robots["delay"] = robots["delay"].clip(0, LONGEST_DELAY)
        if "edited" in (robots.dtype.names or ()):  # a Bittle in PyBullet is rebuilt only when it says so
            robots["edited"][which] = True
