"""A recorded flight as arrays, and the steps in it that can be learned from."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from entropy_policies.bags.columns import Columns, Table, decode_columns
from entropy_policies.bags.layout import APPLIED, ODOM, Phase, Source
from entropy_policies.bags.pairing import event_rows, pair
from entropy_policies.bags.reader import BagReader
from entropy_sim.errors import InputError
from entropy_sim.state import ODOMETRY, StateLayout, imu_and_joints

# States this many periods apart, give or take, follow one another. One lost state makes it two.
PERIOD_TOLERANCE = 0.5
# A step this much longer than the speed explains is a reset or a tracking glitch.
LEAP_M = 0.25
MAX_MESSAGES = 20_000_000  # over 13 hours of the quadrotor, which take some GB


class Alarm(NamedTuple):
    time: float
    reason: str


class PhaseChange(NamedTuple):
    time: float
    phase: str  # a layout.Phase
    reason: str
    row: int  # the first state in this phase; the number of states if there is none


class Transitions(NamedTuple):
    """Steps from state `rows[i]` of a flight to the next. Each unbroken run ends terminated or truncated."""

    rows: np.ndarray
    states: np.ndarray
    applied: np.ndarray
    next_states: np.ndarray
    sources: np.ndarray
    terminated: np.ndarray  # the step ended in a crash
    truncated: np.ndarray  # the record breaks off after the step, so its future value still counts


@dataclass(frozen=True, eq=False)
class Recording:
    """One row for each recorded state. What was not recorded for a state is NaN, or "" in `sources`."""

    time: np.ndarray  # [T] s, the driver's stamps; steps back where its clock did
    states: np.ndarray  # [T, 13] position, quaternion (w, x, y, z), body velocity, body rates; or the OpenCat's own row
    actuators: tuple[str, ...]
    applied: np.ndarray  # [T, n] what the driver applied in answer to the state
    sources: np.ndarray  # [T] a layout.Source
    signals: dict[str, np.ndarray]
    alarms: list[Alarm]
    phases: list[PhaseChange]
    period_s: float
    about: dict[str, str]
    loss: str | None
    layout: StateLayout = ODOMETRY  # of `states`
    limits: dict[str, tuple[float, float]] = field(default_factory=dict)  # outside which a signal trips the monitor

    def transitions(self) -> Transitions:
        """The steps under power whose two states and applied command were all recorded."""
        down, crashes, begins = np.zeros((3, len(self.time)), dtype=bool)
        for change in self.phases:
            down[change.row :] = change.phase == Phase.CRASHED
            crashes[change.row : change.row + 1] |= change.phase == Phase.CRASHED
            # A simulator may have put the robot back at its start.
            begins[change.row : change.row + 1] |= change.phase in (Phase.DISARMED, Phase.ARMED)
        # A reset can bear the stamp of the crash before it.
        crashed = down | crashes
        begins &= ~crashes

        layout = self.layout
        valid = np.isfinite(self.states).all(axis=1) & self.states[:, layout.attitude].any(axis=1)
        with np.errstate(invalid="ignore", over="ignore"):
            moved_m = np.linalg.norm(np.diff(self.states[:, layout.position], axis=0), axis=1)
            leaps = moved_m > np.linalg.norm(self.states[:-1, layout.velocity], axis=1) * self.period_s + LEAP_M
        follows = np.abs(np.diff(self.time) - self.period_s) < PERIOD_TOLERANCE * self.period_s
        flying = valid & np.isfinite(self.applied).all(axis=1) & (self.sources != Source.IDLE.value) & ~crashed
        usable = flying[:-1] & valid[1:] & follows & ~leaps & ~begins[1:]

        rows = np.flatnonzero(usable)
        terminated = crashed[rows + 1]
        return Transitions(
            rows=rows,
            states=self.states[rows],
            applied=self.applied[rows],
            next_states=self.states[rows + 1],
            sources=self.sources[rows],
            terminated=terminated,
            truncated=~np.append(usable, False)[rows + 1] & ~terminated,
        )


def read_flight(path: Path | str, namespace: str | None = None, actuators: Sequence[str] | None = None) -> Recording:
    """`namespace` picks one robot of several. `actuators` orders the columns of `applied`; the bag does by default."""
    bag = BagReader(path)
    columns = _choose_robot(decode_columns(bag.messages(MAX_MESSAGES)), namespace, bag)
    names = _actuators(columns, actuators, bag.path)
    board = _board(columns, names)
    clock, states = board or (columns.odom, columns.odom.values())
    stamps_ns = np.asarray(clock.stamps_ns)
    period_s = _period_s(bag, stamps_ns)
    applied, sources = _applied(columns, clock, names)
    rows = event_rows(clock, columns.statuses, reach_ns=(1 + PERIOD_TOLERANCE) * period_s * 1e9)

    misfits = sum(len(table) for shape, table in columns.applied.items() if set(shape.names) != set(names))
    malformed = columns.malformed + Counter({APPLIED: misfits})
    losses = [bag.loss, *(f"malformed {name} messages were left out ({count})" for name, count in malformed.items())]
    return Recording(
        time=stamps_ns / 1e9,
        states=states,
        actuators=names,
        applied=applied,
        sources=sources,
        signals=_signals(columns, clock),
        alarms=[Alarm(event.stamp_ns / 1e9, event.message) for event in columns.alarms],
        phases=[
            PhaseChange(event.stamp_ns / 1e9, event.message, event.reason, row)
            for event, row in zip(columns.statuses, rows, strict=True)
        ],
        period_s=period_s,
        about=bag.about,
        loss="; ".join(filter(None, losses)) or None,
        layout=imu_and_joints(names) if board else ODOMETRY,
        limits=columns.limits,
    )


def _choose_robot(robots: dict[str, Columns], namespace: str | None, bag: BagReader) -> Columns:
    def lacks(columns: Columns) -> list[str]:
        sensed = columns.odom or (columns.applied and _board(columns, _actuators(columns, None, bag.path)))
        return [name for name, found in ((ODOM, sensed), (APPLIED, columns.applied)) if not found]

    flown = ", ".join(f"/{name}" for name, columns in sorted(robots.items()) if not lacks(columns))
    candidates = list(robots.values()) if namespace is None else [robots.get(namespace.strip("/"), Columns())]
    whole = [columns for columns in candidates if not lacks(columns)]
    if len(whole) == 1:
        return whole[0]
    if whole:
        raise InputError(f"{bag.path} holds several robots; choose one namespace of {flown}")
    if flown:
        raise InputError(f"{bag.path} holds no flight under {namespace}, only under {flown}")
    missing = min(map(lacks, [*candidates, Columns()]), key=len)
    raise InputError(
        f"{bag.path} holds no flight: it lacks readable messages on {' and '.join(missing)}"
        + (f" ({bag.loss})" if bag.loss else "")
    )


def _board(columns: Columns, names: tuple[str, ...]) -> tuple[Table, np.ndarray] | None:
    """Where the actuators are on `joint_states` beside an `imu`, those are the state, and no `odom` is sensed."""
    tables = [(table, shape) for shape, table in columns.joints.items() if set(shape.names) == set(names)]
    if not (tables and columns.imu):
        return None
    clock, shape = max(tables, key=lambda entry: len(entry[0]))
    records = np.searchsorted(columns.imu.places, clock.places) - 1
    ages = np.maximum(0, np.asarray(clock.stamps_ns) - np.asarray(columns.imu.stamps_ns)[records]) / 1e9
    targets = clock.values()[:, [shape.names.index(name) for name in names]]
    states = np.column_stack([columns.imu.values()[records], ages, targets])
    states[records < 0] = np.nan
    return clock, states


def _period_s(bag: BagReader, stamps_ns: np.ndarray) -> float:
    if "period_s" not in bag.about:
        steps_ns = np.diff(stamps_ns)
        return float(np.median(steps_ns[steps_ns > 0])) / 1e9 if (steps_ns > 0).any() else math.nan
    try:
        period_s = float(bag.about["period_s"])
    except ValueError:
        period_s = math.nan
    if not 0 < period_s < math.inf:
        raise InputError(f"{bag.path} has period_s {bag.about['period_s']!r}, which is not a positive number")
    return period_s


def _actuators(columns: Columns, wanted: Sequence[str] | None, path: Path) -> tuple[str, ...]:
    orders: Counter[tuple[str, ...]] = Counter()
    for shape, table in columns.applied.items():
        orders[shape.names] += len(table)
    usual = orders.most_common(1)[0][0]
    if wanted is not None and sorted(wanted) != sorted(usual):
        raise InputError(f"{path} commands {', '.join(usual)}, not {', '.join(wanted)}")
    return usual if wanted is None else tuple(wanted)


def _applied(columns: Columns, clock: Table, names: tuple[str, ...]) -> tuple[np.ndarray, np.ndarray]:
    tables = {shape: table for shape, table in columns.applied.items() if set(shape.names) == set(names)}
    applied = np.full((len(clock), len(names)), np.nan)
    shapes = np.full(len(clock), len(tables))
    pairs = pair(clock, list(tables.values()))
    for number, ((shape, table), (rows, picks)) in enumerate(zip(tables.items(), pairs, strict=True)):
        applied[rows] = table.values()[picks][:, [shape.names.index(name) for name in names]]
        shapes[rows] = number
    return applied, np.array([*(shape.frame_id for shape in tables), ""])[shapes]


def _signals(columns: Columns, clock: Table) -> dict[str, np.ndarray]:
    names = dict.fromkeys(name for shape in columns.signals for name in shape.names)
    signals = {name: np.full(len(clock), np.nan) for name in names}
    pairs = pair(clock, list(columns.signals.values()))
    for (shape, table), (rows, picks) in zip(columns.signals.items(), pairs, strict=True):
        for name, values in zip(shape.names, table.values().T, strict=True):
            signals[name][rows] = values[picks]
    return signals
