"""Running torch code on stand-ins that write it into a Graph, so that a sampler is written once for both."""

from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np
import onnx
from torch import Tensor

from entropy_training.graph import Graph

_OPERATORS = {
    name.lower(): name
    for name in ("Add", "Sub", "Mul", "Div", "Neg", "Sqrt", "Cos", "Sin", "Tanh", "Relu", "Sigmoid", "Softplus")
} | {"mul_": "Mul"}


def stand_in(graph: Graph, name: str) -> Tensor:
    """A float32 value of the graph, shaped [batch, n], for code that expects a tensor."""
    return cast(Tensor, _Traced(graph, name))


def name_of(value: Tensor) -> str:
    """Of what has been computed from a `stand_in`."""
    return cast(_Traced, value).name


class _Traced:
    """It knows only the operations that are used here. Any other raises an AttributeError."""

    def __init__(self, graph: Graph, name: str) -> None:
        self.graph, self.name = graph, name

    @classmethod
    def __torch_function__(cls, function: Callable, _: object, arguments: Sequence, options: dict | None = None) -> Any:
        first = arguments[0]
        if function.__name__ == "cat":
            return first[0]._node("Concat", *first, axis=arguments[1])
        if function.__name__ in _OPERATORS:
            traced = next(value for value in arguments if isinstance(value, cls))
            return traced._node(_OPERATORS[function.__name__], *arguments)
        return getattr(first, function.__name__)(*arguments[1:])

    def __getattr__(self, name: str) -> Callable[..., "_Traced"]:
        if name not in _OPERATORS:
            raise AttributeError(f"'{name}' cannot be written into a graph")
        return lambda *others: self._node(_OPERATORS[name], self, *others)

    def __add__(self, other: object) -> "_Traced":
        return self.add(other)

    def __sub__(self, other: object) -> "_Traced":
        return self.sub(other)

    def __mul__(self, other: object) -> "_Traced":
        return self.mul(other)

    def __truediv__(self, other: object) -> "_Traced":
        return self.div(other)

    def __neg__(self) -> "_Traced":
        return self.neg()

    __radd__, __rmul__ = __add__, __mul__

    def __getitem__(self, index: tuple[slice, slice]) -> "_Traced":
        """A run of columns."""
        bounds = (index[1].start or 0, index[1].stop or np.iinfo(np.int64).max, 1)
        return self._node("Slice", self, *(np.array([bound]) for bound in bounds))

    def linear(self, weight: Tensor, bias: Tensor | None = None) -> "_Traced":
        return self._node("Gemm", self, weight, *([] if bias is None else [bias]), transB=1)

    def clamp(self, low: Any, high: Any) -> "_Traced":
        if isinstance(low, Tensor):
            return self._node("Min", self._node("Max", self, low), high)
        return self._node("Clip", self, low, high)

    def sum(self, axis: int, keepdim: bool = False) -> "_Traced":
        return self._node("ReduceSum", self, np.array([axis]), keepdims=int(keepdim))

    def amax(self, axis: int, keepdim: bool = False) -> "_Traced":
        return self._node("ReduceMax", self, axes=[axis], keepdims=int(keepdim))

    def ge(self, other: object) -> "_Traced":
        return self._node("GreaterOrEqual", self, other)

    def float(self) -> "_Traced":
        return self._node("Cast", self, to=onnx.TensorProto.FLOAT)

    def _node(self, operator: str, *inputs: Any, **attributes: Any) -> "_Traced":
        values = (_input(value) for value in inputs)
        return _Traced(self.graph, self.graph.node(operator, *values, **attributes))


def _input(value: Any) -> Any:
    if isinstance(value, _Traced):
        return value.name
    return float(value) if isinstance(value, int) else value
