"""A signal's thresholds. They stand apart from the monitor, so that a policy file opens without numba."""

import math
from typing import NamedTuple


class Limits(NamedTuple):
    """A signal trips the monitor outside `low` to `high`, and counts as quiet `margin` inside them."""

    low: float | None = None
    high: float | None = None
    margin: float = 0.0
    patience: int = 1  # steps in a row outside, before it trips. A non-finite value trips at once.

    def bounds(self) -> tuple[float, float]:
        return -math.inf if self.low is None else self.low, math.inf if self.high is None else self.high
