"""Reading a cell's result from its runs, and judging claims."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from entropy_training import intervals
from entropy_training.json_file import Json
from entropy_training.reproduction.experiments import PAPER_RETURNS, Cell, Claim
from entropy_training.reproduction.sizes import SIZES
from entropy_training.reproduction.trials import Trial

LEVEL_SHARE = 0.1
HOLDS, REVERSED, NOT_SHOWN, NO_VERDICT = "holds", "reversed", "not shown", "no verdict"
LEVELLED_OFF, TRIAL_RUN, FAILED, NOT_RUN = "levelled off", "trial run", "failed", "not run"


def has_levelled_off(curves: np.ndarray) -> bool:
    """Whether seeds moved little from the third quarter to the last. Rises and falls do not cancel."""
    quarter = curves.shape[1] // 4
    before, last = curves[:, -2 * quarter : -quarter].mean(axis=1), intervals.final_returns(curves)
    return bool(np.abs(last - before).mean() <= LEVEL_SHARE * np.abs(last).mean())


def verdict(gap: intervals.Interval, bar: float) -> str:
    """Judge the claim that the gap is above `bar`."""
    return HOLDS if gap.low > bar else REVERSED if gap.high < bar else NOT_SHOWN


def trials_of(out: Path, size: str, cell: Cell, seeds: int | None = None) -> list[Trial]:
    return [Trial(out, size, cell, seed) for seed in range(seeds or SIZES[size].seeds)]


@dataclass(frozen=True)
class Result:
    cell: Cell
    status: str
    curves: np.ndarray  # [seed, point], over the whole budgets that every seed has finished
    steps: int
    cpu_s: float
    failure: str | None

    @classmethod
    def read(cls, out: Path, size: str, cell: Cell, seeds: int | None = None) -> "Result":
        saved, points = [trial.curve() for trial in trials_of(out, size, cell, seeds)], SIZES[size].points
        budgets = min(len(curve.returns) for curve in saved) // points
        curves = np.array([curve.returns[: budgets * points] for curve in saved])
        if failure := next((curve.failure for curve in saved if curve.failure), None):
            status = FAILED
        elif not budgets:
            status = NOT_RUN
        else:
            status = LEVELLED_OFF if SIZES[size].can_level_off and has_levelled_off(curves) else TRIAL_RUN
        steps, cpu_s = budgets * saved[0].settings["steps"], sum(curve.cpu_s for curve in saved)
        return cls(cell, status, curves, steps, cpu_s, failure)

    def summary(self) -> Json:
        fields: Json = {**self.cell._asdict(), "status": self.status, "failure": self.failure}
        fields |= {"steps": self.steps, "cpu_s": round(self.cpu_s, 1), "returns": [], "return": None}
        if self.steps:
            returns = intervals.final_returns(self.curves)
            fields |= {"returns": returns.tolist(), "return": intervals.mean_interval(returns)._asdict()}
        printed = PAPER_RETURNS.get(self.cell)
        return fields | {"paper": printed and dict(zip(("mean", "std"), printed, strict=True))}


def judge(claim: Claim, results: Mapping[Cell, Result]) -> Json:
    """The gap between the claim's cells. It gets a verdict only if both have levelled off."""
    pair = (results[claim.first], results[claim.second])
    if any(result.status in (FAILED, NOT_RUN) for result in pair):
        return {"claim": str(claim), "verdict": NO_VERDICT, "gap": None}
    first, second = (intervals.final_returns(result.curves) for result in pair)
    gap = intervals.gap_interval(first, second)
    bar = -claim.slack * abs(float(second.mean()))
    settled = all(result.status == LEVELLED_OFF for result in pair)
    return {"claim": str(claim), "verdict": verdict(gap, bar) if settled else NO_VERDICT, "gap": gap._asdict()}
