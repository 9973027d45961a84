"""What the quadrotor's default policies do, with the monitor off."""

import numpy as np
import pytest

from entropy_policies.policy import load_policy
from entropy_policies.quadrotor.episodes import TrajectoryEpisodes
from entropy_policies.registry import robot_spec
from entropy_sim.faults import parse_faults
from entropy_sim.references.curves import hover
from entropy_training.rollout import rollout

TASKS, MINUTE = ["quadrotor", "quadrotor-rates"], 6000


def episodes_of(task, policy, count, reference, faults=()):
    return TrajectoryEpisodes(robot_spec(task).open_control(policy, count, False), reference, parse_faults(faults))


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("fault", ["thrust=1.7", "lag=0.17,latency=0.03", "wind=8@3", "motor=0.8@3,payload=0.1@3"])
def test_it_beats_the_classical_controller_across_the_envelope(task, fault):
    references = robot_spec(task).open_references({})
    own, classical = (
        rollout(robot_spec(task), episodes_of(task, policy, 12, references.load(references.default), fault), "batched")
        for policy in (load_policy(task), None)
    )
    assert not own.failed.any() and np.median(own.errors) < 0.8 * np.median(classical.errors)


@pytest.mark.slow
@pytest.mark.parametrize("task", TASKS)
def test_it_does_not_drift_in_ten_minutes_of_hover_or_of_standing_on_the_floor(task):
    """Robot 0 hovers throughout. Robot 1 is held on the floor while it is asked to hover, and is then let go."""
    episodes = episodes_of(task, load_policy(task), 2, hover((0.0, 0.0, 1.0)))
    episodes.steps, floor = 10 * MINUTE + 1000, {}

    def hold(robots, time):
        for name in ("position", "attitude", "velocity", "rates") if time < 600 else ():
            robots[name][1] = floor.setdefault(name, robots[name][1].copy())

    result = rollout(robot_spec(task), episodes, "batched", alter=hold, record=["positions"])
    errors = np.linalg.norm(result.trajectories["positions"] - (0, 0, 1), axis=2)
    first, last = (errors[minute * MINUTE :][:MINUTE, 0].mean() for minute in (1, 9))
    assert not result.failed.any() and last < min(0.005, 1.2 * first)
    assert errors[-300:, 1].mean() < 0.01
