"""A sweep's list of its runs. It imports no torch, so that a report can read it quickly."""

from pydantic import BaseModel, Field

from entropy_training.json_file import StoredSettings

FORMAT_VERSION = 2  # a sweep that was begun at version 1 keeps it, and its file may use the settings' former names
INDEX = "sweep.json"
MAX_RUNS = 10_000
FINISHED, FAILED, PENDING = "finished", "failed", "pending"


class Entry(BaseModel):
    task: str
    algo: str
    settings: StoredSettings  # those that the sweep file gives
    seed: int
    constants: dict[str, float] = {}
    folder: str
    status: str
    failure: str | None = None


class Index(BaseModel):
    format_version: int = 1
    runs: list[Entry] = Field(min_length=1, max_length=MAX_RUNS)
