"""The content of a comparison file, of any release."""

from typing import Literal

from pydantic import BaseModel, Field

MAX_CONDITIONS, MAX_MEASURES = 2000, 20
_FEW_FAILURES = 0.05  # of the episodes


class Measure(BaseModel):
    """A figure is None where it does not exist, such as the lap time of a car that never finished."""

    name: str
    old: float | None
    new: float | None
    difference: float | None
    low: float | None
    high: float | None


class Condition(BaseModel):
    name: str
    measures: list[Measure] = Field(min_length=1, max_length=MAX_MEASURES)
    world: str = "pybullet"
    episodes: int | None = None  # None in older files, where it is the comparison's
    monitor: bool = False
    target: bool = True  # whether a gain here counts towards `better`. Harm counts anywhere.


class Comparison(BaseModel):
    old: str
    new: str
    verdict: Literal["better", "worse", "unclear"]
    reason: str
    episodes: int
    monitor: bool = False  # whether it was on in every condition
    conditions: list[Condition] = Field(min_length=1, max_length=MAX_CONDITIONS)

    def still_failing(self) -> float:
        """The largest share of a target's episodes that the new policy fails, or 0 if those are few."""
        measures = (one for condition in self.conditions if condition.target for one in condition.measures)
        share = max((one.new or 0.0 for one in measures if one.name == "failure_rate"), default=0.0)
        return share if share > _FEW_FAILURES else 0.0
