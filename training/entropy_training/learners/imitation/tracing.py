"""Tracing torch code into an ONNX graph, so that a sampler is written once for training and for export."""

from collections.abc import Callable, Sequence
from functools import partial, partialmethod
from typing import cast

import numpy as np
import onnx
from torch import Tensor

from entropy_training.graph import Graph, Operand

_OPERATORS = {
    name.lower(): name
    for name in ("Add", "Sub", "Mul", "Div", "Neg", "Sqrt", "Cos", "Sin", "Tanh", "Relu", "Sigmoid", "Softplus")
} | {"mul_": "Mul"}


def stand_in(graph: Graph, name: str) -> Tensor:
    """A float32 value of the graph, shaped [batch, n], for code that expects a tensor."""
    return cast(Tensor, _Traced(graph, name))


def name_of(value: Tensor) -> str:
    """The graph's name for a value that was computed from a `stand_in`."""
    return cast(_Traced, value).name


class _Traced:
    """A value of a graph that acts as a tensor. An operation that is not listed here raises AttributeError."""

    def __init__(self, graph: Graph, name: str) -> None:
        self.graph, self.name = graph, name

    def _node(self, operator: str, *others: "Operand | _Traced", **attributes: object) -> "_Traced":
        """Apply an operator to this value and `others`."""
        return _Traced(self.graph, self.graph.node(operator, self.name, *map(_operand, others), **attributes))

    @classmethod
    def __torch_function__(cls, function: Callable, _: object, arguments: Sequence, __: object = None) -> object:
        first = arguments[0]
        if function.__name__ == "cat":
            return first[0]._node("Concat", *first[1:], axis=arguments[1])
        if function.__name__ in _OPERATORS:
            traced = next(value for value in arguments if isinstance(value, cls))
            return _Traced(traced.graph, traced.graph.node(_OPERATORS[function.__name__], *map(_operand, arguments)))
        return getattr(first, function.__name__)(*arguments[1:])

    def __getattr__(self, name: str) -> Callable[..., "_Traced"]:
        if name not in _OPERATORS:
            raise AttributeError(f"'{name}' cannot be written into a graph")
        return partial(self._node, _OPERATORS[name])

    __add__ = __radd__ = partialmethod(_node, "Add")
    __mul__ = __rmul__ = partialmethod(_node, "Mul")
    __sub__ = partialmethod(_node, "Sub")
    __truediv__ = partialmethod(_node, "Div")
    __neg__ = partialmethod(_node, "Neg")
    ge = partialmethod(_node, "GreaterOrEqual")

    def __getitem__(self, index: tuple[slice, slice]) -> "_Traced":
        """Slice columns."""
        bounds = (index[1].start or 0, index[1].stop or np.iinfo(np.int64).max, 1)
        return self._node("Slice", *(np.array([bound]) for bound in bounds))

    def linear(self, weight: Tensor, bias: Tensor | None = None) -> "_Traced":
        return self._node("Gemm", weight, *([] if bias is None else [bias]), transB=1)

    def clamp(self, low: Tensor | float, high: Tensor | float) -> "_Traced":
        if isinstance(low, Tensor):
            return self._node("Max", low)._node("Min", high)
        return self._node("Clip", low, high)

    def sum(self, axis: int, keepdim: bool = False) -> "_Traced":
        return self._node("ReduceSum", np.array([axis]), keepdims=int(keepdim))

    def amax(self, axis: int, keepdim: bool = False) -> "_Traced":
        return self._node("ReduceMax", axes=[axis], keepdims=int(keepdim))

    def float(self) -> "_Traced":
        return self._node("Cast", to=onnx.TensorProto.FLOAT)


def _operand(value: Operand | _Traced) -> Operand:
    if isinstance(value, _Traced):
        return value.name
    return float(value) if isinstance(value, int) else value
