"""The off-policy loop: a few steps of every environment into the replay buffer, then a few updates from it."""

import math
from abc import abstractmethod
from typing import cast

import numpy as np
import torch
from gymnasium.spaces import Box
from torch import Tensor

from entropy_sim.errors import InputError
from entropy_sim.task import Task
from entropy_training.graph import Graph
from entropy_training.learners.bounds import Bounds
from entropy_training.learners.critics import Critics
from entropy_training.learners.learner import Checkpoint, Learner
from entropy_training.learners.mlp import Mlp, with_ones
from entropy_training.learners.normaliser import Normaliser
from entropy_training.learners.off_policy_settings import OffPolicySettings
from entropy_training.learners.optimisers import make_optimiser
from entropy_training.learners.replay import ReplayBuffer, accumulate_n_step


class Inputs:
    """A critic's inputs, [action, observation, 1] by sample, with views of their parts."""

    def __init__(self, critic: Tensor, action_size: int) -> None:
        self.critic, self.actions, self.actor = critic, critic[:action_size], critic[action_size:]
        self.observation_rows = self.actor[:-1].T


def with_each(actions: Tensor, actor_inputs: Tensor) -> Tensor:
    """Pair each state with several actions [draw, action, state], as a critic's inputs. Q views as [draw, state]."""
    return torch.cat([actions.transpose(0, 1), actor_inputs[:, None].expand(-1, len(actions), -1)]).flatten(1)


class Batch:
    """A minibatch from the replay buffer, laid out as the networks take it."""

    def __init__(self, learner: "OffPolicy", size: int) -> None:
        self._learner, self._rows = learner, learner.replay.empty_rows(size)
        both = torch.ones(2, learner.action_size + learner.observation_size + 1, size, device=learner.device)
        self.now, self.next = (Inputs(critic, learner.action_size) for critic in both)
        self.for_actor = Inputs(self.now.critic[:, : learner.settings.actor_batch], learner.action_size)
        drawn = learner.replay.split(self._rows)
        self._actions, _, _, self.rewards, self.discounts, self.skipped = (part.T for part in drawn)
        # Now and next together, [2, sample, number].
        self._drawn_observations = learner.replay.both_observations(self._rows)
        self._observations = both[:, learner.action_size : -1].mT

    def draw(self) -> None:
        learner = self._learner
        learner.replay.draw(learner.generator, self._rows)
        self.now.actions.copy_(self._actions)
        learner.scale(self._observations.copy_(self._drawn_observations))

    def backed_up(self, next_values: Tensor) -> Tensor:
        """The Bellman target: reward + discount * next value."""
        return torch.addcmul(self.rewards, self.discounts, next_values)


class OffPolicy(Learner):
    outputs_per_action = 1

    def __init__(self, task: Task, settings: OffPolicySettings, seed: int, device: torch.device) -> None:
        super().__init__(task, settings, seed, device)
        space = cast(Box, task.spec.action_space)
        self.settings, self.bounds = settings, Bounds(space)
        self.observation_size, self.action_size = len(self.task.spec.observations), math.prod(space.shape)
        self.replay = ReplayBuffer(settings.buffer_size, self.observation_size, self.action_size, device)
        self.normaliser = Normaliser(self.observation_size, device)
        sizes = [self.observation_size, *settings.actor, self.outputs_per_action * self.action_size]
        self.actor = Mlp(sizes, 0.01, settings.shortcut, self.generator, settings.bfloat16)
        self.actor_optimiser = make_optimiser(settings.optimiser, self.actor, refresh=32)
        self.critics = Critics(self.observation_size, self.action_size, settings, self.generator)
        self.batch = Batch(self, settings.batch)
        ones = torch.ones(self.action_size + self.observation_size + 1, task.count, device=device)
        self._acting = Inputs(ones, self.action_size)
        self._latest = torch.from_numpy(self.task.reset().copy())
        self._rollout = self.replay.empty_rows(settings.rollout, task.count).cpu()
        self._steps = self.replay.split(self._rollout)
        self._step_arrays = [[part.numpy() for part in step] for step in zip(*self._steps, strict=True)]
        self._ended = np.zeros((settings.rollout, task.count), bool)
        self._mean_reward = 0.0

    @classmethod
    def check_compatible(cls, task: Task) -> None:
        name, space = task.spec.name, task.spec.action_space
        if not (isinstance(space, Box) and space.is_bounded() and np.issubdtype(space.dtype, np.floating)):
            raise InputError(
                f"task '{name}': this learner needs continuous actions with finite bounds, not {space}; use ppo"
            )

    @abstractmethod
    def explore(self, inputs: Inputs) -> None:
        """Write exploratory actions into `inputs.actions`."""

    @abstractmethod
    def update_critics(self, batch: Batch, lr: float) -> None: ...

    @abstractmethod
    def update_actor(self, inputs: Inputs, lr: float) -> None:
        """Take a gradient step on the actor. It may overwrite `inputs.actions`."""

    def train_step(self) -> None:
        settings = self.settings
        self._collect()
        if self.steps < settings.warm_up:
            return
        lr_share = settings.lr_share(self.steps)
        for _ in range(settings.updates):
            self.batch.draw()
            self.update_critics(self.batch, lr_share * settings.critic_lr)
            self.updates += 1
            if self.updates % settings.actor_every == 0:
                self.update_actor(self.batch.for_actor, lr_share * settings.actor_lr)
                self.decouple(self.actor)
        self.require_finite(**self.losses(), actor_weights=self.actor.parameters)

    def _collect(self) -> None:
        settings, task, acting, latest = self.settings, self.task, self._acting, self._latest.numpy()
        for ended, (actions, before, after, rewards, discounts, _) in zip(self._ended, self._step_arrays, strict=True):
            if self.steps < settings.warm_up:
                acting.actions.uniform_(-1, 1, generator=self.generator)
            else:
                self.scale(acting.observation_rows.copy_(self._latest))
                self.explore(acting)
            unit = acting.actions.cpu()
            step = task.step(self.bounds.actions(unit))
            actions[:], before[:], after[:], rewards[:, 0] = unit.numpy().T, latest, step.observations, step.rewards
            discounts[:, 0] = settings.gamma * ~step.terminated
            any_ended = np.logical_or(step.terminated, step.truncated, out=ended).any()
            self.count_step(step.rewards, ended if any_ended else None)
            latest[:] = task.reset(ended) if any_ended else step.observations
        steps = self._steps
        if not np.isfinite(self._rollout.numpy()).all():
            self.require_finite(
                observations=steps.observations + steps.next_observations, actions=steps.actions, rewards=steps.rewards
            )
        self._mean_reward = float(steps.rewards.mean())
        if settings.normalise:
            self.normaliser.update(steps.observations.flatten(0, 1).to(self.device))
        if settings.n_step > 1:
            accumulate_n_step(steps, self._ended, settings.n_step, settings.gamma)
        self.replay.add(self._rollout.flatten(0, 1))

    def scale(self, observations: Tensor) -> Tensor:
        """Normalise observations in place, if the settings ask for it."""
        return self.normaliser(observations, out=observations) if self.settings.normalise else observations

    def build_scaled(self, graph: Graph) -> str:
        return self.normaliser.build(graph, graph.features) if self.settings.normalise else graph.features

    def noise(self, *shape: int) -> Tensor:
        return torch.randn(shape, generator=self.generator, device=self.device)

    def actor_inputs(self, observations: np.ndarray) -> Tensor:
        return with_ones(self.scale(torch.tensor(observations, dtype=torch.float32, device=self.device)))

    def q_of(self, critics: Critics, observations: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """Evaluate `critics` on rows of observations and actions, in the task's own units."""
        inputs = torch.cat([self.bounds.unit(actions).to(self.device), self.actor_inputs(observations)])
        return critics.value(inputs)[0].cpu().numpy()

    def losses(self) -> dict[str, Tensor]:
        return {"critic_loss": self.critics.loss}

    def metrics(self) -> dict[str, float]:
        return {"reward": self._mean_reward} | {name: float(loss) for name, loss in self.losses().items()}

    def state_tensors(self) -> list[Tensor]:
        return [
            *self.actor_optimiser.state_tensors(),
            *self.critics.state_tensors(),
            *self.normaliser.state_tensors(),
            self._latest,
        ]

    def state_dict(self) -> Checkpoint:
        for tensor in self.state_tensors():
            self.require_finite(weights_or_moments=tensor)
        # A copy, since saving a view saves all the memory behind it.
        return super().state_dict() | {"replay": self.replay.filled.to("cpu", copy=True)}

    def load_state_dict(self, state: Checkpoint) -> None:
        super().load_state_dict(state)
        self.replay.added = self.steps
        self.replay.filled.copy_(state["replay"])

    def recent_observations(self) -> np.ndarray:
        return self.replay.split(self.replay.filled).observations.cpu().numpy()
