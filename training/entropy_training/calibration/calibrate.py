"""Calibrating a policy's monitor, for a stated rate of false alarms."""

import logging
import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import numpy as np

from entropy_policies import heads
from entropy_policies.metadata import Calibration
from entropy_policies.monitor import SENSOR_NOISE, Limits
from entropy_policies.policy import Policy, find_policy
from entropy_policies.registry import robot_of
from entropy_policies.shipped import SHIPPED
from entropy_policies.spec import RobotSpec
from entropy_sim.errors import CheckFailed, InputError
from entropy_sim.faults import fault_list
from entropy_sim.files import require_writable, write_atomically
from entropy_sim.randomness import require_seed
from entropy_sim.results import Result
from entropy_training.calibration import conformal
from entropy_training.calibration.bags import bag_episodes
from entropy_training.calibration.compose import with_heads, with_metadata
from entropy_training.calibration.conformal import CONFIDENCE, Side
from entropy_training.calibration.fixed import capped, kept_limits, listed, loosest_limits, note_loosened
from entropy_training.calibration.heads import MOST_TRIPPING, fit_heads, require_sound
from entropy_training.calibration.rollouts import trace_healthy
from entropy_training.train import torch_set_up

logger = logging.getLogger(__name__)

LOWEST_RATE, HIGHEST_RATE = 0.01, 3600.0  # an hour. The lowest takes some 500 simulated hours.

_PATIENCE = {heads.SURPRISE: 0.03, heads.STALL: 0.0}  # seconds; for the robot's own signals, that of its limits
_OTHER_PATIENCE = 0.05
_HEADROOM = 0.5
_BATCH = 384
_FEWEST_SIMULATED = 256  # episodes
_MOST_EFFORT = 3  # times the episodes that would do if none passed the loosest limits
_BAG_CHANCE, _SHORTEST_EPISODE = 0.1, 1.0  # for a high rate, bags are cut into episodes with this chance of an alarm


@dataclass(frozen=True)
class Calibrated(Result):
    policy: Path
    false_alarms_per_hour: float  # expected. At `confidence`, they are no more than `rate`.
    rate: float
    confidence: float
    source: str
    episodes: int
    hours: float
    thresholds: dict[str, dict[str, float | None]]
    monitor_s: float


def calibrate(
    policy: str | Path,
    bags: Sequence[str | Path] = (),
    *,
    rate: float = 1.0,
    out: str | Path | None = None,
    signals: Sequence[str] = (),
    fault: str | Sequence[str] = (),
    faults: Sequence[str] = (),
    seed: int = 0,
    best_effort: bool = False,
    loosen: bool = True,
) -> Calibrated:
    """Write the policy with thresholds for `signals`, by default beside it as NAME-calibrated.onnx.

    Without bags, the heads are fitted afresh, and all comes from simulated robots, half of them with `faults`.
    If they pass the loosest limits too often for `rate`, `best_effort` settles for the rate of the fixed limits.
    Without `loosen`, no threshold from simulation is looser than the robot's fixed limit.
    """
    faults = fault_list(fault, faults)
    began, bags = time.perf_counter(), [bags] if isinstance(bags, str | Path) else bags
    if not LOWEST_RATE <= rate <= HIGHEST_RATE:
        raise InputError(
            f"the rate must be from {LOWEST_RATE:g} to {HIGHEST_RATE:g} false alarms an hour, not {rate:g}"
        )
    if bags and faults:
        raise InputError("a fault does not apply to bags")
    require_seed(seed)
    source = find_policy(policy)
    loaded = Policy(str(policy), content := source.read_bytes())
    robot, path = robot_of(loaded), _destination(source, out)
    sides = sides_of(loaded, robot, signals, bool(loaded.metadata.heads or not bags))
    # A damaged robot has no reserve for a second fault, so nothing is loosened for it unless the rate is insisted on.
    loosen = loosen and not (best_effort and faults)
    caps = {} if bags else loosest_limits(robot.limits, sides) if loosen else robot.limits
    if bags:
        peaks, seconds = _recorded_peaks(loaded, robot, sides, rate, bags)
        tripped = strayed = np.isinf(peaks[:, 0])
    else:
        with torch_set_up(1):
            content = with_heads(loaded, content, fit_heads(loaded, robot, [seed, 0], faults))
        loaded = Policy(str(policy), content)
        peaks, (tripped, strayed) = _simulated_peaks(loaded, robot, sides, caps, rate, seed, faults)
        seconds = robot.calibration.seconds

    spare, hours = conformal.spare_episodes(len(peaks), conformal.chance(rate, seconds)), len(peaks) * seconds / 3600
    if spare >= tripped.sum() + len(sides):
        peaks[tripped, 0] = np.inf
        thresholds = conformal.thresholds_of(peaks, sides, spare)
    else:
        caps, tripped, which = (robot.limits, strayed, "fixed") if best_effort else (caps, tripped, "loosest")
        shortfall = f"{tripped.sum()} of {len(peaks)} sound episodes pass the {which} limits ({listed(caps)})"
        if not best_effort or tripped.mean() > MOST_TRIPPING:
            raise CheckFailed(f"{loaded.name}: {shortfall}, so {rate:g} an hour is out of reach")
        # Those episodes still shape the other thresholds, or a robot with `faults` would trip them at once.
        thresholds = conformal.thresholds_of(peaks, sides, conformal.fewest_spare(peaks))
        spare = int(tripped.sum()) + len(sides)
        rate = conformal.rate(conformal.bounded_chance(spare, len(peaks)), seconds)
        logger.warning("%s, so expect up to %.3g false alarms an hour", shortfall, rate)
    thresholds = capped(thresholds, caps)
    note_loosened(robot.limits, thresholds)
    note = Calibration(source="bags" if bags else "simulation", rate_per_hour=rate, confidence=CONFIDENCE, hours=hours)
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, with_metadata(content, loaded.changed(thresholds=thresholds, calibration=note).metadata))
    expected = conformal.rate(spare / (len(peaks) + 1), seconds)
    bounds = {name: {"low": limits.low, "high": limits.high} for name, limits in thresholds.items()}
    return Calibrated(
        path, expected, rate, CONFIDENCE, note.source, len(peaks), hours, bounds, time.perf_counter() - began
    )


def sides_of(policy: Policy, robot: RobotSpec, signals: Sequence[str], has_heads: bool = True) -> list[Side]:
    """The thresholds to find. A policy's own signals may stray either way, and the others only upwards."""
    # A robot's signal with a lower limit, or with no margin, keeps its fixed limits.
    known = {
        name: limits.patience
        for name, limits in robot.limits.items()
        if limits.margin and limits.low is None and (limits.high or 0) > 0
    }
    for name in (*[name for name in heads.SIGNALS if has_heads and name != SENSOR_NOISE], *policy.signals):
        known[name] = max(1, round(_PATIENCE.get(name, _OTHER_PATIENCE) / robot.period))
    if unknown := [name for name in signals if name not in known]:
        raise InputError(f"{policy.name}: has no signal '{unknown[0]}' to calibrate; choose from {', '.join(known)}")
    chosen = [name for name in dict.fromkeys(signals or robot.calibration.signals) if name in known]
    if not chosen:
        raise InputError(f"{policy.name}: has no signal to calibrate by default; calibrate it in simulation first")
    upwards = [Side(name, 1, known[name], _HEADROOM) for name in chosen if name not in policy.signals]
    return upwards + [Side(name, sign, known[name]) for name in chosen if name in policy.signals for sign in (1, -1)]


def _destination(source: Path, out: str | Path | None) -> Path:
    if out is None:
        path = (Path() if source.parent == SHIPPED else source.parent) / f"{source.stem}-calibrated.onnx"
        if path.exists():
            raise InputError(f"{path}: exists; to replace it, name it with --out")
    elif (path := Path(out)).is_dir() or path.suffix != ".onnx":
        raise InputError(f"{path}: --out takes a file whose name ends in .onnx")
    require_writable(path.parent)
    return path


def _simulated_peaks(
    policy: Policy,
    robot: RobotSpec,
    sides: Sequence[Side],
    caps: Mapping[str, Limits],
    rate: float,
    seed: int,
    faults: Sequence[str],
) -> tuple[np.ndarray, np.ndarray]:
    """Of enough episodes, and which pass `caps` and which the fixed limits. An alarm in one that fails is not false."""
    chance, peaks = conformal.chance(rate, robot.calibration.seconds), np.empty((0, len(sides)))
    failed, tripped = np.empty(0, bool), np.empty((2, 0), bool)
    planned = needed = max(
        _FEWEST_SIMULATED, conformal.episodes_needed(robot.calibration.spare_episodes * len(sides), chance)
    )
    for batch in count(1):
        size = math.ceil((needed - len(peaks)) / math.ceil((needed - len(peaks)) / _BATCH))
        record = trace_healthy(robot, policy, size, [seed, batch], faults)
        failed = np.append(failed, record.failed)
        require_sound(policy, failed, faults)
        peaks = np.vstack([peaks, conformal.peaks_of(record.names, record.signals, sides, {})[~record.failed]])
        passing = [conformal.tripping(record.names, record.signals, limits) for limits in (caps, robot.limits)]
        tripped = np.hstack([tripped, np.array(passing)[:, ~record.failed]])
        needed = max(planned, conformal.episodes_needed(int(tripped[0].sum()) + len(sides), chance))
        if not len(peaks) < needed <= _MOST_EFFORT * planned:
            break
    return peaks, tripped


def _recorded_peaks(
    policy: Policy, robot: RobotSpec, sides: Sequence[Side], rate: float, bags: Sequence[str | Path]
) -> tuple[np.ndarray, float]:
    """Also the seconds of an episode."""
    kept = kept_limits(robot.limits, sides)
    names = [*kept, *dict.fromkeys([*(side.signal for side in sides), *policy.signals])]
    steps = round(np.clip(3600 * _BAG_CHANCE / rate, _SHORTEST_EPISODE, robot.calibration.seconds) / robot.period)
    seconds, episodes = steps * robot.period, list(bag_episodes(bags, policy, names, steps))
    peaks = conformal.peaks_of(names, np.reshape(episodes, (-1, steps, len(names))).swapaxes(0, 1), sides, kept)
    needed = conformal.episodes_needed(conformal.fewest_spare(peaks), conformal.chance(rate, seconds))
    if len(peaks) < needed:
        alarms = int(np.isinf(peaks[:, 0]).sum())
        raise InputError(
            f"too little data for {rate:g} false alarms an hour: that takes {needed} episodes of {seconds:.3g} s under"
            f" the policy ({needed * seconds / 60:.3g} minutes), and the bags hold {len(peaks)}"
            + (f", {alarms} of them with an alarm" if alarms else "")
            + "; record more, raise --rate, or calibrate in simulation"
        )
    return peaks, seconds
