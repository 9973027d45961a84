"""One point of a sweep's grid: an ordinary run, in a folder named after its task, learner, settings and seed."""

import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from entropy_policies.hyperparameters import RENAMED
from entropy_sim.custom.including import include
from entropy_sim.errors import InputError
from entropy_sim.former import same_config
from entropy_sim.terms import TaskConfig
from entropy_training import runs
from entropy_training.json_file import Json
from entropy_training.sweeps.index import Entry
from entropy_training.train import train

_LABEL_LENGTH = 80
_FORMER_NAMES = {new: old for old, new in RENAMED.items()}
_BY_PROCESSOR = "bfloat16"  # the one setting whose default differs between machines


class Variant(NamedTuple):
    """What a task file says, for one learner."""

    task: str
    changes: TaskConfig
    terms: TaskConfig  # all of them, as a run stores them
    description: str  # of a robot from a URDF or an MJCF
    included: Sequence[str]  # the modules and the robot that it needs


@dataclass(frozen=True)
class Run:
    task: str  # or a task file, as written
    algo: str
    settings: Json  # those that the sweep file gives
    seed: int
    defaults: Json
    resolved: Json  # every setting
    constants: dict[str, float]
    demos: Sequence[str] = ()  # as written, relative to `base`
    failures: Sequence[str] = ()
    base: Path = Path()
    stored: bool = False  # an earlier release began its sweep, perhaps with other defaults
    variant: Variant | None = None

    @cached_property
    def folder(self) -> Path:
        """Its folder in a new sweep. The name is independent of the machine, and of the rest of the grid."""
        return self._named(self._changes)

    def find_folder(self, root: Path, listed: Mapping[str, str]) -> Path:
        """The folder under `root` in which an earlier release began this run, or else `folder`.

        That release used the settings' former names, and left out a `bfloat16` that was its processor's default.
        A name also leaves out settings that were then defaults, so `listed`, the index's folders, comes first.
        """
        if self.stored and not self.demos and (known := listed.get(identity(self))):
            return Path(known)
        former = {_FORMER_NAMES.get(name, name): value for name, value in self._changes.items()}
        if (root / (folder := self._named(former)) / runs.CONFIG).exists():
            return folder
        given = former.pop(_BY_PROCESSOR, None)
        if (root / (folder := self._named(former)) / runs.CONFIG).exists():
            return folder if runs.read_config(root / folder).settings.get(_BY_PROCESSOR) == given else self.folder
        return self.folder

    def is_finished(self, folder: Path) -> bool:
        """Whether `folder` holds this run's policy. Raises InputError if it holds a run with other settings."""
        if not any(folder.glob("[!.]*")):
            return False
        saved = runs.read_config(folder)
        found = saved.model_dump() | saved.settings
        if self.variant and (saved.task_config, saved.description) != (self.variant.terms, self.variant.description):
            raise InputError(f"{folder}: {self.task}, its model or its terms have changed; remove it to run it again")
        planned = {"task": self._task, "algo": self.algo, "seed": self.seed, "constants": self.constants}
        if same_config(saved.task, self.constants, saved.constants):
            del planned["constants"]
        portable = {name: value for name, value in self.resolved.items() if name != _BY_PROCESSOR}
        for key, value in (planned | ({} if self.stored else portable) | self.settings).items():
            if found.get(key, value) != value:
                raise InputError(f"{folder}: its {key} is {found[key]}, not {value}; remove it to run it again")
        return (folder / runs.POLICY).exists()

    def train(self, relative: Path, root: Path) -> None:
        """Start or resume it in `root / relative`."""
        folder = root / relative
        if not (resume := (folder / runs.CONFIG).exists()):
            for partial in folder.glob(".*.partial"):  # left by a kill during the first write
                partial.unlink()
        include(*self.variant.included if self.variant else ())
        train(
            self._task,
            self.algo,
            seed=self.seed,
            out=folder,
            settings=self.settings if resume else self._schedule | self.settings,
            robot_config=self.constants,
            task_config=self.variant.changes if self.variant else None,
            demos=[self.base / path for path in self.demos],
            failures=[self.base / path for path in self.failures],
            resume=resume,
            progress=False,
            monitor=False,
        )

    @property
    def _task(self) -> str:
        return self.variant.task if self.variant else self.task

    @property
    def _schedule(self) -> Json:
        """In a stored sweep, the learning rate schedule does not follow `steps`."""
        return {"decay_steps": self.resolved["decay_steps"]} if self.stored and "decay_steps" in self.resolved else {}

    @property
    def _changes(self) -> Json:
        return {
            key: value for key, value in self.settings.items() if key == _BY_PROCESSOR or value != self.defaults[key]
        }

    def _named(self, changes: Mapping[str, object]) -> Path:
        changes = dict(sorted(changes.items()))
        label = _safe(",".join(f"{key}={value}" for key, value in changes.items()))[:_LABEL_LENGTH]
        identity = [self.task, changes, self.demos, self.failures, *sorted(self.constants.items())]
        digest = hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:8]
        return Path(_safe(self.task), self.algo, f"{label or 'defaults'}-{digest}", f"seed-{self.seed}")


def identity(run: Run | Entry) -> str:
    """What the sweep file says of a run, as a key."""
    return json.dumps([run.task, run.algo, run.settings, run.seed, run.constants], sort_keys=True)


def _safe(text: str) -> str:
    return re.sub(r"[^\w.,=+-]+", "_", text.replace(", ", "x").replace("[", "").replace("]", ""))
