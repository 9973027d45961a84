"""Deep deterministic policy gradient (Lillicrap et al., 2015), exploring with Gaussian noise."""

import numpy as np
import torch
from torch import Tensor

from entropy_policies.metadata import ACTION
from entropy_sim.task import Task
from entropy_training.graph import Graph
from entropy_training.learners.mlp import Mlp
from entropy_training.learners.off_policy import Batch, Inputs, OffPolicy
from entropy_training.learners.off_policy_settings import DdpgSettings


class Ddpg(OffPolicy):
    settings_class = DdpgSettings
    settings: DdpgSettings

    def __init__(self, task: Task, settings: DdpgSettings, seed: int, device: torch.device) -> None:
        super().__init__(task, settings, seed, device)
        self._target_actor = Mlp(self.actor.sizes, 1.0, settings.shortcut, self.generator, settings.bfloat16)
        self._target_actor.parameters.copy_(self.actor.parameters)

    def explore(self, inputs: Inputs) -> None:
        torch.tanh(self.actor.forward(inputs.actor), out=inputs.actions)
        inputs.actions.add_(self.noise(*inputs.actions.shape), alpha=self.settings.noise).clamp_(-1, 1)

    def update_critics(self, batch: Batch, lr: float) -> None:
        torch.tanh(self._target_actor.forward(batch.next.actor), out=batch.next.actions)
        target_q = batch.backed_up(self.critics.target_value(batch.next.critic))
        self.critics.fit(batch.now.critic, target_q, lr, self.settings.tau)

    def update_actor(self, inputs: Inputs, lr: float) -> None:
        # loss = -Q(action)
        actions = torch.tanh(self.actor.forward(inputs.actor), out=inputs.actions)
        grad = self.critics.action_grad(inputs.critic)
        self.actor.backward(inputs.actor, torch.ops.aten.tanh_backward(grad, actions).neg_())
        self.actor_optimiser.step(lr)
        self._target_actor.parameters.lerp_(self.actor.parameters, self.settings.tau)

    def plain_q(self, observations: np.ndarray, actions: np.ndarray) -> np.ndarray:
        return self.q_of(self.critics, observations, actions)

    def state_tensors(self) -> list[Tensor]:
        return [*super().state_tensors(), self._target_actor.parameters]

    def act(self, observations: np.ndarray) -> dict[str, np.ndarray]:
        return {ACTION: self.bounds.actions(self.actor.forward(self.actor_inputs(observations), exact=True).tanh())}

    def build(self, graph: Graph) -> dict[str, str]:
        output = self.actor.build(graph, self.build_scaled(graph))
        return {ACTION: self.bounds.build(graph, graph.node("Tanh", output))}
