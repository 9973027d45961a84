"""A recovery policy for the faulty robot. The old policy keeps control in the states that a healthy robot keeps to."""

import numpy as np
import torch
from torch import Tensor

from entropy_policies.policy import Policy
from entropy_sim.task import Step, Task
from entropy_training.graph import Graph
from entropy_training.improvement.fine_tuning import FIRST_SHARE, FineTuneSettings, bounds_of, collect, distil
from entropy_training.improvement.randomization import RandomizedTask
from entropy_training.learners.mlp import Mlp, with_ones
from entropy_training.learners.normaliser import Normaliser
from entropy_training.learners.ppo import Ppo
from entropy_training.task_wrapper import TaskWrapper

_WIDTH = 64  # of the distilled policy's hidden layer
_NOISE = 0.1  # on the old actions, so that the distilled policy also holds around the usual states
_USUAL = 0.99  # the share of the anchored states that lie within a distance of 1
_SLACK = 0.01  # of each variance, added because some observations repeat others


class _DistilledPolicy:
    """The old actor as a small network, and the Mahalanobis distance of a state from those where it does well."""

    def __init__(self, policy: Policy, task: Task, settings: FineTuneSettings, seed: int) -> None:
        steady, noisy = collect(policy, task, 0.0, seed), collect(policy, task, _NOISE, seed)
        good = steady.best(settings.anchored)
        observations = torch.from_numpy(np.concatenate([steady.observations[good], *noisy.observations]))
        actions = bounds_of(task).unit(np.concatenate([steady.actions[good], *noisy.actions])).contiguous()
        size, generator = observations.shape[1], torch.Generator().manual_seed(seed)
        self._normaliser, self._handover = Normaliser(size, observations.device), settings.handover
        self._normaliser.update(observations)
        self._actor, inputs = Mlp([size, _WIDTH, len(actions)], 0.01, True, generator), self._inputs(observations)
        distil(self._actor, inputs.T, actions, generator)

        usual = inputs[:, : good.sum()].double()
        covariance = usual[:-1].cov()
        whitening = torch.linalg.cholesky(covariance + _SLACK * torch.diag(covariance.diag() + 1e-6)).inverse()
        whitening = torch.column_stack([whitening, -whitening @ usual[:-1].mean(1)])
        self._whitening = (whitening / (whitening @ usual).norm(dim=0).quantile(_USUAL)).float()

    def blend(self, observations: Tensor, own: Tensor) -> Tensor:
        """Give the old actions within a distance of 1, and the recovery policy's `own` beyond the handover."""
        inputs = self._inputs(observations)
        distances = (self._whitening @ inputs).square_().sum(0).sqrt_()
        shares = distances.sub_(1).div_(self._handover - 1).clamp_(0, 1)
        return self._actor.forward(inputs).clamp(-1, 1).lerp_(own.clamp(-1, 1), shares)

    def build(self, graph: Graph, own: str) -> str:
        node, inputs = graph.node, self._normaliser.build(graph, graph.features)
        whitened = node("Gemm", inputs, self._whitening[:, :-1], self._whitening[:, -1], transB=1)
        beyond = node("Sub", node("ReduceL2", whitened, axes=[1]), 1.0)
        shares = node("Clip", node("Div", beyond, self._handover - 1), 0.0, 1.0)
        old, own = (node("Clip", actions, -1.0, 1.0) for actions in (self._actor.build(graph, inputs), own))
        return node("Add", old, node("Mul", shares, node("Sub", own, old)))

    def _inputs(self, observations: Tensor) -> Tensor:
        return with_ones(self._normaliser(observations))


class _Blended(TaskWrapper):
    """The task as the recovery policy sees it: its actions are blended with those of the old policy."""

    def __init__(self, task: Task, old: _DistilledPolicy, survival: float) -> None:
        super().__init__(task)
        self._old, self._survival, self._bounds = old, survival, bounds_of(task)

    def reset(self, which: np.ndarray | None = None) -> np.ndarray:
        self._latest = self.task.reset(which)
        return self._latest

    def step(self, actions: np.ndarray) -> Step:
        blended = self._old.blend(torch.from_numpy(self._latest), self._bounds.unit(actions))
        step = self.task.step(self._bounds.actions(blended))
        self._latest = step.observations
        return step._replace(rewards=step.rewards + self._survival)


class RecoveryPpo(Ppo):
    """Trains the recovery policy from scratch: far from its reference the old actor saturates, and has no gradient."""

    def __init__(self, policy: Policy, task: RandomizedTask, settings: FineTuneSettings, seed: int) -> None:
        # Only the means are blended, so the policy file has no entropy to give.
        super().__init__(task, settings.model_copy(update={"state_dependent_std": False}), seed, torch.device("cpu"))
        task.ramp(0.0)
        self._old = _DistilledPolicy(policy, self.task, settings, seed)
        task.ramp(FIRST_SHARE)
        self.task = _Blended(self.task, self._old, settings.survival)
        self.rollout.observations[:] = self.rollout.latest.copy_(torch.from_numpy(self.task.reset()))

    @property
    def magnification(self) -> float:
        return 10.0  # as the whitening magnifies a state's rounding

    def act(self, observations: np.ndarray) -> dict[str, np.ndarray]:
        rows = torch.tensor(observations, dtype=torch.float32)
        return self.distribution.deploy(self._old.blend(rows, self.actor.forward(with_ones(self.normaliser(rows)))))

    def build(self, graph: Graph) -> dict[str, str]:
        own = self.actor.build(graph, self.normaliser.build(graph, graph.features))
        return self.distribution.build(graph, self._old.build(graph, own))
