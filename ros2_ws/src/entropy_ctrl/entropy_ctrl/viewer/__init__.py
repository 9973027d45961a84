"""The 3D view in a browser, of a running stack or of a bag. It needs the `view` extra."""

from importlib.util import find_spec

from entropy_sim.errors import InputError

DEFAULT_PORT = 8080
MAX_PORT = 64_000  # viser tries the next thousand


def require_viser() -> None:
    if not find_spec("viser"):
        raise InputError("the view needs viser: install this project's `view` extra")
