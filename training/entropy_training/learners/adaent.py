"""Adaptive entropy ("When Maximum Entropy Misleads Policy Optimization", Algorithm 1)."""

from typing import ClassVar

import numpy as np
import torch
from torch import Tensor
from torch.quasirandom import SobolEngine

from entropy_training.graph import Graph
from entropy_training.learners.critics import Critics
from entropy_training.learners.off_policy import Inputs, with_each
from entropy_training.learners.off_policy_settings import AdaEntSettings, SqlAdaEntSettings
from entropy_training.learners.sac import Sac
from entropy_training.learners.sql import Sql
from entropy_training.learners.squashed import SquashedGaussian, SquashedGaussianGraph

SIGNAL_SAMPLES = 12
_FLAT = 1e-12  # added to the products, so that two flat landscapes are alike


def similarity(soft: Tensor, plain: Tensor) -> Tensor:
    """The cosine similarity of two Q landscapes [draw, state], each measured from its minimum."""
    soft, plain = soft - soft.amin(0), plain - plain.amin(0)
    both, soft, plain = ((a * b).sum(0) + _FLAT for a, b in ((soft, plain), (soft, soft), (plain, plain)))
    return both / (soft * plain).sqrt()


def even_noise(count: int, size: int) -> Tensor:
    """Quasi-random standard normal draws [count, size], the same at every call."""
    return torch.special.ndtri(SobolEngine(size, scramble=True, seed=0).draw(count).clamp(1e-4, 1 - 1e-4))


class SacAdaEnt(Sac):
    """SAC whose actor follows the plain Q in states where it disagrees with the soft Q."""

    settings_class: ClassVar[type[AdaEntSettings]] = AdaEntSettings
    settings: AdaEntSettings
    plain: Critics
    _misled = torch.zeros(1)

    def q_grad(self, inputs: Inputs, policy: SquashedGaussian) -> Tensor:
        """The gradient of plain Q where the two disagree, and of soft Q elsewhere. Only this differs from SAC."""
        actions = policy.actions(self.noise(self.settings.switch_samples, *inputs.actions.shape))
        self._misled = self.misled(inputs.actor, actions)
        return torch.where(self._misled, self.plain.action_grad(inputs.critic), self.critics.action_grad(inputs.critic))

    def misled(self, actor_inputs: Tensor, actions: Tensor) -> Tensor:
        """Whether soft and plain Q disagree in each state, judged on the policy's actions [draw, action, state]."""
        inputs = with_each(actions, actor_inputs)
        values = (critics.value(inputs).view(len(actions), -1) for critics in (self.critics, self.plain))
        return similarity(*values) < self.settings.threshold

    def metrics(self) -> dict[str, float]:
        return super().metrics() | {"switched": float(self._misled.float().mean())}

    def signals(self, actor_inputs: Tensor, policy: SquashedGaussian) -> dict[str, Tensor]:
        # In float64: across a narrow policy, Q changes by little more than float32 rounds it.
        noise = even_noise(SIGNAL_SAMPLES, self.action_size).to(self.device)
        inputs = with_each(policy.actions(noise.double()[:, :, None]), actor_inputs.double())
        values = (critics.double_value(inputs).view(SIGNAL_SAMPLES, -1) for critics in (self.critics, self.plain))
        return super().signals(actor_inputs, policy) | {"q_disagreement": (1 - similarity(*values)).float()}

    def build_signals(self, graph: Graph, inputs: str, policy: SquashedGaussianGraph) -> dict[str, str]:
        node, draws = graph.node, np.array([0])
        noise = graph.double(even_noise(SIGNAL_SAMPLES, self.action_size)[:, None])
        actions = node("Tanh", node("Add", graph.double(policy.mean), node("Mul", graph.double(policy.std), noise)))
        states = node("Expand", graph.double(inputs), np.array([SIGNAL_SAMPLES, 1, 1]))
        rows = node("Flatten", node("Concat", actions, states, axis=2), axis=2)

        def landscape(critics: Critics) -> str:
            values = node("Reshape", critics.build(graph, rows), np.array([SIGNAL_SAMPLES, -1]))
            return node("Sub", values, node("ReduceMin", values, axes=[0]))

        def product(a: str, b: str) -> str:
            return node("Add", node("ReduceSum", node("Mul", a, b), draws, keepdims=0), graph.double(_FLAT))

        soft, plain = landscape(self.critics), landscape(self.plain)
        lengths = node("Sqrt", node("Mul", product(soft, soft), product(plain, plain)))
        disagreement = node("Sub", 1.0, graph.single(node("Div", product(soft, plain), lengths)))
        return super().build_signals(graph, inputs, policy) | {"q_disagreement": disagreement}


class SqlAdaEnt(SacAdaEnt, Sql):
    """Soft Q-learning with the same switch."""

    settings_class: ClassVar[type[SqlAdaEntSettings]] = SqlAdaEntSettings
    settings: SqlAdaEntSettings
