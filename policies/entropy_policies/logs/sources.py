"""Fetching the numbers that a mapping names, from CSV files or from a bag's topics."""

import re
import struct
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import fields, is_dataclass
from functools import reduce
from pathlib import Path
from typing import NamedTuple

import numpy as np
from rosbags.serde import SerdeError
from rosbags.typesys import Stores, TypesysError, get_types_from_msg, get_typestore

from entropy_policies.bags.columns import RosMessage
from entropy_policies.bags.flight import MAX_MESSAGES
from entropy_policies.bags.reader import BagReader
from entropy_policies.logs.clocks import on_one_clock
from entropy_policies.logs.mapping import Column, Entry, Keys, MappingFile
from entropy_sim.errors import InputError
from entropy_sim.tables import LogTable
from entropy_sim.yaml_file import unknown

UNDECODABLE = (SerdeError, ValueError, IndexError, AssertionError, struct.error)
# Bags from before ROS 2 Iron carry no definitions, and these are not among the standard ones.
_DEFINITIONS = {
    "ackermann_msgs/msg/AckermannDrive": "\n".join(
        f"float32 {name}" for name in ("steering_angle", "steering_angle_velocity", "speed", "acceleration", "jerk")
    ),
    "ackermann_msgs/msg/AckermannDriveStamped": "std_msgs/Header header\nAckermannDrive drive",
}
_LONGEST_ARRAY = 64  # whose elements are listed as fields


class Log(NamedTuple):
    """A log's numbers, as they were logged."""

    entries: dict[Keys, Entry]
    values: dict[Keys, np.ndarray]  # [row of its source, column]
    times: dict[str, np.ndarray]  # of each source's rows, in seconds on one clock
    loss: str | None


def read_tables(path: Path, mapping: MappingFile, entries: dict[Keys, Entry]) -> Log:
    """From one CSV file, or from several in a run's folder."""
    clocks = {source: mapping.clock(source) for source in dict.fromkeys(e.channel.source for e in entries.values())}
    wanted = defaultdict(list)
    for entry in (*entries.values(), *(time for time, _, _ in clocks.values() if time)):
        wanted[entry.channel.source].append(entry)
    values, resolved, losses = {}, {}, []
    for source, own in wanted.items():
        table = LogTable(_file(path, mapping, own[0]))
        indices = [[_index(table, mapping, entry, column) for column in entry.channel.columns] for entry in own]
        used = sorted({index for each in indices for index in each})
        numbers = table.read(used)
        losses.append(table.loss)
        for entry, each in zip(own, indices, strict=True):
            values[source, entry.keys] = numbers[:, np.searchsorted(used, each)]
            resolved[source, entry.keys] = _with_header_unit(table, mapping, entry, each)
    times = {}
    for source, (time, rate, offset) in clocks.items():
        rows = len(values[source, wanted[source][0].keys])
        if time:
            stamps = in_si(resolved[time.channel.source, time.keys], values[time.channel.source, time.keys])[:rows, 0]
            times[source] = offset + np.pad(stamps, (0, rows - len(stamps)), constant_values=np.nan)
        elif rate:
            times[source] = offset + np.arange(rows) / rate
        else:
            raise mapping.error((), "needs `time`, the column of stamps, or else `rate`, in Hz")
    return Log(
        {keys: resolved[entry.channel.source, keys] for keys, entry in entries.items()},
        {keys: values[entry.channel.source, keys] for keys, entry in entries.items()},
        times,
        "; ".join(filter(None, losses)) or None,
    )


def in_si(entry: Entry, values: np.ndarray) -> np.ndarray:
    channel = entry.channel
    return (values - channel.zero) * channel.scale * entry.units.get(channel.unit, 1.0)


def _file(path: Path, mapping: MappingFile, entry: Entry) -> Path:
    source, keys = entry.channel.source, (*entry.keys, "source")
    if source.startswith("/"):
        raise mapping.error(keys, f"{source} is a topic, and {path} is not a bag")
    if not path.is_dir():
        if source:
            raise mapping.error(keys, f"names the file {source}, so give the run's folder in place of {path}")
        return path
    if not source:
        raise InputError(f"{path}: is a folder, and {mapping.path} names no file in it as a `source`; give a CSV file")
    if not (path / source).is_file():
        files = sorted(file.name for file in path.iterdir() if file.is_file())[:_LONGEST_ARRAY]
        raise mapping.error(keys, f"{path}: {unknown('file', source, files) if files else 'holds no file'}")
    return path / source


def _index(table: LogTable, mapping: MappingFile, entry: Entry, column: Column) -> int:
    if isinstance(column, int):
        found, cause = [column - 1][: 1 <= column <= table.width], f"has columns 1 to {table.width}, and no {column}"
    elif found := table.matches(column):
        cause = f"has {len(found)} columns named {column!r}; give the number of one, from 1"
    elif table.header:
        cause = unknown("column", column, table.header)
    else:
        cause = f"has no header, so give the number of {column!r}, from 1"
    if len(found) != 1:
        raise _column_error(mapping, entry, column, f"{table.path}: {cause}")
    return found[0]


def _column_error(mapping: MappingFile, entry: Entry, column: Column, cause: str) -> InputError:
    return mapping.error((*entry.keys, "columns", entry.channel.columns.index(column)), cause)


def _with_header_unit(table: LogTable, mapping: MappingFile, entry: Entry, indices: Sequence[int]) -> Entry:
    """Take the unit from the header if the mapping gives none, and refuse one that contradicts it."""
    known = {unit.lower(): unit for unit in entry.units}
    for index in indices if table.labels and entry.channel.scale == [1.0] else ():
        if unit := known.get(table.labels[index][1]):
            entry = entry.changed(unit=entry.channel.unit or unit)
            if entry.units[entry.channel.unit] != entry.units[unit]:
                cause = f"{table.path}: {table.header[index]!r} is in {unit}, and not in {entry.channel.unit}"
                raise mapping.error((*entry.keys, "unit"), cause)
    return entry


class Decoder:
    """Decodes the standard messages, and those whose definitions the bag carries."""

    def __init__(self, bag: BagReader) -> None:
        self._bag, self._store = bag, get_typestore(Stores.ROS2_JAZZY)
        for name, text in _DEFINITIONS.items():
            self._store.register(get_types_from_msg(text, name))

    def knows(self, type_name: str) -> bool:
        if type_name not in self._store.types and (text := self._bag.definitions.get(type_name)):
            try:
                parts = get_types_from_msg(text, type_name)
                self._store.register({name: part for name, part in parts.items() if name not in self._store.types})
                self._store.get_msgdef(type_name)
            except (TypesysError, KeyError):
                return False
        return type_name in self._store.types

    def __call__(self, data: bytes, type_name: str) -> RosMessage:
        return self._store.deserialize_cdr(data, type_name)


def numeric_fields(value: RosMessage, name: str = "") -> Iterator[str]:
    """The path of each number in a message, such as `pose.position.x` or `data[2]`."""
    if is_dataclass(value):
        for field in fields(value):
            if not field.name.startswith("_") and not field.name.isupper():
                yield from numeric_fields(getattr(value, field.name), f"{name}.{field.name}".lstrip("."))
    elif isinstance(value, list | np.ndarray):
        for index, element in enumerate(value[:_LONGEST_ARRAY]):
            yield from numeric_fields(element, f"{name}[{index}]")
    elif not isinstance(value, str):
        yield name


class _Topic:
    """The wanted fields of one topic's messages."""

    def __init__(self, entries: Sequence[Entry]) -> None:
        self.entries = entries
        self.fields = list(dict.fromkeys(column for entry in entries for column in entry.channel.columns))
        self._paths = [[int(p) if p.isdecimal() else p for p in re.findall(r"\w+", str(name))] for name in self.fields]
        self._rows, self.example = array("d"), None

    def add(self, message: RosMessage, time_ns: int) -> None:
        self.example = self.example or message
        stamp = getattr(getattr(message, "header", message), "stamp", None)
        stamp_s = stamp.sec + stamp.nanosec / 1e9 if stamp and hasattr(stamp, "nanosec") else 0.0
        self._rows.extend([time_ns / 1e9, stamp_s, *(_follow(message, path) for path in self._paths)])

    def table(self) -> np.ndarray:
        """Rows of the time recorded, the header's stamp or 0, and the fields."""
        return np.asarray(self._rows).reshape(-1, 2 + len(self.fields))

    def values(self, entry: Entry) -> np.ndarray:
        return self.table()[:, [2 + self.fields.index(column) for column in entry.channel.columns]]


def _follow(message: RosMessage, path: Sequence[str | int]) -> float:
    try:
        return float(reduce(lambda at, key: at[key] if isinstance(key, int) else getattr(at, key), path, message))
    except (AttributeError, LookupError, TypeError, ValueError):  # an array may be short in some messages
        return np.nan


def read_topics(path: Path, mapping: MappingFile, entries: dict[Keys, Entry]) -> Log:
    """From a bag."""
    wanted = defaultdict(list)
    for entry in entries.values():
        if not entry.channel.source:
            raise mapping.error(entry.keys, f"{path} is a bag, so {entry.name} needs its topic as `source`")
        wanted[entry.channel.source].append(entry)
    clocks = {source: mapping.clock(source) for source in wanted}
    topics = {}
    for source, (time, rate, _) in clocks.items():
        if rate or (time and time.channel.source != source):
            raise mapping.error(("clocks", source), f"{source} is a topic, and has the times of its own messages")
        topics[source] = _Topic([*wanted[source], *([time] if time else [])])
    bag = BagReader(path)
    malformed = _decode(bag, topics)
    for source, topic in topics.items():
        _require_fields(bag, mapping, source, topic)
    stamps = {}
    for source, (time, _, _) in clocks.items():
        recorded, stamped = topics[source].table()[:, :2].T
        stamps[source] = recorded, in_si(time, topics[source].values(time))[:, 0] if time else stamped
    times = {source: time + clocks[source][2] for source, time in on_one_clock(stamps).items()}
    losses = [bag.loss, *(f"malformed {name} messages were left out ({count})" for name, count in malformed.items())]
    values = {keys: topics[entry.channel.source].values(entry) for keys, entry in entries.items()}
    return Log(entries, values, times, "; ".join(filter(None, losses)) or None)


def _decode(bag: BagReader, topics: Mapping[str, _Topic]) -> Counter[str]:
    """Fill the topics in, and count their malformed messages."""
    decode, malformed = Decoder(bag), Counter[str]()
    by_name = {source.strip("/"): topic for source, topic in topics.items()}
    for name, type_name, time_ns, data in bag.messages(MAX_MESSAGES):
        if topic := by_name.get(name.strip("/")):
            if not decode.knows(type_name):
                raise InputError(f"{bag.path}: {name} has the type {type_name}, whose definition the bag lacks")
            try:
                topic.add(decode(data, type_name), time_ns)
            except UNDECODABLE:
                malformed[name] += 1
    return malformed


def _require_fields(bag: BagReader, mapping: MappingFile, source: str, topic: _Topic) -> None:
    if topic.example is None:
        listed = source.strip("/") in (name.strip("/") for name in bag.types)
        cause = f"{source} has no readable message" if listed else unknown("topic", source, sorted(bag.types))
        keys = topic.entries[0].keys
        raise mapping.error(
            ("source",) if source == mapping.columns.source else (*keys, "source"), f"{bag.path}: {cause}"
        )
    known = list(numeric_fields(topic.example))
    for entry in topic.entries:
        for column, values in zip(entry.channel.columns, topic.values(entry).T, strict=True):
            if column not in known and np.isnan(values).all():
                raise _column_error(mapping, entry, column, f"{bag.path}: {source}: {unknown('field', column, known)}")
