"""Values over a line or a plane through one state's actions."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
from gymnasium.spaces import Box, Discrete

POLICY, SOFT_BEST, PLAIN_BEST = "policy", "best by soft Q", "best by plain Q"
_UNBOUNDED_REACH = 2.0  # either side of the policy's action

Surfaces = Callable[[np.ndarray], Mapping[str, np.ndarray]]  # from actions, as the task takes them, to values by name


class Landscape(NamedTuple):
    title: str
    ticks: dict[int, np.ndarray]  # by the index of each action that varies
    surfaces: dict[str, np.ndarray]  # with an axis for each of those
    marks: dict[str, np.ndarray]  # flattened actions, by name


def sample_landscape(
    title: str, space: Box | Discrete, surfaces: Surfaces, marks: Mapping[str, np.ndarray], points: int
) -> Landscape:
    """Evaluate about `points` actions, on the two axes that matter most. The others stay at the policy's action."""
    marks = {name: np.ravel(action) for name, action in marks.items()}
    if isinstance(space, Discrete):
        choices = space.start + np.arange(space.n)
        return Landscape(title, {0: choices}, dict(surfaces(choices)), marks)

    centre = marks[POLICY].astype(float)
    low = np.where(space.bounded_below.ravel(), space.low.ravel(), centre - _UNBOUNDED_REACH)
    high = np.where(space.bounded_above.ravel(), space.high.ravel(), centre + _UNBOUNDED_REACH)

    def at(rows: np.ndarray) -> Mapping[str, np.ndarray]:
        return surfaces(rows.reshape(-1, *space.shape))

    disagreement = marks[SOFT_BEST] - marks[PLAIN_BEST] if SOFT_BEST in marks else 0
    weights = np.abs(disagreement) / np.where(high > low, high - low, 1)
    if len(centre) > 2 and not weights.any():  # then by how far each action alone moves the value
        ends = np.where(np.eye(len(centre), dtype=bool), np.stack([low, centre, high])[:, None], centre)
        weights = np.ptp(next(iter(at(ends).values())).reshape(3, -1), axis=0)
    varied = sorted(np.argsort(-np.where(high > low, weights, -1), kind="stable")[:2].tolist())

    side = round(points ** (1 / len(varied)))
    ticks = {index: np.linspace(low[index], high[index], side) for index in varied}
    rows = np.tile(centre, (*[side] * len(varied), 1))
    rows[..., varied] = np.stack(np.meshgrid(*ticks.values(), indexing="ij"), axis=-1)
    return Landscape(title, ticks, {name: values.reshape(rows.shape[:-1]) for name, values in at(rows).items()}, marks)
