"""A diagnosis as PNG pictures."""

from collections.abc import Sequence

import numpy as np
from gymnasium.spaces import Discrete
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from entropy_sim.task import Channel, TaskSpec
from entropy_training.diagnosis.disagreement import QDisagreement
from entropy_training.diagnosis.landscapes import PLAIN_BEST, POLICY, SOFT_BEST, Landscape
from entropy_training.diagnosis.visits import Visits
from entropy_training.png import as_png

_MARKS = {POLICY: ("black", "o", "-"), SOFT_BEST: ("tab:red", "^", "--"), PLAIN_BEST: ("tab:blue", "s", ":")}


def draw_landscapes(title: str, spec: TaskSpec, landscapes: Sequence[Landscape]) -> bytes:
    """Draw a PNG with a column for each state, and a row for each kind of value."""
    rows, columns = len(landscapes[0].surfaces), len(landscapes)
    figure = Figure(figsize=(max(6.5, 3.6 * columns), 2.3 * rows + 1), layout="constrained")
    panels = figure.subplots(rows, columns, squeeze=False)
    for column, landscape in zip(panels.T, landscapes, strict=True):
        column[0].set_title(landscape.title, fontsize=10)
        for axes, name in zip(column, landscape.surfaces, strict=True):
            (_draw_line if len(landscape.ticks) == 1 else _draw_plane)(axes, spec, landscape, name)
    if len(landscapes[0].ticks) == 1:  # one height for a row, so that a flat landscape looks flat
        for row in panels:
            height = max(np.ptp(axes.get_ylim()) for axes in row)
            for axes in row:
                middle = np.mean(axes.get_ylim())
                axes.set_ylim(middle - height / 2, middle + height / 2)
    return _finish(figure, title)


def draw_rollouts(title: str, visits: Visits, disagreement: QDisagreement) -> bytes:
    """Draw a PNG of what entropy costs at each step of the first episodes, beside the tolerance."""
    episodes = np.unique(visits.episodes)[:3]
    figure = Figure(figsize=(8, 1.6 * len(episodes) + 1.2), layout="constrained")
    panels = figure.subplots(len(episodes), squeeze=False, sharex=True)[:, 0]
    for axes, episode in zip(panels, episodes, strict=True):
        rows = visits.episodes == episode
        steps, misled = visits.steps[rows], rows & disagreement.misled
        axes.plot(steps, disagreement.tolerance[rows], color="grey", linewidth=1, label="tolerance")
        axes.plot(steps, disagreement.soft_cost[rows], "--", color="tab:red", label="cost of the soft best action")
        axes.plot(steps, disagreement.policy_cost[rows], color="black", linewidth=1, label="cost of the policy's")
        axes.plot(visits.steps[misled], disagreement.policy_cost[misled], "o", color="tab:orange", label="misled")
        axes.set_ylabel(f"episode {episode}\nplain Q")
    panels[-1].set_xlabel("step")
    panels[-1].xaxis.set_major_locator(MaxNLocator(integer=True))
    return _finish(figure, title)


def _draw_line(axes: Axes, spec: TaskSpec, landscape: Landscape, name: str) -> None:
    if isinstance(spec.action_space, Discrete):
        axes.bar(landscape.ticks[0], landscape.surfaces[name], color="tab:green")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    else:
        axes.plot(landscape.ticks[0], landscape.surfaces[name], color="tab:green")
    for mark, action in landscape.marks.items():
        colour, _, style = _MARKS[mark]
        axes.axvline(action[0], color=colour, linestyle=style, label=mark)
    axes.set(xlabel=_label(spec.actions[0]), ylabel=name)


def _draw_plane(axes: Axes, spec: TaskSpec, landscape: Landscape, name: str) -> None:
    across, up = landscape.ticks
    mesh = axes.pcolormesh(*landscape.ticks.values(), landscape.surfaces[name].T, shading="nearest")
    axes.figure.colorbar(mesh, ax=axes, label=name)
    for mark, action in landscape.marks.items():
        colour, marker, _ = _MARKS[mark]
        size = 150 if mark == POLICY else 60  # the others often lie on it
        axes.scatter(action[across], action[up], size, colour, marker=marker, ec="white", clip_on=False, label=mark)
    axes.set(xlabel=_label(spec.actions[across]), ylabel=_label(spec.actions[up]))


def _label(channel: Channel) -> str:
    return f"{channel.name}, {channel.unit}" if channel.unit else channel.name


def _finish(figure: Figure, title: str) -> bytes:
    figure.suptitle(title, fontsize=11, parse_math=False)
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False)
    return as_png(figure)
