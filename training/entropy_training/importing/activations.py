"""torch's activation functions, and the same in an ONNX graph."""

import math

from torch import nn

from entropy_training.graph import Graph

_MODULES = (nn.Tanh, nn.ReLU, nn.LeakyReLU, nn.ELU, nn.SELU, nn.Sigmoid, nn.Softplus, nn.GELU, nn.SiLU, nn.Mish)
# Each is made without arguments, as Stable-Baselines3 makes it. ONNX's default slopes and scales are torch's.
ACTIVATIONS = {module.__name__.lower(): module for module in _MODULES}


def build_activation(graph: Graph, name: str, value: str) -> str:
    """Apply one of `ACTIVATIONS` to a value of the graph."""
    if name == "gelu":
        doubled_share = graph.node("Add", graph.node("Erf", graph.node("Div", value, math.sqrt(2))), 1.0)
        return graph.node("Mul", graph.node("Mul", value, doubled_share), 0.5)
    if name == "silu":
        return graph.node("Mul", value, graph.node("Sigmoid", value))
    if name == "mish":
        return graph.node("Mul", value, graph.node("Tanh", graph.node("Softplus", value)))
    return graph.node("LeakyRelu" if name == "leakyrelu" else name.capitalize(), value)
