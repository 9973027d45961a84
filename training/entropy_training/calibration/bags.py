"""Good bags as episodes. They hold the signals that the monitor saw, whether or not it was acting on them."""

import logging
from collections.abc import Iterator, Sequence
from os.path import realpath
from pathlib import Path

import numpy as np

from entropy_policies.bags.flight import Recording, read_flight
from entropy_policies.bags.layout import MARKED, Phase, Source
from entropy_policies.bags.origin import require_robot
from entropy_policies.policy import Policy
from entropy_sim.errors import InputError

logger = logging.getLogger(__name__)


def bag_episodes(paths: Sequence[str | Path], policy: Policy, names: Sequence[str], steps: int) -> Iterator[np.ndarray]:
    """Signals [step, name] of each `steps` under the policy. One that an alarm cut short has NaN for the rest."""
    for number, path in enumerate(paths):
        if realpath(path) in map(realpath, paths[:number]):
            raise InputError(f"{path}: is given twice")
        flight = read_flight(path)
        _require_good(path, flight, policy, names)
        if flight.loss:
            logger.warning("%s: %s", path, flight.loss)
        signals = np.column_stack([flight.signals[name] for name in ("mode", *names)]).astype(np.float32)
        # The step that hands over still belongs to the policy's episode.
        stepped = signals[np.isfinite(signals[:, 0]) & np.isin(flight.sources, (Source.POLICY, Source.FALLBACK))]
        handed_over = stepped[:, 0] > 0
        stepped[handed_over] = np.nan
        stepped = stepped[~(handed_over & np.append(False, handed_over[:-1]))]
        yield from stepped[: len(stepped) // steps * steps, 1:].reshape(-1, steps, len(names))


def _require_good(path: str | Path, flight: Recording, policy: Policy, names: Sequence[str]) -> None:
    require_robot(path, flight, policy.metadata.task, policy.metadata.constants)
    if missing := [name for name in ("mode", *names) if name not in flight.signals]:
        raise InputError(f"{path}: was not recorded under {policy.name}: it lacks the signals {', '.join(missing)}")
    if "reason" in flight.about:
        raise InputError(f"{path}: is a failure bag ({flight.about['reason']}); give bags of good runs")
    if any(alarm.reason == MARKED for alarm in flight.alarms):
        raise InputError(f"{path}: holds a marked failure; give bags of good runs")
    if any(change.phase == Phase.CRASHED for change in flight.phases):
        raise InputError(f"{path}: holds a crash; give bags of good runs")
