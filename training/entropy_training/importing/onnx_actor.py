"""An actor in another library's ONNX file."""

import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
from gymnasium.spaces import Box, Discrete
from onnx import compose, helper, version_converter

from entropy_policies.metadata import ACTION, METADATA_KEY
from entropy_policies.policy import cause_of, open_session
from entropy_training.graph import OPSET, Graph
from entropy_training.importing.actor import MEANINGS, Actor

_RANDOM = {"RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike", "Multinomial", "Bernoulli"}
_FLOATS = (onnx.TensorProto.FLOAT, onnx.TensorProto.DOUBLE)


class OnnxActor(Actor):
    """An ONNX actor. It is run row by row in a Scan, since most are exported with a fixed batch of one."""

    def __init__(self, path: Path, output: str | None) -> None:
        self.path = path
        model = self._load()
        self._keep_only(model.graph, self._choose_output(model.graph, output))
        self._shape, self._type = self._read_input(model.graph.input[0])
        self.inputs = math.prod(self._shape)
        self._session = open_session(str(path), model.SerializeToString())
        self.outputs = self.act(np.zeros((1, self.inputs), np.float32))[ACTION].shape[1]
        self._model = self._upgrade(model)
        self.origin = {"algo": "onnx", "producer": model.producer_name, "output": model.graph.output[0].name}

    def meaning(self, space: Box | Discrete, stated: str | None) -> str:
        if stated is None:
            choices = "; ".join(f"{name} ({text})" for name, text in MEANINGS.items())
            raise self.error(f"does not say what its output means; state it with --actions: {choices}")
        return stated

    def act(self, inputs: np.ndarray) -> dict[str, np.ndarray]:
        name = self._session.get_inputs()[0].name
        rows = inputs.astype(helper.tensor_dtype_to_np_dtype(self._type)).reshape(-1, *self._shape)
        try:
            return {ACTION: np.array([self._session.run(None, {name: row})[0].ravel() for row in rows], np.float32)}
        except Exception as error:  # ONNX Runtime's errors share no narrower base
            raise self.error(f"cannot run on one observation of shape {self._shape}: {cause_of(error)}") from None

    def build(self, graph: Graph, inputs: str) -> dict[str, str]:
        body = compose.add_prefix_graph(self._model.graph, "source/")
        # Its symbolic sizes would be taken for those of the outer graph that have the same name.
        body.input[0].CopyFrom(helper.make_tensor_value_info(body.input[0].name, self._type, self._shape))
        body.output[0].type.tensor_type.ClearField("shape")
        body.ClearField("value_info")
        rows = graph.node("Reshape", graph.node("Cast", inputs, to=self._type), np.array([-1, *self._shape]))
        results = graph.single(graph.node("Scan", rows, body=body, num_scan_inputs=1))
        return {ACTION: graph.node("Reshape", results, np.array([-1, self.outputs]))}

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
            raise self.error("is neither a whole Stable-Baselines3 zip nor a whole ONNX model")
        if any(entry.key == METADATA_KEY for entry in model.metadata_props):
            raise self.error("is a policy file already")
        self.require_size(4 * sum(math.prod(tensor.dims) for tensor in model.graph.initializer))
        try:
            onnx.load_external_data_for_model(model, str(self.path.parent))
        except (onnx.checker.ValidationError, OSError, ValueError) as error:
            raise self.error(f"keeps its weights in another file, which must lie beside it: {error}") from None
        return model

    def _choose_output(self, graph: onnx.GraphProto, stated: str | None) -> onnx.ValueInfoProto:
        if len(chosen := [port for port in graph.output if stated in (None, port.name)]) != 1:
            names = ", ".join(f"'{port.name}'" for port in graph.output)
            raise self.error(f"has the outputs {names}; say with --output which is the action")
        return chosen[0]

    def _keep_only(self, graph: onnx.GraphProto, output: onnx.ValueInfoProto) -> None:
        """Drop all that this output does not depend on: a critic, or the dummy state that some exporters add."""
        needed, nodes = {output.name}, []
        for node in reversed(graph.node):
            if needed.intersection(node.output):
                nodes.append(node)
                for part in _with_inner_nodes(node):
                    needed.update(filter(None, part.input))
                    if part.op_type in _RANDOM:
                        raise self.error(f"draws its action at random ({part.op_type}); export the deterministic one")
        constants = [tensor for tensor in graph.initializer if tensor.name in needed]
        needed -= {tensor.name for tensor in constants}
        inputs = [port for port in graph.input if port.name in needed]
        if len(inputs) != 1:
            names = ", ".join(f"'{port.name}'" for port in inputs) or "no input"
            raise self.error(f"its action depends on {names}; a policy takes one observation, and has no memory")
        graph.CopyFrom(helper.make_graph(nodes[::-1], "source", inputs, [output], constants))

    def _read_input(self, port: onnx.ValueInfoProto) -> tuple[list[int], int]:
        """The shape of one observation, and its type."""
        tensor = port.type.tensor_type
        shape = [size.dim_value for size in tensor.shape.dim]  # 0 where it is free
        if len(shape) > 1 and shape[0] <= 0:
            shape[0] = 1
        if tensor.elem_type not in _FLOATS or min(shape, default=0) <= 0 or (len(shape) > 1 and shape[0] != 1):
            raise self.error(
                f"its input is {helper.printable_value_info(port)}, and must be float32 or float64"
                " of shape [n], [1, n, ...] or [batch, n, ...]"
            )
        self.require_size(4 * math.prod(shape))
        return shape, tensor.elem_type

    def _upgrade(self, model: onnx.ModelProto) -> onnx.ModelProto:
        """Convert the model to our opset, if it is older. Our own nodes mean the same in every later one."""
        if all(entry.version >= OPSET for entry in model.opset_import if entry.domain in ("", "ai.onnx")):
            return model
        model.ir_version = max(model.ir_version, 4)  # before it, weights had to be inputs too
        try:
            return version_converter.convert_version(model, OPSET)
        except Exception as error:  # the converter's errors share no narrower base
            raise self.error(f"cannot be brought to opset {OPSET}; export it with that: {error}") from None


def _with_inner_nodes(node: onnx.NodeProto) -> Iterator[onnx.NodeProto]:
    yield node
    for attribute in node.attribute:
        for inner in attribute.g.node:
            yield from _with_inner_nodes(inner)
