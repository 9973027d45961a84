import math

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import AutoresetMode
from transforms3d.euler import euler2quat

from entropy_sim.catalogue import make_task
from entropy_sim.quadrotor.airframe import CRAZYFLIE
from entropy_sim.quadrotor.interface import MEMORY, SPEC, mix_action, observe
from entropy_sim.references.course import resting_setpoint
from entropy_sim.references.curves import random_laps
from entropy_sim.references.feasibility import within_motion_limits

ID = "entropy_sim:entropy/quadrotor-v0"


def observed(attitude, setpoint, velocity=(0, 0, 0), rates=(0, 0, 0)):
    observation = np.zeros(len(SPEC.observations), np.float32)
    observe(
        CRAZYFLIE,
        np.zeros(1, MEMORY)[0],
        np.array([0, 0, 1, *attitude, *velocity, *rates], float),
        setpoint,
        observation,
    )
    return dict(zip((channel.name for channel in SPEC.observations), observation.tolist(), strict=True))


@pytest.mark.parametrize("world", ["batched", "pybullet"])
def test_the_single_id_passes_gymnasiums_checker(world):
    with gymnasium.make(ID, world=world) as environment:
        check_env(environment.unwrapped)
        assert environment.observation_space.shape == (len(SPEC.observations),)


def test_the_vector_id_restarts_a_world_on_the_step_after_it_ends():
    worlds = gymnasium.make_vec(ID, 16)
    worlds.reset(seed=0)
    ended, restarts = np.zeros(16, bool), 0
    for _ in range(150):
        observations, rewards, terminated, truncated, _ = worlds.step(np.ones((16, 4), np.float32))
        assert observations in worlds.observation_space
        assert np.array_equal(rewards == 0, ended)
        restarts += ended.sum()
        ended = terminated | truncated
    assert restarts >= 16


def test_same_step_mode_keeps_the_true_last_observation():
    same, following = (gymnasium.make_vec(ID, 4, autoreset_mode=mode) for mode in ("SameStep", AutoresetMode.NEXT_STEP))
    same.reset(seed=3), following.reset(seed=3)
    actions, info = np.ones((4, 4), np.float32), {}
    while "final_obs" not in info:
        restarted, *_, info = same.step(actions)
        last = following.step(actions)[0]
    assert np.array_equal(info["final_obs"], last)
    assert np.array_equal((restarted != last).any(axis=1), info["_final_obs"])


def test_the_vector_id_takes_a_time_limit_and_refuses_what_a_kernel_would_misread():
    worlds, still = gymnasium.make_vec(ID, 8, max_episode_steps=2, faults="wind=2"), np.zeros((8, 4))
    worlds.reset(seed=0)
    assert [worlds.step(still)[3].all() for _ in range(5)] == [False, True, False, False, True]
    for actions in (still.T, still * np.nan):
        with pytest.raises(ValueError, match="finite and of shape"):
            worlds.step(actions)
    with pytest.raises(ValueError, match="8 booleans"):
        worlds.reset(options={"reset_mask": np.array([3, 5])})


def test_a_snapshot_continues_exactly():
    task, other = make_task("quadrotor", 8, 0), make_task("quadrotor", 8, 1)
    actions = np.random.default_rng(0).uniform(-0.2, 0.2, (20, 8, 4))
    task.reset()
    for action in actions[:10]:
        task.step(action)
    other.restore(task.snapshot())
    for action in actions[10:]:
        assert np.array_equal(task.step(action).observations, other.step(action).observations)


def test_errors_are_in_the_body_frame():
    seen = observed(euler2quat(0, 0, math.pi / 2), resting_setpoint((0.1, 0, 1), math.pi / 2), (0, -1, 0), (0, -1, 0))
    vector = lambda name: [seen[f"{name}_{axis}"] for axis in "xyz"]  # noqa: E731
    assert vector("position_error") == pytest.approx((0, -0.1, 0), abs=1e-6)
    assert vector("velocity_error") == vector("rate_error") == pytest.approx((0, 1, 0), abs=1e-6)
    assert vector("reference_lift") == pytest.approx((0, 0, 9.81), abs=1e-5)


def test_both_signs_of_a_quaternion_look_the_same():
    attitude, setpoint = euler2quat(*np.radians([20, -10, 90])), resting_setpoint((0.1, 0.2, 1), 1.4)
    assert observed(attitude, setpoint) == observed(-attitude, setpoint)


@pytest.mark.parametrize("goal", [math.pi, 3 * math.pi])
def test_heading_error_is_smooth_through_half_a_turn(goal):
    setpoint = resting_setpoint((0, 0, 1), goal)
    errors = [observed(euler2quat(0, 0, math.radians(yaw)), setpoint)["heading_error"] for yaw in (179, -179)]
    assert errors == pytest.approx(np.radians([1, -1]), rel=1e-3)


def test_no_action_means_hover_and_roll_raises_the_left_rotors():
    command = np.zeros(4)
    mix_action(CRAZYFLIE, np.zeros(4, np.float32), command)
    assert command == pytest.approx(CRAZYFLIE.hover_speed)
    mix_action(CRAZYFLIE, np.array([0, 0.5, 0, 0], np.float32), command)
    assert np.sign(command - CRAZYFLIE.hover_speed).tolist() == [-1, -1, 1, 1]


def test_training_references_are_feasible_closed_and_varied():
    laps = random_laps(32, 7)
    assert within_motion_limits(laps).mean() > 0.999
    assert np.abs(laps[:, 0, :3] - laps[:, -1, :3]).max() < 0.03
    top_speeds = np.linalg.norm(laps[..., 3:6], axis=-1).max(axis=1)
    assert top_speeds.min() < 0.5 < 1.5 < top_speeds.max()
