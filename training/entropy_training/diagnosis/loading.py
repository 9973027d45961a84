"""Loading a run's learner from its checkpoint, on the CPU."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import torch

from entropy_sim.errors import InputError
from entropy_training import runs
from entropy_training.gym_object import EnvSource
from entropy_training.learners.learner import Learner
from entropy_training.learners.off_policy import OffPolicy
from entropy_training.train import learner_class, stored_settings


class _FreshGenerator(torch.Generator):
    """Ignores the checkpoint's random state, which does not fit a CPU if a GPU wrote it."""

    def set_state(self, _: torch.Tensor) -> torch.Generator:
        return self


@contextmanager
def open_learner(folder: Path, config: runs.RunConfig, seed: int, env: EnvSource | None = None) -> Iterator[Learner]:
    """Load the learner. Nothing is written, so the run may still be training."""
    if not (folder / runs.CHECKPOINT).is_file():
        raise InputError(f"{folder}: it has no {runs.CHECKPOINT}, which holds the critics")
    settings, kind = stored_settings(folder, config), learner_class(config.algo)
    try:
        task = config.open_task(settings.num_envs, seed, env)
    except InputError as error:
        raise InputError(f"{folder / runs.CONFIG}: {error}") from None
    with closing(task):
        kind.check_compatible(task.spec)
        learner = kind(task, settings, seed, torch.device("cpu"))
        learner.generator = _FreshGenerator().manual_seed(seed)
        runs.load_checkpoint(folder, learner)
        buffer = [learner.replay.filled] if isinstance(learner, OffPolicy) else []
        if not all(tensor.sum().isfinite() for tensor in learner.state_tensors() + buffer):
            raise InputError(f"{folder / runs.CHECKPOINT}: damaged: it holds a NaN or an infinity")
        if not learner.updates:
            raise InputError(f"{folder}: it has learned nothing yet: its {learner.steps} steps were all warm-up")
        yield learner
