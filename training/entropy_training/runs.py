"""A run folder: `config.json`, `checkpoint.pt`, `policy.onnx` and TensorBoard's event files."""

import fcntl
import io
import os
import platform
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path

import torch
from pydantic import BaseModel, Field, JsonValue, ValidationInfo, field_validator

from entropy_policies.hyperparameters import complete_settings
from entropy_sim.articulated.stored import declare_stored
from entropy_sim.catalogue import TASKS
from entropy_sim.errors import InputError
from entropy_sim.files import create_dated_folder, is_taken, require_writable, write_atomically
from entropy_sim.former import former_config, former_constants
from entropy_sim.task import Task
from entropy_sim.terms import TaskConfig
from entropy_training.gym_object import EnvSource
from entropy_training.gym_task import open_task
from entropy_training.json_file import Json, StoredSettings, read_json
from entropy_training.learners.learner import Learner

FORMAT_VERSION = 4  # 2 added `constants`, 3 renamed settings and added `task_config`, and 4 moved the nominal robots
CONFIG, CHECKPOINT, POLICY = "config.json", "checkpoint.pt", "policy.onnx"
MAX_CHECKPOINT_BYTES = 2**34  # the largest replay memory takes half
_LIBRARIES = ("entropy-ctrl", "torch", "numpy", "numba", "gymnasium", "onnx", "onnxruntime")


def _versions() -> dict[str, str]:
    return {"python": platform.python_version(), **{name: version(name) for name in _LIBRARIES}}


class RunConfig(BaseModel, frozen=True):
    format_version: int = Field(FORMAT_VERSION, le=FORMAT_VERSION)
    task: str
    algo: str
    seed: int = Field(ge=0, lt=2**63)
    device: str
    settings: StoredSettings
    constants: dict[str, float] = {}  # of its robot; none in version 1
    task_config: TaskConfig = TaskConfig()  # the terms of a robot task; none before version 3
    description: str = ""  # of a robot from a URDF or an MJCF, as JSON
    env_kwargs: dict[str, JsonValue] = {}  # for a Gymnasium environment's constructor
    demos: tuple[str, ...] = ()
    failures: tuple[str, ...] = ()
    columns: str | None = None  # the mapping of those that others recorded
    versions: dict[str, str] = Field(default_factory=_versions)

    @field_validator("settings")
    @classmethod
    def _complete(cls, settings: Json, info: ValidationInfo) -> Json:
        return complete_settings(info.data.get("algo", ""), settings)

    def open_task(self, count: int, seed: int, env: EnvSource | None = None) -> Task:
        return open_task(self.task, count, seed, self.constants, self.env_kwargs, env=env, config=self.task_config)


def read_config(folder: Path) -> RunConfig:
    path = folder / CONFIG
    if not path.is_file():
        raise InputError(f"{folder}: not a run folder: it has no {CONFIG}")
    config = read_json(path, RunConfig, "run")
    if config.description and config.task not in TASKS:
        declare_stored(config.description, str(path))
    if config.format_version >= 4:
        return config
    constants, terms = former_constants(config.task, config.constants), former_config(config.task, config.task_config)
    return config.model_copy(update={"constants": constants, "task_config": terms})


def require_unused(folder: Path) -> None:
    if is_taken(folder):
        raise InputError(f"{folder}: already exists; choose another folder, or continue its run with --resume")
    require_writable(folder)


def new_folder(config: RunConfig) -> Path:
    """Make a dated folder under `runs`."""
    return create_dated_folder(Path("runs"), re.sub(r"[^\w.-]+", "_", f"{config.task}-{config.algo}"))


@contextmanager
def lock_folder(folder: Path) -> Iterator[Path]:
    """Make the folder if need be, and keep other trainers out of it."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"{folder}: another process is training in it") from None
        yield folder
    finally:
        os.close(lock)


def write_config(folder: Path, config: RunConfig) -> None:
    write_atomically(folder / CONFIG, config.model_dump_json(indent=2).encode())


def save_checkpoint(folder: Path, learner: Learner, learn_s: float) -> None:
    content = io.BytesIO()
    torch.save({"learner": learner.state_dict(), "learn_s": learn_s}, content)
    write_atomically(folder / CHECKPOINT, content.getvalue())


def load_checkpoint(folder: Path, learner: Learner) -> float:
    """Restore the learner to where the run stopped, and return the seconds that it had learned for."""
    path = folder / CHECKPOINT
    if not path.exists():
        if (folder / POLICY).exists():
            raise InputError(f"{path}: is missing, so the run cannot be continued")
        return 0.0  # it was killed before its first checkpoint
    try:
        _require_size(path)
        checkpoint = torch.load(path, map_location="cpu", weights_only=True)
        learner.load_state_dict(checkpoint["learner"])
    except InputError:
        raise
    except Exception as error:  # a damaged archive fails in many ways
        raise InputError(f"{path}: damaged, or not from this run: {str(error).partition('. ')[0]}") from error
    return checkpoint["learn_s"]


def _require_size(checkpoint: Path) -> None:
    with zipfile.ZipFile(checkpoint) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_CHECKPOINT_BYTES:
            raise InputError(f"{checkpoint}: a checkpoint may hold {MAX_CHECKPOINT_BYTES >> 30} GiB at most")
