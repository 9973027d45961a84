"""The one way in for every command that reads logs."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from entropy_policies.bags.describe import holds_tables, is_bag, is_ours
from entropy_policies.bags.flight import Recording, read_flight, require_robot
from entropy_policies.bags.layout import Damage, Source
from entropy_policies.logs.assembly import POSITION, Plan, assemble, rotations
from entropy_policies.logs.checks import require_consistent
from entropy_policies.logs.clocks import Timeline, forward, usual_step
from entropy_policies.logs.damage import first_of, marked, on_the_ground, stale_pose, stale_signal, without_thrust
from entropy_policies.logs.mapping import COMMANDS, UNITS, MappingFile
from entropy_policies.logs.sources import Log, read_tables, read_topics
from entropy_policies.logs.spec import Command, Conversion
from entropy_policies.registry import ROBOTS, robot_spec
from entropy_sim import state
from entropy_sim.errors import InputError
from entropy_sim.yaml_file import unknown

if TYPE_CHECKING:
    from entropy_policies.spec import RobotSpec

PERIODS = 2e-4, 0.5  # seconds between a log's positions


def read_log(
    path: str | Path, columns: str | Path | None = None, robot: "RobotSpec | None" = None, namespace: str | None = None
) -> Recording:
    """Read a log, and mark the rows that no model should be fitted to.

    Args:
        path: A bag of ours. With `columns`, any bag, a CSV file, or a run's folder of CSV files.
        columns: A YAML file that maps the log's columns or topics. A bag of ours needs none, and ignores it.
        robot: The robot that it must be of. A mapped log gets its period, and any log its order of actuators.
        namespace: Picks one robot, if a bag of ours holds several.
    """
    path = Path(path)
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    if columns is not None and not is_ours(path):
        if namespace is not None:
            raise InputError(f"{path}: a namespace does not apply, since {columns} names the topics")
        return _read_mapped(path, MappingFile(columns), robot)
    if holds_tables(path):
        raise InputError(f"{path}: is not a bag; map its columns with --columns FILE, which `inspect` can propose")
    recording = read_flight(path, namespace)
    if robot:
        require_robot(path, recording, robot.name, None)
        recording = _in_order(path, recording, robot.actuators.names)
    elif recording.about.get("robot") in ROBOTS:
        with suppress(InputError):  # a broken plugin is not this bag's fault
            robot = robot_spec(recording.about["robot"])
    return _with_ground(_with_stale_rows(recording), robot)


def read_bag(
    path: str | Path,
    namespace: str | None = None,
    actuators: Sequence[str] | None = None,
    *,
    columns: str | Path | None = None,
) -> Recording:
    """Read a bag or another log into arrays, with one row for each state.

    Args:
        path: A bag's folder or one of its storage files. With `columns`, also a CSV file or a run's folder of them.
        namespace: Picks one robot, if the bag holds several.
        actuators: The order of the columns of `applied`; by default the log's.
        columns: A YAML file that maps the columns or topics of a log that is not one of our own bags.
    """
    recording = read_log(path, columns, namespace=namespace)
    return recording if actuators is None else _in_order(path, recording, tuple(actuators))


def _in_order(path: str | Path, recording: Recording, names: tuple[str, ...]) -> Recording:
    if sorted(recording.actuators) != sorted(names):
        raise InputError(f"{path}: commands {', '.join(recording.actuators)}, not {', '.join(names)}")
    order = [recording.actuators.index(name) for name in names]
    return replace(recording, actuators=names, applied=recording.applied.take(order, axis=1))


def _read_mapped(path: Path, mapping: MappingFile, wanted: "RobotSpec | None") -> Recording:
    robot = _robot(mapping, wanted)
    commands = {**dict.fromkeys(robot.actuators.names, Command()), **robot.logs.commands} if robot else None
    entries, conversion = mapping.entries(commands), _conversion(mapping, robot) if robot else None
    log = (read_topics if is_bag(path) else read_tables)(path, mapping, entries)
    timelines = _timelines(path, mapping, log)
    period = wanted.period if wanted else float(f"{usual_step(next(iter(timelines.values())).time):.4g}")
    plan = Plan(path, timelines, period, robot, conversion)
    recording = _with_ground(assemble(log, plan), robot)
    require_consistent(mapping, log, plan, recording)
    return recording


def _robot(mapping: MappingFile, wanted: "RobotSpec | None") -> "RobotSpec | None":
    name = mapping.columns.robot
    if name and name not in ROBOTS:
        raise mapping.error(("robot",), unknown("robot", name, ROBOTS))
    named = robot_spec(name) if name else None
    if wanted and named and wanted.body != named.body:
        raise mapping.error(("robot",), f"is for logs of '{name}', and not of '{wanted.name}'")
    if (robot := wanted or named) and robot.state is not state.ODOMETRY:
        raise mapping.error(("robot",), f"the {robot.name} has no odometry, so only its own bags can be read")
    return robot


def _conversion(mapping: MappingFile, robot: "RobotSpec") -> Conversion | None:
    names, given = robot.actuators.names, mapping.columns.commands
    ways = [Conversion(names, lambda logged, _: np.column_stack([logged[n] for n in names])), *robot.logs.conversions]
    if (found := next((way for way in ways if given.keys() >= set(way.commands)), None)) or not given:
        return found
    needed = "; or ".join(", ".join(way.commands) for way in ways)
    raise mapping.error((COMMANDS,), f"the commands of '{robot.name}' are {needed}")


def _timelines(path: Path, mapping: MappingFile, log: Log) -> dict[str, Timeline]:
    """Of each source, that of the positions first, in seconds from the first position."""
    main = log.entries[POSITION].channel.source
    timelines = {}
    for source in dict.fromkeys([main, *log.times]):
        steps = np.diff(log.times[source])
        if (steps < 0).sum() > max(2, (steps > 0).sum() / 2):
            raise InputError(f"{path / source.lstrip('/')}: its stamps do not run forward; sort its rows by time")
        values = [log.values[keys] for keys, entry in log.entries.items() if entry.channel.source == source]
        timelines[source] = forward(log.times[source], values, alone=len(log.times) == 1)
    time = timelines[main].time
    if len(time) < 2:
        raise InputError(f"{path}: holds under two positions with different stamps")
    if not PERIODS[0] <= (period := usual_step(time)) <= PERIODS[1]:
        cause, stamps = f"{path}: its positions are {period:.3g} s apart", mapping.clock(main)[0]
        size = UNITS["s"].get(stamps.channel.unit, 1.0) if stamps else 0.0
        fixes = [
            unit
            for unit in ("s", "ms", "us", "ns")
            if size and PERIODS[0] <= period / size * UNITS["s"][unit] <= PERIODS[1]
        ]
        advice = f"; its time is probably in {fixes[0]}: set `unit: {fixes[0]}`" if fixes else ""
        raise mapping.error(
            stamps.keys if stamps else (), f"{cause}, and must be {PERIODS[0]:g} to {PERIODS[1]:g} s{advice}"
        )
    for source, (_, own, _, _) in timelines.items():
        if not len(own):
            raise InputError(f"{path}: {source} has no row with a stamp")
        if own[0] > time[-1] or own[-1] < time[0]:
            offset = time[0] - own[0] + mapping.clock(source)[2]
            advice = f"if both began together, set `clocks: {{{source}: {{offset: {offset:.3f}}}}}`"
            raise mapping.error(("clocks", source), f"{path}: {source} and {main} share no time; {advice}")
    return {source: timeline._replace(time=timeline.time - time[0]) for source, timeline in timelines.items()}


def _with_stale_rows(recording: Recording) -> Recording:
    """Mark what is frozen or extrapolated in a bag of ours."""
    if recording.layout is not state.ODOMETRY or not recording.period_s > 0:
        return recording
    period, states = recording.period_s, np.where(np.abs(recording.states) < 1e15, recording.states, np.nan)
    position, attitude, velocity, rates = np.split(states, [state.ATTITUDE, state.VELOCITY, state.RATES], axis=1)
    marks = first_of(
        marked(np.isnan(states.sum(axis=1)), Damage.NAN),
        stale_pose(recording.time, position, attitude, np.linalg.norm(velocity, axis=1), period),
        *(stale_signal(recording.time, values, period) for values in (velocity, rates)),
    )
    return replace(recording, unusable=marks)


def _with_ground(recording: Recording, robot: "RobotSpec | None") -> Recording:
    if not (robot and robot.logs.lift and recording.layout is state.ODOMETRY and recording.period_s > 0):
        return recording
    with np.errstate(over="ignore", invalid="ignore"):
        height = recording.states[:, state.POSITION + 2]
        lift = np.where(recording.sources == Source.IDLE.value, 0, robot.logs.lift(recording.applied))
        speed = np.linalg.norm(velocity := recording.states[:, state.ODOMETRY.velocity], axis=1)
    ground = on_the_ground(height, speed, lift, recording.period_s)
    if recording.mapped:
        climb = rotations(recording.states[:, state.ODOMETRY.attitude]).apply(velocity)[:, 2]
        unpowered = without_thrust(climb, lift, recording.period_s)
    else:  # our own floor is at 0, though a bag may begin after take-off
        ground, unpowered = ground | (height < robot.repair.min_height), np.zeros_like(ground)
    marks = marked(ground, Damage.GROUND), marked(unpowered, Damage.NO_COMMAND)
    return replace(recording, unusable=first_of(recording.unusable, *marks))
