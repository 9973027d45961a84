"""The interface between a learner and the training loop."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np
import torch

from entropy_policies.metadata import Playback
from entropy_sim.errors import CheckFailed
from entropy_sim.task import Task
from entropy_training.graph import Graph
from entropy_training.learners.history import History
from entropy_training.learners.mlp import Mlp
from entropy_training.learners.settings import Settings

Checkpoint = dict[str, Any]  # nested numbers, strings and tensors, as `torch.load` returns them


class Learner(ABC):
    """An algorithm that trains a policy on a task, and writes it into an ONNX graph.

    With history, `task` and the methods here have the history's features for observations.
    """

    settings_class: ClassVar[type[Settings]]
    outliers: ClassVar[float] = 0.0  # the share of states at which its policy file may act differently
    recurrent: ClassVar[bool] = False  # whether its actor learns its own memory
    playback = Playback()

    def __init__(self, task: Task, settings: Settings, seed: int, device: torch.device) -> None:
        self.history = History(task.spec, getattr(settings, "history", ()))
        self.task, self.device = self.history.wrap(task), device
        self.generator = torch.Generator(device).manual_seed(seed)
        self.couplings = None if self.task.couplings is None else torch.tensor(self.task.couplings, device=device)
        self.steps = self.updates = 0
        self._returns = np.zeros(task.count)
        self._finished: list[float] = []

    @classmethod
    def check_compatible(cls, task: Task) -> None:
        """Raise InputError for a task that this learner cannot learn."""
        return

    @abstractmethod
    def train_step(self) -> None:
        """Collect some steps and learn from them. A run can stop and resume between any two calls."""

    @abstractmethod
    def metrics(self) -> dict[str, float]:
        """Metrics of the last `train_step`, for the log."""

    @abstractmethod
    def state_tensors(self) -> list[torch.Tensor]:
        """Every tensor that outlives a `train_step`, in a fixed order. Resuming copies into them."""

    @abstractmethod
    def recent_observations(self) -> np.ndarray:
        """Observations like those that the policy will meet, on which the export is checked."""

    @abstractmethod
    def act(self, observations: np.ndarray) -> dict[str, np.ndarray]:
        """Compute the deployed action and the monitor's signals, keyed by their output's name in the policy file."""

    @abstractmethod
    def build(self, graph: Graph) -> dict[str, str]:
        """Write `act` into the graph, and return the value for each output."""

    def further_inputs(self, count: int) -> dict[str, np.ndarray]:
        """Example values of the policy's inputs other than the observation, such as a sampler's noise."""
        return {}

    def count_step(self, rewards: np.ndarray, ended: np.ndarray | None) -> None:
        """Count a step of every environment. `ended` masks those whose episode ended, or is None if none did."""
        self.steps += len(rewards)
        self._returns += rewards
        if ended is not None:
            self._finished += self._returns[ended].tolist()
            self._returns[ended] = 0

    def decouple(self, actor: Mlp) -> None:
        """Zero the gains of a linear actor that the task's `couplings` rule out."""
        if self.couplings is not None and len(actor.weights) == 1:
            actor.weights[0][: len(self.couplings), :-1].mul_(self.couplings)

    def take_returns(self) -> list[float]:
        """The returns of the episodes that have ended since the last call."""
        finished, self._finished = self._finished, []
        return finished

    def require_finite(self, **values: torch.Tensor) -> None:
        """Raise CheckFailed, naming the first of these tensors that holds a NaN or an infinity."""
        for name, tensor in values.items():
            if not tensor.sum().isfinite():
                raise CheckFailed(f"non-finite {name.replace('_', ' ')} by step {self.steps}")

    def state_dict(self) -> Checkpoint:
        """All that a checkpoint needs to continue the run exactly."""
        return {
            "steps": self.steps,
            "updates": self.updates,
            "returns": torch.from_numpy(self._returns),
            "generator": self.generator.get_state(),
            "tensors": [tensor.cpu() for tensor in self.state_tensors()],
            "task": {name: torch.from_numpy(array) for name, array in self.task.snapshot().items()},
        }

    def load_state_dict(self, state: Checkpoint) -> None:
        self.steps, self.updates = state["steps"], state["updates"]
        self._returns[:] = state["returns"].numpy()
        self.generator.set_state(state["generator"])
        for tensor, saved in zip(self.state_tensors(), state["tensors"], strict=True):
            tensor.copy_(saved)
        self.task.restore({name: tensor.numpy() for name, tensor in state["task"].items()})
