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
from entropy_training.calibration.conformal import CONFIDENCE, Score
from entropy_training.calibration.heads import MAX_TRIPPING, fit_heads, require_few_failures
from entropy_training.calibration.rollouts import trace_healthy
from entropy_training.train import torch_set_up

logger = logging.getLogger(__name__)

LOWEST_RATE, HIGHEST_RATE = 0.01, 3600.0  # an hour. The lowest takes some 500 simulated hours.
# A threshold from simulation is at most this many times its fixed limit. A sloppy policy would otherwise buy its few
# false alarms with a monitor that detects nothing.
LOOSEST = 2.0

_PATIENCE_S = {heads.SURPRISE: 0.03, heads.STALL: 0.0}  # the robot's own signals keep the patience of their limits
_OTHER_PATIENCE_S = 0.05
_HEADROOM = 0.5
_BATCH, _MIN_EPISODES = 384, 256  # simulated at once, and in all
_MAX_EFFORT = 3  # times the episodes that would suffice if none exceeded the loosest limits
_BAG_CHANCE, _SHORTEST_EPISODE_S = 0.1, 1.0  # for a high rate, bags are cut into episodes with this chance of an alarm


@dataclass(frozen=True)
class Calibrated(Result):
    """The result of `calibrate`."""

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
    """Fit the monitor's thresholds to a rate of false alarms by conformal prediction, and write a new policy file.

    Args:
        policy: A policy file, a run folder or a shipped name.
        bags: Bags of good runs under this policy. Without any, the monitor's heads are fitted afresh, and the
            thresholds come from simulated robots.
        rate: False alarms an hour that are not to be exceeded, at 90% confidence.
        out: The `.onnx` file to write; by default NAME-calibrated.onnx, beside the policy.
        signals: The signals that get thresholds; by default the robot's choice.
        fault: Faults that the policy tolerates, such as `motor=0.8`. Half of the simulated robots have them.
        faults: The same as `fault`.
        seed: Draws the simulated robots.
        best_effort: If `rate` is out of reach, settle for the rate that the robot's fixed limits give.
        loosen: Allow a threshold from simulation to be up to twice the robot's fixed limit.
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
    scores = scores_of(loaded, robot, signals, bool(loaded.metadata.heads or not bags))
    kept = {name: limits for name, limits in robot.limits.items() if all(name != score.signal for score in scores)}
    caps: Mapping[str, Limits] = {}
    if bags:
        peaks, seconds = _recorded_peaks(loaded, robot, scores, kept, rate, bags)
        over_caps = over_fixed = np.isinf(peaks[:, 0])
    else:
        # A damaged robot has no reserve for a second fault, so it is loosened for only if the rate is insisted on.
        factor = LOOSEST if loosen and not (best_effort and faults) else 1
        caps = {name: kept.get(name) or _scaled(limits, factor) for name, limits in robot.limits.items()}
        with torch_set_up(1):
            content = with_heads(loaded, content, fit_heads(loaded, robot, [seed, 0], faults))
        loaded, seconds = Policy(str(policy), content), robot.calibration.seconds
        peaks, (over_caps, over_fixed) = _simulated_peaks(loaded, robot, scores, caps, rate, seed, faults)

    exceedances = conformal.allowed_exceedances(len(peaks), conformal.chance(rate, seconds))
    if exceedances >= over_caps.sum() + len(scores):
        peaks[over_caps, 0] = np.inf
        thresholds = conformal.thresholds_of(peaks, scores, exceedances)
    else:
        caps, over, which = (robot.limits, over_fixed, "fixed") if best_effort else (caps, over_caps, "loosest")
        listed = ", ".join(f"{name} {each.high:g}" for name, each in caps.items() if each.margin and each.high)
        shortfall = f"{over.sum()} of {len(peaks)} healthy episodes exceed the {which} limits ({listed})"
        if not best_effort or over.mean() > MAX_TRIPPING:
            raise CheckFailed(f"{loaded.name}: {shortfall}, so {rate:g} an hour is out of reach")
        # Those episodes still shape the other thresholds, or a robot with `faults` would trip them at once.
        thresholds = conformal.thresholds_of(peaks, scores, conformal.min_exceedances(peaks))
        exceedances = int(over.sum()) + len(scores)
        rate = conformal.rate(conformal.bounded_chance(exceedances, len(peaks)), seconds)
        logger.warning("%s, so expect up to %.3g false alarms an hour", shortfall, rate)
    for name in [name for name in thresholds if name in robot.limits]:
        thresholds[name] = min(thresholds[name], caps.get(name, Limits()), key=lambda each: each.bounds()[1])
        if (high := thresholds[name].bounds()[1]) > (fixed := robot.limits[name].bounds()[1]):
            logger.warning("%s now trips above %.3g, which is beyond the robot's fixed %g", name, high, fixed)
    hours = len(peaks) * seconds / 3600
    note = Calibration(source="bags" if bags else "simulation", rate_per_hour=rate, confidence=CONFIDENCE, hours=hours)
    write_atomically(path, with_metadata(content, loaded.changed(thresholds=thresholds, calibration=note).metadata))
    expected = conformal.rate(exceedances / (len(peaks) + 1), seconds)
    bounds = {name: {"low": limits.low, "high": limits.high} for name, limits in thresholds.items()}
    return Calibrated(
        path, expected, rate, CONFIDENCE, note.source, len(peaks), hours, bounds, time.perf_counter() - began
    )


def scores_of(policy: Policy, robot: RobotSpec, signals: Sequence[str], has_heads: bool = True) -> list[Score]:
    """The scores for these signals. A policy's own signals are bounded both ways, the others from above."""
    # A robot's signal with a lower limit, or with no margin, keeps its fixed limits.
    known = {
        name: limits.patience
        for name, limits in robot.limits.items()
        if limits.margin and limits.low is None and (limits.high or 0) > 0
    }
    for name in (*[name for name in heads.SIGNALS if has_heads and name != SENSOR_NOISE], *policy.signals):
        known[name] = max(1, round(_PATIENCE_S.get(name, _OTHER_PATIENCE_S) / robot.period))
    if unknown := [name for name in signals if name not in known]:
        raise InputError(f"{policy.name}: has no signal '{unknown[0]}' to calibrate; choose from {', '.join(known)}")
    chosen = [name for name in dict.fromkeys(signals or robot.calibration.signals) if name in known]
    if not chosen:
        raise InputError(f"{policy.name}: has none of the default signals; calibrate it in simulation first")
    upwards = [Score(name, 1, known[name], _HEADROOM) for name in chosen if name not in policy.signals]
    return upwards + [Score(name, sign, known[name]) for name in chosen if name in policy.signals for sign in (1, -1)]


def _scaled(limits: Limits, factor: float) -> Limits:
    return limits._replace(high=factor * limits.bounds()[1], margin=factor * limits.margin)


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
    scores: Sequence[Score],
    caps: Mapping[str, Limits],
    rate: float,
    seed: int,
    faults: Sequence[str],
) -> tuple[np.ndarray, np.ndarray]:
    """Simulate enough episodes for the rate. Those that fail are dropped, since an alarm in them is not false.

    Returns:
        Their scores, and two masks: the episodes that exceed `caps`, and those that exceed the fixed limits.
    """
    chance, peaks = conformal.chance(rate, robot.calibration.seconds), np.empty((0, len(scores)))
    failed, tripped = np.empty(0, bool), np.empty((2, 0), bool)
    planned = needed = max(
        _MIN_EPISODES, conformal.episodes_needed(robot.calibration.exceedances * len(scores), chance)
    )
    for batch in count(1):
        size = math.ceil((needed - len(peaks)) / math.ceil((needed - len(peaks)) / _BATCH))
        record = trace_healthy(policy, size, [seed, batch], faults)
        failed = np.append(failed, record.failed)
        require_few_failures(policy, failed, faults)
        peaks = np.vstack([peaks, conformal.peaks_of(record.names, record.signals, scores, {})[~record.failed]])
        exceeding = [conformal.tripping(record.names, record.signals, limits) for limits in (caps, robot.limits)]
        tripped = np.hstack([tripped, np.array(exceeding)[:, ~record.failed]])
        needed = max(planned, conformal.episodes_needed(int(tripped[0].sum()) + len(scores), chance))
        if not len(peaks) < needed <= _MAX_EFFORT * planned:
            break
    return peaks, tripped


def _recorded_peaks(
    policy: Policy,
    robot: RobotSpec,
    scores: Sequence[Score],
    kept: Mapping[str, Limits],
    rate: float,
    bags: Sequence[str | Path],
) -> tuple[np.ndarray, float]:
    """The scores of the bags' episodes, and the length of an episode in seconds. `kept` are the other limits."""
    names = [*kept, *dict.fromkeys([*(score.signal for score in scores), *policy.signals])]
    steps = round(np.clip(3600 * _BAG_CHANCE / rate, _SHORTEST_EPISODE_S, robot.calibration.seconds) / robot.period)
    seconds, episodes = steps * robot.period, list(bag_episodes(bags, policy, names, steps))
    peaks = conformal.peaks_of(names, np.reshape(episodes, (-1, steps, len(names))).swapaxes(0, 1), scores, kept)
    needed = conformal.episodes_needed(conformal.min_exceedances(peaks), conformal.chance(rate, seconds))
    if len(peaks) < needed:
        alarms = int(np.isinf(peaks[:, 0]).sum())
        raise InputError(
            f"too little data for {rate:g} false alarms an hour: that takes {needed} episodes of {seconds:.3g} s under"
            f" the policy ({needed * seconds / 60:.3g} minutes), and the bags hold {len(peaks)}"
            + (f", {alarms} of them with an alarm" if alarms else "")
            + "; record more, raise --rate, or calibrate in simulation"
        )
    return peaks, seconds
