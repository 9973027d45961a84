"""Bags of good runs as calibration episodes. They hold the monitor's signals, even if it was switched off."""

import logging
from collections.abc import Iterator, Sequence
from os.path import realpath
from pathlib import Path

import numpy as np

from entropy_policies.bags.flight import Recording, read_flight, require_robot
from entropy_policies.bags.layout import MARKED, Phase, Source
from entropy_policies.policy import Policy
from entropy_sim.errors import InputError

logger = logging.getLogger(__name__)


def bag_episodes(paths: Sequence[str | Path], policy: Policy, names: Sequence[str], steps: int) -> Iterator[np.ndarray]:
    """Cut the bags' time under the policy into episodes [step, signal] of `steps`. A hand-over is one row of NaN."""
    for number, path in enumerate(paths):
        if realpath(path) in map(realpath, paths[:number]):
            raise InputError(f"{path}: is given twice")
        recording = read_flight(path)
        _require_good(path, recording, policy, names)
        if recording.loss:
            logger.warning("%s: %s", path, recording.loss)
        signals = np.column_stack([recording.signals[name] for name in ("mode", *names)]).astype(np.float32)
        # The step that hands over still belongs to the policy's episode.
        stepped = signals[np.isfinite(signals[:, 0]) & np.isin(recording.sources, (Source.POLICY, Source.FALLBACK))]
        handed_over = stepped[:, 0] > 0
        stepped[handed_over] = np.nan
        stepped = stepped[~(handed_over & np.append(False, handed_over[:-1]))]
        yield from stepped[: len(stepped) // steps * steps, 1:].reshape(-1, steps, len(names))


def _require_good(path: str | Path, recording: Recording, policy: Policy, names: Sequence[str]) -> None:
    require_robot(path, recording, policy.metadata.task, policy.metadata.constants)
    if missing := [name for name in ("mode", *names) if name not in recording.signals]:
        raise InputError(f"{path}: was not recorded under {policy.name}: it lacks the signals {', '.join(missing)}")
    if "reason" in recording.about:
        raise InputError(f"{path}: is a failure bag ({recording.about['reason']}); give bags of good runs")
    if any(alarm.reason == MARKED for alarm in recording.alarms):
        raise InputError(f"{path}: holds a marked failure; give bags of good runs")
    if any(change.phase == Phase.CRASHED for change in recording.phases):
        raise InputError(f"{path}: holds a crash; give bags of good runs")
