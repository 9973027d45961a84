"""PPO's advantage, r + gamma * V(s') - V(s). It has no Q, so each action is tried in the task itself."""

from functools import partial

import numpy as np

from entropy_sim.task import Task
from entropy_training.diagnosis.landscapes import POLICY, Landscape, sample_landscape
from entropy_training.diagnosis.visits import LONGEST_EPISODE, roll_out
from entropy_training.learners.ppo import Ppo


def advantage_landscapes(learner: Ppo, task: Task, seed: int, count: int) -> list[Landscape]:
    """Sample the advantage at `count` states, evenly through an episode of `task`, which has one environment."""
    # Restoring a state by replaying its episode is slow, so such a task gets a coarse grid and early states.
    points, within = (9**2, 15) if getattr(task, "restores_by_replay", False) else (41**2, LONGEST_EPISODE)
    task.seed(seed)
    visits = roll_out(learner, task)
    chosen, landscapes = visits.evenly_spaced(count, within), []
    task.seed(seed)
    task.reset()
    for step, action in enumerate(visits.actions[: chosen[-1] + 1]):
        if step in chosen:
            surfaces = partial(_advantages, learner, task, visits.observations[step])
            landscapes.append(
                sample_landscape(visits.place(step), task.spec.action_space, surfaces, {POLICY: action}, points)
            )
        task.step(action[None])
    return landscapes


def _advantages(learner: Ppo, task: Task, observation: np.ndarray, actions: np.ndarray) -> dict[str, np.ndarray]:
    """Try each action from the task's present state, and restore that state afterwards."""
    snapshot, privileged, outcomes = task.snapshot(), learner.privileged_of(task), []
    before = privileged.copy()
    for action in actions:
        outcomes.append([part[0].copy() for part in (*task.step(action[None]), privileged)])
        task.restore(snapshot)
    following, rewards, terminated, _, after = map(np.array, zip(*outcomes, strict=True))
    values = learner.value_of(np.vstack([observation, following]), np.vstack([before, after]))
    return {"advantage": rewards + learner.settings.gamma * values[1:] * ~terminated - values[0]}
