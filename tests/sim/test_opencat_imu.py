import math
from contextlib import closing

import numpy as np
import pytest
from transforms3d.euler import quat2euler

from entropy_sim.opencat.body import ROBOT
from entropy_sim.opencat.constants import GRAVITY, STAND
from entropy_sim.opencat.imu import SAMPLE_PERIOD, filter_sample, read_imu, sense, settle
from entropy_sim.opencat.task import WORLDS
from entropy_sim.worlds.world import open_world


@pytest.fixture
def robot():
    """Level and still, with no noise and no offsets."""
    robots = np.zeros(1, ROBOT)
    robots["attitude"] = (1, 0, 0, 0)
    settle(robots[0])
    return robots[0]


def test_the_filter_gives_the_firmwares_answers(robot):
    # Roll, pitch and yaw in degrees from OpenCatEsp32's MadgwickQuaternionUpdate at 5022fb0, after so many samples.
    known = {
        10: (4.3682, 0.9691, 1.2127),
        100: (5.3533, 7.0655, 7.1645),
        500: (22.1299, 3.8379, 37.7060),
        1000: (24.4618, 7.2821, 73.2174),
    }
    for sample in range(1, 1001):
        phase = 11 * sample * SAMPLE_PERIOD
        felt = 3 * math.sin(2 * phase) - 1, 4 * math.sin(phase + 1) + 2, 9.81 + 5 * math.cos(2 * phase)
        filter_sample(robot, felt, (math.sin(phase), 0.7 * math.cos(2 * phase), 0.2 + 0.5 * math.sin(phase)))
        if sample in known:
            assert np.degrees(read_imu(robot)) == pytest.approx(known[sample], abs=0.005)


@pytest.mark.parametrize("step", [0.004, 0.008])
@pytest.mark.parametrize(("rate", "reported"), [(15, 0), (20, 20), (400, 250)])
def test_it_misses_slow_turns_and_clips_fast_ones(robot, step, rate, reported):
    robot["rates"][2] = math.radians(rate)
    for _ in range(round(0.48 / step)):
        sense(robot, step)
    assert math.degrees(read_imu(robot)[2]) == pytest.approx(0.48 * reported, abs=0.01)


def test_it_takes_a_steady_acceleration_for_a_tilt(robot):
    for _ in range(100):
        robot["velocity"][0] += 0.004 * GRAVITY * math.tan(0.2)
        sense(robot, 0.004)
    assert read_imu(robot) == pytest.approx((0, -0.2, 0), abs=0.01)


@pytest.mark.parametrize("name", ["batched", "stiff", "pybullet"])
def test_every_world_has_the_filter_which_is_true_at_rest_and_errs_when_shaken(name):
    def error(swing):
        errors = []
        for step in range(56):
            world.step(np.tile(np.add(STAND, swing * math.sin(math.tau * step / 7) * np.array([1, 0] * 4)), (3, 1)))
            errors += [read_imu(one) - one["imu_bias"] - quat2euler(one["attitude"]) for one in world.robots]
        return np.degrees(np.sqrt(np.square(errors[len(errors) // 2 :])[:, 1].mean()))

    with closing(open_world(WORLDS, name, 3, 0)) as world:
        world.reset()
        assert error(0) < 0.5 and 1 < error(0.15) < 10
