import contextlib
import json
import math

import numpy as np
import pytest

from entropy_sim.errors import InputError
from entropy_sim.quadrotor.constants import PERIOD
from entropy_sim.references.files import describe_reference, read_reference
from entropy_sim.references.paths import path_reference
from entropy_sim.references.reference import ACCELERATION, JERK, POSITION, SNAP, VELOCITY, YAW, YAW_RATE

HEADER = "duration," + ",".join(f"{axis}^{power}" for axis in ("x", "y", "z", "yaw") for power in range(8)) + "\n"
WAYPOINTS = "id,x[m],y[m],z[m],t[s]\n1,0,0,1,0\n1,1,0,1,3\n4,0,1,2,0\n4,0,2,2,3\n4,1,2,2,7\n"
TIMED = "t,x,y,z\n10,0,0,1\n12,1,0,1\n14,1,1,1.5\n"


def piece(start=(0, 0, 0, 0), move=(1, 0, 0, 0), duration=2):
    """A row that goes from rest to rest along 35 u^4 - 84 u^5 + 70 u^6 - 20 u^7."""
    coefficients = np.outer(move, np.array([0, 0, 0, 0, 35, -84, 70, -20]) / float(duration) ** np.arange(8))
    coefficients[:, 0] = start
    return ",".join(map(str, [duration, *coefficients.flat])) + "\n"


@pytest.fixture
def save(tmp_path):
    def save(text, name="flight.csv"):
        (tmp_path / name).write_text(text)
        return str(tmp_path / name)

    return save


@pytest.fixture
def crazyswarm(shared):
    return shared / "data/tracks/crazyswarm"


@pytest.mark.parametrize("header", [HEADER, HEADER.upper(), ""], ids=["header", "upper case", "no header"])
def test_polynomials_give_known_derivatives(save, header):
    reference = read_reference(save(header + piece(move=(1, 0, 0, 0.5)) + piece((1, 0, 0, 0.5), (0, -1, 0, 0))))
    orders = np.array([POSITION, VELOCITY, ACCELERATION, JERK, SNAP])
    midway = np.array([0.5, 35 / 16 / 2, 0, -52.5 / 8, 0])
    assert reference.duration == pytest.approx(4)
    assert reference.at(0)[SNAP] == pytest.approx(840 / 16)
    assert reference.at(100)[orders] == pytest.approx(midway, abs=1e-9)
    assert reference.at(100)[[YAW, YAW_RATE]] == pytest.approx(midway[:2] / 2)
    assert reference.at(300)[orders + 1] == pytest.approx(-midway, abs=1e-9)
    assert reference.at(10_000)[:3] == pytest.approx([1, -1, 1])


def test_polynomials_start_at_the_hover_point_unless_absolute(save):
    path = save(HEADER + piece(start=(2, 3, 4, 0)))
    assert read_reference(path).at(0)[:3] == pytest.approx([0, 0, 1])
    assert read_reference(path, absolute=True).at(0)[:3] == pytest.approx([2, 3, 4])


def test_a_yaw_that_wraps_between_pieces_is_no_jump(save):
    path = save(HEADER + piece((0, 0, 0, 3), (0, 0, 0, 0.5)) + piece((0, 0, 0, 3.5 - math.tau), (0, 0, 0, 0.5)))
    assert read_reference(path).setpoints[-1, YAW] == pytest.approx(4)


def assert_position_follows_velocity(reference):
    positions, velocities = (reference.setpoints[:, column : column + 3] for column in (POSITION, VELOCITY))
    np.testing.assert_allclose(np.diff(positions, axis=0), (velocities[1:] + velocities[:-1]) / 2 * PERIOD, atol=3e-4)


def test_a_small_gap_between_pieces_is_bridged_with_a_warning(save, caplog):
    reference = read_reference(save(HEADER + piece() + piece(start=(1, 0.3, 0, 0))))
    assert reference.setpoints[[0, 50, 200, 350, 400], 1] == pytest.approx([0, 0, 0.15, 0.3, 0.3])
    assert_position_follows_velocity(reference)
    assert "0.3 m at line 3" in caplog.text


@pytest.mark.parametrize(("name", "duration", "length"), [("figure8.csv", 7.29, 6.134), ("traj0.csv", 56.53, 20.135)])
def test_crazyswarm_polynomials_are_flown_as_written(crazyswarm, name, duration, length):
    reference = read_reference(crazyswarm / name)
    assert (reference.duration, reference.length) == pytest.approx((duration, length), abs=1e-3)
    assert_position_follows_velocity(reference)
    rows = np.loadtxt(crazyswarm / name, delimiter=",", skiprows=1, usecols=range(33))
    start = rows[:5, 0].sum()
    step = math.ceil(start / PERIOD) + 20
    expected = [np.polyval(axis[::-1], step * PERIOD - start) for axis in rows[5, 1:25].reshape(3, 8)]
    assert reference.at(step)[:3] == pytest.approx(np.add(expected, (0, 0, 1)))


def test_crazyswarm_waypoints_are_picked_by_id(crazyswarm):
    path = crazyswarm / "waypoints.csv"
    first, second = (read_reference(f"{path}#{drone}").setpoints for drone in (1, 2))
    np.testing.assert_allclose(first[::200, :3], [[0, 0, 1], [0, 1, 1], [0, 0, 2]], atol=1e-9)
    np.testing.assert_allclose(second[::400, :3], [[1, 0, 1], [1, 1, 2]], atol=1e-9)
    with pytest.raises(InputError, match=r"needs a thrust of 14 m/s\^2 at 0.59 s, and the most is 13.8"):
        read_reference(f"{path}#3")


@pytest.mark.parametrize("text", [WAYPOINTS, WAYPOINTS.partition("\n")[2]], ids=["header", "no header"])
def test_waypoints_are_reached_on_time_and_at_rest(save, text):
    reached = read_reference(save(text) + "#4").setpoints[[0, 300, 700]]
    np.testing.assert_allclose(reached[:, :3], [[0, 1, 2], [0, 2, 2], [1, 2, 2]], atol=1e-9)
    np.testing.assert_allclose(reached[:, VELOCITY:SNAP], 0, atol=1e-9)


def test_without_an_id_the_lowest_is_flown_with_a_warning(save, caplog):
    assert read_reference(save(WAYPOINTS)).duration == pytest.approx(3)
    assert "holds drones 1, 4: using 1" in caplog.text


def test_a_file_may_have_a_hash_in_its_name(save):
    assert read_reference(save(TIMED, "flight#2")).duration == pytest.approx(4)


def test_timed_points_are_passed_on_time_without_stopping(save):
    reference = read_reference(save(TIMED))
    np.testing.assert_allclose(reference.setpoints[::200, :3], [[0, 0, 1], [1, 0, 1], [1, 1, 1.5]], atol=1e-9)
    assert reference.at(200)[VELOCITY] > 0.2


def test_a_repeated_timed_point_is_held(save):
    held = read_reference(save(TIMED + "16,1,1,1.5\n19,0,0,1\n")).setpoints[400:601]
    np.testing.assert_allclose(held[:, VELOCITY:SNAP], 0, atol=1e-9)


def test_a_dense_log_rounded_to_millimetres_is_feasible(save):
    positions = read_reference(save(TIMED)).setpoints[:, :3]
    rows = [f"{row * PERIOD:.2f},{x:.3f},{y:.3f},{z:.3f}" for row, (x, y, z) in enumerate(positions)]
    logged = read_reference(save("\n".join(["time,x,y,z", *rows])))
    np.testing.assert_allclose(logged.setpoints[:, :3], positions, atol=0.002)


def test_points_without_times_are_a_path(save):
    expected = path_reference("path", np.array([[0, 0, 1, 0], [1, 0, 1, math.pi / 2]]))
    reference = read_reference(save("Hall B\nX [cm];Y;Z;Heading (deg)\n0;0;1;0\n100;0;1;90\n"))
    np.testing.assert_allclose(reference.setpoints, expected.setpoints, atol=1e-6)


def poses(header, row, start=1700000000, per_second=1, half_tilt=0.0):
    """Six seconds over 1 m, turning by 1 rad."""
    rows = []
    for time in np.arange(0, 6.1, 0.5):
        share = (1 - math.cos(math.pi * time / 6)) / 2
        cos, sin, level, tilted = math.cos(share / 2), math.sin(share / 2), math.cos(half_tilt), math.sin(half_tilt)
        parts = {"qw": cos * level, "qx": cos * tilted, "qy": sin * tilted, "qz": sin * level}
        rows.append(row.format(t=f"{(start + time) * per_second:.1f}", x=share, **parts))
    return "\n".join([header, *rows])


TUM, EUROC = "{t} {x} 0 1 {qx} {qy} {qz} {qw}", "{t},{x},0,1,{qw},{qx},{qy},{qz}"
TUM_HEADER = "# ground truth trajectory\n# file: 'flight.bag'\n# timestamp tx ty tz qx qy qz qw"
EUROC_NAMES = ", p_RS_R_x [m], p_RS_R_y [m], p_RS_R_z [m], q_RS_w [], q_RS_x [], q_RS_y [], q_RS_z []"
ROS_NAMES = [
    f"field.pose.{part}.{axis}" for part, axes in (("position", "xyz"), ("orientation", "wxyz")) for axis in axes
]
POSES = {
    "TUM": poses(TUM_HEADER, TUM),
    "TUM without a header": poses("", TUM),
    "EuRoC": poses(f"#timestamp{EUROC_NAMES}, v_RS_R_x [m s^-1]", EUROC + ",0", per_second=1e9),
    "EuRoC with its unit": poses(f"#timestamp [ns]{EUROC_NAMES}", EUROC, start=0, per_second=1e9),
    "EuRoC without a header": poses("", EUROC, per_second=1e9),
    "rostopic": poses(",".join(["%time", *ROS_NAMES]), EUROC, per_second=1e9),
    "Unix milliseconds": poses("time,px,py,pz,qw,qx,qy,qz", EUROC, per_second=1e3),
}


@pytest.mark.parametrize("layout", POSES)
def test_logs_of_poses_are_timed_points_with_a_yaw(save, layout):
    reference = read_reference(save(POSES[layout]))
    assert (reference.length, reference.duration) == pytest.approx((1, 6), abs=0.011)
    assert reference.at(300)[[0, 1, 2, YAW]] == pytest.approx([0.5, 0, 1, 0.5], abs=1e-4)


def test_the_poses_of_a_sensor_on_its_side_give_no_yaw(save, caplog):
    assert not read_reference(save(poses(TUM_HEADER, TUM, half_tilt=0.8))).setpoints[:, YAW].any()
    assert "not upright" in caplog.text


@pytest.mark.parametrize("drone", ["", "1,"])
def test_a_row_that_repeats_the_one_before_is_dropped(save, drone):
    rows = ["id," * bool(drone) + "t,x,y,z", *(drone + row for row in ("0,0,0,1", "2,1,0,1", "2,1,0,1", "4,1,1,1"))]
    repeated, clean = (read_reference(save("\n".join(each))) for each in (rows, dict.fromkeys(rows)))
    assert np.array_equal(repeated.setpoints, clean.setpoints)


HOP = [(step / 50, 0.8 * math.sin(math.pi * min(max(step - 100, 0), 300) / 300) ** 2 - 0.01) for step in range(500)]
FROM_THE_FLOOR = {
    "points": "x,y,z\n0,0,0\n0,0,0.8\n1,0,0.8\n",
    "waypoints that land": "id,x,y,z,t\n1,0,0,0,0\n1,0,0,0.8,3\n1,1,0,0.8,6\n1,1,0,0,9\n",
    "a log": "\n".join(["t,x,y,z", *(f"{time},0,0,{height:.3f}" for time, height in HOP)]),
}


@pytest.mark.parametrize("kind", FROM_THE_FLOOR)
def test_a_flight_from_the_floor_begins_just_above_it(save, kind, caplog):
    heights = read_reference(save(FROM_THE_FLOOR[kind])).setpoints[:, 2]
    assert (heights[0], heights.min(), heights.max()) == pytest.approx((0.12, 0.12, 0.8), abs=0.02)
    assert "begins on the floor" in caplog.text


@pytest.mark.parametrize("text", ["1,2,3\n", "t,x,y,z\n0,1,2,3\n", "id,x,y,z,t\n7,1,2,3,0\n"])
def test_one_row_is_a_hover(save, text):
    assert read_reference(save(text)).at(50)[:6] == pytest.approx([1, 2, 3, 0, 0, 0])


REFUSED = {
    "line 3: not feasible: the position jumps by 2 m": HEADER + piece() + piece(start=(3, 0, 0, 0)),
    "line 3: not feasible: the velocity jumps": HEADER + piece().replace("2,", "1,", 1) + piece(start=(0.5, 0, 0, 0)),
    "line 3: not feasible: the yaw jumps": HEADER + piece() + piece(start=(1, 0, 0, 1)),
    "must end at rest": HEADER + piece().replace("2,", "1,", 1),
    "line 3: .*cut short": HEADER + piece() + piece()[:40],
    "line 2: the duration must be above 0": HEADER + piece().replace("2,", "0,", 1),
    "may last 7200 s at most": "t,x,y,z\n0,0,0,1\n1e9,1,0,1\n",
    "line 5: t must be later": TIMED + "14,0,0,1\n",
    "line 4: t must be later": "t,x,y,z\n1.4E+18,0,0,1\n1.4E+18,0.015,0,1\n1.4E+18,0.03,0,1\n",  # as rounded
    "line 3: x is too large": "x,y,z\n0,0,1\n1e300,0,1\n",
    "line 3: .*misses this point": "t,x,y,z\n0,0,0,1\n0.1,1,0,1\n2,0,0,1\n",
    "line 2: .*may be in degrees": "x,y,z,yaw\n0,0,1,90\n",
    "cannot tell what its 4 columns mean": "0,0,1,0\n1,0,1,2\n",
    "needs one column named z": "x,y\n0,0\n",
    "several drones, and needs a column t": "id,x,y,z\n1,0,0,1\n1,1,0,1\n2,0,1,1\n",
    "every row has its own id": "id,x,y,z,t\n1,0,0,1,0\n2,1,0,1,3\n",
    "needs a height of 0 m": "x,y,z\n0,0,0\n",
    "needs a height of -0.9": "x,y,z\n0,0,0\n0,0,-1\n0,0,1\n",
    "needs a height of 0.0[0-9]* m": "x,y,z\n0,0,1\n1,0,0\n2,0,1\n",
    r"name it t\[ms\], t\[us\] or t\[ns\]": "t,x,y,z\n0,0,0,1\n3000000000,1,0,1\n",
    "line 2: .*not a unit quaternion": "x,y,z,qw,qx,qy,qz\n0,0,1,0,0,0,0\n",
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_bad_file_is_refused_with_its_name_and_the_cause(save, cause):
    with pytest.raises(InputError, match=rf"flight\.csv.*{cause}"):
        read_reference(save(REFUSED[cause]))


@pytest.mark.parametrize(("text", "cause"), [(WAYPOINTS, "has no drone 2, only 1, 4"), (TIMED, "#2 picks nothing")])
def test_an_id_that_the_file_lacks_is_refused(save, text, cause):
    with pytest.raises(InputError, match=cause):
        read_reference(save(text) + "#2")


def test_a_description_is_json_and_says_why_a_file_cannot_be_flown(save):
    slow, fast = (json.loads(json.dumps(describe_reference(save(piece(duration=time))))) for time in (2, 0.5))
    assert slow == {
        "kind": "reference",
        "format": "polynomials",
        "length_m": pytest.approx(1),
        "duration_s": 2,
        "peak_speed_mps": pytest.approx(35 / 32),
        "height_range_m": [1, 1],
        "feasible": True,
        "reason": None,
    }
    assert not fast["feasible"]
    assert "needs a thrust of 24.6" in fast["reason"]


@pytest.mark.filterwarnings("error", "ignore::ResourceWarning")
@pytest.mark.parametrize("text", [HEADER + piece(), WAYPOINTS, TIMED], ids=["polynomials", "waypoints", "timed"])
def test_a_damaged_file_is_flyable_or_refused_and_nothing_else(save, text):
    random = np.random.default_rng(0)
    for _ in range(100):
        start = random.integers(len(text))
        damage = random.choice(["", *',;\n"#-.0 ', "e9", "e-300"])
        with contextlib.suppress(InputError):
            reference = read_reference(save(text[:start] + damage + text[start + random.choice([0, 1, 9, 999]) :]))
            assert np.isfinite(reference.setpoints).all()
