"""The file of `--columns`: which columns or fields of a log hold what, in which units and frames."""

import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

from pydantic import BeforeValidator, Field, FiniteFloat, StrictInt, StrictStr

from entropy_policies.logs.spec import Command
from entropy_sim import tables
from entropy_sim.errors import InputError
from entropy_sim.yaml_file import Section, YamlFile, unknown

GRAVITY = 9.80665
# For each SI unit, the units that a log may have instead, and their size.
UNITS: dict[str, dict[str, float]] = {
    "m": tables.UNITS["m"] | {"ft": 0.3048},
    "s": tables.UNITS["s"] | {"us": 1e-6, "ns": 1e-9},
    "rad": tables.UNITS["rad"] | {"mrad": 1e-3},
    "m/s": tables.UNITS["m/s"] | {"cm/s": 0.01, "mm/s": 1e-3, "ft/s": 0.3048},
    "rad/s": {"rad/s": 1.0, "deg/s": math.pi / 180, "mrad/s": 1e-3, "rpm": math.tau / 60},
    "m/s^2": {"m/s^2": 1.0, "g": GRAVITY, "mg": GRAVITY / 1000, "mm/s^2": 1e-3},
    "V": {"V": 1.0, "mV": 1e-3},
    "N": {"N": 1.0, "mN": 1e-3, "gf": GRAVITY / 1000},
    "fraction": {"fraction": 1.0, "percent": 0.01, "pwm": 1 / 65535},
    "1": {},
}

Keys = tuple[str, ...]  # lead to an entry of the file
Column = str | int  # a name, a message's field, or a column's number from 1
Axes = Literal["enu", "flu", "ned", "frd"]


def _listed(value: object) -> object:
    return value if isinstance(value, list) else [value]


def _require_columns(value: object) -> object:
    if not all(type(each) in (str, int) for each in (value if isinstance(value, list) else [value])):
        raise ValueError("expected names, or numbers of columns from 1")
    return _listed(value)


def _spelt_out(value: object) -> object:
    return value if isinstance(value, dict) else {"columns": value}


class Channel(Section, frozen=True):
    """One quantity. Its value is (logged - `zero`) * `scale`, in `unit`."""

    columns: Annotated[list[StrictStr | StrictInt], BeforeValidator(_require_columns)]
    source: str = ""  # a topic, or a file in the run's folder
    unit: str = ""
    scale: Annotated[list[FiniteFloat], BeforeValidator(_listed)] = Field(default=[1.0])
    zero: FiniteFloat = 0.0
    order: Literal["xyzw", "wxyz"] = "xyzw"
    frame: Literal["body", "world"] = "body"
    axes: Axes | None = None


_Channel = Annotated[Channel, BeforeValidator(_spelt_out)]


class Clock(Section, frozen=True):
    """When the rows of one source were taken."""

    time: _Channel | None = None
    rate: FiniteFloat | None = Field(default=None, gt=0)  # Hz, for rows without stamps
    offset: FiniteFloat = 0.0  # seconds to add


class Motion(Section, frozen=True):
    position: _Channel | None = None
    quaternion: _Channel | None = None
    euler: _Channel | None = None
    velocity: _Channel | None = None
    rates: _Channel | None = None


class Columns(Motion, frozen=True):
    robot: str = ""
    axes: Axes = "enu"
    source: str = ""  # of each channel that names none
    time: _Channel | None = None
    rate: FiniteFloat | None = Field(default=None, gt=0)
    clocks: dict[str, Clock] = Field(default={})  # by source, where `time` or `rate` is not its own
    commands: dict[str, _Channel] = Field(default={})
    estimate: Motion | None = None
    reference: _Channel | None = None
    reference_yaw: _Channel | None = None
    accelerometer: _Channel | None = None
    voltage: _Channel | None = None


class Quantity(NamedTuple):
    unit: str
    widths: tuple[int, ...]
    options: tuple[str, ...] = ()


QUANTITIES = {
    "position": Quantity("m", (2, 3)),
    "quaternion": Quantity("1", (4,), ("order",)),
    "euler": Quantity("rad", (1, 3)),
    "velocity": Quantity("m/s", (1, 2, 3), ("frame",)),
    "rates": Quantity("rad/s", (1, 3), ("frame",)),
    "reference": Quantity("m", (2, 3)),
    "reference_yaw": Quantity("rad", (1,)),
    "accelerometer": Quantity("m/s^2", (3,)),
    "voltage": Quantity("V", (1,)),
    "time": Quantity("s", (1,)),
}
COMMANDS, ESTIMATE = "commands", "estimate"


class Entry(NamedTuple):
    """A channel that has been checked, with its source and axes filled in."""

    keys: Keys
    channel: Channel
    units: Mapping[str, float]  # that it may have
    mirrored: bool = False  # for a command: see `Command`

    @property
    def name(self) -> str:
        return ".".join(self.keys)

    def changed(self, **fields: object) -> "Entry":
        return self._replace(channel=self.channel.model_copy(update=fields))


class MappingFile:
    """A mapping, with errors that give the line."""

    def __init__(self, path: str | Path) -> None:
        try:
            self._file = YamlFile(Path(path))
        except OSError as error:
            raise InputError(f"{path}: cannot be read: {error.strerror}") from error
        self.path, self.columns = self._file.path, self._file.read(Columns)

    def error(self, keys: tuple[object, ...], cause: str) -> InputError:
        return self._file.error(keys, cause)

    def entries(self, commands: Mapping[str, Command] | None) -> dict[Keys, Entry]:
        """Every channel but the clocks. `commands` are those that the robot knows, if there is a robot."""
        columns = self.columns
        if not columns.position or not (columns.quaternion or columns.euler):
            raise self.error((), "needs `position`, and an attitude as `quaternion` or `euler`")
        entries = [*self._entries((), columns), *self._entries((ESTIMATE,), columns.estimate or Motion())]
        for name, channel in columns.commands.items():
            if commands is not None and name not in commands:
                raise self.error((COMMANDS, name), unknown("command", name, commands))
            unit, width, _, mirrored, _ = commands[name] if commands else Command(width=len(channel.columns))
            entries.append(self._entry((COMMANDS, name), channel, Quantity(unit, (width,)))._replace(mirrored=mirrored))
        used = {entry.channel.source for entry in entries}
        for source in columns.clocks.keys() - used:
            raise self.error(("clocks", source), unknown("source", source, sorted(used)))
        return {entry.keys: entry for entry in entries}

    def clock(self, source: str) -> tuple[Entry | None, float | None, float]:
        """The stamps of a source or else its rate, if the mapping gives either, and its offset."""
        own = self.columns.clocks.get(source, Clock())
        keys, clock = (("clocks", source), own) if own.time or own.rate else ((), self.columns)
        if clock.time and clock.rate:
            raise self.error((*keys, "rate"), "give `time` or `rate`, and not both")
        time = self._entry((*keys, "time"), clock.time, QUANTITIES["time"], source) if clock.time else None
        return time, clock.rate, own.offset

    def _entries(self, keys: Keys, motion: Motion) -> Iterator[Entry]:
        if motion.quaternion and motion.euler:
            raise self.error((*keys, "euler"), "give `quaternion` or `euler`, and not both")
        for name, quantity in QUANTITIES.items():
            if name != "time" and (channel := getattr(motion, name, None)):
                yield self._entry((*keys, name), channel, quantity)

    def _entry(self, keys: Keys, channel: Channel, quantity: Quantity, source: str = "") -> Entry:
        name, width = keys[-1], len(channel.columns)
        if width not in quantity.widths:
            raise self.error(keys, f"{name} needs {' or '.join(map(str, quantity.widths))} columns, and has {width}")
        if len(set(channel.columns)) < width:
            raise self.error(keys, f"{name} has a column twice")
        if len(channel.scale) not in (1, width) or not all(channel.scale):
            raise self.error((*keys, "scale"), "needs one scale, or one for each column, and none may be 0")
        for option in {"order", "frame"} & channel.model_fields_set - set(quantity.options):
            raise self.error((*keys, option), f"`{option}` does not apply to {name}")
        units = UNITS.get(quantity.unit, {unit: size for sizes in UNITS.values() for unit, size in sizes.items()})
        unit = next((unit for unit in units if unit.lower() == channel.unit.lower()), "")
        if channel.unit and not unit:
            cause = unknown(f"unit of {name}", channel.unit, units) if units else f"{name} has no unit"
            raise self.error((*keys, "unit"), cause)
        source, axes = channel.source or source or self.columns.source, channel.axes or self.columns.axes
        return Entry(keys, channel, units).changed(unit=unit, source=source, axes=axes)
