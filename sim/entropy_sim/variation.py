"""Domain randomization as data: how each physical parameter varies between robots, and within an episode."""

import math
from collections.abc import Mapping
from dataclasses import KW_ONLY, astuple, dataclass
from numbers import Real

import numpy as np

from entropy_sim.errors import InputError

Range = tuple[float, float]  # the lowest and the highest value


@dataclass(frozen=True)
class Variation:
    """A range from which a parameter is drawn for some robots, and perhaps drawn again as they move.

    Args:
        low: The lowest value, in the parameter's unit.
        high: The highest. Draws are uniform.
        share: The chance that a draw comes from this range. Otherwise the parameter is as in a healthy robot.
        every_s: The mean time between draws in an episode, which come at random times. At 0 there is only the first.
        start_s: The time of the first draw. Until then the parameter is healthy.
        relative: Whether `low` and `high` are factors on the robot config's value, or for an offset are added to it.
        margin: In the parameter's unit, how far each way from the robot config's value both this range and that of
            healthy robots reach at least. It is the uncertainty of a value that was identified.
    """

    low: float
    high: float
    _: KW_ONLY
    share: float = 1.0
    every_s: float = 0.0
    start_s: float = 0.0
    relative: bool = False
    margin: float = 0.0

    __pydantic_config__ = {"extra": "forbid"}  # noqa: RUF012

    @property
    def is_plain(self) -> bool:
        """Whether every robot draws from it, once, at the start."""
        return self.share == 1 and not self.every_s and not self.start_s


@dataclass(frozen=True)
class Scenario:
    """Parameters that change together, in a share of the episodes. `improve` adds one for each fault that it repairs.

    In those episodes the other variations are rarer, and those of the same quantities are left out.

    Args:
        ranges: By parameter, its mildest and its worst value, as a factor or an offset. One draw sets them all.
        share: The share of episodes. Those of all scenarios add up to 1 at most.
        every_s: The mean time between draws, some of which leave the robot healthy. At 0 there is only the first.
    """

    ranges: Mapping[str, Range]
    share: float
    every_s: float = 0.0

    __pydantic_config__ = {"extra": "forbid"}  # noqa: RUF012


Randomization = Mapping[str, Range | Variation | Scenario]  # by parameter; a scenario has a name of its own
DEFAULT_RANGES: Randomization = {}


def scenarios_of(randomization: Randomization) -> dict[str, Scenario]:
    return {name: one for name, one in randomization.items() if isinstance(one, Scenario)}


def read_variation(name: str, given: object) -> Range | Variation:
    """Check the randomization of one parameter: a range, a `Variation`, or a mapping of its fields."""
    if not isinstance(given, Variation | Mapping):
        ends = np.array(given, object)
        if ends.shape != (2,) or not all(isinstance(end, Real) for end in ends):
            raise InputError(f"the randomization of '{name}' must be its lowest and highest value, not {given!r}")
        return float(ends[0]), float(ends[1])
    try:
        one = given if isinstance(given, Variation) else Variation(**given)
    except TypeError:
        fields = "low and high, and may have share, every_s, start_s, relative and margin"
        raise InputError(f"the randomization of '{name}' must have {fields}; not {given!r}") from None
    if not all(isinstance(value, Real) and math.isfinite(value) for value in astuple(one)):
        raise InputError(f"the randomization of '{name}' must hold finite numbers, not {given!r}")
    if not 0 <= one.share <= 1 or min(one.every_s, one.start_s, one.margin) < 0:
        raise InputError(
            f"the randomization of '{name}' needs a share from 0 to 1, and times and a margin of 0 or more"
        )
    return one
