"""Whether learning has levelled off, and whether a claim holds."""

import numpy as np

from entropy_training.intervals import Interval, final_returns

LEVEL_SHARE = 0.1
HOLDS, REVERSED, NOT_SHOWN, NO_VERDICT = "holds", "reversed", "not shown", "no verdict"


def has_levelled_off(curves: np.ndarray) -> bool:
    """Whether seeds moved little from the third quarter to the last. Rises and falls do not cancel."""
    quarter = curves.shape[1] // 4
    before, last = curves[:, -2 * quarter : -quarter].mean(axis=1), final_returns(curves)
    return bool(np.abs(last - before).mean() <= LEVEL_SHARE * np.abs(last).mean())


def verdict(gap: Interval, bar: float) -> str:
    """Judge the claim that the gap is above `bar`."""
    return HOLDS if gap.low > bar else REVERSED if gap.high < bar else NOT_SHOWN
