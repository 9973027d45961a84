"""Proximal policy optimisation with the clipped objective (Schulman et al., 2017), and its rollout buffer."""

from collections.abc import Callable

import numpy as np
import torch
from gymnasium.spaces import Discrete
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator
from torch import Tensor
from typing_extensions import Self

from entropy_sim.errors import InputError
from entropy_sim.task import Task
from entropy_training.graph import Graph
from entropy_training.learners.distributions import Categorical, Distribution, Gaussian, StateDependentGaussian
from entropy_training.learners.learner import Learner
from entropy_training.learners.mlp import Mlp, with_ones
from entropy_training.learners.normaliser import Normaliser
from entropy_training.learners.optimisers import Adam, make_optimiser
from entropy_training.learners.settings import ActorCriticSettings, RolloutSteps, Share, require_room

MAX_BATCH = 2**21
_CRITIC_CHUNK = 2048  # samples whose activations still fit a core's cache


class PpoSettings(ActorCriticSettings, frozen=True):
    FAMILIES = ("ppo",)

    rollout: RolloutSteps = 256
    epochs: PositiveInt = 5
    minibatch: PositiveInt = 256
    gae_lambda: Share = 0.95
    clip: PositiveFloat = 0.2
    entropy_weight: NonNegativeFloat = 0.0
    actor_lr: float = Field(5e-4, gt=0, le=1)
    critic_lr: float = Field(2e-3, gt=0, le=1)
    std_lr: Share = 1e-3
    std: PositiveFloat = 0.6
    state_dependent_std: bool = False
    privileged: bool = False  # an asymmetric critic, which sees the task's privileged values in place of history
    scale_actions: bool = True  # otherwise draws are in the task's own units, and start round 0
    final_rate_share: Share = 0.02

    def largest_batch(self) -> int:
        return max(self.num_envs, min(self.minibatch, self.num_envs * self.rollout))

    @model_validator(mode="after")
    def _limit_batch(self) -> Self:
        if not 2 <= self.num_envs * self.rollout <= MAX_BATCH:
            raise ValueError(f"num_envs * rollout must be from 2 to {MAX_BATCH}")
        return self


class Ppo(Learner):
    settings_class = PpoSettings

    def __init__(self, task: Task, settings: PpoSettings, seed: int, device: torch.device) -> None:
        super().__init__(task, settings, seed, device)
        task, gaussian = self.task, StateDependentGaussian if settings.state_dependent_std else Gaussian
        self.settings, space, size = settings, task.spec.action_space, len(task.spec.observations)
        self.distribution: Distribution = (
            Categorical(space, device)
            if isinstance(space, Discrete)
            else gaussian(space, settings.std, device, settings.scale_actions)
        )
        self.actor = Mlp([size, *settings.actor, self.distribution.output_size], 0.01, True, self.generator)
        if settings.privileged and task.privileged is None:
            raise InputError(f"setting privileged=true: the task '{task.spec.name}' has no privileged values")
        hidden = self.privileged_of(task).shape[1]
        self._privileged_normaliser = Normaliser(hidden, device)
        self.critic = Mlp(
            [self.history.size + hidden if hidden else size, *settings.critic, 1], 0.1, False, self.generator
        )
        self._actor_optimiser = make_optimiser(settings.optimiser, self.actor)
        self._critic_optimiser = make_optimiser(settings.optimiser, self.critic)
        self._std_optimiser = Adam(self.distribution.parameters, self.distribution.gradient)
        self.normaliser, self._value_normaliser = Normaliser(size, device), Normaliser(1, device)
        self.rollout = Rollout(self, settings.rollout, self.normaliser, self.actor, self.distribution)
        self._last_ratios = self._last_value_errors = torch.ones(1)

    def train_step(self) -> None:
        settings, rollout = self.settings, self.rollout
        lr_share = settings.lr_share(self.steps)
        # Only between rollouts, so that acting and learning see the same normalisation.
        self.normaliser.update(rollout.observations[:: max(1, rollout.rewards.size // 1024)].flatten(0, 1))
        rollout.collect()
        self.require_finite(observations=rollout.observations, rewards=torch.from_numpy(rollout.rewards))
        if settings.privileged:
            self.require_finite(privileged_values=rollout.privileged)
            self._privileged_normaliser.update(
                rollout.privileged[:: max(1, rollout.rewards.size // 1024)].flatten(0, 1)
            )
        inputs = rollout.inputs[:-1].flatten(0, 1)
        critic_inputs = self.critic_inputs(rollout.inputs.flatten(0, 1), rollout.privileged.flatten(0, 1))
        targets = self._targets(critic_inputs)
        for _ in range(settings.epochs):
            order = torch.randperm(len(inputs), generator=self.generator, device=self.device)
            for chosen in order.tensor_split(max(1, len(inputs) // settings.minibatch)):
                own = inputs.index_select(0, chosen).T
                critics = critic_inputs.index_select(0, chosen).T if settings.privileged else own
                self._update(own, critics, targets.index_select(1, chosen), lr_share)
        self.require_finite(critic_weights=self.critic.parameters, actor_weights=self.actor.parameters)

    def privileged_of(self, task: Task) -> np.ndarray:
        """The task's live array of privileged values, or one with no columns if the critic sees none."""
        seen = task.privileged if self.settings.privileged else None
        return np.zeros((task.count, 0), np.float32) if seen is None else seen

    def critic_inputs(self, inputs: Tensor, privileged: Tensor) -> Tensor:
        """Turn the actor's inputs into the critic's. All are rows, [sample, number]."""
        if not self.settings.privileged:
            return inputs
        return torch.cat([inputs[:, : self.history.size], self._privileged_normaliser(privileged), inputs[:, -1:]], 1)

    def value_of(self, observations: np.ndarray, privileged: np.ndarray) -> np.ndarray:
        rows, hidden = (torch.from_numpy(part).to(self.device) for part in (observations, privileged))
        return self.value(self.critic_inputs(with_ones(self.normaliser(rows)).T, hidden).T).cpu().numpy()

    def value(self, inputs: Tensor) -> Tensor:
        normalised = torch.cat([self.critic.forward(part)[0].clone() for part in inputs.split(_CRITIC_CHUNK, dim=1)])
        return normalised / self._value_normaliser.scale + self._value_normaliser.mean

    def _targets(self, critic_inputs: Tensor) -> Tensor:
        """Stack the draws, their log probability, their advantage and the critic's target, as rows."""
        rollout, settings = self.rollout, self.settings
        values, next_values = rollout.values(self.value(critic_inputs.T), self.value_of)
        estimates = advantages(rollout.rewards, values, next_values, rollout.ended, settings.gamma, settings.gae_lambda)
        returns = torch.from_numpy(estimates + values).view(-1, 1).to(self.device)
        level_error = float(estimates.mean())
        estimates = (estimates - level_error) / (estimates.std() + 1e-8)

        # The critic learns values of unit std, and keeps its meaning as that std moves (PopArt).
        scaling = self._value_normaliser
        old_mean, old_scale = scaling.mean.clone(), scaling.scale.clone()
        scaling.update(returns)
        if self.updates:
            # Correct the mean error at once: gradient steps would lag behind a value that keeps rising.
            shift = (old_mean + level_error - scaling.mean) * scaling.scale
            self.critic.rescale_output(scaling.scale / old_scale, shift)

        draws, outputs = (part.transpose(0, 1).flatten(1) for part in (rollout.draws, rollout.outputs))
        rows = (self.distribution.log_probability(outputs, draws), torch.from_numpy(estimates).to(self.device).ravel())
        return torch.cat([draws, torch.stack(rows), scaling(returns).T])

    def _update(self, inputs: Tensor, critic_inputs: Tensor, targets: Tensor, lr_share: float) -> None:
        settings, distribution, size = self.settings, self.distribution, inputs.shape[1]
        draws, (old_log_probability, advantage, value_target) = targets[:-3], targets[-3:]

        # loss = -mean(min(ratio * A, clip(ratio) * A)). Its gradient by the log probability is -ratio * A until the
        # ratio has moved past the clip in the direction of A, and 0 from there.
        log_probability = distribution.log_probability(self.actor.forward(inputs), draws)
        ratio = log_probability.sub_(old_log_probability).clamp_(max=3.0).exp_()
        weights = (ratio * advantage).mul_((ratio - 1).mul_(advantage.sign()) < settings.clip).div_(size)
        self.actor.backward(inputs, distribution.backward(weights, settings.entropy_weight))
        self._actor_optimiser.step(lr_share * settings.actor_lr)
        self.decouple(self.actor)
        self._std_optimiser.step(lr_share * settings.std_lr)

        # loss = mean((value - target)^2) / 2
        value_errors = self.critic.forward(critic_inputs).sub_(value_target)
        self.critic.backward(critic_inputs, value_errors / size)
        self._critic_optimiser.step(lr_share * settings.critic_lr)
        self._last_ratios, self._last_value_errors = ratio, value_errors
        self.updates += 1

    def metrics(self) -> dict[str, float]:
        ratios = self._last_ratios
        return {
            "reward": float(self.rollout.rewards.mean()),
            "kl": float((ratios - 1 - ratios.log()).mean()),
            "value_loss": float(self._last_value_errors.square().mean() / 2),
        }

    def state_tensors(self) -> list[Tensor]:
        optimisers = (self._actor_optimiser, self._critic_optimiser, self._std_optimiser)
        owners = (*optimisers, self.normaliser, self._value_normaliser)
        learned = [tensor for owner in owners for tensor in owner.state_tensors()]
        if self.settings.privileged:
            learned += [*self._privileged_normaliser.state_tensors(), self.rollout.privileged[-1]]
        return [*learned, self.rollout.latest, self.rollout.observations]

    def recent_observations(self) -> np.ndarray:
        return self.rollout.observations.flatten(0, 1).cpu().numpy()

    def act(self, observations: np.ndarray) -> dict[str, np.ndarray]:
        inputs = with_ones(self.normaliser(torch.tensor(observations, dtype=torch.float32, device=self.device)))
        return self.distribution.deploy(self.actor.forward(inputs))

    def build(self, graph: Graph) -> dict[str, str]:
        return self.distribution.build(graph, self.actor.build(graph, self.normaliser.build(graph, graph.features)))


def advantages(
    rewards: np.ndarray, values: np.ndarray, next_values: np.ndarray, ended: np.ndarray, gamma: float, lam: float
) -> np.ndarray:
    """Generalised advantage estimates. Arrays are [step, env]; `next_values` is 0 where an episode terminated."""
    estimates = rewards + gamma * next_values - values
    carried = np.float32(gamma * lam) * ~ended
    for step in reversed(range(len(estimates) - 1)):
        estimates[step] += carried[step] * estimates[step + 1]
    return estimates


class Rollout:
    """Collects and holds a fixed number of steps of every environment."""

    def __init__(
        self, learner: Ppo, length: int, normaliser: Normaliser, actor: Mlp, distribution: Distribution
    ) -> None:
        self._learner, self._normaliser, self._actor, self._distribution = learner, normaliser, actor, distribution
        count, size, device = learner.task.count, len(learner.task.spec.observations), learner.device
        require_room(f"num_envs={count}, rollout={length}", 2 * length * count * size)
        self.latest = torch.from_numpy(learner.task.reset().copy()).to(device)
        self.observations = self.latest.repeat(length, 1, 1)
        self.inputs = torch.ones(length + 1, count, size + 1, device=device)
        self._live_privileged = torch.from_numpy(learner.privileged_of(learner.task))
        self.privileged = self._live_privileged.to(device).repeat(length + 1, 1, 1)
        self.outputs = torch.zeros(length, distribution.output_size, count, device=device)
        self.draws = torch.zeros(length, distribution.draw_size, count, device=device)
        self.rewards = np.zeros((length, count), np.float32)
        self.ended, self._truncated = np.zeros((2, length, count), bool)
        self._last_states: list[tuple[np.ndarray, np.ndarray]] = []  # observations and privileged values
        views = (self.observations, self.inputs[:-1, :, :-1], self.inputs[:-1].mT, self.outputs, self.draws)
        self._views = list(zip(*views, strict=True))

    def collect(self) -> None:
        learner, task, distribution = self._learner, self._learner.task, self._distribution
        noises = distribution.noise(*self.rewards.shape, learner.generator)
        self._last_states.clear()
        self._truncated[:] = False
        latest, privileged = self.latest, self._live_privileged
        self.privileged[0] = self.privileged[-1]
        for step, (noise, (raw, normalised, inputs, output, draws)) in enumerate(zip(noises, self._views, strict=True)):
            self._normaliser(raw.copy_(latest), out=normalised)
            distribution.draw(output.copy_(self._actor.forward(inputs)), noise, draws)
            observations, self.rewards[step], terminated, truncated = task.step(distribution.task_actions(draws))
            ended = np.logical_or(terminated, truncated, out=self.ended[step])
            any_ended = ended.any()
            learner.count_step(self.rewards[step], ended if any_ended else None)
            if any_ended:
                self._truncated[step] = cut = truncated & ~terminated
                self._last_states.append((observations[cut], privileged.numpy()[cut]))
                observations = task.reset(ended)
            latest = torch.from_numpy(observations)
            if learner.settings.privileged:
                self.privileged[step + 1] = privileged
        self._normaliser(self.latest.copy_(latest), out=self.inputs[-1, :, :-1])

    def values(
        self, of_inputs: Tensor, value_of: Callable[[np.ndarray, np.ndarray], np.ndarray]
    ) -> tuple[np.ndarray, np.ndarray]:
        """The value before and after each step. A truncated episode bootstraps from its true last observation.

        Args:
            of_inputs: The value of each row of `inputs`.
            value_of: Gives the values of other observations, with their privileged values.
        """
        values = of_inputs.view(self.inputs.shape[:2]).cpu().numpy()
        next_values = values[1:] * ~self.ended
        if self._truncated.any():
            next_values[self._truncated] = value_of(*map(np.concatenate, zip(*self._last_states, strict=True)))
        return values[:-1], next_values
