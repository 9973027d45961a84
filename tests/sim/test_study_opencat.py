import math
from contextlib import closing

import numpy as np
import pybullet
import pytest

from entropy_sim.catalogue import make_task
from entropy_sim.errors import InputError

START = np.array([50, 0] * 4)


@pytest.fixture
def task():
    with closing(make_task("opencat-sprint", 1, 0)) as task:
        task.reset()
        yield task


def episode(task, policy):
    """The rewards, the observations and the last step."""
    rewards, observations = [], [task.reset()[0].copy()]
    while True:
        step = task.step(policy(len(rewards)))
        rewards.append(step.rewards[0])
        observations.append(step.observations[0].copy())
        if step.terminated[0] or step.truncated[0]:
            return np.array(rewards), np.array(observations), step


def towards(task, degrees):
    return lambda _: (degrees - np.degrees(task.bodies[0].angles())) / 11


def trot(step):
    return np.sin(0.4 * step + 1 + np.array([0, 1.5, math.pi, math.pi + 1.5] * 2))


def test_body_has_the_published_mass_and_reach(task):
    body = task.bodies[0]
    mass = sum(pybullet.getDynamicsInfo(body.id, link, body.client)[0] for link in (-1, *body.links.values()))
    paw = pybullet.getLinkState(body.id, body.links["right_back_paw"], 0, True, body.client)[0]
    sin, cos = math.sin(math.radians(50)), math.cos(math.radians(50))
    assert mass == pytest.approx(0.269)
    assert paw == pytest.approx((-0.055 - 0.045 * sin + 0.05 * cos, -0.035, 0.08 - 0.045 * cos - 0.05 * sin), abs=1e-4)


def test_standing_still_lasts_until_the_time_limit(task):
    rewards, observations, last = episode(task, towards(task, START))
    assert observations[0] == pytest.approx([0, 0, 0, 1, 0, 0, *np.tile(START / 110, 30)])
    assert len(rewards) == 250 and last.truncated[0] and not last.terminated[0]
    assert task.bodies[0].pose()[0] == pytest.approx((0, 0, 0.073), abs=0.003)


def test_history_holds_every_second_command_in_whole_degrees(task):
    first = task.step(np.array([1, -1, 0.5 + 1e-3, 0.3, 0, 0, 0, 0])).observations[0, 6:].copy()
    assert 110 * first[-16:] == pytest.approx([*START, 61, -11, 56, 3, 50, 0, 50, 0], abs=1e-4)
    assert np.array_equal(task.step(np.ones(8)).observations[0, 6:], first)
    assert np.array_equal(task.step(np.ones(8)).observations[0, 6:-8], first[8:])


def test_reward_is_millimetres_less_a_penalty_that_grows_with_age(task):
    young, _, _ = episode(task, trot)
    assert young.sum() == pytest.approx(1000 * task.bodies[0].pose()[0][0], rel=1e-4) and young.sum() > 100
    assert task.copies["lifetime"] == 250

    task.copies["lifetime"] = 1_000_000
    old, observations, _ = episode(task, trot)
    change, rates = observations[1, -8:] - START / 110, observations[1, 4:6]
    assert young[0] - old[0] == pytest.approx(0.5 * (2 * change @ change + 0.1 * rates @ rates), rel=1e-4)
    assert (old < young).all()


def test_lying_on_the_front_legs_is_counted(task):
    episode(task, towards(task, np.array([0, -60, 0, -60, 50, 0, 50, 0])))
    crawling = task.copies["contacts"][0]
    episode(task, towards(task, START))
    assert crawling > 200 and task.copies["contacts"] == 0


def test_a_fall_ends_the_episode_without_reward(task):
    def tip_over(step):
        if step == 0:
            pybullet.resetBaseVelocity(task.bodies[0].id, (0, 0, 2), (8, 0, 0), task.bodies[0].client)
        return np.zeros(8)

    rewards, _, last = episode(task, tip_over)
    assert last.terminated[0] and not last.truncated[0] and rewards[-1] == 0
    assert len(rewards) == pytest.approx(1.3 / 8 * 80, abs=2)
    task.step(np.zeros(8))
    assert task.copies["lifetime"] == len(rewards)


def test_an_episode_leaves_no_trace_in_the_physics(task):
    _, first, _ = episode(task, trot)
    for pose in np.random.default_rng(0).uniform(-110, 110, (3, 8)):
        episode(task, towards(task, pose))
        assert np.array_equal(episode(task, trot)[1], first)


def test_too_many_copies_are_refused():
    with pytest.raises(InputError, match="at most 64"):
        make_task("opencat-sprint", 65, 0)
