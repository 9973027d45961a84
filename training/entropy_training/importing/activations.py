"""torch's activation functions, and the same in a graph."""

import math
from collections.abc import Callable
from typing import NamedTuple

from torch import nn

from entropy_training.graph import Graph


class Activation(NamedTuple):
    module: type[nn.Module]  # made without arguments, as Stable-Baselines3 makes it
    build: Callable[[Graph, str], str]


def _operator(name: str) -> Callable[[Graph, str], str]:
    """ONNX's default slopes and scales are torch's."""
    return lambda graph, value: graph.node(name, value)


def _gelu(graph: Graph, value: str) -> str:
    doubled_share = graph.node("Add", graph.node("Erf", graph.node("Div", value, math.sqrt(2))), 1.0)
    return graph.node("Mul", graph.node("Mul", value, doubled_share), 0.5)


def _silu(graph: Graph, value: str) -> str:
    return graph.node("Mul", value, graph.node("Sigmoid", value))


def _mish(graph: Graph, value: str) -> str:
    return graph.node("Mul", value, graph.node("Tanh", graph.node("Softplus", value)))


ACTIVATIONS = {
    "tanh": Activation(nn.Tanh, _operator("Tanh")),
    "relu": Activation(nn.ReLU, _operator("Relu")),
    "leakyrelu": Activation(nn.LeakyReLU, _operator("LeakyRelu")),
    "elu": Activation(nn.ELU, _operator("Elu")),
    "selu": Activation(nn.SELU, _operator("Selu")),
    "sigmoid": Activation(nn.Sigmoid, _operator("Sigmoid")),
    "softplus": Activation(nn.Softplus, _operator("Softplus")),
    "gelu": Activation(nn.GELU, _gelu),
    "silu": Activation(nn.SiLU, _silu),
    "mish": Activation(nn.Mish, _mish),
}
