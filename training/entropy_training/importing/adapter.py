"""Wrapping an actor to take a task's raw observation and give its action: order, normaliser, squashing and bounds."""

import math

import numpy as np
import onnx
import torch
from gymnasium.spaces import Box, Discrete

from entropy_policies.metadata import ACTION, OBSERVATION
from entropy_training.graph import Graph
from entropy_training.importing.actor import DIRECT, SCORES, TANH, UNIT, Actor
from entropy_training.importing.description import Wiring
from entropy_training.importing.normaliser import Statistics
from entropy_training.learners.bounds import Bounds


class Adapter:
    def __init__(self, actor: Actor, wiring: Wiring, statistics: Statistics | None, stated: str | None) -> None:
        self._actor, self._wiring, self._statistics = actor, wiring, statistics
        spec, space = wiring.spec, wiring.spec.action_space
        inputs = len(spec.observations if wiring.inputs is None else wiring.inputs)
        outputs = int(space.n) if isinstance(space, Discrete) and stated != DIRECT else len(spec.actions)
        if (actor.inputs, actor.outputs) != (inputs, outputs):
            raise actor.error(
                f"takes {actor.inputs} numbers and gives {actor.outputs}, but for '{spec.name}' it must take {inputs}"
                f" and give {outputs}"
            )
        if statistics and len(statistics.mean) != inputs:
            raise actor.error(f"takes {inputs} numbers, but the normaliser has {len(statistics.mean)}")
        self.meaning = actor.meaning(wiring.action_space, stated)
        if self.meaning not in _meanings(space):
            raise actor.error(f"'{self.meaning}' does not suit the actions of '{spec.name}', which are {space}")
        self._bounds = Bounds(space, scaled=self.meaning != DIRECT) if isinstance(space, Box) else None
        self._last_choice = float(space.n - 1) if isinstance(space, Discrete) else math.inf

    def act(self, observations: np.ndarray) -> dict[str, np.ndarray]:
        inputs = observations if self._wiring.inputs is None else observations[:, self._wiring.inputs]
        results = self._actor.act(self._statistics(inputs) if self._statistics else inputs)
        values = results[ACTION] if self._wiring.outputs is None else results[ACTION][:, self._wiring.outputs]
        if not np.isfinite(values).all():
            raise self._actor.error("gives a NaN or an infinity for an ordinary observation")
        if self._bounds:
            actions = self._bounds.actions(torch.from_numpy(np.tanh(values) if self.meaning == TANH else values).T)
        elif self.meaning == SCORES:
            actions = values.argmax(1)
        else:
            actions = values[:, 0].clip(0, self._last_choice).astype(np.int64)
        return results | {ACTION: actions}

    def model(self, examples: dict[str, np.ndarray]) -> onnx.ModelProto:
        """Write `act` as an ONNX model. `examples` of the input and each output give their types and shapes."""
        graph = Graph()
        inputs = _gather(graph, OBSERVATION, self._wiring.inputs)
        results = self._actor.build(graph, self._statistics.build(graph, inputs) if self._statistics else inputs)
        values = _gather(graph, results[ACTION], self._wiring.outputs)
        if self._bounds:
            actions = self._bounds.build(graph, graph.node("Tanh", values) if self.meaning == TANH else values)
        elif self.meaning == SCORES:
            actions = graph.node("ArgMax", values, axis=1, keepdims=0)
        else:
            choices = graph.node("Clip", graph.node("Reshape", values, np.array([-1])), 0.0, self._last_choice)
            actions = graph.node("Cast", choices, to=onnx.TensorProto.INT64)
        model = graph.model(results | {ACTION: actions}, examples)
        self._actor.complete(model)
        return model


def _meanings(space: Box | Discrete) -> tuple[str, ...]:
    if isinstance(space, Discrete):
        return () if space.start else (DIRECT, SCORES)
    return (DIRECT, UNIT, TANH) if space.is_bounded() else (DIRECT,)


def _gather(graph: Graph, values: str, columns: np.ndarray | None) -> str:
    return values if columns is None else graph.node("Gather", values, columns, axis=1)
