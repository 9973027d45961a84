"""How calibrated thresholds stand to the robot's fixed limits."""

import logging
from collections.abc import Mapping, Sequence

from entropy_policies.monitor import Limits
from entropy_training.calibration.conformal import Side

logger = logging.getLogger(__name__)

LOOSEST = 2.0  # times a fixed limit, for a threshold from simulation


def kept_limits(fixed: Mapping[str, Limits], sides: Sequence[Side]) -> dict[str, Limits]:
    return {name: limits for name, limits in fixed.items() if name not in [side.signal for side in sides]}


def loosest_limits(fixed: Mapping[str, Limits], sides: Sequence[Side]) -> dict[str, Limits]:
    """For simulation. A sloppy policy would otherwise buy its few false alarms with a monitor that sees nothing."""
    widened = {
        name: limits._replace(high=LOOSEST * limits.bounds()[1], margin=LOOSEST * limits.margin)
        for name, limits in fixed.items()
    }
    return widened | kept_limits(fixed, sides)


def capped(thresholds: Mapping[str, Limits], caps: Mapping[str, Limits]) -> dict[str, Limits]:
    return {
        name: min(limits, caps.get(name, limits), key=lambda each: each.bounds()[1])
        for name, limits in thresholds.items()
    }


def listed(limits: Mapping[str, Limits]) -> str:
    return ", ".join(f"{name} {each.high:g}" for name, each in limits.items() if each.margin and each.high)


def note_loosened(fixed: Mapping[str, Limits], thresholds: Mapping[str, Limits]) -> None:
    for name, limits in fixed.items():
        if (high := thresholds.get(name, limits).bounds()[1]) > limits.bounds()[1]:
            logger.warning("%s now trips above %.3g, which is beyond the robot's fixed %g", name, high, limits.high)
