"""The graph of an imported policy: the task's observation in, then the actor, and the task's action out."""

from itertools import pairwise

import numpy as np
import onnx
from gymnasium.spaces import Box, Discrete

from entropy_policies.metadata import ACTION, NEXT_STATE, OBSERVATION, STATE
from entropy_training.graph import Graph
from entropy_training.importing.actor import DIRECT, SCORES, TANH, UNIT, Actor
from entropy_training.importing.inputs import StepInputs
from entropy_training.importing.normaliser import Statistics
from entropy_training.importing.wiring import Wiring
from entropy_training.learners.bounds import Bounds

MAX_STATE = 2**16  # numbers. Eight rows of them are stored as samples, twice.
# Further outputs, for checks: what the actor takes and gives, and the task's action before it is clipped.
ACTOR_INPUT, ACTOR_OUTPUT, UNCLIPPED = PROBES = "actor_input", "actor_output", "unclipped"


class Adapter:
    """The policy's state holds the actor's own, the inputs of past steps, its last output, and a 1 once it has begun.

    Attributes:
        meaning: Of the actor's output.
        state_size: 0 for a policy without memory.
    """

    def __init__(self, actor: Actor, wiring: Wiring, statistics: Statistics | None, stated: str | None) -> None:
        self._actor, self._wiring, self._statistics = actor, wiring, statistics
        spec, space = wiring.spec, wiring.spec.action_space
        sizes = [each.size for each in wiring.inputs] or [len(spec.observations)]
        lengths = [each.entry.history or wiring.history.length for each in wiring.inputs] or [1]
        self._step_size, self._past = sum(sizes), max(lengths) - 1
        inputs = int(np.dot(sizes, lengths))
        outputs = int(space.n) if isinstance(space, Discrete) and stated != DIRECT else len(spec.actions)
        if (actor.inputs, actor.outputs) != (inputs, outputs):
            listed = zip(wiring.inputs, lengths, strict=False)
            parts = " + ".join(
                f"{f'{n} x ' * (n > 1)}{each.size} {each.entry.name or 'constant'}" for each, n in listed
            )
            raise actor.error(
                f"takes {actor.inputs} numbers and gives {actor.outputs}, but for '{spec.name}' it must take {inputs}"
                f" and give {outputs}" + f"; the description has {parts}" * bool(parts and actor.inputs != inputs)
            )
        if statistics and len(statistics.mean) not in (inputs, self._step_size):
            raise actor.error(f"takes {inputs} numbers, but the normaliser has {len(statistics.mean)}")
        self.meaning = actor.meaning(wiring.action_space, stated)
        if self.meaning not in _meanings(wiring.action_space):
            raise actor.error(f"'{self.meaning}' does not suit the actions of '{spec.name}', which are {space}")
        fed_back = any(each.term is None and each.entry.constant is None for each in wiring.inputs)
        repeats = self._past > 0 and wiring.history.padding == "repeat"
        self._state_sizes = [actor.state_size, self._past * self._step_size, outputs * fed_back, int(repeats)]
        self.state_size = sum(self._state_sizes)
        if self.state_size > MAX_STATE:
            raise actor.error(f"its state and history hold {self.state_size} numbers, and may hold {MAX_STATE}")
        self._stacking = self._stacked_columns(sizes, lengths)
        self._graph = Graph(actor.opset)
        self._outputs = self._build(self._graph)

    def model(self, probed: bool = False) -> onnx.ModelProto:
        """The policy without its metadata, and with the outputs `PROBES` if it is `probed`."""
        spec, space = self._wiring.spec, self._wiring.spec.action_space
        outputs = {name: value for name, value in self._outputs.items() if probed or name not in PROBES}
        shapes: dict[str, tuple[int, ...]] = dict.fromkeys(outputs, ())
        shapes |= {OBSERVATION: (len(spec.observations),), ACTION: space.shape or (), UNCLIPPED: (len(spec.actions),)}
        shapes |= {ACTOR_INPUT: (self._actor.inputs,), ACTOR_OUTPUT: (self._actor.outputs,)}
        shapes |= dict.fromkeys((STATE, NEXT_STATE) if self.state_size else (), (self.state_size,))
        examples = {name: np.zeros((1, *shape), np.float32) for name, shape in shapes.items()}
        if isinstance(space, Discrete):
            examples[ACTION] = np.zeros(1, np.int64)
        model = self._graph.model(outputs, examples)
        self._actor.complete(model)
        return model

    def _stacked_columns(self, sizes: list[int], lengths: list[int]) -> np.ndarray:
        """For each input of the actor, its column among the inputs of all steps, of which the oldest come first."""
        history, terms = self._wiring.history, np.repeat(np.arange(len(sizes)), sizes)
        ages, terms = np.arange(self._past, -1, -1).repeat(len(terms)), np.tile(terms, self._past + 1)
        steps = ages if history.order == "newest_first" else -ages
        columns = np.lexsort((steps, terms) if history.layout == "by_term" else (terms, steps))
        return columns[ages[columns] < np.array(lengths)[terms[columns]]]

    def _build(self, graph: Graph) -> dict[str, str]:
        node, statistics, ends = graph.node, self._statistics, np.cumsum([0, *self._state_sizes])
        own, past, last_output, begun = (
            graph.columns(STATE, start, end) if end > start else "" for start, end in pairwise(ends)
        )
        inputs = StepInputs(graph, self._wiring).build(last_output)
        each_step = statistics and len(statistics.mean) != self._actor.inputs
        if statistics and each_step:
            inputs = statistics.build(graph, inputs)
        if past:
            if begun:
                past = node("Where", node("Greater", begun, 0.0), past, node("Tile", inputs, np.array([1, self._past])))
            steps = node("Concat", past, inputs, axis=1)
            past = graph.columns(steps, self._step_size, (self._past + 1) * self._step_size)
            inputs = node("Gather", steps, self._stacking, axis=1)
        if statistics and not each_step:
            inputs = statistics.build(graph, inputs)
        results = self._actor.build(graph, inputs, own)
        results |= {ACTOR_INPUT: inputs, ACTOR_OUTPUT: results[ACTION], ACTION: self._bounded(graph, results[ACTION])}
        kept = results.get(NEXT_STATE), past, last_output and results[ACTION], begun and node("Max", begun, 1.0)
        if self.state_size:
            results[NEXT_STATE] = node("Concat", *filter(None, kept), axis=1)
        if self._wiring.outputs and isinstance(space := self._wiring.spec.action_space, Box):
            results[UNCLIPPED] = node("Gemm", results[ACTION], *self._wiring.outputs)
            results[ACTION] = Bounds(space, scaled=False).build(graph, results[UNCLIPPED])
        return results

    def _bounded(self, graph: Graph, values: str) -> str:
        """The actor's output as an action of its own action space."""
        space = self._wiring.action_space
        if isinstance(space, Box):
            bounds = Bounds(space, scaled=self.meaning != DIRECT)
            return bounds.build(graph, graph.node("Tanh", values) if self.meaning == TANH else values)
        if self.meaning == SCORES:
            return graph.node("ArgMax", values, axis=1, keepdims=0)
        choices = graph.node("Clip", graph.node("Reshape", values, np.array([-1])), 0.0, float(space.n - 1))
        return graph.node("Cast", choices, to=onnx.TensorProto.INT64)


def _meanings(space: Box | Discrete) -> tuple[str, ...]:
    if isinstance(space, Discrete):
        return () if space.start else (DIRECT, SCORES)
    return (DIRECT, UNIT, TANH) if space.is_bounded() else (DIRECT,)
