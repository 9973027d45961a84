"""An actor in another library's ONNX file."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
from gymnasium.spaces import Box, Discrete
from onnx import compose, helper, version_converter

from entropy_policies.metadata import ACTION, METADATA_KEY, NEXT_STATE
from entropy_policies.policy import cause_of, open_session
from entropy_sim.yaml_file import unknown
from entropy_training.graph import OPSET, Graph
from entropy_training.importing.actor import MEANINGS, Actor
from entropy_training.importing.wiring import DescriptionFile

_RANDOM = {"RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike", "Multinomial", "Bernoulli"}
_FLOATS = (onnx.TensorProto.FLOAT, onnx.TensorProto.DOUBLE)
_DIRECTIONS = {"in", "ins", "input", "prev", "out", "outs", "output", "next", "new", "0", "n"}  # as in h_in, h0, hn


_STATE_ADVICE = "pair any recurrent inputs and outputs in a description, as `state: {INPUT: OUTPUT}`"


class _Port(NamedTuple):
    name: str
    shape: list[int]  # for a batch of one
    kind: int  # its element type


class OnnxActor(Actor):
    """An ONNX actor. It is run row by row in a Scan, since most are exported with a fixed batch of one.

    Args:
        path: The file.
        output: The name of the action, if other outputs are not all state.
        description: Its `state` pairs inputs with outputs. By default their names do, as h_in and h_out.
    """

    def __init__(self, path: Path, output: str | None, description: DescriptionFile | None = None) -> None:
        self.path = path
        model = self._load()
        pairs = _pair_state(model.graph, description)
        self._keep_only(model.graph, self._choose_output(model.graph, output, pairs), pairs)
        # The observation and the action come first, and then the parts of the state.
        self._ports = [self._read_input(port, index > 0) for index, port in enumerate(model.graph.input)]
        self._edges = np.cumsum([0, *(math.prod(port.shape) for port in self._ports)])
        self.inputs, self.state_size = int(self._edges[1]), int(self._edges[-1] - self._edges[1])
        self._session = open_session(str(path), model.SerializeToString())
        action, *states = self._run(np.zeros(self._edges[-1], np.float32))
        self.outputs = action.size
        for port, state in zip(self._ports[1:], states, strict=True):
            if state.size != math.prod(port.shape):
                raise self.error(f"its state '{port.name}' has the shape {port.shape}, and comes back as {state.shape}")
        self._model = self._upgrade(model)
        self.opset = max(entry.version for entry in self._model.opset_import if entry.domain in ("", "ai.onnx"))
        self.origin = {"algo": "onnx", "producer": model.producer_name, "output": model.graph.output[0].name}

    def meaning(self, space: Box | Discrete, stated: str | None) -> str:
        if stated is None:
            choices = "; ".join(f"{name} ({text})" for name, text in MEANINGS.items())
            raise self.error(f"does not say what its output means; state it with --actions: {choices}")
        return stated

    def act(self, inputs: np.ndarray, state: np.ndarray) -> dict[str, np.ndarray]:
        rows = [np.concatenate(self._run(row), axis=None) for row in np.hstack([inputs, state])]
        return dict(zip((ACTION, NEXT_STATE), np.hsplit(np.array(rows, np.float32), [self.outputs]), strict=True))

    def build(self, graph: Graph, inputs: str, state: str) -> dict[str, str]:
        node, body = graph.node, compose.add_prefix_graph(self._model.graph, "source/")
        # Its symbolic sizes would be taken for those of the outer graph that have the same name.
        for given, port in zip(body.input, self._ports, strict=True):
            given.CopyFrom(helper.make_tensor_value_info(given.name, port.kind, port.shape))
        for result in body.output:
            result.type.tensor_type.ClearField("shape")
        body.ClearField("value_info")
        edges = self._edges[1:] - self.inputs
        parts = [inputs, *(graph.columns(state, start, end) for start, end in pairwise(edges))]
        rows = [
            node("Reshape", node("Cast", part, to=port.kind), np.array([-1, *port.shape]))
            for part, port in zip(parts, self._ports, strict=True)
        ]
        results = graph.outputs_of("Scan", len(rows), *rows, body=body, num_scan_inputs=len(rows))
        action, *states = (
            node("Reshape", graph.single(result), np.array([-1, size]))
            for result, size in zip(results, [self.outputs, *np.diff(edges)], strict=True)
        )
        return {ACTION: action} | ({NEXT_STATE: node("Concat", *states, axis=1)} if states else {})

    def complete(self, model: onnx.ModelProto) -> None:
        model.ClearField("opset_import")
        model.opset_import.extend(self._model.opset_import)
        model.functions.extend(self._model.functions)
        model.ir_version = max(model.ir_version, self._model.ir_version)

    def _load(self) -> onnx.ModelProto:
        self.require_size(self.path.stat().st_size)
        try:
            model = onnx.load_model_from_string(self.path.read_bytes())
        except Exception:  # protobuf's, which differs between its builds
            model = onnx.ModelProto()
        if not model.graph.output:
            raise self.error("is not a whole Stable-Baselines3 zip, ONNX model or RLtools checkpoint")
        if any(entry.key == METADATA_KEY for entry in model.metadata_props):
            raise self.error("is a policy file already")
        self.require_size(4 * sum(math.prod(tensor.dims) for tensor in model.graph.initializer))
        try:
            onnx.load_external_data_for_model(model, str(self.path.parent))
        except (onnx.checker.ValidationError, OSError, ValueError) as error:
            raise self.error(f"keeps its weights in another file, which must lie beside it: {error}") from None
        return model

    def _run(self, row: np.ndarray) -> list[np.ndarray]:
        """The outputs for one row that holds the observation and the state."""
        inputs = {
            name: row[start:end].reshape(shape).astype(helper.tensor_dtype_to_np_dtype(kind))
            for (name, shape, kind), (start, end) in zip(self._ports, pairwise(self._edges), strict=True)
        }
        try:
            return self._session.run(None, inputs)
        except Exception as error:  # ONNX Runtime's errors share no narrower base
            cause = f"cannot run on one observation of shape {self._ports[0].shape}"
            raise self.error(f"{cause}: {cause_of(error)}") from None

    def _choose_output(self, graph: onnx.GraphProto, stated: str | None, pairs: Mapping[str, str]) -> str:
        names = [port.name for port in graph.output]
        if len(chosen := [name for name in names if (name == stated if stated else name not in pairs.values())]) != 1:
            advice = "say with --output which is the action" + f", and {_STATE_ADVICE}" * (len(graph.input) > 1)
            raise self.error(f"has the outputs {_quoted(names)}; {advice}")
        return chosen[0]

    def _keep_only(self, graph: onnx.GraphProto, action: str, pairs: Mapping[str, str]) -> None:
        """Drop all that the action never depends on: a critic, or the dummy state that some exporters add."""
        states = list[str]()
        while True:
            nodes, needed = _ancestors(graph, [action, *(pairs[name] for name in states)])
            if not (further := [name for name in pairs if name in needed and name not in states]):
                break
            states += further
        for part in (part for node in nodes for part in _with_inner_nodes(node)):
            if part.op_type in _RANDOM:
                raise self.error(f"draws its action at random ({part.op_type}); export the deterministic one")
        constants = [tensor for tensor in graph.initializer if tensor.name in needed]
        needed -= {*states, *(tensor.name for tensor in constants)}
        if len(names := [port.name for port in graph.input if port.name in needed]) != 1:
            cause = f"its action depends on {_quoted(names) or 'no input'}, and a policy takes one observation"
            raise self.error(cause + f"; {_STATE_ADVICE}" * bool(names))
        inputs, outputs = ({port.name: port for port in ports} for ports in (graph.input, graph.output))
        ports = (
            [inputs[name] for name in (*names, *states)],
            [outputs[action], *(outputs[pairs[name]] for name in states)],
        )
        graph.CopyFrom(helper.make_graph(nodes, "source", *ports, constants))

    def _read_input(self, port: onnx.ValueInfoProto, is_state: bool) -> _Port:
        tensor = port.type.tensor_type
        shape = [size.dim_value for size in tensor.shape.dim]  # 0 where it is free
        free = [axis for axis, size in enumerate(shape) if size <= 0]
        if len(shape) > 1 and free and (is_state or free[0] == 0):  # torch's states have the batch second
            shape[free[0]] = 1
        is_batch = not is_state and len(shape) > 1 and shape[0] != 1
        if tensor.elem_type not in _FLOATS or min(shape, default=0) <= 0 or is_batch:
            shapes = "with no free size but the batch" if is_state else "of shape [n], [1, n, ...] or [batch, n, ...]"
            raise self.error(
                f"its input is {helper.printable_value_info(port)}, and must be float32 or float64 {shapes}"
            )
        self.require_size(4 * math.prod(shape))
        return _Port(port.name, shape, tensor.elem_type)

    def _upgrade(self, model: onnx.ModelProto) -> onnx.ModelProto:
        """Convert the model to our opset, if it is older. Our own nodes mean the same in every later one."""
        if all(entry.version >= OPSET for entry in model.opset_import if entry.domain in ("", "ai.onnx")):
            return model
        model.ir_version = max(model.ir_version, 4)  # before it, weights had to be inputs too
        try:
            return version_converter.convert_version(model, OPSET)
        except Exception as error:  # the converter's errors share no narrower base
            raise self.error(f"cannot be brought to opset {OPSET}; export it with that: {error}") from None


def _pair_state(graph: onnx.GraphProto, description: DescriptionFile | None) -> dict[str, str]:
    """Each input that is recurrent state, with the output that is fed back to it."""
    weights = {tensor.name for tensor in graph.initializer}
    inputs, outputs = (
        [port.name for port in ports if port.name not in weights] for ports in (graph.input, graph.output)
    )
    if description and (stated := description.described.state):
        for given, result in stated.items():
            for kind, name, known in (("input", given, inputs), ("output", result, outputs)):
                if name not in known:
                    raise description.error(["state", given], unknown(f"{kind} of the actor", name, known))
            if list(stated.values()).count(result) > 1:
                raise description.error(["state", given], f"'{result}' is fed back to several inputs")
        return stated
    matches = {name: [result for result in outputs if _stem(result) == _stem(name) != []] for name in inputs}
    pairs = {name: results[0] for name, results in matches.items() if len(results) == 1}
    return pairs if len(set(pairs.values())) == len(pairs) < len(inputs) else {}


def _stem(name: str) -> list[str]:
    """A port's name, without what tells an input from an output."""
    words = re.findall(r"[hc](?=n\b)|[a-z]+|\d+", name.lower())
    return [word for word in words if word not in _DIRECTIONS]


def _quoted(names: Iterable[str]) -> str:
    return ", ".join(f"'{name}'" for name in names)


def _ancestors(graph: onnx.GraphProto, outputs: Iterable[str]) -> tuple[list[onnx.NodeProto], set[str]]:
    """The nodes and the values that these outputs depend on."""
    needed, nodes = set(outputs), []
    for node in reversed(graph.node):
        if needed.intersection(node.output):
            nodes.append(node)
            needed.update(name for part in _with_inner_nodes(node) for name in part.input if name)
    return nodes[::-1], needed


def _with_inner_nodes(node: onnx.NodeProto) -> Iterator[onnx.NodeProto]:
    yield node
    for attribute in node.attribute:
        for inner in attribute.g.node:
            yield from _with_inner_nodes(inner)
