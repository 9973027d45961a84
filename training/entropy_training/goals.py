"""Rolling out and scoring the tasks that end at a goal: `arm`, `nav-open`, `nav-closed` and `pusht`."""

from collections.abc import Callable
from contextlib import closing
from typing import NamedTuple, cast

import numpy as np

from entropy_policies.metadata import ACTION
from entropy_policies.policy import Policy
from entropy_sim.catalogue import make_task
from entropy_sim.task import Task
from entropy_training.json_file import Json

GOAL_TASKS = ("arm", "nav-open", "nav-closed", "pusht")
PAPER_COVERAGE = 0.35  # the score above which the paper counts a push as a success

Controller = Callable[[np.ndarray], np.ndarray]


class GoalTask(Task):
    """For type checking: what the tasks in `GOAL_TASKS` add. Their own classes belong to the papers' experiments."""

    starts: str
    copies: np.ndarray  # its field `arrived` says which environments have reached their goal


class Rollout(NamedTuple):
    """One episode. It has one observation more than it has actions and rewards."""

    observations: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    terminated: bool


def roll_out(task: Task, controller: Controller, steps: int = 100_000) -> list[Rollout]:
    """Run one episode in each environment, to its end or for `steps` steps.

    Args:
        task: The environments.
        controller: Maps observations [env, number] to actions.
        steps: The most steps of an episode.
    """
    observations, rewards = [task.reset().copy()], []
    actions: list[np.ndarray] = []
    lengths, going, terminated = np.zeros(task.count, int), np.ones(task.count, bool), np.zeros(task.count, bool)
    while going.any() and len(actions) < steps:
        actions.append(np.array(controller(observations[-1]), task.spec.action_space.dtype))
        step = task.step(actions[-1])
        observations.append(step.observations.copy())
        rewards.append(step.rewards.copy())
        lengths += going
        terminated |= going & step.terminated
        going &= ~(step.terminated | step.truncated)
    copies = zip(*(np.stack(rows, axis=1) for rows in (observations, actions, rewards)), strict=True)
    return [
        Rollout(seen[: length + 1], done[:length], earned[:length], bool(ended))
        for (seen, done, earned), length, ended in zip(copies, lengths, terminated, strict=True)
    ]


def controller_of(policy: Policy, count: int, seed: int) -> Controller:
    """Make a controller for `count` environments from a policy. `seed` seeds a sampler's noise."""
    actor = policy.bind(count, seed)

    def act(observations: np.ndarray) -> np.ndarray:
        actor.observations[:] = observations
        actor.run()
        return actor.outputs[ACTION]

    return act


def open_goal_task(name: str, count: int, seed: int, starts: str | None = None) -> GoalTask:
    """Open `count` environments of a goal task. `starts` names their start distribution."""
    return cast(GoalTask, make_task(name, count, seed, starts=starts))


def score_goals(policy: Policy, episodes: int, seed: int, starts: str | None) -> tuple[Json, list[Rollout], np.ndarray]:
    """Score a policy on its goal task. Returns the metrics, the episodes, and which of them reached the goal."""
    with closing(open_goal_task(policy.metadata.task, episodes, seed, starts)) as task:
        policy.check_compatible(task.spec)
        rollouts = roll_out(task, controller_of(policy, episodes, seed))
        arrived = task.copies["arrived"].astype(bool)
    returns, success = [float(rollout.rewards.sum()) for rollout in rollouts], float(arrived.mean())
    figures = {"starts": task.starts, "return_mean": float(np.mean(returns)), "return_std": float(np.std(returns))}
    figures |= {"success_rate": success, "failure_rate": 1 - success, "alarm_rate": None}
    if task.spec.name == "pusht":
        best = np.array([rollout.rewards.max() for rollout in rollouts], float)
        figures |= {"score": float(best.mean()), "paper_success_rate": float((best > PAPER_COVERAGE).mean())}
    return figures, rollouts, arrived
