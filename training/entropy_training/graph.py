"""Writing an actor as an ONNX graph, node by node. It takes milliseconds, where tracing it with torch takes seconds."""

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper

from entropy_policies.metadata import NOISE, OBSERVATION, STATE

# Old enough for the runtimes that robots' computers carry.
OPSET, IR_VERSION = 17, 8
_AXES_AS_INPUT = 18  # the opset from which every Reduce operator takes its axes as an input

Operand = str | torch.Tensor | np.ndarray | float  # a value's name, or a constant


class Graph:
    """An ONNX graph under construction. Values are known by name, and shaped [batch, ...].

    Its input is `OBSERVATION`, with `NOISE` for a sampler and `STATE` for a recurrent policy.
    """

    def __init__(self, opset: int = OPSET) -> None:
        """Nodes are given as in `OPSET`, and written for `opset`, which may be newer."""
        self._opset = opset
        self.features = OBSERVATION  # the value that an actor takes: the observation, with any history
        self._nodes: list[onnx.NodeProto] = []
        self._constants: dict[bytes, onnx.TensorProto] = {}  # by content, so that an unrolled loop shares its weights

    def node(self, operator: str, *inputs: Operand, **attributes: object) -> str:
        """Add an operator, and return the name of its output."""
        return self.outputs_of(operator, 1, *inputs, **attributes)[0]

    def outputs_of(self, operator: str, count: int, *inputs: Operand, **attributes: object) -> list[str]:
        """Add an operator with `count` outputs, and return their names."""
        if self._opset >= _AXES_AS_INPUT and operator.startswith("Reduce") and "axes" in attributes:
            inputs = (*inputs, np.array(attributes.pop("axes"), np.int64))
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        outputs = [f"{operator.lower()}_{len(self._nodes)}" + f"_{index}" * (index > 0) for index in range(count)]
        self._nodes.append(helper.make_node(operator, names, outputs))
        self._nodes[-1].attribute.extend(helper.make_attribute(*item) for item in sorted(attributes.items()))
        return outputs

    def columns(self, value: str, start: int, end: int) -> str:
        """The columns from `start` up to `end`. ONNX Runtime's Slice is about ten times faster than its Gather."""
        return self.node("Slice", value, np.array([start]), np.array([end]), np.array([1]))

    def double(self, value: str | torch.Tensor | float) -> str:
        return self.node("Cast", value, to=onnx.TensorProto.DOUBLE)

    def single(self, value: str) -> str:
        return self.node("Cast", value, to=onnx.TensorProto.FLOAT)

    def model(self, outputs: dict[str, str], examples: dict[str, np.ndarray]) -> onnx.ModelProto:
        """Finish the model. `examples` of each input and output give their types and shapes."""
        ports = {
            name: helper.make_tensor_value_info(
                name, helper.np_dtype_to_tensor_dtype(example.dtype), ["batch", *example.shape[1:]]
            )
            for name, example in examples.items()
        }
        nodes = self._nodes + [helper.make_node("Identity", [value], [name]) for name, value in outputs.items()]
        inputs = [ports[name] for name in (OBSERVATION, NOISE, STATE) if name in ports]
        graph = helper.make_graph(
            nodes, "policy", inputs, [ports[name] for name in outputs], list(self._constants.values())
        )
        opsets = [helper.make_opsetid("", self._opset)]
        return helper.make_model(graph, producer_name="entropy_ctrl", opset_imports=opsets, ir_version=IR_VERSION)

    def _constant(self, value: torch.Tensor | np.ndarray | float) -> str:
        array = value.cpu().numpy() if isinstance(value, torch.Tensor) else np.asarray(value)
        constant = numpy_helper.from_array(array.astype(np.float32) if array.dtype == float else array)
        content = constant.SerializeToString()
        constant.name = f"constant_{len(self._constants)}"
        return self._constants.setdefault(content, constant).name
