"""Soft Q-learning (Haarnoja et al., 2017), with a squashed Gaussian as its sampler."""

import math

from torch import Tensor

from entropy_training.learners.off_policy import Inputs, with_each
from entropy_training.learners.off_policy_settings import SqlSettings
from entropy_training.learners.sac import Sac


class Sql(Sac):
    """Soft Q-learning. It backs up the soft value of the best policy, where SAC backs up that of its own."""

    settings_class = SqlSettings
    settings: SqlSettings

    def soft_value(self, inputs: Inputs) -> tuple[Tensor, Tensor]:
        # V = alpha * log integral(exp(Q / alpha)), by importance sampling from the policy.
        count = self.settings.value_samples
        policy, noise = self.policy(inputs.actor), self.noise(count, *inputs.actions.shape)
        actions, neg_log_probs = policy.actions(noise), policy.neg_log_prob(noise)[:, 0]
        inputs.actions.copy_(actions[0])
        values = self.critics.target_value(with_each(actions, inputs.actor)).view(count, -1)
        log_integral = neg_log_probs.addcdiv(values, self.alpha).logsumexp(0, keepdim=True) - math.log(count)
        return self.alpha * log_integral, neg_log_probs.mean(0, keepdim=True)
