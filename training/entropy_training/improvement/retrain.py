"""Training on from a policy file: what both methods share, and the one in which a copy of its actor learns on."""

from collections.abc import Collection, Mapping
from typing import Literal, NamedTuple

import numpy as np
import torch
from gymnasium.spaces import Box
from pydantic import Field, NonNegativeFloat
from torch import Tensor
from tqdm import tqdm

from entropy_policies.metadata import ACTION
from entropy_policies.policy import Policy
from entropy_sim.errors import CheckFailed
from entropy_sim.task import Task
from entropy_training.improvement.predictor import robot_task
from entropy_training.improvement.rehearsal import Rehearsal
from entropy_training.improvement.robots import Robot
from entropy_training.learners.bounds import Bounds
from entropy_training.learners.mlp import Mlp, with_ones
from entropy_training.learners.normaliser import LIMIT
from entropy_training.learners.optimisers import Soap
from entropy_training.learners.ppo import Ppo, PpoSettings

_WATCHED = 50_000  # steps of the old policy, for each of the copy and the anchors
_TRIED_ROBOTS, _TRIED_STEPS = 256, 400  # a whole episode of each
_COPY_UPDATES, _COPY_RATE = 600, 3e-3
_BATCH, _LARGEST_ERROR = 256, 0.03  # beyond it, an action's error counts in proportion and not by its square
_CRITIC_FIRST = 20  # rollouts in which only the critic learns. An untrained one would undo the copy.
FIRST_SHARE, _RAMP = 0.3, 0.5  # the change grows from this share of its size, and is whole within this of the run


class RetrainSettings(PpoSettings, frozen=True):
    method: Literal["anchor", "rescue"] = "anchor"
    anchored: float = Field(0.7, ge=0.05, le=1)  # the share of its best steps on sound robots that the old policy keeps
    anchor: NonNegativeFloat = 20.0  # with that method, the weight on acting as before there
    handover: float = Field(4.0, gt=1)  # with a rescue, how far from those states the new actor is wholly in charge
    survival: NonNegativeFloat = 0.0  # with a rescue, a reward for every step


def settings_for(
    task: str, robot: Robot, changes: Mapping[str, object], changed: Collection[str] = ()
) -> RetrainSettings:
    """The names of the parameters that `changed` most, in each bag, choose the method."""
    rescued = changes["method"] == "rescue" if "method" in changes else robot.rescued_from.intersection(changed)
    chosen = {**({"method": "rescue", **robot.rescue} if rescued else robot.training), **changes}
    settings = RetrainSettings.for_task(task, chosen)
    return settings if "decay_steps" in chosen else settings.model_copy(update={"decay_steps": settings.steps})


def learn(learner: Ppo, task: Rehearsal, progress: bool) -> None:
    steps = learner.settings.steps
    with tqdm(total=steps, unit="step", unit_scale=True, disable=not progress) as bar:
        while learner.steps < steps:
            # A change that ends every episode at once would leave no slope to climb.
            task.ramp(min(1.0, FIRST_SHARE + learner.steps / (_RAMP * steps)))
            learner.train_step()
            bar.update(min(learner.steps, steps) - bar.n)


class Watched(NamedTuple):
    """Arrays are [step, copy, ...]."""

    observations: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray

    def best(self, share: float) -> np.ndarray:
        """A mask of the steps that earned most."""
        return self.rewards >= np.quantile(self.rewards, 1 - share)


def watch(policy: Policy, task: Task, spread: float, seed: int, steps: int | None = None) -> Watched:
    """What the policy sees and would do, while noise of this spread is added to its actions."""
    actor, random, rows = policy.bind(task.count, seed), np.random.default_rng(seed), []
    actor.observations[:] = task.reset()
    for _ in range(steps or _WATCHED // task.count + 1):
        actor.drop_chunk()
        actor.run()
        actions = actor.outputs[ACTION]
        if not np.isfinite(actions).all():
            raise CheckFailed(f"{policy.name}: gave an action that is not finite, so it cannot be copied")
        step = task.step(actions + random.normal(0, spread, actions.shape))
        rows.append([part.copy() for part in (actor.observations, actions, *step[1:])])
        actor.observations[:] = task.reset(step.terminated | step.truncated)
    return Watched(*map(np.stack, zip(*rows, strict=True)))


def lost_share(policy: Policy, seed: int) -> float:
    """Of sound robots in the plain task's episodes, which start upset and go up to the robot's limits."""
    task = robot_task(policy.metadata.task, _TRIED_ROBOTS, seed, policy.metadata.constants)
    watched = watch(policy, task, 0.0, seed, _TRIED_STEPS)
    first_ends = (watched.terminated | watched.truncated).argmax(axis=0)
    return float(watched.terminated[first_ends, np.arange(task.count)].mean())


class _Copier(Soap):
    """Each step also follows the gradient of a Huber loss against these actions, with this weight."""

    def __init__(self, actor: Mlp, inputs: Tensor, actions: Tensor, weight: float, generator: torch.Generator) -> None:
        super().__init__(actor)
        self._actor, self._inputs, self._actions = actor, inputs, actions
        self._weight, self._generator = weight, generator

    def step(self, lr: float) -> None:
        actor, chosen = self._actor, torch.randint(len(self._inputs), (_BATCH,), generator=self._generator)
        own, inputs = actor.gradient.clone(), self._inputs.index_select(0, chosen).T
        wanted = self._actions.index_select(1, chosen)
        errors = (actor.forward(inputs) - wanted).clamp_(-_LARGEST_ERROR, _LARGEST_ERROR)
        errors *= (wanted.abs() < 1) | (errors * wanted < 0)  # beyond a bound is as good as on it
        actor.backward(inputs, errors.mul_(self._weight / _BATCH))
        actor.gradient += own
        super().step(lr)


def copy_actions(actor: Mlp, inputs: Tensor, actions: Tensor, generator: torch.Generator) -> None:
    """`inputs` are [sample, number], and `actions` [number, sample]."""
    # The linear part first, where nothing is at a bound. That copies a linear actor exactly.
    free = (actions.abs() < 1).all(dim=0) & (inputs.abs() < LIMIT).all(dim=1)
    linear = np.linalg.lstsq(inputs[free].double().numpy(), actions.T[free].double().numpy(), rcond=1e-5)[0]
    actor.weights[-1].copy_(torch.from_numpy(linear.T))
    copier = _Copier(actor, inputs, actions, 1.0, generator)
    for update in range(_COPY_UPDATES):
        actor.gradient.zero_()
        copier.step(_COPY_RATE * (1 - update / _COPY_UPDATES))


class Retrainer(Ppo):
    """PPO alone would trade accuracy on a sound robot for safety on the changed one.

    So the actor is anchored to the old actions in the narrow band of states that a sound robot keeps to, and is free to
    act otherwise outside it.
    """

    def __init__(self, policy: Policy, task: Rehearsal, settings: RetrainSettings, seed: int) -> None:
        super().__init__(task, settings, seed, torch.device("cpu"))
        self._wanted, self._frozen = settings, settings.model_copy(update={"actor_lr": 0.0, "std_lr": 0.0})
        task.ramp(0.0)
        shaken, steady = watch(policy, task, settings.std, seed), watch(policy, task, 0.0, seed)
        self.normaliser.update(torch.from_numpy(shaken.observations).flatten(0, 1))
        self.normaliser.state_tensors()[-1][0] *= (
            1e9  # its count, so that later updates leave the copy's inputs as they are
        )
        copy_actions(self.actor, *self._examples(shaken, np.ones_like(shaken.terminated)), self.generator)
        good = steady.best(settings.anchored)
        self._actor_optimiser = _Copier(self.actor, *self._examples(steady, good), settings.anchor, self.generator)
        task.ramp(FIRST_SHARE)
        self.rollout.latest.copy_(torch.from_numpy(task.reset()))

    def train_step(self) -> None:
        self.settings = self._frozen if self.steps < _CRITIC_FIRST * self.rollout.rewards.size else self._wanted
        super().train_step()

    def _examples(self, watched: Watched, kept: np.ndarray) -> tuple[Tensor, Tensor]:
        """The actor's inputs [sample, number], and its outputs [number, sample]."""
        space = self.task.spec.action_space
        assert isinstance(space, Box)
        inputs = with_ones(self.normaliser(torch.from_numpy(watched.observations[kept]))).T
        return inputs, Bounds(space).unit(watched.actions[kept]).contiguous()
