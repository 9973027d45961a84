"""Soft actor-critic (Haarnoja et al., 2018), at a fixed temperature or a learned one."""

import math
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from entropy_policies.metadata import ACTION
from entropy_sim.errors import InputError
from entropy_sim.task import Task
from entropy_training.graph import Graph
from entropy_training.learners.critics import Critics
from entropy_training.learners.off_policy import Batch, Inputs, OffPolicy
from entropy_training.learners.off_policy_settings import SacAutoSettings, SacSettings
from entropy_training.learners.optimisers import Adam
from entropy_training.learners.squashed import SquashedGaussian, SquashedGaussianGraph


class Sac(OffPolicy):
    """SAC. `critics` learn the soft Q. The optional `plain` critics learn Q without entropy, for diagnosis."""

    settings_class: ClassVar[type[SacSettings]] = SacSettings
    settings: SacSettings
    outputs_per_action = 2

    def __init__(self, task: Task, settings: SacSettings, seed: int, device: torch.device) -> None:
        super().__init__(task, settings, seed, device)
        self.actor.weights[-1][self.action_size :, -1] = math.log(settings.std)
        self.alpha = torch.tensor(settings.alpha, device=device)
        self.plain = self._new_plain_critics() if settings.plain_critic else None
        self.next_entropy = torch.zeros(1, device=device)

    def policy(self, actor_inputs: Tensor) -> SquashedGaussian:
        return SquashedGaussian(self.actor.forward(actor_inputs))

    def explore(self, inputs: Inputs) -> None:
        self.policy(inputs.actor).actions(self.noise(*inputs.actions.shape), out=inputs.actions)

    def update_critics(self, batch: Batch, lr: float) -> None:
        soft_value, self.next_entropy = self.soft_value(batch.next)
        target_q = batch.backed_up(soft_value)
        if self.settings.n_step_entropy:
            target_q.addcmul_(batch.skipped, self.next_entropy * self.alpha)
        self.critics.fit(batch.now.critic, target_q, lr, self.settings.tau)
        if self.plain is not None:
            self._update_plain(self.plain, batch, lr, self.settings.tau)

    def soft_value(self, inputs: Inputs) -> tuple[Tensor, Tensor]:
        """Draw an action into `inputs`, and return V = Q - alpha * log pi and -log pi for it."""
        policy, noise = self.policy(inputs.actor), self.noise(*inputs.actions.shape)
        policy.actions(noise, out=inputs.actions)
        neg_log_prob = policy.neg_log_prob(noise)
        return torch.addcmul(self.critics.target_value(inputs.critic), self.alpha, neg_log_prob), neg_log_prob

    def update_actor(self, inputs: Inputs, lr: float) -> None:
        # loss = alpha * log pi(action) - Q(action)
        policy, noise = self.policy(inputs.actor), self.noise(*inputs.actions.shape)
        actions = policy.actions(noise, out=inputs.actions)
        self.actor.backward(inputs.actor, policy.backward(noise, actions, self.q_grad(inputs, policy), self.alpha))
        self.actor_optimiser.step(lr)

    def q_grad(self, inputs: Inputs, policy: SquashedGaussian) -> Tensor:
        """The gradient, with respect to the action, of the Q that the actor maximises."""
        return self.critics.action_grad(inputs.critic)

    def soft_q(self, observations: np.ndarray, actions: np.ndarray) -> np.ndarray:
        return self.q_of(self.critics, observations, actions)

    def plain_q(self, observations: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """Evaluate Q without entropy. A run that has no plain critic first fits one."""
        return self.q_of(self.plain or self.fit_plain_critic(), observations, actions)

    def sample_actions(self, observations: np.ndarray, count: int) -> np.ndarray:
        """Draw `count` actions for each observation, as [count, observation, ...] in the task's own units."""
        draws = self.policy(self.actor_inputs(observations)).actions(
            self.noise(count, self.action_size, len(observations))
        )
        return np.stack([self.bounds.actions(draw) for draw in draws])

    def fit_plain_critic(self, updates: int = 2000) -> Critics:
        """Fit a plain critic for the present policy on the replay buffer. The run's checkpoint then no longer loads."""
        if not self.replay.added:
            raise InputError("a plain critic cannot be fitted before any step has been taken")
        self.plain = self._new_plain_critics()
        for update in range(updates):
            self.batch.draw()
            self.explore(self.batch.next)
            # The policy is fixed, so the targets can follow quickly.
            self._update_plain(self.plain, self.batch, self.settings.critic_lr * (1 - update / updates), tau=0.2)
        self.require_finite(plain_critic_loss=self.plain.loss)
        return self.plain

    def _new_plain_critics(self) -> Critics:
        # With a generator of its own, so that having them does not change the run.
        plain = Critics(self.observation_size, self.action_size, self.settings, torch.Generator(self.device))
        plain.start_from(self.critics)
        return plain

    @staticmethod
    def _update_plain(plain: Critics, batch: Batch, lr: float, tau: float) -> None:
        plain.fit(batch.now.critic, batch.backed_up(plain.target_value(batch.next.critic)), lr, tau)

    def losses(self) -> dict[str, Tensor]:
        return super().losses() | ({"plain_critic_loss": self.plain.loss} if self.plain else {})

    def metrics(self) -> dict[str, float]:
        return super().metrics() | {"entropy": float(self.next_entropy.mean()), "alpha": float(self.alpha)}

    def state_tensors(self) -> list[Tensor]:
        return [*super().state_tensors(), self.alpha, *(self.plain.state_tensors() if self.plain else [])]

    def act(self, observations: np.ndarray) -> dict[str, np.ndarray]:
        inputs = self.actor_inputs(observations)
        policy = SquashedGaussian(self.actor.forward(inputs, exact=True))
        signals = {name: values.cpu().numpy() for name, values in self.signals(inputs, policy).items()}
        return {ACTION: self.bounds.actions(policy.mean.tanh()), **signals}

    def signals(self, actor_inputs: Tensor, policy: SquashedGaussian) -> dict[str, Tensor]:
        return {"entropy": policy.entropy()}

    def build(self, graph: Graph) -> dict[str, str]:
        inputs = self.build_scaled(graph)
        policy = SquashedGaussianGraph(graph, self.actor.build(graph, inputs), self.action_size)
        action = self.bounds.build(graph, graph.node("Tanh", policy.mean))
        return {ACTION: action} | self.build_signals(graph, inputs, policy)

    def build_signals(self, graph: Graph, inputs: str, policy: SquashedGaussianGraph) -> dict[str, str]:
        return {"entropy": policy.entropy()}


class SacAuto(Sac):
    """SAC with a learned temperature, which moves until the mean entropy meets a target."""

    settings_class = SacAutoSettings
    settings: SacAutoSettings

    def __init__(self, task: Task, settings: SacAutoSettings, seed: int, device: torch.device) -> None:
        super().__init__(task, settings, seed, device)
        self._log_alpha, self._excess_entropy = self.alpha.log(), torch.zeros_like(self.alpha)
        self._alpha_optimiser = Adam(self._log_alpha, self._excess_entropy)

    def update_actor(self, inputs: Inputs, lr: float) -> None:
        super().update_actor(inputs, lr)
        # loss = log alpha * (entropy - target)
        target = self.settings.target_entropy * self.action_size
        torch.sub(self.next_entropy.mean(), target, out=self._excess_entropy)
        self._alpha_optimiser.step(self.settings.alpha_lr)
        torch.exp(self._log_alpha, out=self.alpha)

    def state_tensors(self) -> list[Tensor]:
        return super().state_tensors() + self._alpha_optimiser.state_tensors()
