"""Changing many robots' records at once, each by its own deviations from the healthy robot."""

from collections.abc import Sequence

import numpy as np

from entropy_sim.parameters import Parameter
from entropy_sim.worlds.injection import mark_edited, numbers_of
from entropy_sim.worlds.world import COMMAND_HISTORY

LONGEST_DELAY = COMMAND_HISTORY - 2.0  # periods


class Alterations:
    """The effects of rows of deviations: a record's `columns` are multiplied by `scales`, and `shifts` are added.

    Args:
        parameters: The parameters that deviate.
        record: The layout of a robot's record.
        deviations: An array [row, parameter] of what `Parameter.deviation` gives.
    """

    def __init__(self, parameters: Sequence[Parameter], record: np.dtype, deviations: np.ndarray) -> None:
        effects = np.zeros(len(parameters) + 1, record)  # an empty array cannot be viewed as numbers
        for row, parameter in enumerate(parameters):
            for values, amount in parameter.targets(effects):
                values[row] = amount
        self.columns = np.flatnonzero(numbers_of(effects).any(axis=0))
        matrix = numbers_of(effects)[:-1, self.columns]
        is_factor = np.array([one.is_factor for one in parameters], bool)
        self.scales, self.shifts = np.exp((deviations * is_factor) @ matrix), (deviations * ~is_factor) @ matrix

    def apply(self, robots: np.ndarray, which: np.ndarray) -> None:
        """Alter the robots at these indices, each by the row of its own index."""
        numbers, places = numbers_of(robots), np.ix_(which, self.columns)
        numbers[places] = numbers[places] * self.scales[which] + self.shifts[which]
        robots["delay"] = robots["delay"].clip(0, LONGEST_DELAY)
        mark_edited(robots, which)
