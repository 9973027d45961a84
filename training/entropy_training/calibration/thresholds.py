"""The monitor's thresholds, from simulated robots across the envelope."""

import logging
import math
from collections.abc import Mapping, Sequence
from itertools import count
from typing import NamedTuple

import numpy as np

from entropy_policies import risk
from entropy_policies.limits import Limits
from entropy_policies.metadata import Calibration
from entropy_policies.policy import Policy
from entropy_policies.risk_model import REGRET, RISKS, SURPRISE, RiskModel
from entropy_policies.spec import RobotSpec
from entropy_sim.errors import CheckFailed, InputError
from entropy_sim.faults import Fault
from entropy_sim.variation import Randomization
from entropy_training.calibration import conformal
from entropy_training.calibration.conformal import CONFIDENCE, Score
from entropy_training.calibration.learning import Learning, estimate
from entropy_training.calibration.rollouts import Readings, read

logger = logging.getLogger(__name__)

# A regret under the lowest is within the error of its estimate. Over the highest the alarm would come too late.
LOWEST_REGRET, HIGHEST_REGRET = 0.03, 0.9

_EXCEEDANCES = 2  # episodes allowed above each threshold; the second outvotes a rare near miss
_BATCH, _MIN_EPISODES = 400, 32
_USUAL_SHARE = 0.15  # robots in the envelope to learn from, for each that gets a fault
_MIN_COVERAGE = 0.3
_HEADROOM = 0.5
_REGRET_PATIENCE_S, _OTHER_PATIENCE_S = 0.06, 0.05
_SURPRISE_HEADROOM = 1.5  # times the highest in the envelope
_SUDDEN_HEADROOM = 1.15  # times the second highest


class Fitted(NamedTuple):
    policy: Policy
    note: Calibration
    expected: float  # false alarms an hour
    episodes: int


def scores_of(policy: Policy, robot: RobotSpec, signals: Sequence[str]) -> list[Score]:
    """The scores for these signals. A policy's own signals are bounded both ways, the others from above."""
    # A robot's signal with a lower limit keeps it, as do those of bad data.
    known = dict.fromkeys(risk.SIGNALS, 1) | {REGRET: max(1, round(_REGRET_PATIENCE_S / robot.period))}
    known |= {
        name: limits.patience
        for name, limits in robot.limits.items()
        if limits == Limits() or (limits.margin and limits.low is None and (limits.high or 0) > 0)
    }
    known |= dict.fromkeys(policy.signals, max(1, round(_OTHER_PATIENCE_S / robot.period)))
    if unknown := [name for name in signals if name not in known]:
        raise InputError(f"{policy.name}: has no signal '{unknown[0]}' to calibrate; choose from {', '.join(known)}")
    chosen = list(dict.fromkeys(signals))
    upwards = [Score(name, 1, known[name], _HEADROOM * (name not in (*RISKS, REGRET))) for name in chosen]
    return [score for score in upwards if score.signal not in policy.signals] + [
        Score(name, sign, known[name]) for name in chosen if name in policy.signals for sign in (1, -1)
    ]


def regret_limits(level: float, patience: int) -> Limits:
    """The thresholds of `regret` for an alarm above this level, or as near to it as makes sense."""
    high = min(max(level, LOWEST_REGRET), HIGHEST_REGRET)
    return Limits(high=high, margin=high / 3, patience=patience)


class Simulation:
    """Simulated robots for one policy. Those in its envelope are kept, for any model to be calibrated on.

    Args:
        robot: The policy's robot.
        policy: What controls it.
        envelope: How the robots vary. Pushes are left out: they are events, and may well deserve an alarm.
        faults: What the policy tolerates besides. Half of the robots have them.
        seed: Draws the robots.
        effort: A factor on the number of robots that the risks are learned from. Under 1, the thresholds too take the
            fewest that their rate allows.

    Attributes:
        guards: The robot's fixed limits that are relaxed into a last guard.
        batches: The robots that thresholds have been set on so far.
    """

    def __init__(
        self,
        robot: RobotSpec,
        policy: Policy,
        envelope: Randomization,
        faults: Sequence[Fault] = (),
        seed: int = 0,
        effort: float = 1.0,
    ) -> None:
        self._robot, self._faults, self._seed, self._effort = robot, faults, seed, effort
        grace = round(robot.calibration.grace / robot.period)
        self.guards = {
            name: _relaxed(robot.limits[name], robot.calibration.loosest, grace) for name in robot.calibration.guards
        }
        self._policy = policy.changed(risk=None, heads=None, thresholds={})
        known = robot.parameters
        self.envelope = {
            name: each for name, each in envelope.items() if not (name in known and known[name].is_impulse)
        }
        usual = round(effort * _USUAL_SHARE * robot.calibration.robots)
        self._usual = self._read(min(max(usual, _MIN_EPISODES), 4 * _BATCH), 0)
        self.batches: list[Readings] = []
        if not np.isfinite(self._usual.senses.signals[~self._usual.failed]).all():
            raise self._refusal("gives values that are not finite")
        if (share := self.healthy(self._usual).mean()) < _MIN_COVERAGE:
            raise self._refusal(f"fails or strays on {1 - share:.0%} of healthy robots")

    def learning(self, previous: RiskModel | None = None) -> Learning:
        """`previous` is the model to start from. One that reads what this policy lacks is left aside."""
        fitting = previous if previous and {*previous.inputs} <= {*self._usual.senses.names} else None
        return Learning(self._robot, self._policy, self.envelope, self._usual, [self._seed, 0], self._effort, fitting)

    def calibrated(
        self, model: RiskModel, rate: float, signals: Sequence[str] = (), best_effort: bool = True
    ) -> Fitted:
        """The policy with this model, and with thresholds for this rate. The arguments are those of `calibrate`."""
        robot, spec, stride = self._robot, self._robot.calibration, self._usual.senses.stride
        scores, chance = scores_of(self._policy, robot, signals or [REGRET]), conformal.chance(rate, spec.seconds)
        others = self.guards | self._sudden_limits()
        surprises = estimate(model, self._usual)[:, :, risk.SIGNALS.index(SURPRISE)]
        if highest := float(surprises[:, ~self._usual.failed].max()):
            others[SURPRISE] = Limits(high=_SURPRISE_HEADROOM * highest, margin=(_SURPRISE_HEADROOM - 1) * highest)
        others = {name: limits for name, limits in others.items() if name not in signals}

        names, peaks, tried = (*self._usual.senses.names, *risk.SIGNALS), np.empty((0, len(scores))), 0
        per_reading = [score._replace(patience=math.ceil(score.patience / stride)) for score in scores]
        wanted = len(scores) * (_EXCEEDANCES if self._effort >= 1 else 1)
        needed = planned = max(_MIN_EPISODES, conformal.episodes_needed(wanted, chance))
        share = self.healthy(self._usual).mean()
        for batch in count():
            if batch == len(self.batches):
                missing = math.ceil((needed - len(peaks)) / share) + 12
                self.batches.append(self._read(min(_BATCH, missing), batch + 1))
            readings = self.batches[batch]
            values = np.dstack([readings.named(), estimate(model, readings)])[:, self.healthy(readings)]
            peaks = np.vstack([peaks, conformal.peaks_of(names, values, per_reading, in_readings(others, stride))])
            tried += len(readings.ends)
            needed = max(planned, conformal.episodes_needed(conformal.min_exceedances(peaks), chance))
            if len(peaks) >= needed or tried > 4 * planned:
                break
        if len(peaks) < len(scores) + _MIN_EPISODES // 2:
            raise self._refusal(f"fails or strays on {1 - len(peaks) / tried:.0%} of healthy robots")

        allowed = conformal.allowed_exceedances(len(peaks), chance)
        exceedances = max(allowed, conformal.min_exceedances(peaks))
        thresholds = conformal.thresholds_of(peaks, scores, exceedances)
        if REGRET in thresholds:
            level, column = thresholds[REGRET].bounds()[1], peaks[:, [score.signal for score in scores].index(REGRET)]
            if level > HIGHEST_REGRET:
                exceedances += int(((column > HIGHEST_REGRET) & (column * (1 + 2e-6) < level)).sum()) + 1
            thresholds[REGRET] = regret_limits(level, thresholds[REGRET].patience)
        if exceedances > allowed:
            shortfall = f"{exceedances - len(scores)} of {len(peaks)} healthy episodes raise an alarm"
            if not best_effort:
                raise CheckFailed(f"{self._policy.name}: {shortfall}, so {rate:g} an hour is out of reach")
            rate = conformal.rate(conformal.bounded_chance(exceedances, len(peaks)), spec.seconds)
            logger.warning("%s, so expect up to %.3g false alarms an hour", shortfall, rate)
        hours, coverage = len(peaks) * spec.seconds / 3600, len(peaks) / tried
        note = Calibration(
            source="simulation", rate_per_hour=rate, confidence=CONFIDENCE, hours=hours, coverage=coverage
        )
        policy = self._policy.changed(risk=model, thresholds=others | thresholds, calibration=note)
        return Fitted(policy, note, conformal.rate(exceedances / (len(peaks) + 1), spec.seconds), len(peaks))

    def _sudden_limits(self) -> dict[str, Limits]:
        """The robot's limits without grace, clear of what this policy's envelope and tolerated faults bring about."""
        senses, values, raised = self._usual.senses, self._usual.named()[:, self.healthy(self._usual)], {}
        for name, limits in self._robot.calibration.sudden.items():
            peak = float(np.sort(values[:, :, senses.names.index(name)].max(axis=0))[-_EXCEEDANCES])
            raised[name] = limits._replace(high=max(limits.bounds()[1], _SUDDEN_HEADROOM * peak))
        return raised

    def _read(self, count: int, batch: int) -> Readings:
        faults = [self._faults if index % 2 else () for index in range(count)]
        seconds = self._robot.calibration.seconds
        return read(self._robot, self._policy, count, [self._seed, 1, batch], seconds, self.envelope, faults)

    def healthy(self, readings: Readings) -> np.ndarray:
        """The episodes in which an alarm would be false: the robot neither fails nor strays past its last guard."""
        senses = readings.senses
        limits = in_readings({**self._robot.limits, **self.guards}, senses.stride)
        return ~(readings.failed | conformal.tripping(senses.names, readings.named(), limits))

    def _refusal(self, reason: str) -> CheckFailed:
        return CheckFailed(f"{self._policy.name}: {reason}, so it cannot be calibrated")


def _relaxed(limits: Limits, factor: float, grace: int) -> Limits:
    """It warns from the fixed limit on."""
    limits = limits._replace(patience=max(limits.patience, grace))
    return limits._replace(high=factor * limits.high, margin=(factor - 1) * limits.high) if limits.high else limits


def in_readings(limits: Mapping[str, Limits], stride: int) -> dict[str, Limits]:
    """The limits for signals that are read at every `stride`th step."""
    return {name: each._replace(patience=math.ceil(each.patience / stride)) for name, each in limits.items()}
