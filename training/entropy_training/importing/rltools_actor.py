"""The actor of an RLtools checkpoint in HDF5, such as RAPTOR's: dense layers and GRUs, in sequence."""

from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete

from entropy_policies.metadata import ACTION, NEXT_STATE, OBSERVATION, STATE
from entropy_policies.policy import REPLAY_TOLERANCE, cause_of, largest_gap, open_session
from entropy_sim.errors import InputError
from entropy_training.graph import Graph
from entropy_training.importing.actor import UNIT, Actor

_ACTIVATIONS = {"IDENTITY": "Identity", "RELU": "Relu", "SIGMOID": "Sigmoid", "TANH": "Tanh", "FAST_TANH": ""}
_PARAMETERS = {
    "dense": ("weights", "biases"),
    "gru": ("weights_input", "biases_input", "weights_hidden", "biases_hidden", "initial_hidden_state"),
    "sample_and_squash": (),
}
_AS_ONNX = "export its actor to ONNX, and import that"
Layer = tuple[str, str, list[np.ndarray]]  # its type, activation and parameters


class RLtoolsActor(Actor):
    """Its graph is checked against the example that RLtools stores in a checkpoint, with its own outputs."""

    def __init__(self, path: Path) -> None:
        import h5py

        self.path, self._bytes = path, 0
        try:
            with h5py.File(path, "r") as file:
                self._layers = self._read_layers(self._member(file, "actor"))
                inputs, outputs = (self._array(self._member(file, "example"), name) for name in ("input", "output"))
                self.origin = {"algo": "rltools", "checkpoint": _text(file["actor"], "checkpoint_name")}
            self.inputs, self.outputs = inputs.shape[-1], outputs.shape[-1]
            self.state_size = sum(len(parameters[-1]) for kind, _, parameters in self._layers if kind == "gru")
            self._open_session()
            steps = inputs.reshape(len(inputs) if inputs.ndim == 3 else 1, -1, self.inputs)
            gap = largest_gap(self.act_in_turn(steps)[ACTION], outputs)
        except InputError:
            raise
        except Exception as error:  # HDF5's and ONNX Runtime's errors share no narrower base
            raise self.error(f"not a whole RLtools checkpoint: {cause_of(error)}") from None
        if not gap <= REPLAY_TOLERANCE:
            raise self.error(f"its layers are off by {gap:.2g} from its own example; {_AS_ONNX}")

    def meaning(self, space: Box | Discrete, stated: str | None) -> str:
        return stated or UNIT

    def act(self, inputs: np.ndarray, state: np.ndarray) -> dict[str, np.ndarray]:
        results = self._session.run(None, {OBSERVATION: inputs} | ({STATE: state} if self.state_size else {}))
        return dict(zip((ACTION, NEXT_STATE), results, strict=False))

    def build(self, graph: Graph, inputs: str, state: str) -> dict[str, str]:
        node, values, states, used = graph.node, inputs, [], 0
        for kind, activation, parameters in self._layers:
            if kind == "dense":
                values = _activated(graph, activation, node("Gemm", values, *parameters, transB=1))
            elif kind == "gru":
                # The state is the difference from the learned initial one, so that zeros begin an episode.
                size = len(initial := parameters[-1])
                values = _gru(graph, values, node("Add", graph.columns(state, used, used + size), initial), parameters)
                states.append(node("Sub", values, initial))
                used += size
            else:  # the means come before the log standard deviations
                values = node("Tanh", graph.columns(values, 0, self.outputs))
        return {ACTION: values} | ({NEXT_STATE: node("Concat", *states, axis=1)} if states else {})

    def _open_session(self) -> None:
        graph, sizes = Graph(), {OBSERVATION: self.inputs, ACTION: self.outputs}
        sizes |= dict.fromkeys((STATE, NEXT_STATE) if self.state_size else (), self.state_size)
        examples = {name: np.zeros((1, size), np.float32) for name, size in sizes.items()}
        model = graph.model(self.build(graph, OBSERVATION, STATE), examples)
        self._session = open_session(str(self.path), model.SerializeToString())

    def _read_layers(self, group: Any) -> list[Layer]:
        kind, activation = _text(group, "type"), _text(group, "activation_function")
        if kind == "sequential":
            group = self._member(group, "layers")
            names = list(map(str, range(len(group))))
        elif kind == "mlp":
            hidden = sum(name.startswith("hidden_layer_") for name in group)
            names = ["input_layer", *(f"hidden_layer_{index}" for index in range(hidden)), "output_layer"]
        elif kind not in _PARAMETERS or (kind == "dense" and activation not in _ACTIVATIONS):
            raise self.error(f"its {group.name} is a '{kind}' {activation}, which is not supported; {_AS_ONNX}")
        else:
            arrays = {name: self._array(self._member(group, name), "parameters") for name in _PARAMETERS[kind]}
            return [(kind, activation, [each if "weights" in name else each.ravel() for name, each in arrays.items()])]
        return [layer for name in names for layer in self._read_layers(self._member(group, name))]

    def _member(self, group: Any, name: str) -> Any:
        """A member that lies in this file. HDF5 would follow links to others."""
        import h5py

        if not isinstance(group.get(name, getlink=True), h5py.HardLink):
            raise self.error(f"not a whole RLtools checkpoint: {group.name} lacks '{name}'")
        self._bytes += 2**16  # so that groups which hold each other come to an end
        self.require_size(self._bytes)
        return group[name]

    def _array(self, group: Any, name: str) -> np.ndarray:
        dataset = self._member(group, name)
        self._bytes += dataset.size * max(4, dataset.dtype.itemsize)
        self.require_size(self._bytes)
        if dataset.external or dataset.is_virtual:
            raise self.error(f"its {dataset.name} lies in another file")
        return np.asarray(dataset[()], np.float32)


def _text(group: Any, name: str) -> str:
    value = group.attrs.get(name, "")
    return value.decode() if isinstance(value, bytes) else str(value)


def _activated(graph: Graph, activation: str, values: str) -> str:
    node = graph.node
    if operator := _ACTIVATIONS[activation]:
        return node(operator, values)
    # x (27 + x^2) / (27 + 9 x^2), which reaches 1 at x = 3
    squared = node("Mul", values := node("Clip", values, -3.0, 3.0), values)
    return node("Div", node("Mul", values, node("Add", squared, 27.0)), node("Add", node("Mul", squared, 9.0), 27.0))


def _gru(graph: Graph, inputs: str, hidden: str, parameters: list[np.ndarray]) -> str:
    """One step, as torch's GRUCell takes it: the gates are reset, update and candidate."""
    node, size = graph.node, len(parameters[-1])
    given, recalled = node("Gemm", inputs, *parameters[:2], transB=1), node("Gemm", hidden, *parameters[2:4], transB=1)
    gates = node("Sigmoid", graph.columns(node("Add", given, recalled), 0, 2 * size))
    reset, update = graph.columns(gates, 0, size), graph.columns(gates, size, 2 * size)
    given, recalled = (graph.columns(values, 2 * size, 3 * size) for values in (given, recalled))
    candidate = node("Tanh", node("Add", given, node("Mul", reset, recalled)))
    return node("Add", candidate, node("Mul", update, node("Sub", hidden, candidate)))
