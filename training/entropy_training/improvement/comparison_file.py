"""The content of a comparison file, of any release."""

from typing import Literal

from pydantic import BaseModel, Field

MAX_CONDITIONS, MAX_MEASURES = 2000, 20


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
