"""Whether a window can be opened. PyBullet ends the whole process if it cannot."""

import os

from entropy_sim.errors import InputError


def require_display() -> None:
    if not os.environ.get("DISPLAY"):
        raise InputError("gui: there is no display (DISPLAY is not set)")
