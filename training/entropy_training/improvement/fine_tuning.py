"""Fine-tuning from a policy file: its settings, distilling the old actor, and PPO anchored to it."""

from collections.abc import Collection, Mapping
from typing import Literal, NamedTuple

import numpy as np
import torch
from gymnasium.spaces import Box
from pydantic import Field, NonNegativeFloat
from torch import Tensor

from entropy_policies.metadata import ACTION
from entropy_policies.policy import Policy
from entropy_policies.registry import robot_of
from entropy_policies.spec import RobotSpec
from entropy_sim.errors import CheckFailed
from entropy_sim.task import Task
from entropy_training.improvement.randomization import RandomizedTask, batched_task
from entropy_training.learners.bounds import Bounds
from entropy_training.learners.mlp import Mlp, with_ones
from entropy_training.learners.normaliser import LIMIT
from entropy_training.learners.optimisers import Soap
from entropy_training.learners.ppo import Ppo, PpoSettings

_SAMPLES = 50_000  # steps of the old policy, for distilling it, and as many for the anchor
_TRIED_ROBOTS, _TRIED_STEPS = 256, 400  # a whole episode of each
_DISTIL_UPDATES, _DISTIL_LR = 600, 3e-3
_BATCH, _LARGEST_ERROR = 256, 0.03  # beyond it, the loss on an action is linear
_CRITIC_FIRST = 20  # rollouts in which only the critic learns. An untrained one would undo the distillation.
FIRST_SHARE = 0.3  # of a fault's size, at which the curriculum starts


class FineTuneSettings(PpoSettings, frozen=True):
    """PPO's settings, and those of the two methods."""

    method: Literal["anchor", "rescue"] = "anchor"  # `rescue` trains a recovery policy
    known_faults: float = Field(0.0, ge=0, le=0.9)  # the share of faults that are standard ones or earlier repairs
    anchored: float = Field(
        0.7, ge=0.05, le=1
    )  # the share of a healthy robot's steps, the best, that keep the old actions
    anchor: NonNegativeFloat = 20.0  # with `anchor`, the weight of the loss on those actions
    handover: float = Field(4.0, gt=1)  # with `rescue`, the distance from those states at which it has full control
    survival: NonNegativeFloat = 0.0  # with `rescue`, a reward for every step


def settings_for(robot: RobotSpec, changes: Mapping[str, object], changed: Collection[str] = ()) -> FineTuneSettings:
    """The robot's settings with these `changes`. The parameters that `changed` most in each bag choose the method."""
    repair = robot.repair
    recovery = changes["method"] == "rescue" if "method" in changes else set(changed) & set(repair.recovery_for)
    chosen = {**({"method": "rescue", **repair.recovery} if recovery else repair.fine_tuning), **changes}
    settings = FineTuneSettings.for_task(robot.name, chosen)
    return settings if "decay_steps" in chosen else settings.model_copy(update={"decay_steps": settings.steps})


class Samples(NamedTuple):
    """A policy's steps in a task. Arrays are [step, environment, ...]."""

    observations: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray

    def best(self, share: float) -> np.ndarray:
        """A mask of the steps that earned most."""
        return self.rewards >= np.quantile(self.rewards, 1 - share)


def collect(policy: Policy, task: Task, std: float, seed: int, steps: int | None = None) -> Samples:
    """Record a task's observations, with any history, and a policy's actions, which the task gets with noise added."""
    actor, random, rows = policy.bind(task.count, seed), np.random.default_rng(seed), []
    observations = task.reset().copy()
    for _ in range(steps or _SAMPLES // task.count + 1):
        actor.observations[:] = observations[:, : actor.observations.shape[1]]
        actor.drop_chunk()
        actor.run()
        actions = actor.outputs[ACTION]
        if not np.isfinite(actions).all():
            raise CheckFailed(f"{policy.name}: gave an action that is not finite, so it cannot be distilled")
        step = task.step(actions + random.normal(0, std, actions.shape))
        rows.append([part.copy() for part in (observations, actions, *step[1:])])
        observations[:] = task.reset(ended := step.terminated | step.truncated)
        actor.reset(ended)
    return Samples(*map(np.stack, zip(*rows, strict=True)))


def task_failure_rate(policy: Policy, seed: int) -> float:
    """The share of healthy robots that fail the training task, whose references go up to the robot's limits."""
    task = batched_task(robot_of(policy).make_task, _TRIED_ROBOTS, seed, policy.metadata.constants)
    samples = collect(policy, task, 0.0, seed, _TRIED_STEPS)
    first_ends = (samples.terminated | samples.truncated).argmax(axis=0)
    return float(samples.terminated[first_ends, np.arange(task.count)].mean())


def bounds_of(task: Task) -> Bounds:
    assert isinstance(task.spec.action_space, Box)
    return Bounds(task.spec.action_space)


class _CloningSoap(Soap):
    """An optimiser that adds the gradient of a behaviour cloning (Huber) loss, with this weight."""

    def __init__(self, actor: Mlp, inputs: Tensor, actions: Tensor, weight: float, generator: torch.Generator) -> None:
        super().__init__(actor)
        self._actor, self._inputs, self._actions = actor, inputs, actions
        self._weight, self._generator = weight, generator

    def step(self, lr: float) -> None:
        actor, chosen = self._actor, torch.randint(len(self._inputs), (_BATCH,), generator=self._generator)
        own, inputs = actor.gradient.clone(), self._inputs.index_select(0, chosen).T
        wanted = self._actions.index_select(1, chosen)
        outputs = actor.forward(inputs)
        outputs[len(wanted) :] = 0  # any that set the std have no error
        errors = outputs[: len(wanted)].sub_(wanted).clamp_(-_LARGEST_ERROR, _LARGEST_ERROR)
        errors *= (wanted.abs() < 1) | (errors * wanted < 0)  # beyond a bound is as good as on it
        actor.backward(inputs, outputs.mul_(self._weight / _BATCH))
        actor.gradient += own
        super().step(lr)


def distil(actor: Mlp, inputs: Tensor, actions: Tensor, generator: torch.Generator) -> None:
    """Fit an actor to another's actions. `inputs` are [sample, number], and `actions` [number, sample]."""
    # The linear part first, where nothing is at a bound. That reproduces a linear actor exactly.
    free = (actions.abs() < 1).all(dim=0) & (inputs.abs() < LIMIT).all(dim=1)
    linear = np.linalg.lstsq(inputs[free].double().numpy(), actions.T[free].double().numpy(), rcond=1e-5)[0]
    actor.weights[-1][: len(actions)].copy_(torch.from_numpy(linear.T))
    optimiser = _CloningSoap(actor, inputs, actions, 1.0, generator)
    for update in range(_DISTIL_UPDATES):
        actor.gradient.zero_()
        optimiser.step(_DISTIL_LR * (1 - update / _DISTIL_UPDATES))


class AnchoredPpo(Ppo):
    """PPO from the distilled old policy, held to the old actions in the states that a healthy robot keeps to.

    PPO alone would trade accuracy on a healthy robot for safety on the faulty one.
    """

    def __init__(self, policy: Policy, task: RandomizedTask, settings: FineTuneSettings, seed: int) -> None:
        super().__init__(task, settings, seed, torch.device("cpu"))
        self._wanted, self._frozen = settings, settings.model_copy(update={"actor_lr": 0.0, "std_lr": 0.0})
        task.ramp(0.0)
        noisy, steady = collect(policy, self.task, settings.std, seed), collect(policy, self.task, 0.0, seed)
        self.normaliser.update(torch.from_numpy(noisy.observations).flatten(0, 1))
        self.normaliser.state_tensors()[-1][0] *= 1e9  # its count, so that later updates leave it as it is
        distil(self.actor, *self._examples(noisy, np.ones_like(noisy.terminated)), self.generator)
        anchors = self._examples(steady, steady.best(settings.anchored))
        self._actor_optimiser = _CloningSoap(self.actor, *anchors, settings.anchor, self.generator)
        task.ramp(FIRST_SHARE)
        self.rollout.latest.copy_(torch.from_numpy(self.task.reset()))

    def train_step(self) -> None:
        self.settings = self._frozen if self.steps < _CRITIC_FIRST * self.rollout.rewards.size else self._wanted
        super().train_step()

    def _examples(self, samples: Samples, kept: np.ndarray) -> tuple[Tensor, Tensor]:
        """The actor's inputs [sample, number], and its outputs [number, sample]."""
        inputs = with_ones(self.normaliser(torch.from_numpy(samples.observations[kept]))).T
        return inputs, bounds_of(self.task).unit(samples.actions[kept]).contiguous()
