"""A log's numbers as a recording: in our units and frames, on one even grid, with what is damaged marked."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy.ndimage import correlate1d
from scipy.spatial.transform import Rotation

from entropy_policies.bags.flight import LEAP_M, LONGEST_PAUSE_S, Recording
from entropy_policies.bags.layout import Damage, Source
from entropy_policies.logs.clocks import Timeline
from entropy_policies.logs.damage import NONE, first_of, marked, stale_pose, stale_signal, wild
from entropy_policies.logs.mapping import COMMANDS, ESTIMATE, Entry, Keys
from entropy_policies.logs.series import Series, series
from entropy_policies.logs.sources import Log, in_si
from entropy_policies.logs.spec import Conversion
from entropy_sim.errors import InputError
from entropy_sim.state import ODOMETRY
from entropy_sim.tables import MAX_LOG_LINES

if TYPE_CHECKING:
    from entropy_policies.spec import RobotSpec

POSITION: Keys = ("position",)
_NED_TO_ENU = Rotation.from_matrix([[0, 1, 0], [1, 0, 0], [0, 0, -1]])
_FRD_TO_FLU = Rotation.from_matrix(np.diag([1, -1, -1]))
_SLOPE_S = 0.03  # to each side, over which a missing velocity or rate is derived; two samples at least
_HARDEST_KNOCK = 300.0  # m/s^2, between two logged velocities
_FASTEST_TURN = 40.0  # rad/s. Beyond any gyroscope's range, so the tracker has mistaken its markers.


class Plan(NamedTuple):
    """What a log is read for."""

    path: Path
    timelines: Mapping[str, Timeline]  # by source, in seconds from the first position
    period: float
    robot: "RobotSpec | None"
    conversion: Conversion | None


class _Motion(NamedTuple):
    states: np.ndarray
    marks: np.ndarray
    derived: tuple[str, ...]


def rotations(attitudes: np.ndarray) -> Rotation:
    """From quaternions that have w first. One that is missing becomes no rotation."""
    known = np.linalg.norm(attitudes, axis=1, keepdims=True) > 0
    return Rotation.from_quat(np.where(known, np.roll(attitudes, -1, axis=1), (0, 0, 0, 1)))


def wanted_path(recording: Recording) -> np.ndarray:
    """Rows of x, y, z and unwrapped yaw: the log's reference where it has one, and else where the robot was."""
    sensed, channels = recording.sensed, recording.channels
    ahead = rotations(sensed[:, ODOMETRY.attitude]).apply((1.0, 0.0, 0.0))
    yaw = channels.get("reference_yaw", np.arctan2(ahead[:, 1], ahead[:, 0])).copy()
    yaw[np.isfinite(yaw)] = np.unwrap(yaw[np.isfinite(yaw)])
    path = np.column_stack([channels.get("reference", sensed[:, ODOMETRY.position]), yaw])
    if "reference" in channels:
        unset = ~path[:, :3].any(axis=1) & (np.linalg.norm(sensed[:, ODOMETRY.position], axis=1) > LEAP_M)
        path[unset] = np.nan
    return path


def assemble(log: Log, plan: Plan) -> Recording:
    """The recording, but for its time on the ground."""
    found = {keys: _series(log, plan, keys) for keys in log.entries}
    grid = _grid(plan)
    truth = _motion(log, found, (), grid, plan.period)
    sensed = _motion(log, found, (ESTIMATE,), grid, plan.period) if any(k[0] == ESTIMATE for k in found) else None

    logged, command_marks, other_marks = {}, [], {}
    for keys, each in found.items():
        if keys[0] == COMMANDS or keys == ("accelerometer",):
            each = each._replace(marks=first_of(each.marks, stale_signal(each.time, each.values, each.period)))
        if keys[0] == COMMANDS:
            if plan.robot and (kind := plan.robot.logs.commands.get(keys[1])):
                each = each._replace(marks=first_of(each.marks, wild(each.values, kind.peak[1])))
            logged[keys[1]], marks = each.held(grid, plan.period)
            command_marks.append(marks)
        elif keys[0] in ("accelerometer", "voltage", "reference", "reference_yaw"):
            sampled = each.at(grid) if keys[0] == "accelerometer" else _latest(each, grid, plan.period)
            logged[keys[0]], other_marks[keys[0]] = sampled
    marks = first_of(np.full(len(grid), NONE), *command_marks)
    # Slow channels and setpoints may rest or ramp, so only the commands beside them show that they are stale.
    stale = np.isin(marks, (Damage.FROZEN.value, Damage.EXTRAPOLATED.value))
    for name in other_marks:
        if any(
            k[0] == COMMANDS and e.channel.source == log.entries[name,].channel.source for k, e in log.entries.items()
        ):
            logged[name][stale] = np.nan
    logged = {name: values[:, 0] if values.shape[1] == 1 else values for name, values in logged.items()}

    actuators, applied = _applied(plan, [k[1] for k in found if k[0] == COMMANDS], logged, (sensed or truth).states)
    return Recording(
        time=grid,
        states=truth.states,
        actuators=actuators,
        applied=applied,
        sources=np.where(np.isfinite(applied).all(axis=1), Source.EXTERNAL.value, ""),
        signals={},
        alarms=[],
        phases=[],
        period_s=plan.period,
        about={"robot": plan.robot.name} if plan.robot else {},
        loss=log.loss,
        unusable=first_of(truth.marks, np.where(marks == Damage.NO_COMMAND.value, NONE, marks)),
        mapped=True,
        estimate=sensed.states if sensed else None,
        channels={name: values for name, values in logged.items() if name not in actuators},
        derived=truth.derived,
        unlogged=plan.conversion.unlogged if plan.conversion else (),
        repeated_s=plan.timelines[log.entries[POSITION].channel.source].repeated_s,
    )


def _latest(each: Series, grid: np.ndarray, period: float) -> tuple[np.ndarray, np.ndarray]:
    """A setpoint or a slow reading holds until the next."""
    return each.held(grid, min(period, each.period) / 10)


def _applied(
    plan: Plan, commands: list[str], logged: Mapping[str, np.ndarray], sensed: np.ndarray
) -> tuple[tuple[str, ...], np.ndarray]:
    if plan.robot:
        names = plan.robot.actuators.names
        missing = np.full((len(sensed), len(names)), np.nan)
        return names, plan.conversion.apply(logged, sensed) if plan.conversion else missing
    columns = {
        name if logged[name].ndim == 1 else f"{name}_{number}": values
        for name in commands
        for number, values in enumerate(np.atleast_2d(logged[name].T), 1)
    }
    return tuple(columns), np.reshape(list(columns.values()), (-1, len(sensed))).T


def _grid(plan: Plan) -> np.ndarray:
    """Even steps along the positions' stamps, which begin anew after a long pause."""
    time = next(iter(plan.timelines.values())).time
    pauses = np.flatnonzero(np.diff(time) > LONGEST_PAUSE_S)
    starts, ends = time[np.append(0, pauses + 1)], time[np.append(pauses, -1)]
    counts = np.floor((ends - starts) / plan.period + 0.01) + 1
    if counts.sum() > MAX_LOG_LINES:
        raise InputError(f"{plan.path}: lasts over {MAX_LOG_LINES * plan.period / 3600:.1f} hours; cut it")
    return np.concatenate([start + plan.period * np.arange(count) for start, count in zip(starts, counts, strict=True)])


def _series(log: Log, plan: Plan, keys: Keys) -> Series:
    entry = log.entries[keys]
    pose = keys[0] != COMMANDS and keys[-1] in ("position", "quaternion", "euler")
    with np.errstate(over="ignore", invalid="ignore"):
        values = in_si(entry, log.values[keys])
        if keys[0] != COMMANDS and keys[-1] == "quaternion":  # a tracker that has lost the robot sends zeros
            values[~values.any(axis=1)] = np.nan
        found = series(plan.timelines[entry.channel.source], values, repeats=pose)
    if found is None:
        raise InputError(f"{plan.path}: holds no finite value of {entry.name}")
    return found if pose and keys[-1] != "position" else found._replace(values=_in_our_axes(entry, found.values))


def _is_ned(entry: Entry) -> bool:
    return entry.channel.axes in ("ned", "frd")


def _in_our_axes(entry: Entry, values: np.ndarray) -> np.ndarray:
    """Fill a vector up to three axes, and turn it from NED or FRD."""
    name, width, ned = entry.keys[-1], values.shape[1], _is_ned(entry)
    if entry.keys[0] == COMMANDS or name == "voltage":
        return -values if ned and entry.mirrored else values
    if name == "reference_yaw":
        return np.pi / 2 - values if ned else values
    values = np.pad(values, ((0, 0), (3 - width, 0) if name == "rates" else (0, 3 - width)))
    in_world = name in ("position", "reference") or entry.channel.frame == "world"
    return (_NED_TO_ENU if in_world else _FRD_TO_FLU).apply(values) if ned else values


def _attitude(entry: Entry, found: Series) -> Series:
    """As quaternions with w first, of the length logged, each on the same side as the one before."""
    values, known = np.nan_to_num(found.values), found.marks != Damage.NAN.value
    if entry.keys[-1] == "euler":
        turns = Rotation.from_euler("xyz", np.pad(values, ((0, 0), (3 - values.shape[1], 0))))
    else:
        turns = rotations(values if entry.channel.order == "wxyz" else np.roll(values, 1, axis=1))
    if _is_ned(entry):
        turns = _NED_TO_ENU * turns * _FRD_TO_FLU
    quaternions = np.roll(turns.as_quat(), 1, axis=1)
    own = quaternions[known]
    flips = np.append(own[0, 0] < 0, np.sum(own[1:] * own[:-1], axis=1) < 0)
    quaternions[known] *= np.where(flips.cumsum() % 2, -1, 1)[:, None]
    return found._replace(values=np.where(known[:, None], quaternions, np.nan))


def _motion(log: Log, found: Mapping[Keys, Series], prefix: Keys, grid: np.ndarray, period: float) -> _Motion:
    """The states of the ground truth, or of the estimate, whose pose is the truth's where it has none."""
    attitudes = [(*start, name) for start in (prefix, ()) for name in ("quaternion", "euler")]
    attitude_keys = next(keys for keys in attitudes if keys in found)
    position, angles = found.get((*prefix, "position"), found[POSITION]), found[attitude_keys]
    parts = {name: found[keys] for name in ("velocity", "rates") if (keys := (*prefix, name)) in found}

    def beside_position(other: Series) -> np.ndarray:
        return np.column_stack([np.interp(position.time, other.time, column) for column in other.values.T])

    speed = np.linalg.norm(beside_position(parts["velocity"]), axis=1) if "velocity" in parts else None
    stale = stale_pose(position.time, position.values, beside_position(angles), speed, position.period)
    positions, position_marks = position._replace(marks=first_of(position.marks, stale)).at(grid)
    attitude = _attitude(log.entries[attitude_keys], angles)
    if angles.values.shape[1] > 1:  # a robot at rest may well hold its attitude
        stuck = stale_signal(angles.time, angles.values, angles.period)
        moves = np.interp(angles.time, position.time[1:], np.diff(position.values, axis=0).any(axis=1)) > 0
        attitude = attitude._replace(marks=first_of(angles.marks, np.where(moves, stuck, NONE)))
    attitudes_at, attitude_marks = attitude.at(grid)
    attitudes_at /= np.linalg.norm(attitudes_at, axis=1, keepdims=True)
    turns, known = rotations(attitudes_at), (attitude_marks == "") & (position_marks == "")
    steps = {"velocity": np.diff(positions, axis=0), "rates": (turns[:-1].inv() * turns[1:]).as_rotvec()}
    steps["rates"][~(known[1:] & known[:-1])] = np.nan
    glitches = np.linalg.norm(steps["rates"], axis=1) > _FASTEST_TURN * period
    steps["rates"][glitches] = np.nan

    columns, marks = [positions, attitudes_at], [position_marks, attitude_marks]
    for name, pose in (("velocity", position), ("rates", angles)):
        keys = (*prefix, name)
        if part := parts.get(name):
            stale = stale_signal(part.time, part.values, part.period)
            values, own = part._replace(marks=first_of(part.marks, stale)).at(grid)
            in_world = log.entries[keys].channel.frame == "world"
            marks.append(own)
        else:
            reach = round(max(_SLOPE_S, 2 * pose.period, 2 * period) / period)
            values, in_world = _slope(steps[name], np.diff(grid) < 2 * period, reach) / period, name == "velocity"
        columns.append(turns.apply(values, inverse=True) if in_world else values)
    damage = first_of(*marks)
    states = np.where((damage != "")[:, None], np.nan, np.hstack(columns))
    if "velocity" in parts:
        glitches |= np.linalg.norm(np.diff(states[:, ODOMETRY.velocity], axis=0), axis=1) > _HARDEST_KNOCK * period
    jumps = marked(np.append(glitches, False) | np.append(False, glitches), Damage.JUMP)
    return _Motion(states, first_of(damage, jumps), tuple(name for name in steps if name not in parts))


def _slope(steps: np.ndarray, follows: np.ndarray, reach: int) -> np.ndarray:
    """The change for each row: the slope of a line fitted to `reach` rows on each side, or to those that are known."""
    known = np.append(follows & np.isfinite(steps).all(axis=1), False)[:, None]
    weights = reach * (reach + 1) - np.arange(-reach, reach) * np.arange(1 - reach, reach + 1.0)
    totals, counts = (
        correlate1d(values, weights, axis=0, mode="constant")
        for values in (np.where(known, np.pad(steps, ((0, 1), (0, 0))), 0), known.astype(float))
    )
    return totals / np.where(counts > 0, counts, np.nan)
