"""What importing needs from a network, whatever file it came from."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
from gymnasium.spaces import Box, Discrete

from entropy_policies.metadata import NEXT_STATE
from entropy_sim.errors import InputError
from entropy_training.graph import OPSET, Graph
from entropy_training.json_file import Json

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
    """A network from [batch, `inputs`] to `ACTION` [batch, `outputs`] and any signals [batch].

    A recurrent one also takes a state [batch, `state_size`], which is zeros at first, and gives `NEXT_STATE`.
    """

    path: Path
    inputs: int
    outputs: int
    state_size = 0
    opset = OPSET  # that its graph needs
    origin: Json  # for the policy file's metadata

    @abstractmethod
    def meaning(self, space: Box | Discrete, stated: str | None) -> str:
        """What its output means for a task with these actions, as a key of MEANINGS."""

    @abstractmethod
    def act(self, inputs: np.ndarray, state: np.ndarray) -> dict[str, np.ndarray]:
        """Run the source network by its own means, as the reference that the graph is checked against."""

    @abstractmethod
    def build(self, graph: Graph, inputs: str, state: str) -> dict[str, str]:
        """Write `act` into the graph."""

    def act_in_turn(self, steps: np.ndarray, starts: Sequence[np.ndarray] = ()) -> dict[str, np.ndarray]:
        """Run `act` on inputs [step, batch, n]. Each step's mask in `starts` is where an episode begins anew."""
        state, results = np.zeros((steps.shape[1], self.state_size), np.float32), []
        for step, inputs in enumerate(steps):
            results.append(self.act(inputs, np.where(starts[step][:, None], 0, state) if starts else state))
            state = results[-1].pop(NEXT_STATE, state)
        return {name: np.array([each[name] for each in results]) for name in results[0]}

    def complete(self, model: onnx.ModelProto) -> None:  # noqa: B027
        """Add the opsets and functions that the graph's nodes need to their model."""

    def error(self, cause: str) -> InputError:
        return InputError(f"{self.path}: {cause}")

    def require_size(self, size: int) -> None:
        if size > MAX_BYTES:
            raise self.error(f"a network may take {MAX_BYTES >> 20} MiB at most")
