"""Formatting figures for a table."""

import math
from collections.abc import Iterable

import numpy as np


class Spread(str):
    """A cell that keeps the values behind its text, for the JSON."""

    values: list[float | None]  # None where it was not finite

    @classmethod
    def of(cls, text: str, values: Iterable[float]) -> "Spread":
        cell = cls(text)
        cell.values = [value if math.isfinite(value) else None for value in values]
        return cell


def number(value: float, significant: int = 3, limit: float = math.inf) -> str:
    """With no exponent, and never rounded beyond the units.

    A run that ended at `limit`, short of its goal, has an infinite value. All that is known is that it needs more.
    """
    if value == math.inf and limit < math.inf:
        return f"over {round(limit, 1 if limit >= 10 else 2):,g}"
    if not value or not math.isfinite(value):
        return f"{value:g}"
    return f"{value:,.{max(0, significant - 1 - math.floor(math.log10(abs(value))))}f}"


def spread(
    values: Iterable[float] | float, decimals: int | None = None, unit: str = "", limit: float = math.inf
) -> Spread:
    """The median and, if they differ, the range. By default it has three significant digits."""
    given = np.array(list(values) if isinstance(values, Iterable) else [values], float)

    def shown(value: float) -> str:
        if decimals is None or not math.isfinite(value):
            return number(value, limit=limit)
        return f"{value:,.{decimals if value < 10 else min(decimals, int(value < 100))}f}"

    low, middle, high = (shown(statistic(given)) for statistic in (np.min, np.median, np.max))
    return Spread.of(f"{middle} {unit}".rstrip() + f" ({low} to {high})" * (low != high), given.tolist())


def listed(values: Iterable[float], significant: int = 2, between: str = "; ") -> str:
    return between.join(f"{it:,}" if isinstance(it, int) else number(it, significant) for it in values)
