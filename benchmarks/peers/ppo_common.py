"""What every contestant shares: settings, the world with its normaliser, and timed snapshots of the actor."""

import time
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import onnx
import torch

from benchmarks.peers.narrow import open_task
from entropy_policies.metadata import ACTION, METADATA_KEY, OBSERVATION, Metadata
from entropy_sim.task import Step
from entropy_training.graph import Graph
from entropy_training.learners.normaliser import Normaliser
from entropy_training.task_wrapper import TaskWrapper

SNAPSHOT_INTERVAL = 0.025  # seconds of learning
CRITIC_GAIN = 0.1  # of its last layer at the start, as in ours: a noisy critic misleads the first updates
SPEC = open_task("quadrotor", 1, 0).spec
OBSERVATIONS, ACTIONS = len(SPEC.observations), len(SPEC.actions)
Layers = list[tuple[np.ndarray, np.ndarray]]  # weight [output, input] and bias, with ReLU between


class PeerSettings(NamedTuple):
    steps: int
    num_envs: int
    rollout: int
    epochs: int
    minibatch: int
    gamma: float
    gae_lambda: float
    clip: float
    actor_lr: float
    critic_lr: float
    std_lr: float
    final_rate_share: float
    std: float
    value_scale: float  # the value of earning the highest reward for ever
    max_grad_norm: float
    critic: tuple[int, ...]
    actor: tuple[int, ...] = ()

    def rate_share(self, remaining_share: float) -> float:
        return self.final_rate_share + (1 - self.final_rate_share) * max(0.0, remaining_share)


class Worlds(TaskWrapper):
    """The batched world as peers want it: with normalised observations and scaled rewards.

    It uses our normaliser, updated about as often as our PPO does, which is cheaper than updating at every step.
    """

    def __init__(self, settings: PeerSettings, seed: int) -> None:
        super().__init__(open_task("quadrotor", settings.num_envs, seed))
        self.normaliser = Normaliser(OBSERVATIONS, torch.device("cpu"))
        self._reward_scale = settings.value_scale * (1 - settings.gamma)
        self._rollout, self._steps, self._seen = settings.rollout, 0, list[np.ndarray]()

    def reset(self, which: np.ndarray | None = None) -> np.ndarray:
        observations = self.task.reset(which)
        if which is None:
            self.normaliser.update(torch.from_numpy(observations))
        return self._normalised(observations)

    def step(self, actions: np.ndarray) -> Step:
        if self._steps and self._steps % self._rollout == 0:
            self.normaliser.update(torch.from_numpy(np.concatenate(self._seen)))
            self._seen.clear()
        raw, rewards, terminated, truncated = self.task.step(actions)
        if self._steps % self._rollout % 8 == 0:
            self._seen.append(raw.copy())
        self._steps += 1
        return Step(self._normalised(raw), rewards * self._reward_scale, terminated, truncated)

    def _normalised(self, observations: np.ndarray) -> np.ndarray:
        return self.normaliser(torch.from_numpy(observations)).numpy()


@dataclass
class Snapshot:
    """An actor's mean action."""

    seconds: float
    steps: int
    normaliser: Normaliser
    layers: Layers

    def policy_file(self) -> bytes:
        """So that every library's actor is flown by `evaluate`."""
        graph = Graph()
        values = self.normaliser.build(graph, OBSERVATION)
        for index, (weight, bias) in enumerate(self.layers):
            values = graph.node("Gemm", graph.node("Relu", values) if index else values, weight, bias, transB=1)
        examples = {OBSERVATION: np.zeros((1, OBSERVATIONS), np.float32), ACTION: np.zeros((1, ACTIONS), np.float32)}
        model = graph.model({ACTION: graph.node("Clip", values, -1.0, 1.0)}, examples)
        onnx.helper.set_model_props(model, {METADATA_KEY: Metadata.for_task(SPEC, samples={}).model_dump_json()})
        return model.SerializeToString()


class Stopwatch:
    """Counts learning time, and stands still while it takes a snapshot."""

    def __init__(self, clock: Callable[[], float] = time.perf_counter) -> None:
        self.snapshots: list[Snapshot] = []
        self._clock = clock

    def start(self, normaliser: Normaliser, layers: Callable[[], Layers]) -> None:
        self._normaliser, self._layers, self._due = normaliser, layers, SNAPSHOT_INTERVAL
        self._began = self._clock()

    def updated(self, steps: int, final: bool = False) -> None:
        now = self._clock()
        seconds = now - self._began
        if final or seconds >= self._due:
            self._due = (seconds // SNAPSHOT_INTERVAL + 1) * SNAPSHOT_INTERVAL
            self.snapshots.append(Snapshot(seconds, steps, *deepcopy((self._normaliser, self._layers()))))
            self._began += self._clock() - now


class GroupedAdam(torch.optim.Adam):
    """Fused Adam with a rate each for the actor, critic and spread. The libraries' single rate does far worse."""

    def __init__(self, settings: PeerSettings, actor: list, critic: list, spread: list) -> None:
        self._settings, self._rates = settings, (settings.actor_lr, settings.critic_lr, settings.std_lr)
        super().__init__([{"params": group} for group in (actor, critic, spread)], fused=True)
        self.decay(1.0)

    def decay(self, remaining_share: float) -> None:
        for group, rate in zip(self.param_groups, self._rates, strict=True):
            group["lr"] = rate * self._settings.rate_share(remaining_share)


def linear_layers(module: torch.nn.Module) -> Layers:
    found = (part for part in module.modules() if isinstance(part, torch.nn.Linear))
    return [(layer.weight.detach().numpy(), layer.bias.detach().numpy()) for layer in found]
