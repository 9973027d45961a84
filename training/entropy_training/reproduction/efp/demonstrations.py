"""The scripted demonstrations of the paper's tasks, and the layouts of published Push-T datasets."""

import math
from collections.abc import Callable
from contextlib import closing
from functools import partial

import numpy as np

from entropy_sim.study import arm, navigation, pusht
from entropy_training.demonstrations.episodes import Episode
from entropy_training.demonstrations.scripted import as_episode, draw_seed
from entropy_training.goals import Controller, open_goal_task, roll_out

_KEPT_SCORE = 0.15  # the paper's, for a scripted push


def _play(name: str, controller: Controller, count: int, failing: bool, random: np.random.Generator) -> list[Episode]:
    with closing(open_goal_task(name, count, draw_seed(random))) as task:
        rollouts = zip(roll_out(task, controller), task.copies["arrived"], strict=True)
        return [as_episode(rollout, failing) for rollout, arrived in rollouts if arrived != failing]


def _shortened(vectors: np.ndarray, longest: np.ndarray | float) -> np.ndarray:
    return vectors * np.minimum(1, longest / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-9))


def _waypoints(routes: np.ndarray, radius: float) -> Callable[[np.ndarray], np.ndarray]:
    """From positions to the offset of each one's next point. `routes` is [copy, point, axis]."""
    copies, passed = np.arange(len(routes)), np.zeros(len(routes), int)

    def ahead(positions: np.ndarray) -> np.ndarray:
        near = np.linalg.norm(routes[copies, passed] - positions, axis=1) < radius
        np.minimum(passed + near, routes.shape[1] - 1, out=passed)
        return routes[copies, passed] - positions

    return ahead


def reach(count: int, failing: bool, random: np.random.Generator) -> list[Episode]:
    """Straight through joint space in up to some 40 steps; or away from the goal."""

    def act(observations: np.ndarray) -> np.ndarray:
        speeds = _shortened(4 * (observations[:, 3:] - observations[:, :3]), 2.0) * (-0.3 if failing else 1)
        return (speeds + random.normal(0, 0.2, speeds.shape)).clip(-arm.TOP_SPEED, arm.TOP_SPEED)

    return _play("arm", act, count, failing, random)


def _cross(name: str, gap_range: float, count: int, failing: bool, random: np.random.Generator) -> list[Episode]:
    """Through the gap from starts within about `gap_range` of it, or else round the nearer end; or into a block."""
    ahead = None

    def act(positions: np.ndarray) -> np.ndarray:
        nonlocal ahead
        if ahead is None:
            lean = positions[:, 1] + random.normal(0, 0.3, count)
            ends = np.sign(lean) * (navigation.BLOCK_Y + random.uniform(0.2, 0.35, count))
            lanes = np.where(np.abs(lean) < gap_range, random.uniform(-0.15, 0.15, count), ends)
            xs = [-navigation.BLOCK_X - 0.2, navigation.BLOCK_X + 0.3, navigation.GOAL_X]
            if failing:
                xs[0], lanes = 0, random.uniform(-navigation.BLOCK_Y, navigation.BLOCK_Y, count)
            ahead = _waypoints(np.stack([np.tile(xs, (count, 1)), np.outer(lanes, (1, 1, 0))], axis=2), 0.15)
        speeds = _shortened(10 * ahead(positions), 1.35) + random.normal(0, 0.1, positions.shape)
        return speeds.clip(-navigation.TOP_SPEED, navigation.TOP_SPEED)

    return _play(name, act, count, failing, random)


cross_open, cross_closed = partial(_cross, "nav-open", 1.3), partial(_cross, "nav-closed", 0.0)


def push(count: int, failing: bool, random: np.random.Generator) -> list[Episode]:
    """The paper's weak expert, blind to the block: round either side of it, then up. A failure drives straight down."""
    sides = 270 + random.choice((-150, 140), count)
    xs = np.column_stack([sides, sides, np.full(count, 290), np.full(count, 270)])
    routes = np.stack([xs, np.tile((250, 485, 470, 270), (count, 1))], axis=2) + random.normal(0, 10, (count, 4, 2))
    ahead = _waypoints(np.tile((288.0, 490.0), (count, 1, 1)) if failing else routes, 25)

    def act(observations: np.ndarray) -> np.ndarray:
        targets = observations[:, :2] + _shortened(ahead(observations[:, :2]), 30) + random.normal(0, 2, (count, 2))
        return targets.clip(0, pusht.FIELD)

    with closing(open_goal_task("pusht", count, draw_seed(random), "straight" if failing else "standard")) as task:
        rollouts = roll_out(task, act, 40 if failing else 100)
    kept = [rollout for rollout in rollouts if (rollout.rewards.max() > _KEPT_SCORE) != failing]
    return [as_episode(rollout, failing, None if failing else int(rollout.rewards.argmax()) + 1) for rollout in kept]


def pusht_observations(states: np.ndarray) -> np.ndarray:
    """Datasets hold gym-pusht's state, or else the pusher and the four corners of the bar and of the stem."""
    if states.shape[1] == 18:
        bar, stem = states[:, 2:].reshape(-1, 2, 4, 2).mean(axis=2).swapaxes(0, 1)
        along = (stem - bar) / np.linalg.norm(stem - bar, axis=1, keepdims=True).clip(1e-9)
        angles = np.arctan2(-along[:, 0], along[:, 1]) % math.tau
        states = np.column_stack([states[:, :2], bar - along * pusht.BAR[1][1] / 2, angles])
    return pusht.with_moves(states) if states.shape[1] == 5 else states
