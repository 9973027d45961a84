"""The base class of the learners from demonstrations."""

import logging
from abc import abstractmethod
from collections.abc import Sequence
from typing import ClassVar, TypeVar

import numpy as np
import torch
from gymnasium.spaces import Box
from torch import Tensor
from typing_extensions import Self

from entropy_policies.metadata import ACTION, CHUNK, NOISE
from entropy_sim.errors import InputError
from entropy_sim.task import Task
from entropy_training.demonstrations.episodes import Episode, Outcome
from entropy_training.demonstrations.sources import read_demonstrations
from entropy_training.graph import Graph
from entropy_training.learners.bounds import Bounds
from entropy_training.learners.imitation.cloning import Mean
from entropy_training.learners.imitation.dataset import DemonstrationDataset
from entropy_training.learners.imitation.guide import ENTROPY, Guide
from entropy_training.learners.imitation.regressor import Regressor, as_rows
from entropy_training.learners.imitation.sampler import Sampler
from entropy_training.learners.imitation.settings import ImitationSettings
from entropy_training.learners.imitation.tracing import name_of, stand_in
from entropy_training.learners.learner import Checkpoint, Learner
from entropy_training.learners.settings import Settings

logger = logging.getLogger(__name__)

_Value = TypeVar("_Value")
_UPDATES_AT_ONCE = 20


class Imitator(Learner):
    """Imitation learning. A subclass names its policy network, says if it is guided, and implements `_codes`."""

    settings_class = ImitationSettings
    # Rounding errors grow between two modes or linear pieces, and where large numbers cancel to an action near 0.
    outliers = 0.1
    policy_class: ClassVar[type[Mean | Sampler]]
    guided: ClassVar[bool] = False

    def __init__(
        self, task: Task, settings: ImitationSettings, seed: int, device: torch.device, episodes: Sequence[Episode]
    ) -> None:
        super().__init__(task, settings, seed, device)
        self.settings, self.playback, space = settings, settings.playback, task.spec.action_space
        self.dataset = DemonstrationDataset(task.spec, episodes, settings, device)
        examples = self.dataset.examples(settings.observation_noise, self.generator)
        self.policy_net = self.policy_class(*examples, settings, self.generator)
        self.policy_net.weight_decay = settings.weight_decay
        # A stream of its own, so that guidance leaves the policy network's weights as they are without it.
        self._guide_generator = torch.Generator(device).manual_seed(seed + 2**63)
        self.guide = Guide(self.dataset, settings, self._guide_generator) if self.guided else None
        assert isinstance(space, Box)
        low, high = (np.stack([bound] * settings.chunk) for bound in (space.low, space.high))
        self._bounds = Bounds(Box(low, high, dtype=low.dtype.type), scaled=False)

    @classmethod
    def from_files(
        cls,
        task: Task,
        settings: Settings,
        seed: int,
        device: torch.device,
        demos: Sequence[str],
        failures: Sequence[str],
        columns: str | None = None,
    ) -> Self:
        """Make the learner from demonstration files, or from the task's scripted demonstrations if there are none."""
        assert isinstance(settings, ImitationSettings)
        if demos or failures:
            return cls(task, settings, seed, device, read_demonstrations(task.spec, demos, failures, columns))
        from entropy_training.demonstrations.scripted import script  # late, since every learner loads this module

        counts = settings.scripted, settings.scripted_failures
        episodes = script(task.spec.name, *counts, seed, settings.demonstrator, task.spec.constants, task.spec.config)
        if not any(episode.outcome is Outcome.GOOD for episode in episodes):
            raise InputError("there is no good demonstration; give some with --demos, or raise --set scripted=N")
        if task.spec.name == "pusht":
            logger.warning("without --demos, it learns the scripted push, which suits only the paper's own starts")
        return cls(task, settings, seed, device, episodes)

    @classmethod
    def check_compatible(cls, task: Task) -> None:
        if not isinstance(task.spec.action_space, Box):
            raise InputError(f"task '{task.spec.name}': learning from demonstrations needs continuous actions")

    def train_step(self) -> None:
        settings, schedule = self.settings, self.settings.decay_steps or self.settings.steps
        self.steps = self.updates = min(self.steps + _UPDATES_AT_ONCE, settings.steps)
        self.policy_net.fit(schedule, self.steps)
        if self.guide:
            self.guide.fit(settings.head_steps, settings.head_steps * min(self.steps, schedule) // schedule)
        self.require_finite(**{f"{name}_weights": part.network.parameters for name, part in self._parts().items()})

    def metrics(self) -> dict[str, float]:
        return {f"{name}_loss": part.loss for name, part in self._parts().items()}

    def state_tensors(self) -> list[Tensor]:
        return [tensor for part in self._parts().values() for tensor in part.state_tensors()]

    def state_dict(self) -> Checkpoint:
        return super().state_dict() | {"lessons": self.dataset.digest, "guide": self._guide_generator.get_state()}

    def load_state_dict(self, state: Checkpoint) -> None:
        if state["lessons"] != self.dataset.digest:
            raise InputError("its demonstrations have changed")
        super().load_state_dict(state)
        self._guide_generator.set_state(state["guide"])

    def recent_observations(self) -> np.ndarray:
        return self.dataset.observations[self.dataset.starts[self.dataset.good]].cpu().numpy()

    def further_inputs(self, count: int) -> dict[str, np.ndarray]:
        size = self.policy_net.noise_size
        return {NOISE: np.random.default_rng(0).standard_normal((count, size), np.float32)} if size else {}

    def act(self, observations: np.ndarray, noise: np.ndarray | None = None) -> dict[str, np.ndarray]:
        noise = np.zeros((len(observations), self.policy_net.noise_size)) if noise is None else noise
        chunks, signals = self._plan(as_rows(observations, self.device), as_rows(noise, self.device))
        bounded = self._bounds.actions(chunks.T)
        return self._outputs(bounded[:, 0], bounded) | {name: rows.cpu().numpy() for name, rows in signals.items()}

    def build(self, graph: Graph) -> dict[str, str]:
        chunks, signals = self._plan(stand_in(graph, graph.features), stand_in(graph, NOISE))
        bounded = self._bounds.build(graph, name_of(chunks))
        first = graph.node("Gather", bounded, np.array(0), axis=1)
        return self._outputs(first, bounded) | {name: name_of(value) for name, value in signals.items()}

    @property
    def _guidance(self) -> float:
        return self.settings.guidance * (self.dataset.has_failures or self.settings.guide_without_failures)

    @abstractmethod
    def _codes(self, features: Tensor, noise: Tensor, entropy: Tensor | None) -> Tensor:
        """Choose the normalised chunks. `entropy` is [sample, 1], or None without a guide."""

    def _plan(self, observations: Tensor, noise: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        features = self.dataset.view.features(observations)
        entropy = self.guide.entropy(features) if self.guide else None
        chunks = self.dataset.chunks(observations, self._codes(features, noise, entropy))
        return chunks, {} if entropy is None else {ENTROPY: entropy.sum(1)}

    def _outputs(self, action: _Value, chunk: _Value) -> dict[str, _Value]:
        return {ACTION: action, CHUNK: chunk} if self.settings.chunk > 1 else {ACTION: action}

    def _parts(self) -> dict[str, Regressor]:
        heads = {"entropy": self.guide.entropy, "dynamics": self.guide.dynamics} if self.guide else {}
        return {"action": self.policy_net, **heads}
