"""The demonstration dataset that the imitation learners are fitted to, and the view that encodes it."""

import hashlib
from collections.abc import Sequence
from pkgutil import resolve_name

import numpy as np
import torch
from torch import Tensor

from entropy_sim.errors import InputError
from entropy_sim.task import TaskSpec
from entropy_training.demonstrations.episodes import Episode, Outcome, goal_region, steps_left
from entropy_training.learners.history import History
from entropy_training.learners.imitation.regressor import as_rows, normaliser_of
from entropy_training.learners.imitation.settings import ImitationSettings

# By task and `task_features`. They are names, so that the product does not import the papers' experiments.
VIEWS = {
    ("pusht", True): "entropy_training.reproduction.efp.block_view:BlockView",
    ("pusht", False): "entropy_training.reproduction.efp.state_view:StateView",
}
_NOISY_COPIES, _NOISY_NUMBERS = 32, 2**25  # the most copies of each example, and numbers in all of them
_MIN_STD = 1e-4  # of an action that the demonstrations never vary


class View:
    """A task's encoding of observations and actions; here, the identity. Chunks are [sample, step * action].

    Methods that take tensors are traced into the policy file.
    """

    def __init__(self, chunk: int, device: torch.device) -> None:
        self._chunk, self._device = chunk, device

    def features(self, observations: Tensor) -> Tensor:
        return observations

    def encode(self, observations: Tensor, chunks: Tensor) -> Tensor:
        return chunks

    def decode(self, observations: Tensor, codes: Tensor) -> Tensor:
        return codes

    def variations(self, episode: Episode, hindsight: int) -> list[Episode]:
        """Augment one episode. Returns the episodes to learn from in its place."""
        return [episode]


class DemonstrationDataset:
    """One row for each state. Those in `starts` begin a whole chunk, which has a row of `codes` and leads to `ends`.

    A code is a chunk of actions, encoded by the task's view and standardised over the good demonstrations.
    """

    def __init__(
        self, spec: TaskSpec, episodes: Sequence[Episode], settings: ImitationSettings, device: torch.device
    ) -> None:
        own_view = VIEWS.get((spec.name, settings.task_features))
        if settings.history and own_view:
            raise InputError(f"setting history: the task '{spec.name}' has an encoding of its own, which takes none")
        history = History(spec, settings.history)
        view_class: type[View] = resolve_name(own_view) if own_view else View
        self.view = view = view_class(settings.chunk, device)
        episodes = [varied for episode in episodes for varied in view.variations(episode, settings.hindsight)]
        lengths = np.array([len(episode.observations) for episode in episodes])
        observations = np.concatenate([history.features_of(each.observations) for each in episodes], dtype=np.float32)
        actions = np.concatenate([episode.actions for episode in episodes], dtype=np.float32)
        self.digest = hashlib.sha256(observations.tobytes() + actions.tobytes()).hexdigest()
        self.episodes = np.repeat(np.arange(len(episodes)), lengths)
        self.steps_left = np.concatenate([steps_left(spec, episode, settings.failure_steps) for episode in episodes])
        good, failed = (
            np.repeat([episode.outcome is outcome for episode in episodes], lengths)
            for outcome in (Outcome.GOOD, Outcome.FAILED)
        )
        self.has_failures = bool(failed.any())

        # A chunk may run past a goal or a failure, repeating the last action, but not past a gap or a recording's end.
        rows, last = np.arange(len(actions)), np.repeat(lengths.cumsum() - 1, lengths)
        ends, gaps = np.minimum(rows + settings.chunk, last), np.append(0, np.isnan(actions).any(axis=1).cumsum())
        may_overrun = failed | (good & (goal_region(spec) is None))
        starts = np.flatnonzero(
            (rows < last) & (may_overrun | (ends - rows == settings.chunk)) & (gaps[ends] == gaps[:-1])
        )
        if not good[starts].any():
            raise InputError(
                f"no good demonstration holds a whole chunk of {settings.chunk} steps; lower --set chunk=N"
            )
        chunks = actions[np.minimum(starts[:, None] + np.arange(settings.chunk), ends[starts, None] - 1)]

        self.observations = as_rows(observations, device)
        self.features = view.features(self.observations)
        self.starts, self.ends, self.good = (
            torch.as_tensor(array, device=device) for array in (starts, ends[starts], good[starts])
        )
        codes = view.encode(self.observations[self.starts], as_rows(chunks, device).flatten(1))
        self._mean = codes[self.good].mean(0)
        self._std = codes[self.good].std(0, correction=0).clamp(min=_MIN_STD)
        self.codes = (codes - self._mean) / self._std
        self.normaliser = normaliser_of(self.features[self.starts[self.good]])

    def examples(self, noise: Sequence[float], generator: torch.Generator) -> tuple[Tensor, Tensor]:
        """The good demonstrations' normalised features, and their codes.

        With `noise`, each comes in several copies, whose observations are disturbed and whose actions are the same.
        """
        rows, codes = self.starts[self.good], self.codes[self.good]
        if not noise:
            return self.normaliser(self.features[rows]), codes
        observations = self.observations[rows]
        if len(noise) != observations.shape[1]:
            raise InputError(f"setting observation_noise: has {len(noise)} numbers, and needs {observations.shape[1]}")
        copies = max(1, min(_NOISY_COPIES, _NOISY_NUMBERS // (observations.numel() + codes.numel())))
        chunks, stds = self.chunks(observations, codes).repeat(copies, 1), observations.new_tensor(noise)
        observations = torch.normal(observations.repeat(copies, 1), stds, generator=generator)
        codes = (self.view.encode(observations, chunks) - self._mean) / self._std
        return self.normaliser(self.view.features(observations)), codes

    def chunks(self, observations: Tensor, codes: Tensor) -> Tensor:
        return self.view.decode(observations, codes * self._std + self._mean)
