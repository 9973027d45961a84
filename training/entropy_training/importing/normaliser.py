"""The normaliser that an actor was trained behind: clip((obs - mean) / std, -clip, clip)."""

import math
from functools import cached_property
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import BeforeValidator, Field, FiniteFloat, PositiveFloat, ValidationError, model_validator
from typing_extensions import Self

from entropy_sim.errors import InputError
from entropy_sim.yaml_file import Section, YamlFile, first_cause
from entropy_training.graph import Graph
from entropy_training.importing.arrays import read_arrays

_NonNegative = Annotated[FiniteFloat, Field(ge=0)]
_SAVE = "np.savez('normaliser.npz', mean=env.obs_rms.mean, var=env.obs_rms.var, epsilon=env.epsilon, clip=env.clip_obs)"


class Statistics(Section, frozen=True):
    """A normaliser's statistics. None has a default value, since libraries differ in each."""

    mean: list[FiniteFloat]
    clip: Annotated[PositiveFloat, BeforeValidator(lambda clip: math.inf if clip is None else clip)]
    std: list[_NonNegative] | None = None
    var: list[_NonNegative] | None = None
    epsilon: _NonNegative | None = None

    @model_validator(mode="after")
    def _require_one_scale(self) -> Self:
        if (self.std is None) == (self.var is None) or (self.var is None) != (self.epsilon is None):
            raise ValueError("needs either std, or var and epsilon for std = sqrt(var + epsilon)")
        if len(self.divisor) != len(self.mean):
            raise ValueError(f"has {len(self.mean)} means and {len(self.divisor)} standard deviations")
        if not self.divisor.astype(np.float32).all():
            raise ValueError(f"the standard deviation of observation {self.divisor.argmin()} is zero")
        return self

    @cached_property
    def divisor(self) -> np.ndarray:
        return np.array(self.std) if self.epsilon is None else np.sqrt(np.array(self.var) + self.epsilon)

    def build(self, graph: Graph, observations: str) -> str:
        # The mean is subtracted in two parts. Its rounding to float32 alone would show behind a small std.
        coarse = np.array(self.mean, np.float32)
        centred = graph.node("Sub", graph.node("Sub", observations, coarse), np.array(self.mean) - coarse)
        return graph.node("Clip", graph.node("Div", centred, self.divisor), -self.clip, self.clip)


def read_statistics(path: Path) -> Statistics:
    if path.suffix.lower() in (".pkl", ".pickle"):
        raise InputError(f"{path}: a pickle is never opened. Save a VecNormalize's numbers with {_SAVE}")
    if path.suffix.lower() != ".npz":
        return YamlFile(path).read(Statistics)
    arrays = read_arrays(path)
    lists = {name: values.ravel().tolist() for name, values in arrays.items() if values.ndim}
    try:
        return Statistics.model_validate({name: values.tolist() for name, values in arrays.items()} | lists)
    except ValidationError as error:
        raise InputError(f"{path}: {first_cause(error)}") from None
