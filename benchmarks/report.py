"""Printing a figure with its spread."""

import numpy as np

SEEDS = range(5)


def spread(values, unit="", digits=3):
    """The median, and the range."""
    low, middle, high = (f"{value:.{digits}g}" for value in np.percentile(values, [0, 50, 100]))
    return f"{middle} {unit}".rstrip() + f" ({low} to {high})"


def show(name, values, unit="", digits=3):
    print(f"{name:58}{spread(values, unit, digits)}", flush=True)
