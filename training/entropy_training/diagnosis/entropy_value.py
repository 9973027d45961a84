"""The part of soft Q that is entropy. Bellman's equation is linear, so soft Q = plain Q + alpha * H.

H(s, a) is the discounted entropy of the policy in all later states. The difference of two separate critics would be
this plus the errors of both. Fitted directly, its error shrinks with alpha, as the effect itself does.
"""

import numpy as np
import torch
from torch import Tensor

from entropy_training.learners.critics import Critics
from entropy_training.learners.mlp import with_ones
from entropy_training.learners.normaliser import Normaliser
from entropy_training.learners.off_policy import Batch
from entropy_training.learners.off_policy_settings import OffPolicySettings
from entropy_training.learners.sac import Sac

_TRANSITIONS = 32_768
_UPDATES = 2000
# Small whatever the run's own networks are. The policy stands still, so the target can follow quickly.
_FITTING = OffPolicySettings.model_validate(
    {"critic": (64, 64), "critics": 1, "optimiser": "soap", "batch": 256, "critic_lr": 3e-3, "tau": 0.2}
)


class EntropyValue:
    """alpha * H of a learner's present policy, fitted on its replay buffer."""

    def __init__(self, learner: Sac) -> None:
        self._learner = learner
        buffer = Batch(learner, _TRANSITIONS)
        buffer.draw()
        policy, noise = learner.policy(buffer.next.actor), learner.noise(*buffer.next.actions.shape)
        policy.actions(noise, out=buffer.next.actions)
        earned = (buffer.skipped * learner.settings.n_step_entropy + buffer.discounts) * policy.entropy()

        # The network learns only departures from H's level, which can be a hundred times larger than they are.
        # Inputs and values near 1 let one network and one rate suit every task.
        fading = 1 - buffer.discounts
        self._level = float(earned.mean() / fading.mean())
        earned -= self._level * fading
        self._unit = float(earned.abs().mean() / fading.mean()) + 1e-6
        self._normaliser = Normaliser(len(buffer.now.critic) - 1, learner.device)
        self._normaliser.update(buffer.now.critic[:-1].T)
        now, following = (self._inputs(inputs.critic).T for inputs in (buffer.now, buffer.next))
        rows = torch.cat([now, following, earned.T / self._unit, buffer.discounts.T], dim=1)

        self._critic = Critics(learner.observation_size, learner.action_size, _FITTING, learner.generator)
        batches = torch.randint(_TRANSITIONS, (_UPDATES, _FITTING.batch), generator=learner.generator)
        for update, chosen in enumerate(batches):
            before, after, reward, discount = rows.index_select(0, chosen).T.split([now.shape[1]] * 2 + [1, 1])
            wanted = torch.addcmul(reward, discount, self._critic.target_value(after))
            self._critic.fit(before, wanted, _FITTING.critic_lr * (1 - update / _UPDATES), _FITTING.tau)
        learner.require_finite(entropy_critic_weights=self._critic.networks[0].parameters)

    def __call__(self, observations: np.ndarray, actions: np.ndarray) -> np.ndarray:
        learner = self._learner
        inputs = self._inputs(torch.cat([learner.bounds.unit(actions), learner.actor_inputs(observations)]))
        return ((self._level + self._unit * self._critic.value(inputs)[0]) * learner.alpha).numpy()

    def _inputs(self, critic_inputs: Tensor) -> Tensor:
        return with_ones(self._normaliser(critic_inputs[:-1].T))
