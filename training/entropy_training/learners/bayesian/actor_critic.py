"""BAC and MEBAC: infer a posterior over the policy gradient, and take a step that shrinks with its uncertainty."""

import math
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from entropy_policies.metadata import OBSERVATION
from entropy_sim.errors import InputError
from entropy_sim.task import Task
from entropy_training.graph import Graph
from entropy_training.learners.bayesian.actor import Actor, make_head
from entropy_training.learners.bayesian.experience import Collector, Steps, Window
from entropy_training.learners.bayesian.quadrature import Gradient, Value, estimate, fisher_root
from entropy_training.learners.bayesian.settings import MAX_QUADRATIC, BacSettings, MebacSettings
from entropy_training.learners.learner import Learner

VALUE_STD = "value_spread"
_METRIC_RATE = 0.5  # how far an update moves the state kernel's metric towards its newest estimate
_OVERSHOOT = 1.5  # of the true divergence over `kl`, beyond which a step is halved


class Bac(Learner):
    settings_class: ClassVar[type[BacSettings]] = BacSettings

    def __init__(self, task: Task, settings: BacSettings, seed: int, device: torch.device) -> None:
        super().__init__(task, settings, seed, device)
        self.settings, self.alpha = settings, settings.alpha if isinstance(settings, MebacSettings) else 0.0
        if settings.quadratic and len(task.spec.observations) > MAX_QUADRATIC:
            raise InputError(f"setting quadratic: task '{task.spec.name}' has over {MAX_QUADRATIC} observations")
        self.actor = Actor(task.spec, settings.waves, settings.std, self.generator)
        self.collector = Collector(self, self.actor)
        sizes = (len(task.spec.observations), self.actor.head.draw_size)
        self.window = Window(settings.window * settings.rollout, task.count, *sizes, device)
        self.metric = torch.eye(sizes[0], dtype=torch.float64, device=device) / sizes[0]
        self.lr = self.metric.new_tensor(math.inf)
        self.episodes = torch.zeros((), dtype=torch.int64)  # that have ended
        self._metrics: dict[str, float] = {}

    @classmethod
    def check_compatible(cls, task: Task) -> None:
        make_head(task.spec, 0, torch.device("cpu"))

    def train_step(self) -> None:
        new = Steps.stack([self.collector.step() for _ in range(self.settings.rollout)], self.device)
        self.require_finite(observations=torch.cat([new.observations, new.next_observations]), rewards=new.rewards)
        self.episodes += int(new.ended.sum())
        self.window.add(new)
        seen, steps = new.observations.flatten(0, 1), self.window.steps()
        self.actor.renormalise(seen)
        gradient, value = estimate(self.actor, steps, self.settings, self.alpha, self.metric)
        self.metric.lerp_(value.metric(self.actor.states(seen), self.settings.focus), _METRIC_RATE)
        self.ascend(gradient, steps.observations)

    def ascend(self, gradient: Gradient, observations: Tensor) -> None:
        """Step along the gradient. The KL budget is scaled by the share of its expected square that is its mean's."""
        actor, settings, fisher = self.actor, self.settings, gradient.fisher
        root = fisher_root(fisher + settings.damping * fisher.diagonal().diag())
        budget = settings.kl * settings.lr_share(self.steps)
        natural = torch.cholesky_solve(gradient.mean[:, None], root)[:, 0]
        signal = float(gradient.mean @ natural)
        variance = float(torch.cholesky_solve(gradient.covariance, root).trace())
        confidence = signal / (signal + max(0.0, variance)) if signal > 0 else 0.0
        direction = natural if settings.gradient == "natural" else gradient.mean
        if curvature := float((direction @ fisher_root(fisher)).square().sum()):
            # KL = curvature * lr^2 / 2. `growth` keeps a vanishing gradient from being scaled up to a full step.
            self.lr.mul_(settings.growth).clamp_(max=math.sqrt(2 * budget) / math.sqrt(curvature))
            direction = direction * self.lr * math.sqrt(confidence)
        features = actor.features(actor.states(observations.flatten(0, 1)))
        kl = actor.move(direction, features, _OVERSHOOT * budget)
        latest = features[-settings.rollout * self.task.count :]
        entropy = float(actor.head.entropy(actor.outputs(latest))[0].mean())
        self._metrics = {"entropy": entropy, "kl": kl, "confidence": confidence, "episodes": int(self.episodes)}
        self.updates += 1

    def value(self) -> Value:
        """The posterior value of the present policy. It is recomputed from the window, so checkpoints omit it."""
        return estimate(self.actor, self.window.steps(), self.settings, self.alpha, self.metric)[1]

    def metrics(self) -> dict[str, float]:
        return self._metrics

    def state_tensors(self) -> list[Tensor]:
        own = [self.collector.latest, self.metric, self.lr, self.episodes]
        return self.actor.state_tensors() + self.window.state_tensors() + own

    def recent_observations(self) -> np.ndarray:
        return self.window.steps().observations.flatten(0, 1).cpu().numpy()

    def act(self, observations: np.ndarray) -> dict[str, np.ndarray]:
        actor = self.actor
        states = actor.states(torch.tensor(observations, dtype=torch.float32, device=self.device))
        std = self.value().std(states).float().cpu().numpy()
        return actor.head.deploy(actor.outputs(actor.features(states))) | {VALUE_STD: std}

    def build(self, graph: Graph) -> dict[str, str]:
        actor = self.actor
        states = graph.double(actor.normaliser.build(graph, OBSERVATION))
        return actor.head.build(graph, actor.build(graph, states)) | {VALUE_STD: self.value().build_std(graph, states)}


class Mebac(Bac):
    """BAC with an entropy bonus, weighted by `alpha`."""

    settings_class = MebacSettings
