"""A sweep's list of its runs. It imports no torch, so that a report can read it quickly."""

from typing import Any

from pydantic import BaseModel, Field

INDEX = "sweep.json"
MAX_RUNS = 10_000
FINISHED, FAILED, PENDING = "finished", "failed", "pending"


class Entry(BaseModel):
    task: str
    algo: str
    settings: dict[str, Any]  # those that the sweep file gives
    seed: int
    constants: dict[str, float] = {}
    folder: str
    status: str
    failure: str | None = None


class Index(BaseModel):
    runs: list[Entry] = Field(min_length=1, max_length=MAX_RUNS)
