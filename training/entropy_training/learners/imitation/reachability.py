"""The reachability estimator, H(s): the logarithm of one more than the steps from a state to its goal."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import softplus

from entropy_sim.errors import InputError
from entropy_training.graph import Graph
from entropy_training.learners.imitation.regressor import Regressor, as_rows, normaliser_of
from entropy_training.learners.imitation.tracing import name_of, stand_in

MARGIN, ANCHOR_WEIGHT, REGRESSION_WEIGHT = 0.3, 0.5, 0.3
_FAILURE_STEPS, _ABOVE_FAILURE_STEPS = 200, 2.0


def entropy_labels(steps_left: np.ndarray, episodes: np.ndarray, failure_rise: float) -> np.ndarray:
    """The regression target of each state. Infinite `steps_left` marks the last steps of a failure, in order.

    A failure's label rises by `failure_rise` towards its end. The paper's is flat, at 200 steps, and so gives no
    gradient where one matters most. Ours ends above that, and above the slowest success.
    """
    slowest = np.max(steps_left, initial=0, where=np.isfinite(steps_left))
    labels, failed = np.log1p(steps_left, dtype=float), np.flatnonzero(np.isinf(steps_left))
    failed = failed[np.argsort(episodes[failed], kind="stable")]
    before_end = failed[np.searchsorted(episodes[failed], episodes[failed], "right") - 1] - failed
    highest = math.log(max(_FAILURE_STEPS, slowest)) + _ABOVE_FAILURE_STEPS
    labels[failed] = highest - failure_rise * before_end / (before_end.max(initial=0) + 1)
    return labels


class Reachability(Regressor):
    """A network that estimates H(s). A goal that varies must be part of the state.

    Args:
        states: [sample, number], in the task's own units.
        steps_left: Steps from each state to its goal: 0 at the goal, infinite in a failure and NaN where unknown.
        episodes: The number of each state's episode.
        generator: Draws the weights and the minibatches, and sets the device.
        hidden: The widths of the hidden layers.
        failure_weight: The weight of failed states in the loss.
        failure_rise: How far H rises over the last steps of a failure.
        batch: Pairs of states in a minibatch.
        lr: The peak learning rate.
    """

    def __init__(
        self,
        states: np.ndarray | Tensor,
        steps_left: np.ndarray,
        episodes: np.ndarray,
        generator: torch.Generator,
        hidden: Sequence[int] = (64, 64),
        failure_weight: float = 0.1,
        failure_rise: float = 2.0,
        batch: int = 128,
        lr: float = 1e-2,
    ) -> None:
        super().__init__((states.shape[1], *hidden, 1), generator, batch, lr)
        device, states = generator.device, as_rows(states, generator.device)
        self.normaliser, self._failure_weight = normaliser_of(states), failure_weight
        self._states = self.normaliser(states)
        self._labels = as_rows(entropy_labels(steps_left, episodes, failure_rise), device)
        timed = np.flatnonzero(np.isfinite(steps_left))
        timed = timed[np.argsort(episodes[timed], kind="stable")]
        under_way = timed[steps_left[timed] > 0]
        if len(under_way) == len(timed):
            raise InputError("no demonstration reaches its goal, or settles in the goal region around its reference")
        if not len(under_way):  # a robot that never left its goal region
            under_way = timed
        starts, ends = (np.searchsorted(episodes[timed], episodes[under_way], side) for side in ("left", "right"))
        groups = (timed, under_way, starts, ends - starts, np.flatnonzero(steps_left == 0), np.isinf(steps_left))
        self._timed, self._under_way, self._starts, self._lengths, self._goals, failed = (
            torch.as_tensor(group, device=device) for group in groups
        )
        self._failures = failed.nonzero()[:, 0]

    def __call__(self, states: Tensor) -> Tensor:
        """Estimate H, as [sample, 1]."""
        return softplus(self._forward(self.normaliser(states))[0])

    def linearised(self, states: Tensor) -> tuple[Tensor, Tensor]:
        """Return H and its gradient by the state. Beyond the normaliser's limits, both are as at the limits."""
        outputs, sums = self._forward(self.normaliser(states))
        return softplus(outputs), self._backward(sums, outputs.sigmoid()) * self.normaliser.scale

    def build(self, graph: Graph, states: str) -> str:
        """Write H into an ONNX graph, shaped [batch]."""
        return name_of(self(stand_in(graph, states)).sum(1))

    def _minibatch(self) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
        """Draw states on their way to a goal, a second state of the same episode for each, goals, and failures."""
        picks, few = self._draw(self.batch, len(self._under_way)), self.batch // 2
        partners = self._timed[self._starts[picks] + self._draw(self.batch, 2**31) % self._lengths[picks]]
        others = [group[self._draw(few, len(group))] for group in (self._goals, self._failures) if len(group)]
        rows = torch.cat([self._under_way[picks], partners, *others])
        return self._states[rows], lambda outputs: self._error(outputs[:, 0], self._labels[rows])[:, None]

    def _error(self, outputs: Tensor, labels: Tensor) -> Tensor:
        entropies, pairs, few = softplus(outputs), self.batch, self.batch // 2
        weights = torch.full_like(labels, self._failure_weight / few)
        weights[: 2 * pairs], weights[2 * pairs : 2 * pairs + few] = REGRESSION_WEIGHT / pairs / 2, ANCHOR_WEIGHT / few
        gaps = entropies - labels
        error = 2 * weights * gaps
        # The margin is no wider than the labels' own gap, or neighbours would pull against the regression.
        lead = labels[:pairs] - labels[pairs : 2 * pairs]
        shortfall = (
            lead.abs().clamp(max=MARGIN) - lead.sign() * (entropies[:pairs] - entropies[pairs : 2 * pairs])
        ).relu()
        push = lead.sign() * (shortfall > 0) / pairs
        error[:pairs] -= push
        error[pairs : 2 * pairs] += push
        self.loss = float(shortfall.mean() + (weights * gaps * gaps).sum())
        return error * outputs.sigmoid()
