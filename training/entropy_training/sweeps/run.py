"""One point of a sweep's grid: an ordinary run, in a folder that its task, learner, settings and seed decide."""

import hashlib
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from entropy_sim.errors import InputError
from entropy_training import runs
from entropy_training.train import train

_LABEL_LENGTH = 80


@dataclass(frozen=True)
class Run:
    task: str
    algo: str
    settings: dict[str, Any]  # those that the sweep file gives, as JSON holds them
    seed: int
    defaults: dict[str, Any]
    resolved: dict[str, Any]  # every setting
    constants: dict[str, float]
    demos: Sequence[str] = ()  # as written, and relative to `base`
    failures: Sequence[str] = ()
    base: Path = Path()

    @cached_property
    def folder(self) -> Path:
        """It does not depend on the rest of the grid, so a sweep that has grown finds its finished runs."""
        changes = {key: value for key, value in sorted(self.settings.items()) if value != self.defaults[key]}
        label = _safe(",".join(f"{key}={value}" for key, value in changes.items()))[:_LABEL_LENGTH]
        identity = [self.task, changes, self.demos, self.failures, *sorted(self.constants.items())]
        digest = hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:8]
        return Path(_safe(self.task), self.algo, f"{label or 'defaults'}-{digest}", f"seed-{self.seed}")

    def is_finished(self, root: Path) -> bool:
        """Refuses a folder that holds some other run, such as one of a release with other defaults."""
        folder = root / self.folder
        if not any(folder.glob("[!.]*")):
            return False
        saved = runs.read_config(folder)
        found = saved.model_dump() | saved.settings
        planned = {"task": self.task, "algo": self.algo, "seed": self.seed, "constants": self.constants}
        for key, value in (planned | self.resolved).items():
            if found.get(key, value) != value:
                raise InputError(f"{folder}: its {key} is {found[key]}, not {value}; remove it to run it again")
        return (folder / runs.POLICY).exists()

    def train(self, root: Path) -> None:
        folder = root / self.folder
        if not (resume := (folder / runs.CONFIG).exists()):
            for partial in folder.glob(".*.partial"):  # of a kill during the first write
                partial.unlink()
        train(
            self.task,
            self.algo,
            seed=self.seed,
            out=folder,
            settings=self.settings,
            robot_config=self.constants,
            demos=[self.base / path for path in self.demos],
            failures=[self.base / path for path in self.failures],
            resume=resume,
            progress=False,
            monitor=False,
        )


def _safe(text: str) -> str:
    return re.sub(r"[^\w.,=+-]+", "_", text.replace(", ", "x").replace("[", "").replace("]", ""))
