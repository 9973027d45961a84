"""Checking keyword arguments that are not options of the robot at hand."""

from collections.abc import Mapping

from entropy_policies.registry import ROBOTS, robot_spec
from entropy_sim.errors import InputError


def require_defaults(task: str, options: Mapping[str, object]) -> None:
    """Refuse each option, unless it is another built-in robot's and has its default value, which changes nothing."""
    for name, value in options.items():
        known = (robot_spec(robot).open_references().options() for robot in ROBOTS.own)
        if (owner := next((each for each in known if name in each), None)) is None:
            raise InputError(f"unknown keyword argument '{name}'")
        if value != owner[name]:
            raise InputError(f"--{name.replace('_', '-')} does not apply to '{task}'")
