"""Double precision: a Cholesky factor that rounding cannot break, and constants that a graph does not round."""

import torch
from torch import Tensor

from entropy_training.graph import Graph

_JITTER = 1e-11


def cholesky(matrix: Tensor) -> Tensor:
    """Factor a positive semidefinite matrix. Each row's jitter scales with its diagonal, since their units differ."""
    diagonal = matrix.diagonal()
    return torch.linalg.cholesky(matrix + torch.where(diagonal > 1e-200, _JITTER * diagonal, 1.0).diag())


def constant(graph: Graph, value: Tensor) -> str:
    """Add a float64 constant to a graph, which stores float32, as a rounded value plus its remainder."""
    return graph.node("Add", graph.double(value), graph.double(value - value.float()))
