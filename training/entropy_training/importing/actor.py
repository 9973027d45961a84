"""What importing needs from a network, whatever file it came from."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from gymnasium.spaces import Box, Discrete

from entropy_sim.errors import InputError
from entropy_training.graph import Graph

MAX_BYTES = 2**28

# What a network's output may mean.
DIRECT, UNIT, TANH, SCORES = "direct", "unit", "tanh", "scores"
MEANINGS = {
    DIRECT: "the action itself",
    UNIT: "-1 to 1 spans the bounds",
    TANH: "as unit, after a tanh that the file lacks",
    SCORES: "the largest is the discrete action",
}


class Actor(ABC):
    """A network from [batch, `inputs`] to `ACTION` [batch, `outputs`] and any signals [batch]."""

    path: Path
    inputs: int
    outputs: int
    origin: dict[str, Any]  # for the policy file's metadata

    @abstractmethod
    def meaning(self, space: Box | Discrete, stated: str | None) -> str:
        """A key of MEANINGS, for a task with these actions."""

    @abstractmethod
    def act(self, inputs: np.ndarray) -> dict[str, np.ndarray]:
        """By the source's own means, so that the graph can be held to it."""

    @abstractmethod
    def build(self, graph: Graph, inputs: str) -> dict[str, str]:
        """Write `act` into the graph."""

    def complete(self, model: onnx.ModelProto) -> None:  # noqa: B027
        """Add what the graph's nodes need of their model."""

    def error(self, cause: str) -> InputError:
        return InputError(f"{self.path}: {cause}")

    def require_size(self, size: int) -> None:
        if size > MAX_BYTES:
            raise self.error(f"a network may take {MAX_BYTES >> 20} MiB at most")
