"""The part of a robot's definition that reading other people's logs uses."""

import math
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

import numpy as np

# A log's commands and other channels by name, in SI units. Each has a row for each state.
Logged = Mapping[str, np.ndarray]


class Command(NamedTuple):
    """A kind of command that a log may hold."""

    unit: str = ""  # an SI unit of `mapping.UNITS`, or "" for any
    width: int = 1
    peak: tuple[float, float] = (0.0, math.inf)  # the plausible range of its largest magnitude in a log
    mirrored: bool = False  # whether its sign differs between FLU and FRD axes
    usual_names: str = ""  # a pattern for the columns that `inspect` proposes; see `proposal`


class Conversion(NamedTuple):
    """How some commands of a log give the robot's own."""

    commands: tuple[str, ...]
    apply: Callable[[Logged, np.ndarray], np.ndarray]  # from what was logged and the sensed states, to [row, actuator]
    unlogged: tuple[str, ...] = ()  # the actuators for which a sensed value stands in


class LogSpec(NamedTuple):
    """How logs that others recorded are read for a robot. A mapping can always name its actuators themselves.

    Attributes:
        commands: What a mapping may list under `commands`.
        conversions: The ways to its actuators from other commands.
        lift: For a robot that flies by tilting its thrust, a measure of that thrust from its commands [row, actuator].
        expected: From commands and states, pairs of what the commands ask for and what happened, by command.
        follow: For demonstrations: from a control step, the states [row, column] of an unbroken stretch and the path
            [row, x y z yaw] that was wanted, resets the control step and gives its reference input for each row.
        holonomic: Whether it can move sideways.
    """

    commands: Mapping[str, Command] = {}
    conversions: tuple[Conversion, ...] = ()
    lift: Callable[[np.ndarray], np.ndarray] | None = None
    expected: Callable[[np.ndarray, np.ndarray], Mapping[str, tuple[np.ndarray, np.ndarray]]] = lambda *_: {}
    follow: Callable[..., Iterable[object]] | None = None
    holonomic: bool = True
