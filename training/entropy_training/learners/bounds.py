"""Scaling actions from an actor's range of -1 to 1 to a task's bounds, in training and in the policy file."""

import numpy as np
import torch
from gymnasium.spaces import Box
from torch import Tensor

from entropy_training.graph import Graph


class Bounds:
    """Scales and clips actions. An unbounded action is not scaled, and with `scaled=False` none is."""

    def __init__(self, space: Box, scaled: bool = True) -> None:
        self._shape = space.shape
        low, high = (bound.astype(np.float32).reshape(-1, 1) for bound in (space.low, space.high))
        # Rounding to float32 must not widen the bounds.
        self._low = np.where(low < space.low.reshape(-1, 1), np.nextafter(low, high), low)
        self._high = np.where(high > space.high.reshape(-1, 1), np.nextafter(high, low), high)
        bounded = np.isfinite(low) & np.isfinite(high) & scaled
        half_low, half_high = np.where(bounded, low, -1) / 2, np.where(bounded, high, 1) / 2
        self.centre, self.reach = half_high + half_low, half_high - half_low

    def actions(self, unit: Tensor) -> np.ndarray:
        """Convert an actor's outputs [number, sample] to the task's actions [sample, ...]."""
        actions = np.minimum(np.maximum(unit.cpu().numpy() * self.reach + self.centre, self._low), self._high)
        return actions.T.reshape(-1, *self._shape)

    def unit(self, actions: np.ndarray) -> Tensor:
        """The inverse of `actions`."""
        offsets = np.asarray(actions, np.float32).reshape(-1, len(self.centre)).T - self.centre
        return torch.from_numpy(np.divide(offsets, self.reach, out=np.zeros_like(offsets), where=self.reach > 0))

    def build(self, graph: Graph, unit: str) -> str:
        actions = graph.node("Add", graph.node("Mul", unit, self.reach.T), self.centre.T)
        actions = graph.node("Min", graph.node("Max", actions, self._low.T), self._high.T)
        return actions if len(self._shape) == 1 else graph.node("Reshape", actions, np.array([-1, *self._shape]))
