import math
import subprocess
import sys

import numpy as np
import pytest

from entropy_sim.errors import InputError
from entropy_sim.quadrotor.constants import PERIOD
from entropy_sim.references.feasibility import PLANNED, require_feasible
from entropy_sim.references.paths import MAX_DEVIATION, MAX_POINTS, path_reference
from entropy_sim.references.reference import ACCELERATION, JERK, POSITION, SNAP, VELOCITY, YAW, YAW_RATE

LINE = np.array([[0, 0, 1, 0], [4, 0, 1, 0]])


def vector(setpoints, column):
    return setpoints[:, column : column + 3]


def distances_to_polyline(positions, corners):
    legs = np.diff(corners, axis=0)
    offsets = positions[:, None] - corners[:-1]
    along = ((offsets * legs).sum(axis=2) / (legs**2).sum(axis=1)).clip(0, 1)
    return np.linalg.norm(offsets - along[..., None] * legs, axis=2).min(axis=1)


@pytest.mark.parametrize("seed", range(20))
def test_a_random_path_is_smooth_feasible_near_its_polyline_and_rests_at_both_ends(seed):
    random = np.random.default_rng(seed)
    size, speed = random.choice([0.05, 0.5, 2]), random.choice([0.3, 1, 10])
    points = random.uniform(-1, 1, (random.integers(2, 9), 4)) * (size, size, size, 5 * (seed % 2)) + (0, 0, 2.2, 0)
    setpoints = require_feasible(path_reference("path", points, speed)).setpoints
    positions = vector(setpoints, POSITION)

    np.testing.assert_allclose(positions[[0, -1]], points[[0, -1], :3], atol=1e-9)
    np.testing.assert_allclose(setpoints[[0, -1], VELOCITY:YAW], 0, atol=1e-6)
    assert math.cos(setpoints[-1, YAW] - points[-1, 3]) == pytest.approx(1)
    assert distances_to_polyline(positions, points[:, :3]).max() <= MAX_DEVIATION
    assert np.linalg.norm(positions[:, None] - points[:, :3], axis=2).min(axis=0).max() <= MAX_DEVIATION
    assert np.linalg.norm(vector(setpoints, VELOCITY), axis=1).max() <= min(speed, PLANNED.speed) + 1e-9
    for column, rate in [*zip(range(POSITION, SNAP), range(VELOCITY, YAW), strict=True), (YAW, YAW_RATE)]:
        mean_rates = (setpoints[1:, rate] + setpoints[:-1, rate]) / 2
        tolerance = 0.01 * np.abs(mean_rates).max() + 1e-6
        np.testing.assert_allclose(np.diff(setpoints[:, column]) / PERIOD, mean_rates, atol=tolerance)


def test_a_line_is_flown_at_the_given_speed_without_lag():
    reference = path_reference("line", LINE)
    middle = reference.at(len(reference.setpoints) // 2)
    assert middle[[VELOCITY, ACCELERATION, JERK]] == pytest.approx([1, 0, 0], abs=1e-6)
    assert middle[POSITION] == pytest.approx(2, abs=0.03)
    assert reference.length == pytest.approx(4)
    assert reference.duration < 5.7


def test_points_on_the_line_and_repeated_points_change_nothing():
    dense = np.linspace(*LINE, 2500).repeat(2, axis=0)
    np.testing.assert_allclose(path_reference("a", dense).setpoints, path_reference("b", LINE).setpoints, atol=1e-5)


@pytest.mark.parametrize("yaw", [3 * math.pi, -math.pi, float(np.float32(math.pi))])
def test_half_a_turn_is_the_same_however_it_is_written(yaw):
    given, plain = (path_reference("turn", np.array([[0, 0, 1, 0], [0, 0, 1, end]])) for end in (yaw, math.pi))
    np.testing.assert_allclose(given.setpoints, plain.setpoints, atol=1e-5)


def test_yaw_takes_the_short_way_across_the_wrap():
    points = np.array([[0, 0, 1, math.radians(179)], [1, 0, 1, math.radians(-179)]])
    yaw = np.degrees(path_reference("wrap", points).setpoints[:, YAW])
    assert (yaw.min(), yaw.max()) == pytest.approx((179, 181))


@pytest.mark.parametrize("count", [1, 3])
def test_one_point_is_held(count):
    setpoint = path_reference("point", np.tile([1, 2, 3, 0.5], (count, 1))).at(100)
    assert setpoint[: YAW_RATE + 1] == pytest.approx([1, 2, 3, *[0] * 12, 0.5, 0])


def test_a_path_may_touch_the_edges_of_the_flight_volume():
    path_reference("edges", np.array([[9.5, 9.5, 0.1, 0], [9.5, 8, 0.1, 0], [9.5, 9.5, 4.5, 0]]))


@pytest.mark.parametrize(
    ("points", "speed", "cause"),
    [
        ([], 1, "has no points"),
        ([[0, 0, 1]], 1, "needs rows of x, y, z and yaw"),
        ([[0, 0, 1, 0], [0, math.nan, 1, 0]], 1, "point 2 holds a value that is not a finite number"),
        ([[0, 0, 1, 0], [1e300, 0, 1, 0]], 1, "point 2 has x = 1e.300 m"),
        ([[0, 0, 0, 0]], 1, "point 1 has z = 0 m, and the flight volume allows 0.1 to 4.5"),
        (np.ones((MAX_POINTS + 1, 4)), 1, "may have 100000 at most"),
        (LINE, 0, "the speed must be"),
        (LINE, 1e-4, "too long to fly"),
    ],
)
def test_a_bad_path_is_refused_with_the_cause(points, speed, cause):
    with pytest.raises(InputError, match=f"^path: .*{cause}"):
        path_reference("path", points, speed)


def test_the_first_path_does_not_stall_a_node_by_importing_scipy():
    code = "from entropy_sim.references.paths import path_reference; import sys; before = set(sys.modules)"
    code += f"; path_reference('line', {LINE.tolist()}); assert 'scipy.interpolate' not in set(sys.modules) - before"
    subprocess.run([sys.executable, "-c", code], check=True)
