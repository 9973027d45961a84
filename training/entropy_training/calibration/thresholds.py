"""The monitor's thresholds, from simulated robots across the envelope."""

import logging
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import count
from typing import NamedTuple

import numpy as np

from entropy_policies import risk
from entropy_policies.limits import Limits
from entropy_policies.metadata import Calibration
from entropy_policies.policy import Policy
from entropy_policies.risk_model import PREDICTIVE_ENTROPY, REGRET, RISKS, SURPRISE, RiskModel
from entropy_policies.spec import RobotSpec
from entropy_sim.errors import CheckFailed, InputError
from entropy_sim.faults import Fault
from entropy_sim.variation import Randomization, Scenario, scenarios_of
from entropy_training.calibration import conformal
from entropy_training.calibration.compose import with_bare_graph
from entropy_training.calibration.conformal import CONFIDENCE, Score
from entropy_training.calibration.learning import Learning, estimate
from entropy_training.calibration.rollouts import Readings, read, without_senses
from entropy_training.forks import in_background

logger = logging.getLogger(__name__)

# A regret under the lowest is within the error of its estimate. Over the highest the alarm would come too late.
LOWEST_REGRET, HIGHEST_REGRET = 0.03, 0.9
RELAXED = 2.0  # times its fixed limit, for a guard

_EXCEEDANCES = 2  # episodes allowed above each threshold; the second outvotes a rare near miss
_BATCH, _MIN_EPISODES = 400, 32
_AHEAD = 8  # batches that are simulated in one go. On their way from a fork they take several times their memory.
_USUAL_SHARE = 0.15  # robots in the envelope to learn from, for each that gets a fault
_MIN_COVERAGE = 0.3
_HEADROOM = 0.5
_OTHER_PATIENCE_S = 0.05
_SURPRISE_HEADROOM = 1.5  # times the highest in the envelope
_ENTROPY_HEADROOM, _ENTROPY_PATIENCE_S = 0.4, 0.3  # nats, which is 1.5 times the spread
_GUARD_HEADROOM = 1.15  # times the second highest
_TOLERATING = 48  # robots for each repair, that show what its fault brings about
_FOLLOW_UP = 0.5  # horizons at an episode's end that are not scored, since an alarm there may precede a failure


class Fitted(NamedTuple):
    policy: Policy
    note: Calibration
    expected: float  # false alarms an hour
    episodes: int


def scores_of(policy: Policy, robot: RobotSpec, signals: Sequence[str]) -> list[Score]:
    """The scores for these signals. A policy's own signals are bounded both ways, the others from above."""
    # A robot's signal with a lower limit keeps it, as do those of bad data.
    known = dict.fromkeys(risk.SIGNALS, 1) | {REGRET: max(1, round(robot.calibration.patience / robot.period))}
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
        guards: The last guards: the robot's limits, relaxed until they are clear of what this policy brings about.
        seconds: Of each episode, that are scored.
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
        spec, grace = robot.calibration, round(robot.calibration.grace / robot.period)
        self.seconds = spec.seconds - _FOLLOW_UP * spec.horizon
        # An actor from elsewhere may fail within the grace, so its limits rise only as far as its envelope needs.
        is_imported = "sha256" in policy.metadata.training
        fixed = {name: robot.limits[name] for name in spec.guards}
        self.guards = {name: one if is_imported else _relaxed(one, grace) for name, one in fixed.items()} | {
            **spec.sudden
        }
        self._policy = with_bare_graph(policy).changed(risk=None, heads=None, thresholds={})
        known = robot.parameters
        self.envelope = {
            name: each for name, each in envelope.items() if not (name in known and known[name].is_impulse)
        }
        usual = round(effort * _USUAL_SHARE * robot.calibration.robots)
        with in_background(lambda job: without_senses(job()), list(self._tolerating())) as finish:
            self._usual = self._read(min(max(usual, _MIN_EPISODES), 4 * _BATCH), 0)
            tolerating = [Readings(self._usual.senses, *parts) for parts in finish()]
        self.batches: list[Readings] = []
        if not np.isfinite(self._usual.senses.signals[~self._usual.failed]).all():
            raise self._refusal("gives values that are not finite")
        self._clear_guards(self._usual, spec.widest)
        for readings in tolerating:
            self._clear_guards(readings, {})
        if (share := self._within(self._usual, self.guards).mean()) < _MIN_COVERAGE:
            raise self._refusal(f"fails or strays on {1 - share:.0%} of healthy robots")

    def learning(self, previous: RiskModel | None = None) -> Learning:
        """`previous` is the model to start from. One that reads what this policy lacks is left aside."""
        fitting = previous if previous and {*previous.inputs} <= {*self._usual.senses.names} else None
        return Learning(self._robot, self._policy, self.envelope, self._usual, [self._seed, 0], self._effort, fitting)

    @contextmanager
    def reading_ahead(self, rate: float, signals: Sequence[str] = ()) -> Iterator[None]:
        """Meanwhile, simulate on the other cores the next full batches that `calibrated` is sure to need."""
        planned, share = self._plan(rate, signals)
        numbers = range(len(self.batches), len(self.batches) + _AHEAD)
        sure = [batch for batch in numbers if _batch_size(planned - batch * _BATCH, share) == _BATCH]
        with in_background(lambda batch: without_senses(self._read(_BATCH, batch + 1)), sure) as finish:
            yield
            self.batches += [Readings(self._usual.senses, *parts) for parts in finish()]

    def calibrated(
        self, model: RiskModel, rate: float, signals: Sequence[str] = (), best_effort: bool = True
    ) -> Fitted:
        """The policy with this model, and with thresholds for this rate. The arguments are those of `calibrate`."""
        robot, seconds, stride = self._robot, self.seconds, self._usual.senses.stride
        scores, chance = scores_of(self._policy, robot, signals or [REGRET]), conformal.chance(rate, seconds)
        guards, novelty = (
            {name: limits for name, limits in each.items() if name not in signals}
            for each in (self.guards, self._novelty_limits(model))
        )

        names, peaks = (*self._usual.senses.names, *risk.SIGNALS), np.empty((0, len(scores)))
        per_reading = [score._replace(patience=math.ceil(score.patience / stride)) for score in scores]
        planned, share = self._plan(rate, signals)
        needed, tried, healthy = planned, 0, 0
        for batch in count():
            if batch == len(self.batches):
                with self.reading_ahead(rate, signals):  # with nothing to do meanwhile, this core helps
                    pass
            if batch == len(self.batches):  # no full batch was certain to be needed
                self.batches.append(self._read(_batch_size(needed - len(peaks), share), batch + 1))
            readings = self.batches[batch]
            values = self.scored(readings, model)[:, self._within(readings, guards)]
            peaks = np.vstack([peaks, conformal.peaks_of(names, values, per_reading, in_readings(novelty, stride))])
            tried, healthy = tried + len(readings.ends), healthy + int(self.healthy(readings).sum())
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
            rate = conformal.rate(conformal.bounded_chance(exceedances, len(peaks)), seconds)
            logger.warning("%s, so expect up to %.3g false alarms an hour", shortfall, rate)
        note = Calibration(
            source="simulation",
            rate_per_hour=rate,
            confidence=CONFIDENCE,
            hours=len(peaks) * seconds / 3600,
            coverage=healthy / tried,
            guard_rate_per_hour=conformal.rate(1 - len(peaks) / healthy, seconds),
        )
        policy = self._policy.changed(risk=model, thresholds=guards | novelty | thresholds, calibration=note)
        expected = conformal.rate(exceedances / (len(peaks) + 1), seconds) + note.guard_rate_per_hour
        return Fitted(policy, note, expected, len(peaks))

    def healthy(self, readings: Readings) -> np.ndarray:
        """The episodes in which an alarm would be false: no crash, no grounding, and no other limit exceeded."""
        fixed = {name: limits for name, limits in self._robot.limits.items() if name not in self.guards}
        return ~(readings.failed | readings.grounded | self._tripping(readings, fixed))

    def scored(self, readings: Readings, model: RiskModel | None = None) -> np.ndarray:
        """[reading, robot, name] of the first `seconds`, for the senses' names and then those of a model's signals."""
        values = np.dstack([readings.named(), estimate(model, readings)]) if model else readings.named()
        return values[: round(self.seconds / (readings.senses.stride * self._robot.period))]

    def _plan(self, rate: float, signals: Sequence[str]) -> tuple[int, float]:
        """The fewest healthy episodes that this rate takes, and the share of robots that give one."""
        scores = scores_of(self._policy, self._robot, signals or [REGRET])
        wanted = len(scores) * (_EXCEEDANCES if self._effort >= 1 else 1)
        episodes = conformal.episodes_needed(wanted, conformal.chance(rate, self.seconds))
        guards = {name: limits for name, limits in self.guards.items() if name not in signals}
        return max(_MIN_EPISODES, episodes), self._within(self._usual, guards).mean()

    def _within(self, readings: Readings, guards: Mapping[str, Limits]) -> np.ndarray:
        return self.healthy(readings) & ~self._tripping(readings, guards)

    def _tripping(self, readings: Readings, limits: Mapping[str, Limits]) -> np.ndarray:
        senses = readings.senses
        return conformal.tripping(senses.names, self.scored(readings), in_readings(limits, senses.stride))

    def _novelty_limits(self, model: RiskModel) -> dict[str, Limits]:
        """Limits above all that the envelope shows. Beyond them the robot is unlike any in it, whatever the risks."""
        stride, patience = self._usual.senses.stride, round(_ENTROPY_PATIENCE_S / self._robot.period)
        scores, limits = [Score(SURPRISE, 1, 1), Score(PREDICTIVE_ENTROPY, 1, math.ceil(patience / stride))], {}
        values = estimate(model, self._usual)[:, ~self._usual.failed]
        surprise, entropy = conformal.peaks_of(risk.SIGNALS, values, scores, {}).max(axis=0).tolist()
        if surprise:
            limits[SURPRISE] = Limits(high=_SURPRISE_HEADROOM * surprise, margin=(_SURPRISE_HEADROOM - 1) * surprise)
        if model.weighs_entropies:
            limits[PREDICTIVE_ENTROPY] = Limits(None, entropy + _ENTROPY_HEADROOM, _ENTROPY_HEADROOM, patience)
        return limits

    def _clear_guards(self, readings: Readings, widest: Mapping[str, float]) -> None:
        """Raise each guard above the second highest peak among the healthy robots of these, but not above `widest`."""
        senses, values = readings.senses, self.scored(readings)[:, self.healthy(readings)]
        for name, guard in in_readings(self.guards, senses.stride).items():
            if guard.high is None or values.shape[1] < _EXCEEDANCES:
                continue
            peaks = np.sort(conformal.peaks_of(senses.names, values, [Score(name, 1, guard.patience)], {})[:, 0])
            high = min(max(guard.high, _GUARD_HEADROOM * float(peaks[-_EXCEEDANCES])), widest.get(name, math.inf))
            margin = guard.margin - max(0.0, guard.high - high)  # a lowered guard warns where it did
            self.guards[name] = self.guards[name]._replace(high=high, margin=margin)

    def _tolerating(self) -> Iterator[Callable[[], Readings]]:
        """Otherwise healthy robots with each fault that should raise no alarm: those given, and those of repairs."""
        known = self._robot, self._policy, _TOLERATING, [self._seed, 2], self._robot.calibration.seconds
        if self._faults:
            yield partial(read, *known, {}, [self._faults] * _TOLERATING)
        for name, repair in scenarios_of(self.envelope).items():
            worst = {parameter: (sizes[1], sizes[1]) for parameter, sizes in repair.ranges.items()}
            yield partial(read, *known, {name: Scenario(worst, share=1.0)})

    def _read(self, count: int, batch: int) -> Readings:
        faults = [self._faults if index % 2 else () for index in range(count)]
        seconds = self._robot.calibration.seconds
        return read(self._robot, self._policy, count, [self._seed, 1, batch], seconds, self.envelope, faults)

    def _refusal(self, reason: str) -> CheckFailed:
        return CheckFailed(f"{self._policy.name}: {reason}, so it cannot be calibrated")


def _batch_size(missing: int, share: float) -> int:
    """The robots to simulate next, if this many episodes are missing and this share of robots gives one."""
    return min(_BATCH, math.ceil(missing / share) + 12)


def _relaxed(limits: Limits, grace: int) -> Limits:
    """It warns from the fixed limit on."""
    limits = limits._replace(patience=max(limits.patience, grace))
    return limits._replace(high=RELAXED * limits.high, margin=(RELAXED - 1) * limits.high) if limits.high else limits


def in_readings(limits: Mapping[str, Limits], stride: int) -> dict[str, Limits]:
    """The limits for signals that are read at every `stride`th step."""
    return {name: each._replace(patience=math.ceil(each.patience / stride)) for name, each in limits.items()}
