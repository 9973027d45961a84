"""Reading a run's learning curves, and joining those of several seeds."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from google.protobuf.message import DecodeError
from tensorboard.backend.event_processing.event_file_loader import RawEventFileLoader
from tensorboard.compat.proto.event_pb2 import Event, SessionLog

from entropy_sim.errors import InputError
from entropy_training.intervals import limits

RETURN = "return"
MAX_EVENT_BYTES = 8_000_000
POINTS = 100
_RESAMPLES = 2000
_FRAMING = 16  # bytes of length and checksums around each record


class Curve(NamedTuple):
    steps: np.ndarray
    values: np.ndarray


class RunLog(NamedTuple):
    """What a run's event files hold."""

    curves: dict[str, Curve]  # by metric
    losses: list[str]  # warnings on what was unreadable
    steps: int  # the last that was logged
    stop: str  # why the run last ended early, if it could say


def read_run_log(folder: Path) -> RunLog:
    """Read a run's curves, as TensorBoard would show them."""
    steps, stop = 0, ""
    points: defaultdict[str, dict[int, float]] = defaultdict(dict)
    files, losses = sorted(filter(Path.is_file, folder.glob("events.out.tfevents.*"))), []
    if sum(file.stat().st_size for file in files) > MAX_EVENT_BYTES:
        raise InputError(f"{folder}: its event files are larger than {MAX_EVENT_BYTES // 10**6} MB")
    for file in files:
        unread = file.stat().st_size
        for record in RawEventFileLoader(str(file.absolute())).Load():
            try:
                event = Event.FromString(record)
            except DecodeError:
                break
            unread -= len(record) + _FRAMING
            steps, stop = event.step or steps, event.session_log.msg
            if event.session_log.status == SessionLog.START:  # what a killed run logged after its checkpoint is void
                steps = event.step - 1
                for name, logged in points.items():
                    points[name] = {step: value for step, value in logged.items() if step < event.step}
            for value in event.summary.value:
                if value.HasField("simple_value"):
                    points[value.tag][event.step] = value.simple_value
        if unread > 0:
            losses.append(f"{file} is damaged, and was read only in part")
    curves = {}
    for name, logged in points.items():
        at, values = np.array(sorted(logged.items()), float).reshape(-1, 2).T
        finite = np.isfinite(values)
        if not finite.all():
            losses.append(f"{folder}: {name} is not finite at {(~finite).sum()} points, which are left out")
        if finite.any():
            curves[name] = Curve(at[finite], values[finite])
    return RunLog(curves, losses, steps, stop)


def aligned(curves: Sequence[Curve]) -> Curve | None:
    """Interpolate curves onto the steps that all cover, as [seed, point]. Returns None if they do not overlap."""
    first, last = max(curve.steps[0] for curve in curves), min(curve.steps[-1] for curve in curves)
    steps = np.linspace(first, last, POINTS)
    return Curve(steps, np.array([np.interp(steps, *curve) for curve in curves])) if first <= last else None


def interquartile(values: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """The interquartile mean of [seed, ...], and the ends of its 95% bootstrap interval. One seed has no interval."""
    count, ranked = len(values), np.sort(values, axis=0)
    middle = slice(count // 4, count - count // 4)
    if count == 1:
        return ranked[0], None
    # Resampling ranks gives every point the same weights, so one product does for all.
    ranks = np.sort(np.random.default_rng(0).integers(count, size=(_RESAMPLES, count)), axis=1)[:, middle]
    weights = np.zeros((_RESAMPLES, count))
    np.add.at(weights, (np.arange(_RESAMPLES)[:, None], ranks), 1 / ranks.shape[1])
    return ranked[middle].mean(axis=0), limits(weights @ ranked, count)
