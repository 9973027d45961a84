"""A picture of a policy's reachability entropy: a slice of its landscape, the flow down it, and rollouts."""

from collections.abc import Mapping
from contextlib import closing
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from entropy_policies.policy import Policy
from entropy_sim.study import navigation, pusht
from entropy_sim.study.goal import GoalTask
from entropy_training.goals import Rollout, controller_of, roll_out
from entropy_training.learners.imitation.guide import ENTROPY
from entropy_training.png import as_png
from entropy_training.reproduction.efp.trials import SCORING_SEED, open_starts

_POINTS, _ROLLOUTS = 80, 12


class Slice(NamedTuple):
    """A plane of observations. `carried` move with `columns`, and the rest are those of the state of lowest entropy."""

    columns: list[int]
    low: tuple[float, float]
    high: tuple[float, float]
    carried: tuple[list[int], ...] = ()


_ARENA = Slice([0, 1], (-navigation.ARENA, -navigation.ARENA), (navigation.ARENA, navigation.ARENA))
_SLICES = {
    "arm": Slice([0, 1], (-2.5, -2.5), (2.5, 2.5)),
    "nav-open": _ARENA,
    "nav-closed": _ARENA,
    "pusht": Slice([2, 3], (0, 0), (pusht.FIELD, pusht.FIELD), ([0, 1],)),
    "vehicle": Slice([0, 4], (-0.4, -2), (0.4, 2)),
}


def draw_landscapes(policies: Mapping[str, Policy], starts: Mapping[str, str]) -> bytes:
    """A PNG with a row for each study."""
    figure = Figure(figsize=(9, 3.9 * len(policies)), layout="constrained")
    panels = figure.subplots(len(policies), 2, squeeze=False)
    for (name, policy), (left, right) in zip(policies.items(), panels, strict=True):
        count = _ROLLOUTS * (10 if policy.metadata.task == "arm" else 1)
        with closing(open_starts(policy.metadata.task, starts[name], count, SCORING_SEED)) as task:
            rollouts = roll_out(task, controller_of(policy, count, 0))
            survived = [not rollout.terminated for rollout in rollouts]
            reached = task.copies["arrived"] if isinstance(task, GoalTask) else survived
        shown = list(zip(rollouts, reached, strict=True))
        if policy.metadata.task == "arm":  # a landscape is that of one goal
            shown = [pair for pair in shown if (pair[0].observations[0, 3:] == rollouts[0].observations[0, 3:]).all()]
        _draw(left, right, policy, shown)
        left.set_title(f"{name}: H and its flow, {starts[name]} starts", fontsize=10)
    return as_png(figure, 70)


def _draw(left: Axes, right: Axes, policy: Policy, rollouts: list[tuple[Rollout, bool]]) -> None:
    view, channels = _SLICES[policy.metadata.task], policy.metadata.observations
    met = np.concatenate([rollout.observations for rollout, _ in rollouts])
    lowest = met[policy(met)[ENTROPY].argmin()]
    xs, ys = np.linspace(view.low, view.high, _POINTS).T
    grid = np.tile(lowest, (_POINTS**2, 1))
    for columns in (view.columns, *view.carried):
        grid[:, columns] += np.stack(np.meshgrid(xs, ys), axis=2).reshape(-1, 2) - lowest[view.columns]
    entropy = policy(grid)[ENTROPY].reshape(_POINTS, _POINTS)
    left.figure.colorbar(left.contourf(xs, ys, entropy, 20), label="H")
    by_y, by_x = np.gradient(entropy, ys, xs)
    left.streamplot(xs, ys, -by_x, -by_y, color="0.15", linewidth=0.4, density=0.8, arrowsize=0.7)
    if gap := {"nav-open": navigation.OpenGap.gap, "nav-closed": navigation.ClosedGap.gap}.get(policy.metadata.task):
        for side in (-1, 1):
            size = 2 * navigation.BLOCK_X, side * (navigation.BLOCK_Y - gap)
            left.add_patch(Rectangle((-navigation.BLOCK_X, side * gap), *size, color="0.5"))
    for rollout, reached in rollouts:
        left.plot(*rollout.observations[:, view.columns].T, color="white" if reached else "red", linewidth=1)
        right.plot(policy(rollout.observations)[ENTROPY], color="C0" if reached else "red", linewidth=0.8)
    labels = [f"{channels[column].name} [{channels[column].unit}]" for column in view.columns]
    left.set(xlabel=labels[0], ylabel=labels[1], xlim=xs[[0, -1]], ylim=ys[[0, -1]])
    right.set(xlabel="step", ylabel="H")
    right.set_title("Along the rollouts. Red: no success", fontsize=10)
