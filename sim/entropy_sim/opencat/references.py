"""What an OpenCat can be asked to do without `cmd_vel`: a steady speed and yaw rate, by name."""

from collections.abc import Sequence

from entropy_sim.errors import InputError
from entropy_sim.faults import Fault

DEFAULT_WALK = "walk"
WALKS = {
    "walk": (0.15, 0.0),
    "stand": (0.0, 0.0),
    "back": (-0.08, 0.0),
    "left": (0.1, 0.3),
    "right": (0.1, -0.3),
    "spin-left": (0.0, 0.3),
    "spin-right": (0.0, -0.3),
}
_DURATION, _AFTER_FAULT = 20.0, 3.0  # seconds


def load_walk(name: str) -> tuple[float, float]:
    if name not in WALKS:
        raise InputError(
            f"{name}: the OpenCat knows no position, so it follows no file; choose from {', '.join(WALKS)}"
        )
    return WALKS[name]


def duration(faults: Sequence[Fault]) -> float:
    """Seconds for one walk, and for every fault to show."""
    return max([_DURATION, *(fault.start + _AFTER_FAULT for fault in faults)])
