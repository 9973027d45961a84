"""Giving a learner the actor of a policy file: by copying its weights, or else by distilling its actions."""

import numpy as np
import onnx
import torch
from onnx import numpy_helper
from torch import Tensor

from entropy_policies.metadata import ACTION, NEXT_STATE, OBSERVATION, STATE
from entropy_policies.policy import REPLAY_TOLERANCE, Policy, largest_gap
from entropy_sim.task import Task
from entropy_training.improvement.samples import collect
from entropy_training.learners.bounds import Bounds
from entropy_training.learners.bptt.learner import Bptt
from entropy_training.learners.mlp import with_ones
from entropy_training.learners.normaliser import LIMIT
from entropy_training.learners.optimisers import Soap
from entropy_training.learners.ppo import Ppo

_ENTROPY = "entropy"
_SAMPLES = 50_000  # steps of the old policy
_UPDATES, _LR = 600, 3e-3
_BATCH, _LARGEST_ERROR = 256, 0.03  # beyond it, the loss on an action is linear


def copy_weights(learner: Bptt | Ppo, policy: Policy, content: bytes) -> bool:
    """Load the normaliser and the actor from the file's `content`. Returns whether the learner then acts as it does."""
    graph, weights = onnx.load_from_string(content).graph, learner.actor.weights
    constants = {one.name: torch.tensor(numpy_helper.to_array(one)) for one in graph.initializer}
    makers = {name: node for node in graph.node for name in node.output}
    layers = [node for node in graph.node if node.op_type == "Gemm"][: len(weights)]
    # An actor's layers are the graph's first, and a normaliser is (features - mean) * scale, clipped.
    try:
        scaling = makers[next(node for node in graph.node if node.op_type == "Clip").input[0]]
        mean, scale = constants[makers[scaling.input[0]].input[1]], constants[scaling.input[1]]
        stored = [(constants[node.input[1]], constants[node.input[2]]) for node in layers]
    except (StopIteration, KeyError, IndexError):
        return False
    shapes = [(*matrix.shape, *bias.shape) for matrix, bias in stored]
    if shapes != [(rows, columns - 1, rows) for rows, columns in learner.actor.shapes]:
        return False
    if not mean.shape == scale.shape == learner.normaliser.mean.shape:
        return False
    size = len(mean)
    places = (
        [learner.actor.state + size, size, size] if isinstance(learner, Bptt) else [w.shape[1] - 1 for w in weights]
    )
    for weight, (matrix, bias), place in zip(weights, stored, places, strict=True):
        weight.copy_(torch.cat([matrix[:, :place], bias[:, None], matrix[:, place:]], dim=1))
    learner.normaliser.fix(mean, scale)
    features, ports = learner.history.example(learner.recent_observations()[: learner.task.count])
    own = learner.act(features)
    if policy.recurrent != (NEXT_STATE in own | ports):
        return False
    stored_outputs = policy(ports[OBSERVATION], state=ports.get(STATE))
    if isinstance(learner, Ppo) and _ENTROPY in own.keys() & stored_outputs.keys():
        # The file holds the learned level of exploration only as a constant in its entropy.
        log_stds = learner.distribution.parameters
        log_stds += float((stored_outputs[_ENTROPY] - own[_ENTROPY]).mean()) / len(log_stds)
    return largest_gap(stored_outputs[ACTION], own[ACTION]) <= REPLAY_TOLERANCE


def distil(learner: Ppo, policy: Policy, bounds: Bounds, seed: int) -> None:
    """Fit the actor to a policy's actions, in the states that it reaches under the learner's exploration noise."""
    task: Task = learner.task
    samples = collect(policy, task, learner.settings.std, seed, _SAMPLES // task.count + 1)
    observations = torch.from_numpy(samples.observations).flatten(0, 1)
    deviations = observations.std(0)
    learner.normaliser.fix(observations.mean(0), torch.where(deviations > 1e-7, 1 / deviations, 1.0))
    inputs, actions = with_ones(learner.normaliser(observations)).T, bounds.unit(samples.actions).contiguous()

    actor, optimiser = learner.actor, Soap(learner.actor)
    # The linear part first, where nothing is at a bound. That reproduces a linear actor exactly.
    free = (actions.abs() < 1).all(dim=0) & (inputs.abs() < LIMIT).all(dim=1)
    linear = np.linalg.lstsq(inputs[free].double().numpy(), actions.T[free].double().numpy(), rcond=1e-5)[0]
    actor.weights[-1][: len(actions)].copy_(torch.from_numpy(linear.T))
    for update in range(_UPDATES):
        chosen = torch.randint(len(inputs), (_BATCH,), generator=learner.generator)
        batch = inputs.index_select(0, chosen).T
        actor.backward(batch, _huber_gradient(actor.forward(batch), actions.index_select(1, chosen)))
        optimiser.step(_LR * (1 - update / _UPDATES))
    learner.rollout.latest.copy_(torch.from_numpy(task.reset()))


def _huber_gradient(outputs: Tensor, wanted: Tensor) -> Tensor:
    """Overwrites the outputs. Both are [number, sample]."""
    outputs[len(wanted) :] = 0  # any that set the std have no error
    errors = outputs[: len(wanted)].sub_(wanted).clamp_(-_LARGEST_ERROR, _LARGEST_ERROR)
    errors *= (wanted.abs() < 1) | (errors * wanted < 0)  # beyond a bound is as good as on it
    return outputs.div_(_BATCH)
