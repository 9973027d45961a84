"""A second actor, for the changed robot. The old one stays in charge in the states that a sound robot keeps to."""

from collections.abc import Callable

import numpy as np
import torch
from gymnasium.spaces import Box
from torch import Tensor

from entropy_policies.metadata import OBSERVATION
from entropy_policies.policy import Policy
from entropy_sim.task import Step, Task
from entropy_training.graph import Graph
from entropy_training.improvement.rehearsal import Rehearsal
from entropy_training.improvement.retrain import FIRST_SHARE, Retrainer, RetrainSettings, copy_actions, watch
from entropy_training.learners.bounds import Bounds
from entropy_training.learners.mlp import Mlp, with_ones
from entropy_training.learners.normaliser import Normaliser
from entropy_training.learners.ppo import Ppo

_COPY_WIDTH = 64
_SHAKE = 0.1  # of noise on the old actions, so that the copy also holds around the usual states
_USUAL = 0.99  # the share of the anchored states that lie within a distance of 1
_SLACK = 0.01  # of each variance, added because some observations repeat others


class _Habit:
    """A copy of the old actor, and the Mahalanobis distance of a state from those in which it does well."""

    def __init__(self, policy: Policy, task: Task, settings: RetrainSettings, seed: int) -> None:
        steady, shaken = watch(policy, task, 0.0, seed), watch(policy, task, _SHAKE, seed)
        good, space = steady.best(settings.anchored), task.spec.action_space
        assert isinstance(space, Box)
        observations = torch.from_numpy(np.concatenate([steady.observations[good], *shaken.observations]))
        actions = Bounds(space).unit(np.concatenate([steady.actions[good], *shaken.actions])).contiguous()
        size, generator = observations.shape[1], torch.Generator().manual_seed(seed)
        self._normaliser, self._handover = Normaliser(size, observations.device), settings.handover
        self._normaliser.update(observations)
        self._actor, inputs = Mlp([size, _COPY_WIDTH, len(actions)], 0.01, True, generator), self._inputs(observations)
        copy_actions(self._actor, inputs.T, actions, generator)

        usual = inputs[:, : good.sum()].double()
        spread = usual[:-1].cov()
        whitening = torch.linalg.cholesky(spread + _SLACK * torch.diag(spread.diag() + 1e-6)).inverse()
        whitening = torch.column_stack([whitening, -whitening @ usual[:-1].mean(1)])
        self._whitening = (whitening / (whitening @ usual).norm(dim=0).quantile(_USUAL)).float()

    def blend(self, observations: Tensor, own: Tensor) -> Tensor:
        """The old actions within a distance of 1, and the new actor's `own` [number, sample] beyond the handover."""
        inputs = self._inputs(observations)
        distances = (self._whitening @ inputs).square_().sum(0).sqrt_()
        shares = distances.sub_(1).div_(self._handover - 1).clamp_(0, 1)
        return self._actor.forward(inputs).clamp(-1, 1).lerp_(own.clamp(-1, 1), shares)

    def build(self, graph: Graph, own: str) -> str:
        node, inputs = graph.node, self._normaliser.build(graph, OBSERVATION)
        whitened = node("Gemm", inputs, self._whitening[:, :-1], self._whitening[:, -1], transB=1)
        beyond = node("Sub", node("ReduceL2", whitened, axes=[1]), 1.0)
        shares = node("Clip", node("Div", beyond, self._handover - 1), 0.0, 1.0)
        old, own = (node("Clip", actions, -1.0, 1.0) for actions in (self._actor.build(graph, inputs), own))
        return node("Add", old, node("Mul", shares, node("Sub", own, old)))

    def _inputs(self, observations: Tensor) -> Tensor:
        return with_ones(self._normaliser(observations))


class _Shared(Task):
    """The task as the new actor meets it: its actions count only as far as it is in charge."""

    def __init__(self, task: Task, blend: Callable[[Tensor, Tensor], Tensor], survival: float) -> None:
        assert isinstance(task.spec.action_space, Box)
        self.spec, self.count, self._bounds = task.spec, task.count, Bounds(task.spec.action_space)
        self._task, self._blend, self._survival = task, blend, survival
        self.couplings = task.couplings

    def seed(self, seed: int) -> None:
        self._task.seed(seed)

    def reset(self, which: np.ndarray | None = None) -> np.ndarray:
        self._latest = self._task.reset(which)
        return self._latest

    def step(self, actions: np.ndarray) -> Step:
        blended = self._blend(torch.from_numpy(self._latest), self._bounds.unit(actions))
        step = self._task.step(self._bounds.actions(blended))
        self._latest = step.observations
        return step._replace(rewards=step.rewards + self._survival)

    def snapshot(self) -> dict[str, np.ndarray]:
        return self._task.snapshot()

    def restore(self, snapshot: dict[str, np.ndarray]) -> None:
        self._task.restore(snapshot)


class Rescuer(Ppo):
    """It learns from nothing. Far from its reference the old actor saturates, which leaves PPO no slope to climb."""

    def __init__(self, policy: Policy, task: Rehearsal, settings: RetrainSettings, seed: int) -> None:
        task.ramp(0.0)
        self._habit = _Habit(policy, task, settings, seed)
        task.ramp(FIRST_SHARE)
        super().__init__(_Shared(task, self._habit.blend, settings.survival), settings, seed, torch.device("cpu"))

    @property
    def magnification(self) -> float:
        return 10.0  # as the whitening magnifies a state's rounding

    def act(self, observations: np.ndarray) -> dict[str, np.ndarray]:
        rows = torch.tensor(observations, dtype=torch.float32)
        return self.distribution.deploy(self._habit.blend(rows, self.actor.forward(with_ones(self.normaliser(rows)))))

    def build(self, graph: Graph) -> dict[str, str]:
        own = self.actor.build(graph, self.normaliser.build(graph, OBSERVATION))
        return self.distribution.build(graph, self._habit.build(graph, own))


METHODS: dict[str, type[Retrainer | Rescuer]] = {"anchor": Retrainer, "rescue": Rescuer}
