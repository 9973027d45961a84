"""The gate's statistics: paired intervals for each condition, and one verdict from them all."""

import math
from collections import defaultdict
from collections.abc import Sequence
from statistics import NormalDist
from typing import Literal, NamedTuple

import numpy as np

from entropy_policies.episodes import Rollout
from entropy_training.improvement.comparison_file import Condition, Measure
from entropy_training.intervals import mean_interval

Verdict = Literal["better", "worse", "unclear"]

NOMINAL = "nominal"  # the name of the condition without a fault
ALLOWED_RISE = 0.2  # of the old policy's error
WORTHWHILE_FALL = 0.05
CHANCE = 0.05  # of a `worse`, and of a `better`, between equally good policies, over all conditions together
_Z = 1.96  # of each measure's own 95% interval
_MOST, _FEW = 0.5, 0.05  # shares of episodes


class _Gap(NamedTuple):
    """A `Measure` in which no figure is missing."""

    name: str
    old: float
    new: float
    difference: float
    low: float
    high: float

    def widened(self, tests: int) -> "_Gap":
        """Apply Bonferroni's correction for this many one-sided tests. It never narrows the interval."""
        scale, centre = max(1.0, NormalDist().inv_cdf(1 - CHANCE / tests) / _Z), self.difference
        return self._replace(low=centre - scale * (centre - self.low), high=centre + scale * (self.high - centre))


def measures(old: Rollout, new: Rollout, error: str, monitor: bool = False) -> list[Measure]:
    """Compare paired episodes. `error` names the tracking error, and `monitor` adds the rates of stops and alarms."""
    fields, found = {"failure_rate": "failed", error: "errors", "return": "returns"}, []
    for name, field in (fields | ({"stop_rate": "given_up", "alarm_rate": "alarmed"} if monitor else {})).items():
        before, after = getattr(old, field), getattr(new, field)
        gaps = after.astype(float) - before
        low, high = _paired_shares(gaps) if before.dtype == bool else mean_interval(gaps)[1:]
        means = {"old": before.mean(), "new": after.mean(), "difference": gaps.mean()}
        found.append(Measure(name=name, low=low, high=high, **means))
    return found


def _paired_shares(gaps: np.ndarray) -> tuple[float, float]:
    """Agresti and Min's (2005) interval. A bootstrap would be too narrow where few episodes differ."""
    count, more, fewer = len(gaps) + 2, (gaps > 0).sum() + 0.5, (gaps < 0).sum() + 0.5
    reach = _Z * math.sqrt(more + fewer - (more - fewer) ** 2 / count)
    return max(-1.0, (more - fewer - reach) / count), min(1.0, (more - fewer + reach) / count)


def judge(conditions: Sequence[Condition], doubts: Sequence[str] = ()) -> tuple[Verdict, str]:
    """The verdict and its reason. A doubt of the caller's rules out `better`."""
    said: dict[Verdict | None, list[str]] = defaultdict(list)
    for verdict, words in judge_each(conditions):
        said[verdict].append(words)
    if said["worse"]:
        return "worse", _sentence([*said["worse"], *doubts])
    left = [(one.name, _gaps(one)[0].new) for one in conditions if one.target]
    doubts = [*said["unclear"], *doubts]
    doubts += [f"{name}: the new policy fails {share:.0%} of episodes" for name, share in left if share >= _MOST]
    if said["better"] and not doubts:
        still = [f"{name} still fails {share:.0%} of episodes" for name, share in left if share > _FEW]
        return "better", _sentence([*said["better"], "nothing that was tried is worse", *still])
    neither = "neither policy is clearly ahead on nominal robots or under the given faults"
    return "unclear", _sentence([*said["better"], *doubts] or [neither])


def judge_each(conditions: Sequence[Condition]) -> list[tuple[Verdict | None, str]]:
    """For each condition, its verdict and the reason, or None if it shows no change that counts."""
    harms = sum(2 + one.monitor for one in conditions)
    gains = 2 * max(1, sum(one.target for one in conditions))
    return [_judge_one(one, harms, gains) for one in conditions]


def _judge_one(condition: Condition, harms: int, gains: int) -> tuple[Verdict | None, str]:
    """Judge by failures, stops, alarms and errors in turn. Where failures differ, errors include crashes."""
    failures, error, _, *of_monitor = _gaps(condition)
    rates = f"{condition.name}: failures go from {_percent(failures.old)} to {_percent(failures.new)}"
    errors = f"{condition.name}: {error.name} goes from {error.old:.3g} to {error.new:.3g}"
    if failures.widened(harms).low > 0:
        return "worse", rates
    if failures.widened(gains).high < 0:
        return ("better" if condition.target else None), rates
    doubt = f"{rates}, which may be chance" if failures.difference > 0 else ""
    for stops in of_monitor[:1]:
        words = f"{condition.name}: stops go from {_percent(stops.old)} to {_percent(stops.new)}"
        if stops.widened(harms).low > 0:
            return "worse", words
        if stops.low > 0:
            doubt = doubt or f"{words}, which may be chance"
    is_own_error = True  # and not the fallback's
    for alarms in of_monitor[1:]:
        if condition.name.startswith(NOMINAL) and alarms.widened(harms).low > _FEW:
            return "worse", f"{condition.name}: alarms go from {_percent(alarms.old)} to {_percent(alarms.new)}"
        is_own_error = alarms.new <= min(alarms.old, _MOST)
    if min(failures.old, failures.new) < _MOST:
        if error.widened(harms).low > ALLOWED_RISE * error.old:
            return "worse", errors
        if error.high > ALLOWED_RISE * error.old:
            doubt = doubt or f"{errors}, which may be over {ALLOWED_RISE:.0%} more"
    if doubt:
        return "unclear", doubt
    is_closer = error.widened(gains).high < -WORTHWHILE_FALL * error.old and failures.new < _MOST
    return ("better" if is_closer and is_own_error and condition.target else None), errors


def _gaps(condition: Condition) -> list[_Gap]:
    return [_Gap(**one.model_dump()) for one in condition.measures]


def _percent(share: float) -> str:
    return f"{100 * share:.3g}%"


def _sentence(parts: list[str]) -> str:
    return "; ".join(parts) + "."
