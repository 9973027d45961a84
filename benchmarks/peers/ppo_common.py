"""What the adapters of the PPO races share: the peers' settings, task and optimiser, and any actor's policy file."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import onnx
import torch

from entropy_policies.metadata import ACTION, METADATA_KEY, NEXT_STATE, OBSERVATION, STATE, Metadata
from entropy_sim.task import Step, Task
from entropy_training.graph import Graph
from entropy_training.learners.history import History
from entropy_training.learners.normaliser import Normaliser
from entropy_training.task_wrapper import TaskWrapper

CRITIC_GAIN = 0.1  # of its last layer at the start, as in ours: a noisy critic misleads the first updates
ENDLESS = 10**12  # steps; the stopwatch ends a run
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
    history: tuple[int, ...] = ()

    def rate_share(self, remaining_share: float) -> float:
        return self.final_rate_share + (1 - self.final_rate_share) * max(0.0, remaining_share)


class PeerTask(TaskWrapper):
    """A task with what our PPO does for itself: history, normalised observations and scaled rewards.

    It uses our normaliser, updated about as often as our PPO does, which is cheaper than updating at every step.

    Attributes:
        mask: For a linear actor, the gains [action, feature] that the task's couplings allow. Our PPO keeps to them.
    """

    def __init__(self, task: Task, settings: PeerSettings) -> None:
        self._history = History(task.spec, settings.history)
        super().__init__(self._history.wrap(task))
        self.mask = None if settings.actor or self.couplings is None else self.couplings.astype(np.float32)
        self._normaliser = Normaliser(len(self.spec.observations), torch.device("cpu"))
        self._reward_scale = settings.value_scale * (1 - settings.gamma)
        self._rollout, self._steps, self._seen = settings.rollout, 0, list[np.ndarray]()

    def reset(self, which: np.ndarray | None = None) -> np.ndarray:
        observations = self.task.reset(which)
        if which is None:
            self._normaliser.update(torch.from_numpy(observations))
        return self._normalised(observations)

    def step(self, actions: np.ndarray) -> Step:
        if self._steps and self._steps % self._rollout == 0:
            self._normaliser.update(torch.from_numpy(np.concatenate(self._seen)))
            self._seen.clear()
        raw, rewards, terminated, truncated = self.task.step(actions)
        if self._steps % self._rollout % 8 == 0:
            self._seen.append(raw.copy())
        self._steps += 1
        return Step(self._normalised(raw), rewards * self._reward_scale, terminated, truncated)

    def _normalised(self, observations: np.ndarray) -> np.ndarray:
        return self._normaliser(torch.from_numpy(observations)).numpy()

    def policy_file(self, layers: Layers) -> bytes:
        """Of the mean action of an actor that learned on this task."""

        def build(graph: Graph) -> dict[str, str]:
            values = self._normaliser.build(graph, graph.features)
            for index, (weight, bias) in enumerate(layers):
                values = graph.node("Gemm", graph.node("Relu", values) if index else values, weight, bias, transB=1)
            return {ACTION: graph.node("Clip", values, -1.0, 1.0)}

        return policy_file(self._history, build)


def policy_file(history: History, build: Callable[[Graph], dict[str, str]], memory: int = 0) -> bytes:
    """So that every actor is flown by our controller. It skips the checks of an export, which take longer than a race.

    Args:
        memory: The size of a recurrent actor's state.
    """
    graph, spec = Graph(), history.spec
    outputs = history.build(graph) | build(graph)
    sizes = {OBSERVATION: len(spec.observations), ACTION: len(spec.actions)}
    if NEXT_STATE in outputs:
        sizes |= dict.fromkeys((STATE, NEXT_STATE), memory or len(history.decays) + 1)
    examples = {name: np.zeros((1, size), np.float32) for name, size in sizes.items()}
    model = graph.model({name: value for name, value in outputs.items() if name in sizes}, examples)
    onnx.helper.set_model_props(model, {METADATA_KEY: Metadata.for_task(spec, samples={}).model_dump_json()})
    return model.SerializeToString()


class GroupedAdam(torch.optim.Adam):
    """Fused Adam with a rate each for the actor, critic and spread. The libraries' single rate does far worse."""

    def __init__(
        self, settings: PeerSettings, mask: np.ndarray | None, actor: list, critic: list, spread: list
    ) -> None:
        self._settings, self._rates = settings, (settings.actor_lr, settings.critic_lr, settings.std_lr)
        super().__init__([{"params": group} for group in (actor, critic, spread)], fused=True)
        self.decay(1.0)
        if mask is not None:
            gains = actor[0].detach().numpy()
            self.register_step_post_hook(lambda *_: np.multiply(gains, mask, out=gains))

    def decay(self, remaining_share: float) -> None:
        for group, rate in zip(self.param_groups, self._rates, strict=True):
            group["lr"] = rate * self._settings.rate_share(remaining_share)


def linear_layers(module: torch.nn.Module) -> Layers:
    found = (part for part in module.modules() if isinstance(part, torch.nn.Linear))
    return [(layer.weight.detach().numpy(), layer.bias.detach().numpy()) for layer in found]
