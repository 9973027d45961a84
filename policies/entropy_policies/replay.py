"""Running a policy's monitor over recordings, whichever controller made them."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypedDict

import numpy as np

from entropy_policies.bags.flight import Recording, require_robot
from entropy_policies.bags.layout import Damage, Source
from entropy_policies.features import Residuals
from entropy_policies.logs.reading import read_log
from entropy_policies.monitor import Monitor
from entropy_policies.pacer import Pacer
from entropy_policies.policy import Policy, load_policy
from entropy_policies.registry import robot_of
from entropy_policies.risk import Reader
from entropy_policies.risk_model import SURPRISE, Dynamics
from entropy_policies.senses import ACTIVE
from entropy_policies.spec import RobotSpec
from entropy_sim.errors import InputError
from entropy_sim.progress import counted, shows_progress
from entropy_sim.results import Result
from entropy_sim.robot_constants import Constants

logger = logging.getLogger(__name__)

_AGE, _INVALID = "state_age_s", "invalid_states"
_UNCONTROLLED = (Source.IDLE.value, Source.STOP.value)
_STALE = (Damage.FROZEN.value, Damage.EXTRAPOLATED.value, Damage.GAP.value)


class ReplayedAlarm(TypedDict):
    log: str
    time_s: float  # since the log's first state
    signal: str
    cause: str


@dataclass(frozen=True)
class Replayed(Result):
    """The result of `replay`."""

    alarms: int
    hours: float  # of the logs
    signals: list[str]  # that applied to any of them
    events: list[ReplayedAlarm]


@shows_progress("replay")
def replay(
    policy: str | Path, logs: Sequence[str | Path], *, columns: str | Path | None = None, progress: bool = True
) -> Replayed:
    """Run a policy's monitor over recordings, and list its alarms.

    Lost or invalid states and `surprise` are worked out for any log. A bag of ours also holds the signals that depend
    on the reference and the policy, which are judged by this policy's thresholds.

    Args:
        policy: A policy file, a run folder or a shipped name.
        logs: Bags of ours. With `columns`, any bags or CSV files.
        columns: A YAML file that maps the columns or topics of logs that are not our own bags.
        progress: Show progress on stderr.
    """
    loaded, paths = load_policy(policy), [logs] if isinstance(logs, str | Path) else logs
    if not paths:
        raise InputError("replay needs at least one log")
    robot, seconds, applied, events = robot_of(loaded), 0.0, dict[str, None](), list[ReplayedAlarm]()
    for path in counted(paths, "reading", "logs"):
        recording = read_log(path, columns, robot)
        if not recording.mapped:
            require_robot(path, recording, robot.name, loaded.metadata.constants)
        if recording.loss:
            logger.warning("%s: %s", path, recording.loss)
        log = LogReadings(recording, robot, loaded.metadata.constants)
        monitor = robot.open_control(loaded).monitor
        signals = _signals(loaded, log, monitor)
        if len(own := recording.spans_under(loaded.fingerprint)) < len(recording.spans):
            others = ", ".join(dict.fromkeys(span.policy for span in recording.spans if span not in own))
            logger.warning("%s: the signals that were recorded under %s are not judged", path, others)
        applied |= dict.fromkeys(signals)
        events += _alarms(str(path), log, monitor, signals)
        seconds += len(recording.time) * robot.period if recording.mapped else log.seconds
    return Replayed(len(events), seconds / 3600, list(applied), events)


class LogReadings:
    """What the monitor senses in a recording, without the policy or its reference.

    Attributes:
        stepped: For each row of the recording, whether the monitor judges it.
        begins: Whether an episode begins there.
        ages: The seconds since the last good state.
        invalid: Whether its state is invalid.
        rows: The senses' readings. One that is not `active` comes before each episode, and after each gap.
        places: For each reading, the recording's row.
        seconds: The recording's length.
    """

    def __init__(self, recording: Recording, robot: RobotSpec, constants: Constants) -> None:
        self.recording, count = recording, len(recording.time)
        self.senses = senses = robot.open_control(None, constants=constants).open_senses()
        self.stepped, self.begins, self.invalid = np.zeros((3, count), bool)
        self.ages, steps = np.zeros(count), np.diff(recording.time)
        self.seconds = float(steps[(steps > 0) & (steps < 60)].sum())
        reader, pacer, sensed, applied = Reader(senses), Pacer(robot.period), recording.sensed, recording.applied
        idle = np.isin(recording.sources, _UNCONTROLLED) | (recording.unusable == Damage.GROUND.value)
        # A robot that stands still may well repeat its state. The driver's own stamps vouch for our bags.
        missing = np.isin(recording.unusable, _STALE) & recording.mapped
        changes, commanded = {change.row for change in recording.phases}, np.isfinite(applied).all(axis=1)
        readings, places, begun, last, command = [], [], False, 0.0, np.full((1, applied.shape[1]), np.nan)
        for row, time in enumerate(recording.time.tolist()):
            stamp = round(1e9 * time)
            begun = begun and not (idle[row] or row in changes or pacer.jumped_back(stamp))
            if idle[row]:
                continue
            if missing[row] or robot.state.validate(sensed[row]):
                self.stepped[row], self.ages[row], self.invalid[row] = begun, time - last, not missing[row]
                continue
            if not begun:
                pacer.reset()
            if not pacer.periods_passed(stamp):
                continue
            if not begun or pacer.interval > senses.stride * robot.period + 0.1:
                reader.reset()
                readings.append(np.zeros_like(senses.rows[0]))
                places.append(row)
            self.stepped[row], self.begins[row], self.ages[row] = True, not begun, pacer.interval
            if reader.due(sensed[row : row + 1], command, pacer.interval):
                readings.append(senses.rows[0].copy())
                readings[-1][ACTIVE] *= np.isfinite(senses.drives).all()
                places.append(row)
            begun, last, command = True, time, applied[row : row + 1] if commanded[row] else command
        self.rows = np.array(readings, np.float32).reshape(-1, senses.rows.shape[1])
        self.places = np.array(places, int)

    def recorded(self, name: str) -> np.ndarray:
        """A signal as the recording holds it, or NaN."""
        return self.recording.signals.get(name, np.full(len(self.ages), np.nan))


def surprises_of(log: LogReadings, dynamics: Dynamics) -> np.ndarray:
    """The `surprise` at each row of a recording."""
    residuals, values = Residuals(dynamics, 1), [0.0]
    for row in log.rows:
        residuals.update(row[None])
        values.append(residuals.surprise[0])
    return np.array(values)[np.searchsorted(log.places, np.arange(len(log.ages)), "right")]


def _signals(policy: Policy, log: LogReadings, monitor: Monitor) -> dict[str, np.ndarray]:
    """Those of the monitor's signals that apply to a log, at each of its rows."""
    known, rows = np.isfinite(log.recorded("mode")), np.arange(len(log.ages))
    latest = np.maximum.accumulate(np.where(known, rows, -1))  # a bag may have lost a row's signals
    # Another policy's signals say nothing of this one, and no limit applies to a fallback that was asked for.
    own = [span for span in log.recording.spans_under(policy.fingerprint) if not span.taken_over]
    names, signals = monitor.names, dict[str, np.ndarray]()
    for name in filter(log.recording.signals.__contains__, names):
        has_it = (span for span in own if name in span.limits or len(log.recording.spans) < 2)
        if (judged := log.recording.rows_in(has_it) | (name in (_AGE, _INVALID))).any():
            (low, high), margin = monitor.limits[name].bounds(), monitor.limits[name].margin
            quiet = min(max(0.0, low + margin), high - margin)
            signals[name] = np.where((latest >= 0) & judged[latest], log.recorded(name)[latest], quiet)
    # The node's own word on its states counts for more than the rows that reached the recorder.
    signals = {_AGE: log.ages, _INVALID: log.invalid.astype(float)} | signals
    if (model := policy.metadata.risk) and np.isfinite(log.recording.applied).any():
        signals[SURPRISE] = surprises_of(log, model.logged_dynamics or model.dynamics)
    return {name: signals[name] for name in names if name in signals}


def _alarms(path: str, log: LogReadings, deployed: Monitor, signals: dict[str, np.ndarray]) -> list[ReplayedAlarm]:
    """A recording cannot answer an alarm, so each counts once, and the next waits for a quiet spell."""
    monitor = Monitor({name: deployed.limits[name] for name in signals}, 1, log.senses.control.period)
    values, watch, time, alarms = np.column_stack(list(signals.values())), monitor.watches[0], log.recording.time, []
    for row in np.flatnonzero(log.stepped).tolist():
        if log.begins[row]:
            monitor.reset()
        monitor.signals[0] = values[row]
        monitor.update()
        if watch["raised"]:
            since, name = round(float(time[row] - time[0]), 3), monitor.names[watch["cause"]]
            alarms.append(ReplayedAlarm(log=path, time_s=since, signal=name, cause=monitor.reason()))
            watch["alarms"] = 0  # or each would double the quiet spell
    return alarms
