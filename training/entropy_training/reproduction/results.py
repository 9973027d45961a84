"""Reading a cell's result from its runs, and judging claims."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from entropy_training import intervals
from entropy_training.json_file import Json
from entropy_training.reproduction import verdicts
from entropy_training.reproduction.experiments import PAPER_RETURNS, Cell, Claim
from entropy_training.reproduction.sizes import SIZES
from entropy_training.reproduction.trials import Trial

LEVELLED_OFF, TRIAL_RUN, FAILED, NOT_RUN = "levelled off", "trial run", "failed", "not run"


def trials_of(out: Path, size: str, cell: Cell) -> list[Trial]:
    return [Trial(out, size, cell, seed) for seed in range(SIZES[size].seeds)]


@dataclass(frozen=True)
class Result:
    cell: Cell
    status: str
    curves: np.ndarray  # [seed, point], over the whole budgets that every seed has finished
    steps: int
    cpu_s: float
    failure: str | None

    @classmethod
    def read(cls, out: Path, size: str, cell: Cell) -> "Result":
        saved, points = [trial.curve() for trial in trials_of(out, size, cell)], SIZES[size].points
        budgets = min(len(curve.returns) for curve in saved) // points
        curves = np.array([curve.returns[: budgets * points] for curve in saved])
        if failure := next((curve.failure for curve in saved if curve.failure), None):
            status = FAILED
        elif not budgets:
            status = NOT_RUN
        else:
            status = LEVELLED_OFF if SIZES[size].can_level_off and verdicts.has_levelled_off(curves) else TRIAL_RUN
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
    pair = (results[claim.first], results[claim.second])
    if any(result.status != LEVELLED_OFF for result in pair):
        return {"claim": str(claim), "verdict": verdicts.NO_VERDICT, "gap": None}
    first, second = (intervals.final_returns(result.curves) for result in pair)
    gap = intervals.gap_interval(first, second)
    bar = -claim.slack * abs(float(second.mean()))
    return {"claim": str(claim), "verdict": verdicts.verdict(gap, bar), "gap": gap._asdict()}
