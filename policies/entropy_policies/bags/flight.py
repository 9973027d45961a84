"""A recorded run as arrays, and the steps in it that can be learned from."""

import math
from bisect import bisect
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel, ValidationError

from entropy_policies.bags.changes import Change, Span, changes_of, notes_at_start, spans_of
from entropy_policies.bags.columns import Columns, Event, Shape, Table, decode_columns
from entropy_policies.bags.layout import APPLIED, DESCRIPTION, ODOM, SIMULATED, Damage, Phase, Source
from entropy_policies.bags.pairing import align, event_rows
from entropy_policies.bags.reader import BagReader
from entropy_sim.catalogue import TASKS
from entropy_sim.errors import InputError
from entropy_sim.former import former_constants, same_config
from entropy_sim.robot_constants import Constants, described, from_text
from entropy_sim.state import ODOMETRY, StateLayout, imu_and_joints

# States this many periods apart, give or take, follow one another. One lost state makes it two.
PERIOD_TOLERANCE = 0.5
# A step this much longer than the speed explains is a reset or a tracking glitch.
LEAP_M = 0.25
LONGEST_PAUSE_S = 60.0  # a longer one is taken for a change of clock
SIMULATIONS = ("pybullet", "batched")  # the drivers whose robots are our nominal ones
MAX_MESSAGES = 20_000_000  # over 13 hours of the quadrotor, which take some GB


class Alarm(NamedTuple):
    time: float
    reason: str


class PhaseChange(NamedTuple):
    time: float
    phase: str  # a layout.Phase
    reason: str
    row: int  # the first state in this phase; the number of states if there is none
    simulated_s: float = 0.0  # since a simulation was first armed or last reset. Older bags do not say.


class Transitions(NamedTuple):
    """Steps from state `rows[i]` of a recording to the next. Each unbroken run ends terminated or truncated."""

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
    states: np.ndarray  # [T, n] as `layout` names them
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
    cmd_vel: list[tuple[int, float, float]] = field(default_factory=list)  # the next row, speed (m/s), yaw rate (rad/s)
    unusable: np.ndarray = field(default_factory=lambda: np.array(""))  # [T] a layout.Damage, or ""; see `read_log`
    constants: Constants | None = None  # the robot config that it was recorded with; see `noted_constants`
    odometry: np.ndarray | None = None  # [T, 13] from a simulator, for a robot that itself senses no position
    changes: list[Change] = field(default_factory=list)  # made while it ran
    spans: list[Span] = field(default_factory=list)  # where a swap changed `limits`, these have each policy's
    # Only a log that was read through a mapping has the rest.
    mapped: bool = False
    estimate: np.ndarray | None = None  # [T, n] the onboard estimate, where `states` is the ground truth
    channels: dict[str, np.ndarray] = field(default_factory=dict)  # such as voltage, accelerometer and reference
    derived: tuple[str, ...] = ()  # which of velocity and rates were computed from the poses
    unlogged: tuple[str, ...] = ()  # actuators whose commands the log lacks, so that what was sensed stands in
    repeated_s: float = 0.0  # of rows that were left out because their stamps had come before

    def __post_init__(self) -> None:
        if not self.unusable.ndim:
            object.__setattr__(self, "unusable", np.full(len(self.time), ""))

    @property
    def sensed(self) -> np.ndarray:
        """The states as the robot itself knew them."""
        return self.states if self.estimate is None else self.estimate

    def spans_under(self, fingerprint: str) -> list[Span]:
        """Those in which this policy was loaded. If one policy was loaded throughout, it is taken to be this one."""
        swapped = len({span.fingerprint for span in self.spans}) > 1
        whole = Span(slice(0, len(self.time)), "", "", False, self.limits)
        return [span for span in self.spans or [whole] if span.fingerprint == fingerprint or not swapped]

    def rows_in(self, spans: Iterable[Span]) -> np.ndarray:
        """Whether each row is in one of the spans."""
        inside = np.zeros(len(self.time), bool)
        for span in spans:
            inside[span.rows] = True
        return inside

    def usable_steps(self) -> np.ndarray:
        """Whether a model may be fitted to the step from each row to the next."""
        return self._step_damage(self.unusable) == ""

    def stretches(self, min_s: float = 0.0) -> list[slice]:
        """The unbroken runs of rows that usable steps join, if they last this long."""
        starts, ends = runs(self.usable_steps())
        return [
            slice(a, b + 1)
            for a, b in zip(starts.tolist(), ends.tolist(), strict=True)
            if (b - a) * self.period_s >= min_s
        ]

    def dropped_s(self) -> dict[str, float]:
        """The seconds that are not usable, by cause."""
        causes, steps = self._step_damage(self.unusable), np.diff(self.time)
        seconds = np.where((steps > 0) & (steps <= LONGEST_PAUSE_S), steps, np.nan_to_num(self.period_s))
        dropped = {str(cause): float(seconds[causes == cause].sum()) for cause in Damage}
        dropped[Damage.STAMPS] += self.repeated_s
        return {cause: round(total, 6) for cause, total in dropped.items() if total}

    def _crashes(self) -> tuple[np.ndarray, np.ndarray]:
        """Whether the robot is down at each row, and whether a new run begins there."""
        down, crashes, begins = np.zeros((3, len(self.time)), dtype=bool)
        for change in self.phases:
            down[change.row :] = change.phase == Phase.CRASHED
            crashes[change.row : change.row + 1] |= change.phase == Phase.CRASHED
            # A simulator may have put the robot back at its start.
            begins[change.row : change.row + 1] |= change.phase in (Phase.DISARMED, Phase.ARMED)
        # A reset can bear the stamp of the crash before it.
        return down | crashes, begins & ~crashes

    def _step_damage(self, marks: np.ndarray) -> np.ndarray:
        """Why each step cannot be used, or "". A mark on either of its rows comes first."""
        layout, steps, (crashed, begins) = self.layout, np.diff(self.time), self._crashes()
        valid = np.isfinite(self.states).all(axis=1) & self.states[:, layout.attitude].any(axis=1)
        with np.errstate(invalid="ignore", over="ignore"):
            moved_m = np.linalg.norm(np.diff(self.states[:, layout.position], axis=0), axis=1)
            leaps = moved_m > np.linalg.norm(self.states[:-1, layout.velocity], axis=1) * self.period_s + LEAP_M
        rules = {
            Damage.GAP: (steps >= (1 + PERIOD_TOLERANCE) * self.period_s) & (steps <= LONGEST_PAUSE_S),
            Damage.STAMPS: ~(np.abs(steps - self.period_s) < PERIOD_TOLERANCE * self.period_s),
            Damage.NAN: ~(valid[:-1] & valid[1:]),
            Damage.CRASHED: crashed[:-1],
            Damage.NO_COMMAND: (~np.isfinite(self.applied).all(axis=1) | (self.sources == Source.IDLE.value))[:-1],
            Damage.JUMP: leaps | begins[1:],
        }
        conditions = [marks[:-1] != "", marks[1:] != "", *rules.values()]
        return np.select(conditions, [marks[:-1], marks[1:], *map(str, rules)], "")

    def transitions(self) -> Transitions:
        """The steps under power whose two states and applied command were all recorded, on the ground or not."""
        usable = self._step_damage(np.where(self.unusable == Damage.GROUND.value, "", self.unusable)) == ""
        crashed = self._crashes()[0]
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


def runs(holds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The start of each run of true values, and the index after its end."""
    edges = np.flatnonzero(np.diff(holds, prepend=False, append=False))
    return edges[::2], edges[1::2]


def read_flight(path: Path | str, namespace: str | None = None, actuators: Sequence[str] | None = None) -> Recording:
    """Read a bag into arrays, with one row for each state.

    Args:
        path: A bag's folder, or one of its storage files.
        namespace: Picks one robot, if the bag holds several.
        actuators: The order of the columns of `applied`; by default the bag's.
    """
    bag = BagReader(path)
    robots = decode_columns(bag.messages(MAX_MESSAGES))
    described = _described_layout(bag)
    columns = _choose_robot(robots, namespace, bag, described)
    names = _actuators(columns, actuators, bag.path)
    legged = _joint_states(columns, names, described)
    clock, states = legged or (columns.odom, columns.odom.values())
    stamps_ns = np.asarray(clock.stamps_ns)
    period_s = _period_s(bag, stamps_ns)
    commands = {shape: table for shape, table in columns.applied.items() if set(shape.names) == set(names)}
    applied, sources = align(clock, commands, names)
    signal_names = list(dict.fromkeys(name for shape in columns.signals for name in shape.names))
    signals = align(clock, columns.signals, signal_names)[0].T.copy()
    # `cmd_vel` may have been remapped out of the robot's namespace.
    twists = [twist for each in robots.values() if each is columns or not each.applied for twist in each.twists]

    def rows_of(events: list[Event]) -> list[int]:
        return event_rows(clock, events, reach_ns=(1 + PERIOD_TOLERANCE) * period_s * 1e9)

    changes = [
        change for events in (columns.settings, columns.faults) for change in changes_of(events, rows_of(events))
    ]
    mismatched = sum(len(table) for shape, table in columns.applied.items() if shape not in commands)
    malformed = columns.malformed + Counter({APPLIED: mismatched})
    losses = [bag.loss, *(f"malformed {name} messages were left out ({count})" for name, count in malformed.items())]
    return Recording(
        time=stamps_ns / 1e9,
        states=states,
        actuators=names,
        applied=applied,
        sources=sources,
        signals=dict(zip(signal_names, signals, strict=True)),
        alarms=[Alarm(event.stamp_ns / 1e9, event.message) for event in columns.alarms],
        phases=[
            PhaseChange(event.stamp_ns / 1e9, event.message, event.reason, row, _simulated_s(event))
            for event, row in zip(columns.statuses, rows_of(columns.statuses), strict=True)
        ],
        period_s=period_s,
        about=notes_at_start(bag.about, columns.settings, columns.faults),
        loss="; ".join(filter(None, losses)) or None,
        layout=(described or imu_and_joints(names)) if legged else ODOMETRY,
        odometry=_odometry(clock, columns) if legged and columns.odom else None,
        limits=next(reversed(columns.limits.values()), {}),
        changes=sorted(changes, key=lambda change: change.row),
        spans=spans_of(columns.settings, rows_of(columns.settings), len(clock), columns.limits),
        constants=noted_constants(bag),
        cmd_vel=[(bisect(clock.places, place), speed, rate) for place, speed, rate in sorted(twists)],
    )


def _simulated_s(status: Event) -> float:
    try:
        return float(status.values.get(SIMULATED, 0))
    except ValueError:
        return 0.0


def _described_layout(bag: BagReader) -> StateLayout | None:
    """That of a robot from a URDF or an MJCF, which the bag describes. Its name becomes known, if it is not yet."""
    if not (text := bag.about.get(DESCRIPTION)):
        return None
    from entropy_sim.articulated.stored import declare_stored, read_stored  # most bags never need these

    if (robot := read_stored(text, str(bag.path))).name not in TASKS:
        declare_stored(text, str(bag.path))
    return robot.layout


def _choose_robot(
    robots: dict[str, Columns], namespace: str | None, bag: BagReader, described: StateLayout | None
) -> Columns:
    def lacks(columns: Columns) -> list[str]:
        names = _actuators(columns, None, bag.path) if columns.applied else ()
        sensed = (columns.odom and not described) or (names and _joint_states(columns, names, described))
        topic = described.topic if described else ODOM
        return [name for name, found in ((topic, sensed), (APPLIED, columns.applied)) if not found]

    recorded = ", ".join(f"/{name}" for name, columns in sorted(robots.items()) if not lacks(columns))
    candidates = list(robots.values()) if namespace is None else [robots.get(namespace.strip("/"), Columns())]
    complete = [columns for columns in candidates if not lacks(columns)]
    if len(complete) == 1:
        return complete[0]
    if complete:
        raise InputError(f"{bag.path} holds several robots; choose one namespace of {recorded}")
    if recorded:
        raise InputError(f"{bag.path} holds no robot's run under {namespace}, only under {recorded}")
    missing = min(map(lacks, [*candidates, Columns()]), key=len)
    loss = f" ({bag.loss})" if bag.loss else ""
    advice = "" if "robot" in bag.about else "; map its topics with --columns FILE, which `inspect` can propose"
    raise InputError(
        f"{bag.path} holds no robot's run: it lacks readable messages on {' and '.join(missing)}{loss}{advice}"
    )


def _joint_states(
    columns: Columns, names: tuple[str, ...], described: StateLayout | None
) -> tuple[Table, np.ndarray] | None:
    """The messages and states of a robot whose state is its joints and perhaps an IMU, or None if it is not one."""
    layout = described or imu_and_joints(names)
    if described:
        tables = [(table, shape) for shape, table in columns.measured.items() if {*layout.joints} <= {*shape.names}]
    else:
        tables = [(table, shape) for shape, table in columns.joints.items() if set(shape.names) == set(names)]
    if not tables or (layout.has_imu and not columns.imu):
        return None
    clock, shape = max(tables, key=lambda entry: len(entry[0]))
    places = [shape.names.index(name) for name in layout.joints]
    joints = clock.values().reshape(len(clock), -1, len(shape.names))[..., places].reshape(len(clock), -1)
    if not layout.has_imu:
        return clock, np.hstack([np.tile((1.0, 0, 0, 0, 0), (len(clock), 1)), joints])
    records = np.searchsorted(columns.imu.places, clock.places) - 1
    ages = np.maximum(0, np.asarray(clock.stamps_ns) - np.asarray(columns.imu.stamps_ns)[records]) / 1e9
    states = np.column_stack([columns.imu.values()[records], ages, joints, columns.rates.values()[records]])
    states[records < 0] = np.nan
    return clock, states[:, : len(layout.names)]


def _odometry(clock: Table, columns: Columns) -> np.ndarray:
    return align(clock, {Shape(ODOMETRY.names, ""): columns.odom}, ODOMETRY.names)[0]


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


class _Stack(BaseModel):
    constants: str
    driver: str = SIMULATIONS[0]


def require_robot(path: str | Path, recording: Recording, task: str, constants: Constants | None) -> None:
    """Refuse a bag of another robot, or of one with other `constants`. None accepts any constants."""
    if (recorded := recording.about.get("robot", task)) != task:
        raise InputError(f"{path}: was recorded on '{recorded}', not on '{task}'")
    noted = recording.constants
    if constants is not None and noted is not None and not same_config(task, noted, constants):
        raise InputError(f"{path}: was recorded with {described(noted)}, not with {described(constants)}")


def noted_constants(bag: BagReader) -> Constants | None:
    """The robot config in a bag's notes, or None if it does not say, as when the recorder was started by hand.

    That of an older simulated robot is completed with the nominal values of its time.
    """
    try:
        text = bag.about.get("constants")
        stack = _Stack(constants=text, driver="") if text else _Stack.model_validate_json(bag.about.get("stack", ""))
        constants = from_text(stack.constants)
    except (ValidationError, InputError):
        return None
    simulated = stack.driver in SIMULATIONS
    return former_constants(bag.about.get("robot", ""), constants) if bag.former and simulated else constants
