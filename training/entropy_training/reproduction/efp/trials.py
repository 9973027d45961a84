"""One seed of one study. Its methods share their networks wherever these would be trained alike."""

import hashlib
import io
import json
import math
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple, cast

import numpy as np
import torch

from entropy_policies.hyperparameters import complete_settings, migrate_settings
from entropy_policies.policy import Policy, load_policy
from entropy_sim.catalogue import make_task
from entropy_sim.errors import InputError
from entropy_sim.files import write_atomically
from entropy_sim.study.pusht import PushT
from entropy_sim.task import Task
from entropy_training.demonstrations.episodes import Episode, Outcome
from entropy_training.demonstrations.scripted import script
from entropy_training.demonstrations.sources import read_demonstrations
from entropy_training.export import export_policy
from entropy_training.goals import controller_of, roll_out, score_goals
from entropy_training.json_file import Json
from entropy_training.learners.imitation.imitator import Imitator
from entropy_training.learners.imitation.settings import ImitationSettings
from entropy_training.reproduction.efp.experiments import METHODS, PUSHED, SIZES, Study
from entropy_training.train import learner_class, torch_set_up

SCORING_SEED = 1_000_000  # starts that no demonstration has
_SEED_STEP = SCORING_SEED // 10  # added to the seed each time that the demonstrations are drawn again
_RESULTS = "results.json"


def open_starts(task: str, starts: str, count: int, seed: int) -> Task:
    return make_task(task, count, seed, **({"faults": ["push=1"]} if starts == PUSHED else {"starts": starts}))


class Trial(NamedTuple):
    out: Path
    size: str
    cell: Study
    seed: int
    methods: tuple[str, ...]
    demos: tuple[str, ...]

    @property
    def folder(self) -> Path:
        return self.out / self.size / self.cell.name / f"seed-{self.seed}"

    def policy_path(self, method: str) -> Path:
        return self.folder / f"{method.replace(',', '').replace(' ', '-')}.onnx"

    def settings(self, method: str) -> ImitationSettings:
        usual, share = ImitationSettings.for_task(self.cell.task, {}), SIZES[self.size].share
        names = ("steps", "head_steps", "scripted", "scripted_failures")
        scaled = {name: math.ceil(share * self.cell.changes.get(name, getattr(usual, name))) for name in names}
        return ImitationSettings.for_task(self.cell.task, self.cell.changes | scaled | METHODS[method].changes)

    def results(self) -> Json:
        """By method: its `settings`, its `cpu_s`, and its figures from each kind of start so far."""
        path = self.folder / _RESULTS
        try:
            results = json.loads(path.read_bytes()) if path.exists() else {}
            stored = {
                name: complete_settings("efp", migrate_settings(own["settings"])) for name, own in results.items()
            }
            changed = [name for name in stored if stored[name] != self._stated(name)]
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise InputError(f"{path}: damaged: {error}; remove its folder to rerun it") from None
        if changed:
            raise InputError(f"{path}: '{changed[0]}' ran with other settings; remove its folder to rerun it")
        return results

    def unfinished(self) -> list[str]:
        results = self.results()
        return [method for method in self.methods if not results.get(method, {}).keys() >= set(self.cell.starts)]

    def run(self) -> None:
        results, episodes = self.results(), cache(self._episodes)
        for method in self.unfinished():
            began, path = time.process_time(), self.policy_path(method)
            if method not in results or not path.exists():
                with torch_set_up(1):
                    self._train(method, episodes(), path)
            own = results.setdefault(method, {"settings": self._stated(method), "cpu_s": 0.0})
            own |= {starts: self._score(load_policy(path), starts) for starts in self.cell.starts if starts not in own}
            own["cpu_s"] += time.process_time() - began
            write_atomically(self.folder / _RESULTS, json.dumps(results).encode())

    def _stated(self, method: str) -> Json:
        demos = {"demos": [str(Path(path).resolve()) for path in self.demos]} if self.cell.human else {}
        return self.settings(method).model_dump(mode="json", exclude={"bfloat16"}) | demos

    def _episodes(self) -> list[Episode]:
        task, settings = self.cell.task, self.settings(self.methods[0])
        good = 0 if self.cell.human else settings.scripted
        # A study of very few demonstrations may draw none that succeeds, and then draws again.
        for seed in range(self.seed, SCORING_SEED, _SEED_STEP):
            scripted = script(task, good, settings.scripted_failures, seed, settings.demonstrator)
            if not good or any(episode.outcome is Outcome.GOOD for episode in scripted):
                break
        return (read_demonstrations(PushT.spec, self.demos) if self.cell.human else []) + scripted

    def _train(self, name: str, episodes: Sequence[Episode], path: Path) -> None:
        method, settings = METHODS[name], self.settings(name)
        good = [episode for episode in episodes if episode.outcome is Outcome.GOOD]
        with closing(make_task(self.cell.task, 1, 0)) as task:
            kind = cast(type[Imitator], learner_class(method.algo))
            learner = kind(task, settings, self.seed, torch.device("cpu"), episodes if method.failures else good)
            network, data = learner.policy_net, hashlib.sha256(b"".join(episode.actions.tobytes() for episode in good))
            fit = partial(network.fit, settings.steps)
            self._fit_once(type(network).__name__, data.hexdigest(), network.state_tensors(), fit)
            if guide := learner.guide:
                self._fit_once(
                    "Guide", learner.dataset.digest, guide.state_tensors(), lambda: guide.fit(settings.head_steps)
                )
            export_policy(learner, path, {"algo": method.algo, "seed": self.seed, "settings": self._stated(name)})

    def _fit_once(self, name: str, digest: str, tensors: list[torch.Tensor], fit: Callable[[], object]) -> None:
        path = self.folder / f"{name}-{digest[:8]}.pt"
        if not path.exists():
            fit()
            torch.save(tensors, content := io.BytesIO())
            write_atomically(path, content.getvalue())
        try:
            for tensor, saved in zip(tensors, torch.load(path, weights_only=True), strict=True):
                tensor.copy_(saved)
        except Exception as error:  # a damaged archive fails in many ways
            raise InputError(f"{path}: damaged; remove its folder to rerun it") from error

    def _score(self, policy: Policy, starts: str) -> dict[str, float]:
        usual = 200 if self.cell.task != "pusht" else 100 if starts == "benchmark" else 25
        count, seed = max(2, round(usual * SIZES[self.size].share)), SCORING_SEED + self.seed
        if starts != PUSHED:
            figures, _, _ = score_goals(policy, count, seed, starts)
            return {name: figures[name] for name in ("success_rate", "score", "paper_success_rate") if name in figures}
        with closing(open_starts(self.cell.task, starts, count, seed)) as task:
            rollouts = roll_out(task, controller_of(policy, count, seed))
        return {"success_rate": float(np.mean([not rollout.terminated for rollout in rollouts]))}
