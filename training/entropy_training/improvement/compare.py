"""The promotion gate: two policies in PyBullet, on the same robots with the same noise."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from entropy_policies.policy import Policy, load_policy
from entropy_sim.errors import InputError
from entropy_sim.faults import Fault, parse_faults
from entropy_sim.files import require_writable, write_atomically
from entropy_sim.randomness import require_seed
from entropy_training.improvement.robots import robot_of
from entropy_training.reports.comparison import Comparison, Condition, Measure
from entropy_training.reproduction.verdicts import mean_interval
from entropy_training.scores import Alter, Outcomes

EPISODES, FEWEST, MOST = 50, 10, 1000
UNSEEN = 1_000_000  # the default seed, far from those that policies are trained on
ALLOWED_RISE = 0.2  # of the old policy's error
WORTHWHILE_FALL = 0.05
NOMINAL = "nominal"


class Case(NamedTuple):
    name: str
    faults: Sequence[Fault] = ()
    alter: Alter | None = None


class Gate(Comparison):
    passed: bool

    def as_text(self) -> str:
        lines = [f"{'':18}{'old':>10}{'new':>10}   new minus old, 95% interval"]
        for condition in self.conditions:
            lines.append(condition.name)
            lines += [
                f"  {one.name:16}{one.old:10.4g}{one.new:10.4g}   {one.low:+.3g} to {one.high:+.3g}"
                for one in condition.measures
            ]
        return "\n".join([*lines, f"Verdict: {self.verdict}. {self.reason}"])


class Compared(dict[str, Any]):
    """The fields of a Gate."""

    def as_text(self) -> str:
        return Gate(**self).as_text()


def compare(
    old: str | Path,
    new: str | Path,
    *,
    faults: Sequence[str] = (),
    reference: str | Path | None = None,
    absolute: bool = False,
    speed_scale: float = 1.0,
    episodes: int = EPISODES,
    seed: int = UNSEEN,
    out: str | Path | None = None,
) -> Compared:
    """Nominal, and with all the `faults` at once. `out` names a new JSON file, which `report` draws."""
    policies, parsed = (load_policy(old), load_policy(new)), parse_faults(faults)
    if policies[0].metadata.task != policies[1].metadata.task:
        tasks = " and ".join(f"'{policy.metadata.task}'" for policy in policies)
        raise InputError(f"{old} and {new}: are policies for different tasks, {tasks}")
    if policies[0].metadata.constants != policies[1].metadata.constants:
        raise InputError(f"{old} and {new}: are policies for robots with different constants")
    course = load_course(policies[0], reference, absolute, speed_scale)
    require_gate(episodes, seed)
    if out is not None:
        if Path(out).exists():
            raise InputError(f"{out}: already exists; name a new file")
        require_writable(Path(out).parent)
    name = " ".join(f"{fault.name}={fault.size:g}" + f"@{fault.start:g}" * (fault.start > 0) for fault in parsed)
    gate = run_gate(*policies, course, [Case(name, parsed)] if parsed else [], episodes, seed)
    if out is not None:
        Path(out).parent.mkdir(parents=True, exist_ok=True)
        write_atomically(Path(out), gate.model_dump_json(indent=2).encode())
    return Compared(gate.model_dump())


def load_course(policy: Policy, reference: str | Path | None, absolute: bool, speed_scale: float) -> Any:
    trial = robot_of(policy).trial
    if speed_scale != 1 and policy.metadata.task != "vehicle":
        raise InputError(f"{policy.name}: a speed scale does not apply to '{policy.metadata.task}'")
    return trial.load(str(reference or ""), absolute, speed_scale)


def require_gate(episodes: int, seed: int) -> None:
    require_seed(seed)
    if not FEWEST <= episodes <= MOST:
        raise InputError(f"episodes must be from {FEWEST} to {MOST}, not {episodes}")


def run_gate(old: Policy, new: Policy, course: Any, cases: Sequence[Case], episodes: int, seed: int) -> Gate:
    """These cases, and the nominal one."""
    trial, conditions = robot_of(old).trial, []
    for case in [*cases, Case(NOMINAL)]:  # a fault that the robot lacks is refused before any episode
        before, after = (trial(policy, course, case.faults, episodes, seed).run(case.alter) for policy in (old, new))
        conditions.append(Condition(name=case.name, measures=measures(before, after, trial.error)))
    conditions.insert(0, conditions.pop())
    verdict, reason = judge(conditions)
    fields = {"old": old.name, "new": new.name, "episodes": episodes, "conditions": conditions}
    return Gate.model_validate(fields | {"verdict": verdict, "reason": reason, "passed": verdict == "better"})


def measures(old: Outcomes, new: Outcomes, error: str) -> list[Measure]:
    found = []
    for name, before, after in zip(("failure_rate", error, "return"), old, new, strict=True):
        gaps = after.astype(float) - before
        low, high = _paired_shares(gaps) if before.dtype == bool else mean_interval(gaps)[1:]
        means = {"old": before.mean(), "new": after.mean(), "difference": gaps.mean()}
        found.append(Measure(name=name, low=low, high=high, **means))
    return found


def _paired_shares(gaps: np.ndarray) -> tuple[float, float]:
    """Agresti and Min's (2005) interval. A bootstrap would be sure of itself where few episodes differ."""
    count, more, fewer = len(gaps) + 2, (gaps > 0).sum() + 0.5, (gaps < 0).sum() + 0.5
    reach = 1.96 * math.sqrt(more + fewer - (more - fewer) ** 2 / count)
    return max(-1.0, (more - fewer - reach) / count), min(1.0, (more - fewer + reach) / count)


def judge(conditions: Sequence[Any]) -> tuple[Literal["better", "worse", "unclear"], str]:
    """Failures come first. Where they differ, errors are those of wrecks, and say nothing more."""
    worse, doubts, better = [], [], []
    for condition in conditions:
        (failures, error, _), where = condition.measures, condition.name
        rates = f"{where}: failures go from {failures.old:.0%} to {failures.new:.0%}"
        errors = f"{where}: {error.name} goes from {error.old:.3g} to {error.new:.3g}"
        if failures.low > 0:
            worse.append(rates)
        elif failures.high < 0:
            better.append(rates)
        elif error.low > ALLOWED_RISE * error.old:
            worse.append(errors)
        elif failures.difference > 0:
            doubts.append(f"{rates}, which may be chance")
        elif error.high > ALLOWED_RISE * error.old:
            doubts.append(f"{errors}, which may be over {ALLOWED_RISE:.0%} more")
        elif error.high < -WORTHWHILE_FALL * error.old and failures.new < 0.5:
            better.append(errors)
    if worse:
        return "worse", _sentence(worse)
    if better and not doubts:
        return "better", _sentence([*better, "nothing is worse"])
    return "unclear", _sentence([*better, *doubts] or ["neither policy is clearly ahead"])


def _sentence(parts: list[str]) -> str:
    return "; ".join(parts) + "."
