"""Backpropagation through time (BPTT): gradient descent on a robot task's cost, through its simulator.

Each update unrolls every environment for a window of steps, carrying on from the last, and backpropagates the cost
through the actor and the task's Jacobians.
"""

import math
from typing import Annotated

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator
from torch import Tensor
from typing_extensions import Self

from entropy_policies.metadata import ACTION, NEXT_STATE, OBSERVATION, STATE
from entropy_sim.errors import InputError
from entropy_sim.task import Task
from entropy_sim.worlds.linearization import Linearization
from entropy_sim.worlds.task import RobotTask
from entropy_training.graph import Graph
from entropy_training.learners.bounds import Bounds
from entropy_training.learners.bptt.actor import RecurrentActor, Unrolled
from entropy_training.learners.learner import Learner
from entropy_training.learners.normaliser import LIMIT, Normaliser
from entropy_training.learners.optimisers import Soap
from entropy_training.learners.settings import Costs, ScheduledSettings, Share
from entropy_training.learners.squashed import SquashedGaussian, SquashedGaussianGraph

MAX_BATCH = 2**17
_NORMALISED_UPDATES = 100  # after these, the normaliser stays as it is
_SATURATION, _SATURATION_COST = 2.0, 0.1  # beyond this mean, tanh passes little gradient, so a cost pulls it back
_LARGEST_GRADIENT = 3e4  # of one environment in one step: several times that of a stable one
_TRUTH_EVERY = 16  # steps
_STD_PULL = 0.05  # how strongly the mean log std is held to the setting

Width = Annotated[int, Field(gt=0, le=512)]


class BpttSettings(ScheduledSettings, frozen=True):
    FAMILIES = ("bptt",)

    num_envs: int = Field(32, gt=0, le=1024)
    rollout: int = Field(64, gt=1, le=1024)  # steps that the gradient reaches back
    gamma: float = Field(0.99, ge=0, le=1)  # the share of the gradient that passes through the robot's state each step
    state: Width = 32
    hidden: Width = 32
    actor_lr: float = Field(1.5e-2, gt=0, le=1)
    jacobian_every: PositiveInt = 1  # steps that share one linearization
    std: PositiveFloat = 0.02  # the geometric mean over the states
    # The cost of the squared change of the mean action in a step: one for all actions, or one for each.
    smoothness: Costs = (0.0,)
    estimation: NonNegativeFloat = 1.0  # the cost of the squared error in the log of each estimated parameter
    equalise: Share = 0.5  # an environment's weight is its mean cost to the power of minus this
    gradient_clip: PositiveFloat = 3.0  # the largest gradient of an environment, over the median

    @model_validator(mode="after")
    def _limit_batch(self) -> Self:
        if self.num_envs * self.rollout > MAX_BATCH:
            raise ValueError(f"num_envs * rollout may be {MAX_BATCH} at most")
        return self


class Bptt(Learner):
    """Its policy is a tanh-squashed Gaussian. The std learns by maximum entropy: it is low where errors cost most."""

    settings_class, recurrent = BpttSettings, True

    def __init__(self, task: Task, settings: BpttSettings, seed: int, device: torch.device) -> None:
        assert isinstance(task, RobotTask)
        super().__init__(task, settings, seed, torch.device("cpu"))  # its steps are too small for a GPU
        self.settings, self._actions, inputs = settings, len(task.spec.actions), len(task.spec.observations)
        self._smoothness = np.array(settings.smoothness, np.float32).reshape(-1, 1)
        if len(self._smoothness) not in (1, self._actions):
            raise InputError(f"setting smoothness: give one number, or one for each of the {self._actions} actions")
        # The outputs are the estimates, the means and the log stds.
        self._estimates = len(task.estimated)
        outputs = self._estimates + 2 * self._actions
        self.actor = RecurrentActor(inputs, settings.state, settings.hidden, outputs, self.generator)
        self._robots, self._estimated = task.batch[0], task.estimated
        self._bounds = Bounds(task.effective_actions())
        by_mean, by_log_std = self.actor.weights[-1][self._estimates :, inputs].chunk(2)  # the biases
        by_mean[:], by_log_std[:] = self._bounds.unit(np.zeros(self._actions)).ravel().atanh(), math.log(settings.std)
        self.normaliser, self._optimiser = Normaliser(inputs, self.device), Soap(self.actor, (0.7, 0.95), 4)
        self._window = Unrolled(self.actor, settings.rollout, task.count)
        self._model = Linearization(task, settings.rollout, settings.jacobian_every)
        self._observations = torch.zeros(settings.rollout + 1, task.count, inputs)
        self._observations[:] = torch.from_numpy(task.reset())
        self._states = torch.zeros(settings.rollout + 1, settings.state, task.count)
        self._usual = np.median(self._parameters(), axis=1, keepdims=True)  # the estimates are relative to it
        self._truths = np.zeros((settings.rollout, self._estimates, task.count))
        self._metrics: dict[str, float] = {}

    @classmethod
    def check_compatible(cls, task: Task) -> None:
        if not (isinstance(task, RobotTask) and task.dynamic):
            raise InputError(f"bptt cannot differentiate the task '{task.spec.name}'; choose a learner such as ppo")

    def train_step(self) -> None:
        settings, shape = self.settings, (self.settings.rollout, self._actions, self.task.count)
        if self.updates < _NORMALISED_UPDATES:
            self.normaliser.update(self._observations[::4].flatten(0, 1))
        noise = torch.randn(shape, generator=self.generator).numpy()
        actions, ended = self._collect(noise)
        self.require_finite(observations=self._observations)
        self._backpropagate(noise, actions, ended)
        self._optimiser.step(settings.lr_share(self.steps) * settings.actor_lr)
        self.require_finite(actor_weights=self.actor.parameters)
        self.updates += 1

    def _collect(self, noise: np.ndarray) -> tuple[np.ndarray, list[np.ndarray | None]]:
        """Step through a window. Returns the actions, and for each step the mask of the episodes that ended, if any."""
        window, task, size = self._window, self.task, self._actions
        observations, states = self._observations.numpy(), self._states.numpy()
        mean, scale = (part.numpy() for part in (self.normaliser.mean, self.normaliser.scale))
        centre, reach = self._bounds.centre.T, self._bounds.reach.T
        observations[0], states[0] = observations[-1], states[-1]
        actions, endings = np.zeros_like(noise), list[np.ndarray | None]()
        for step in range(len(noise)):
            inputs = (observations[step] - mean) * scale
            np.minimum(np.maximum(inputs, -LIMIT, out=inputs).T, LIMIT, out=window.inputs[step])
            window.last_states[step] = states[step]
            output = window.forward(step)[self._estimates :]
            if step % _TRUTH_EVERY == 0 or endings[-1] is not None:
                self._truths[step:] = self._parameters()
            np.tanh(output[:size] + np.exp(np.minimum(output[size:], 0)) * noise[step], actions[step])
            observations[step + 1], rewards, terminated, truncated = self._model.step(
                step, actions[step].T * reach + centre
            )
            states[step + 1], ended = window.states[step], terminated | truncated
            if self.updates < task.count and step == len(noise) - 1:
                ended[self.updates] = True  # so that the environments' episodes do not keep time with each other
            if any_ended := ended.any():
                observations[step + 1], states[step + 1, :, ended] = task.reset(ended), 0
            endings.append(ended if any_ended else None)
            self.count_step(rewards, endings[-1])
        return actions, endings

    def _parameters(self) -> np.ndarray:
        """The logs of the true values of the estimated parameters, [parameter, environment]."""
        return np.log([self._robots[name] for name in self._estimated]).reshape(self._estimates, self.task.count)

    def _backpropagate(self, noise: np.ndarray, actions: np.ndarray, endings: list[np.ndarray | None]) -> None:
        """Set the actor's gradient."""
        window, settings, size = self._window, self.settings, self._actions
        parts = self._estimates, self._estimates + size
        estimates, means, log_stds = np.split(window.outputs, parts, axis=1)
        by_estimate, by_mean, by_log_std = np.split(window.output_errors, parts, axis=1)
        misses = estimates - (self._truths - self._usual)
        by_estimate[:] = 2 * settings.estimation * misses
        costs = self._model.begin_backward(settings.gamma, _LARGEST_GRADIENT)
        own = self._action_cost_gradient(means, endings)
        slopes, by_draw = (1 - actions**2) * self._bounds.reach, np.zeros_like(actions)
        input_slopes = (np.abs(window.inputs) < LIMIT) * self.normaliser.scale.numpy()[:, None]
        by_observation = np.zeros_like(window.inputs[0])
        window.begin_backward(parts[1])
        for step in reversed(range(len(actions))):
            np.multiply(self._model.backward(step, by_observation, endings[step]), slopes[step], by_draw[step])
            np.add(by_draw[step], own[step], by_mean[step])
            np.multiply(window.backward(step, endings[step]), input_slopes[step], by_observation)

        # Without weights, the robots that are hardest to control would set the policy for all.
        weights = (costs / np.median(costs)) ** -settings.equalise
        norms = weights * np.sqrt(np.square(by_mean, dtype=float).sum(axis=(0, 1))) + 1e-12
        weights *= np.minimum(1, settings.gradient_clip * np.median(norms) / norms)
        # The gradient of cost - alpha * entropy, with alpha set to keep the mean log std where it should be.
        by_log_std[:] = by_draw * np.exp(np.minimum(log_stds, 0)) * noise
        spread = (weights * by_log_std).std(axis=(0, 2), keepdims=True)
        alpha = (weights * by_log_std).mean(axis=(0, 2), keepdims=True)
        by_log_std += (_STD_PULL * spread * (log_stds - math.log(settings.std)) - alpha) / weights
        window.set_gradient((weights / actions[:, 0].size).astype(np.float32))
        self._metrics = {"cost": float(costs.mean()), "gradient_norm": float(self.actor.gradient.norm())}
        self._metrics |= {f"{name}_error": float(misses[:, at].std()) for at, name in enumerate(self._estimated)}

    def _action_cost_gradient(self, means: np.ndarray, endings: list[np.ndarray | None]) -> np.ndarray:
        """The gradient, by the means, of the costs on their roughness and on their saturation."""
        actions = np.tanh(means)
        changes = 2 * self._smoothness * np.diff(actions, axis=0)
        for change, ended in zip(changes, endings, strict=False):
            if ended is not None:
                change[:, ended] = 0
        roughness = -np.diff(changes, axis=0, prepend=np.float32(0), append=np.float32(0)) * (1 - actions**2)
        return roughness + _SATURATION_COST * (means - means.clip(-_SATURATION, _SATURATION))

    def metrics(self) -> dict[str, float]:
        return self._metrics

    def state_tensors(self) -> list[Tensor]:
        return [*self._optimiser.state_tensors(), *self.normaliser.state_tensors(), self._observations, self._states]

    def recent_observations(self) -> np.ndarray:
        return self._observations.flatten(0, 1).numpy()

    def further_inputs(self, count: int) -> dict[str, np.ndarray]:
        states = self._states.mT.flatten(0, 1).numpy()
        return {STATE: states[np.linspace(0, len(states) - 1, count, dtype=int)]}

    def act(self, observations: np.ndarray, state: np.ndarray | None = None) -> dict[str, np.ndarray]:
        state = np.zeros((len(observations), self.actor.state), np.float32) if state is None else state
        inputs = self.normaliser(torch.tensor(observations, dtype=torch.float32)).numpy()
        output, next_state = self.actor(inputs.T, state.T)
        policy = SquashedGaussian(torch.from_numpy(output[self._estimates :]))
        return {
            ACTION: self._bounds.actions(policy.mean.tanh()),
            "entropy": policy.entropy().numpy(),
            NEXT_STATE: next_state.T,
        }

    def build(self, graph: Graph) -> dict[str, str]:
        output, state = self.actor.build(graph, self.normaliser.build(graph, OBSERVATION), STATE)
        output = graph.columns(output, self._estimates, self._estimates + 2 * self._actions)
        policy = SquashedGaussianGraph(graph, output, self._actions)
        return {
            ACTION: self._bounds.build(graph, graph.node("Tanh", policy.mean)),
            "entropy": policy.entropy(),
            NEXT_STATE: state,
        }
