"""Simulated demonstrations, good and failed.

A robot's begin from its task's perturbed starts, on random references. The classical controller or a policy gives
the good ones. In a failed one the action is correlated noise, until the robot is lost.
"""

from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from functools import partial
from pkgutil import resolve_name
from typing import cast

import numpy as np
from gymnasium.spaces import Box

from entropy_policies.policy import load_policy
from entropy_policies.registry import CLASSICAL, ROBOTS, robot_spec
from entropy_sim.errors import InputError
from entropy_sim.robot_constants import STOCK, Constants
from entropy_sim.task import Task
from entropy_sim.terms import TaskConfig, group_terms
from entropy_training.demonstrations.episodes import Episode, Outcome
from entropy_training.goals import Controller, Rollout, controller_of, roll_out

# By name, so that the product does not import the papers' experiments.
_STUDY = "entropy_training.reproduction.efp.demonstrations"
_STUDY_SCRIPTS = {"arm": "reach", "nav-open": "cross_open", "nav-closed": "cross_closed", "pusht": "push"}

_DURATION = 3.0  # seconds
_NOISE_STD, _NOISE_CORRELATION = 0.4, 0.9  # of the action, and from one step to the next


def script(
    task: str,
    good: int,
    failed: int,
    seed: int,
    demonstrator: str = CLASSICAL,
    constants: Constants = STOCK,
    config: TaskConfig | None = None,
) -> list[Episode]:
    """Simulate demonstrations of a task. An attempt that does not end as intended is left out.

    Args:
        task: The task's name.
        good: The number of attempts to succeed.
        failed: The number of attempts to fail.
        seed: Draws the starts and the noise.
        demonstrator: For a robot, "classical" or the policy that gives the good demonstrations.
        constants: For a robot, how it differs from ours.
        config: For a robot, the variant of its task.
    """
    simulate: Callable[[int, bool, np.random.Generator], list[Episode]]
    if task in _STUDY_SCRIPTS:
        if demonstrator != CLASSICAL:
            raise InputError(f"a demonstrator does not apply to '{task}'")
        simulate = resolve_name(f"{_STUDY}:{_STUDY_SCRIPTS[task]}")
    elif task in ROBOTS and (robot := robot_spec(task)).demonstrator:
        # The task gives its whole library, since a demonstrating policy may observe other terms than the learner.
        config, computed = config or TaskConfig(), group_terms([channel.name for channel in robot.task.computed])
        shown = () if demonstrator == CLASSICAL else load_policy(demonstrator).variant_of(robot.task).terms
        every_term = dict.fromkeys([*computed, *config.observations, *shown])
        make_task = partial(
            robot.demonstrator, constants=constants, config=replace(config, observations=(*every_term,))
        )
        columns = robot.task.observing(config.observations or robot.task.terms).columns
        simulate = partial(_demonstrate, make_task, columns, demonstrator)
    else:
        raise InputError(f"task '{task}' has no scripted demonstrations; give your own with --demos")
    return [
        episode
        for count, failing in ((good, False), (failed, True))
        if count
        for episode in simulate(count, failing, np.random.default_rng([seed, failing]))
    ]


def as_episode(rollout: Rollout, failed: bool, steps: int | None = None) -> Episode:
    """A rollout, or its first `steps`, as a demonstration. The last action is repeated for the last state."""
    actions = rollout.actions[:steps]
    outcome = Outcome.FAILED if failed else Outcome.GOOD
    return Episode(rollout.observations[: len(actions) + 1], np.vstack([actions, actions[-1:]]), outcome)


def draw_seed(random: np.random.Generator) -> int:
    """A seed so large that no evaluation is likely to share it."""
    return int(random.integers(2**32, 2**63))


def _demonstrate(
    make_task: Callable[[int, int], Task],
    columns: list[int],
    demonstrator: str,
    count: int,
    failing: bool,
    random: np.random.Generator,
) -> list[Episode]:
    with closing(make_task(count, draw_seed(random))) as task:
        spec = task.spec
        controller: Controller = task.classical  # type: ignore[attr-defined]
        if failing:
            controller = _noise(count, cast(Box, spec.action_space), random)
        elif demonstrator != CLASSICAL:
            policy = load_policy(demonstrator)
            act = controller_of(policy, count, draw_seed(random))
            seen = list(map(spec.observations.index, policy.metadata.observations))

            def controller(observations: np.ndarray) -> np.ndarray:
                return act(observations[:, seen])

        rollouts = roll_out(task, controller, round(_DURATION / cast(float, spec.period)))
    episodes = [as_episode(rollout, failing) for rollout in rollouts if rollout.terminated == failing]
    return [episode._replace(observations=episode.observations.take(columns, 1)) for episode in episodes]


def _noise(count: int, space: Box, random: np.random.Generator) -> Controller:
    """Actions from an Ornstein-Uhlenbeck process."""
    shape, middle, reach = (count, *space.shape), (space.high + space.low) / 2, (space.high - space.low) / 2
    actions, step_std = random.normal(0, _NOISE_STD, shape), _NOISE_STD * (1 - _NOISE_CORRELATION**2) ** 0.5

    def act(_: np.ndarray) -> np.ndarray:
        actions[:] = _NOISE_CORRELATION * actions + random.normal(0, step_std, shape)
        return middle + reach * actions.clip(-1, 1)

    return act
