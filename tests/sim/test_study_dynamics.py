"""The study tasks against published check values and answers worked by hand."""

import math

import numpy as np
import pytest
from gymnasium.envs.classic_control import AcrobotEnv
from scipy.spatial.transform import Rotation

from entropy_sim.catalogue import make_task
from entropy_sim.study import vehicle_circle

HOVER_SPEED = math.sqrt(0.65 * 9.81 / (4 * 0.313))


def started(name, count=1, **state):
    task = make_task(name, count, 0)
    task.reset()
    for field, value in state.items():
        task.copies[field] = value
    return task


def episode(task, action):
    """The rewards of a constant action, and the last step."""
    rewards = []
    while True:
        step = task.step(np.array([action]))
        rewards.append(float(step.rewards[0]))
        if step.terminated[0] or step.truncated[0]:
            return rewards, step


@pytest.mark.parametrize(
    ("first", "second", "states", "reward"),
    [(-0.5, 0.1, (1, 3), 1), (-1, -0.1, (1, 3), 1), (-0.01, 0.11, (1, 4), -20), (0, 0, (2, 5), -1), (1, 1, (2, 5), -1)],
)
def test_toy_branches(first, second, states, reward):
    task = started("toy")
    for action, state, outcome in zip((first, second), states, ((0, False), (reward, True)), strict=True):
        step = task.step(np.array([[action]]))
        assert np.array_equal(step.observations[0], np.eye(6)[state])
        assert (step.rewards[0], step.terminated[0]) == outcome


@pytest.mark.parametrize(("action", "total"), [((0, 0), -76858.56), ((0, 1), -76548.96), ((1, 0), -77251.04)])
def test_vehicle_returns(action, total):
    rewards, last = episode(started("vehicle-circle"), action)
    assert sum(rewards) == pytest.approx(total, abs=0.01)
    assert len(rewards) == 200 and last.terminated[0]


def test_vehicle_start_and_target():
    x, y, yaw = -1.3294, -9.9461, 3.0173
    nose = np.array([x + 2.9 * math.cos(yaw), y + 2.9 * math.sin(yaw)])
    expected = [*(vehicle_circle.TARGETS[0] - nose), yaw, 3, 0, -1]
    assert started("vehicle-circle").reset()[0] == pytest.approx(expected, abs=2e-4)
    assert vehicle_circle.TARGETS[109] == pytest.approx([-7.643, 6.445], abs=1e-3)


@pytest.mark.parametrize(
    ("name", "hover"), [("quadrotor-line", [HOVER_SPEED] * 4), ("quadrotor-line-simple", [0.65 * 9.81, 0])]
)
def test_hovering_quadrotor_is_left_behind_by_a_stale_target(name, hover):
    rewards, last = episode(started(name, position=(0, 0.2, -0.3), velocity=0), hover)
    assert rewards == pytest.approx(-5 * (0.15 * np.arange(40) + 0.5), abs=1e-3)
    assert last.observations[0] == pytest.approx([5.85, -0.2, 0.3, 0, 0, 0, 1.5, 0, 0], abs=1e-4)
    assert last.terminated[0]


def test_quadrotor_rotors_give_thrust_and_torques():
    step = started("quadrotor-line", position=0, velocity=0).step(np.array([[4, 3, 2, 1]]))
    climb = 0.1 * (0.313 * 30 / 0.65 - 9.81)
    angles = 0.01 * 0.23 * np.array([0.313 * 12 / 0.75, 0.313 * 8 / 0.75, 7.5e-4 * 10 / 1.3])
    assert step.observations[0] == pytest.approx([0, 0, -0.1 * climb, *angles, 1.5, 0, -climb], rel=1e-5)
    assert step.rewards[0] == pytest.approx(-0.5 * climb - angles.sum())


def test_quadrotor_thrust_follows_its_attitude_and_its_spin_precesses():
    task = started("quadrotor-line", velocity=0, angles=(0.3, -0.5, 1.1), rates=(1, 2, 3))
    task.step(np.full((1, 4), HOVER_SPEED))
    up = Rotation.from_euler("xyz", (0.3, -0.5, 1.1)).apply((0, 0, 1))
    inertia, rates = np.array([0.75, 0.75, 1.3]), np.array([1, 2, 3])
    assert task.copies["velocity"][0] == pytest.approx(0.981 * (up - (0, 0, 1)), abs=1e-6)
    assert task.copies["rates"][0] == pytest.approx(rates - 0.1 * np.cross(rates, inertia * rates) / inertia)


def test_simple_quadrotor_is_the_full_one_kept_in_its_plane():
    full, simple = started("quadrotor-line"), started("quadrotor-line-simple")
    side = math.sqrt((3**2 + 2**2) / 2)  # cancels the yaw torque
    rewards, _ = episode(full, [side, 3, side, 2])
    assert episode(simple, [0.313 * 26, 0.23 * 0.313 * 5])[0] == pytest.approx(rewards, rel=1e-4)


def test_starts_fill_their_ranges():
    quadrotors, acrobots = started("quadrotor-line", 2000).copies, started("acrobot", 2000).copies
    starts = np.c_[quadrotors["position"], quadrotors["velocity"], acrobots["motion"] - (math.pi / 2, 0, 0, 0)]
    reach = np.array([0.1, 0.1, 1, 0.1, 0.1, 0.1, math.pi / 4, 0.1, 0.1, 0.1])
    assert starts.max(0) == pytest.approx(reach, rel=0.01) and starts.min(0) == pytest.approx(-reach, rel=0.01)


def test_acrobot_moves_as_gymnasiums_does():
    generator, theirs = np.random.default_rng(0), AcrobotEnv()
    hanging = np.array([math.pi / 2, 0, 0, 0])  # Gymnasium counts the shoulder's angle from straight down
    for _ in range(50):
        motion, torque = generator.uniform(-1, 1, 4) * (3, 3, 8, 15), float(generator.integers(-20, 21))
        theirs.state, theirs.AVAIL_TORQUE = motion + hanging, [torque]
        theirs.step(0)
        shoulder, elbow, *rates = theirs.state - hanging
        step = started("acrobot", motion=motion).step(np.array([[torque]]))
        expected = [math.cos(shoulder), math.sin(shoulder), math.cos(elbow), math.sin(elbow), *rates]
        cost = math.remainder(shoulder - math.pi / 2, math.tau) ** 2 + elbow**2 + 0.1 * np.dot(rates, rates)
        assert step.observations[0] == pytest.approx(expected, abs=1e-5)
        assert step.rewards[0] == pytest.approx(-cost, rel=1e-5)


@pytest.mark.parametrize(("name", "action", "steps"), [("acrobot", [0], 400), ("obstacle2d", [0, 0], 50)])
def test_time_limits_that_truncate(name, action, steps):
    rewards, last = episode(started(name), action)
    assert len(rewards) == steps and not last.terminated[0]


@pytest.mark.parametrize(
    ("start", "move", "reward", "ends"),
    [
        ((0, 0), (3, 0), -200, True),  # through the wall, onto the goal
        ((0, 0), (2.02, 1), -200, True),
        ((0, 0), (3, 2.99), -200, True),  # clips the corner
        ((2.02, 3), (0, -1.5), -200, True),  # end on
        ((0, 0), (1.99, 0), 1.99, False),
        ((0, 0), (2.5, 2.6), 3 - math.hypot(0.5, 2.6), False),
        ((2.5, 2.6), (0.5, -2.51), 500, True),
        ((2.5, 2.6), (0.5, -2.49), math.hypot(0.5, 2.6) - 0.11, False),
    ],
)
def test_obstacle_moves(start, move, reward, ends):
    step = started("obstacle2d", x=start[0], y=start[1]).step(np.array([move]))
    x, y = np.add(start, move)
    assert (step.rewards[0], step.terminated[0]) == (pytest.approx(reward, abs=1e-5), ends)
    assert step.observations[0] == pytest.approx([(x - 2.025) / 2.025, y / 3], abs=1e-6)
