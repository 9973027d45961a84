import math
from pathlib import Path

import numpy as np
import pytest

from entropy_ctrl.inspection import inspect
from entropy_sim.errors import InputError
from entropy_sim.tracks import speeds
from entropy_sim.tracks.approach import approach
from entropy_sim.tracks.curves import random_lines
from entropy_sim.tracks.files import describe_track, is_track, load_track
from entropy_sim.tracks.paths import goal_track, path_track
from entropy_sim.tracks.track import CURVATURE, LEFT, RIGHT, SPEED, advanced

SAMPLES = Path(__file__).with_name("tracks")
ANGLES = np.linspace(0, math.tau, 60, endpoint=False)
CIRCLE = 5 * np.column_stack([np.cos(ANGLES), np.sin(ANGLES)])


@pytest.fixture
def written(tmp_path):
    def write(text):
        (path := tmp_path / "track.csv").write_text(text)
        return path

    return write


def circle(header, *extra, separator=","):
    return "\n".join([header, *(separator.join(map(str, (*point, *extra))) for point in CIRCLE)])


@pytest.mark.parametrize(
    ("header", "extra", "scale", "speed"),
    [
        ("", (), 1, 5),  # sqrt(5 m/s^2 * 5 m)
        ("x,y", (), 0.5, 2.5),
        ("# x_m, y_m, vx_mps", (3,), 0.85, 2.55),
        ('"# x_m","y_m"', (), 1, 5),
        ("x,y,speed [km/h]", (7.2,), 1, 2),
        ("x,y,v", (50,), 1, math.sqrt(5 * speeds.MOST_CORNERING)),
    ],
)
def test_speed_comes_from_the_file_or_the_curvature(written, header, extra, scale, speed):
    track = load_track(written(circle(header, *extra)), scale)
    assert track.closed and track.length == pytest.approx(10 * math.pi, rel=1e-3)
    assert track.rows[:, CURVATURE] == pytest.approx(0.2, rel=0.01)
    assert track.rows[:, SPEED] == pytest.approx(speed, rel=0.01)
    assert track.start == pytest.approx((5, 0, math.pi / 2), abs=1e-3)


@pytest.mark.parametrize("header", ["x_m;y_m;w_tr_right_m;w_tr_left_m", "# X M;Y M;W Tr Right M;Width-Left (m)"])
def test_widths_keep_their_sides(written, header):
    rows = load_track(written(circle(header, 1, 2, separator=";"))).rows
    assert set(rows[:, RIGHT]) == {1} and set(rows[:, LEFT]) == {2}


def bare(*columns):
    return "\n".join(
        ",".join(f"{value:.4f}" for value in row) for row in zip(*np.broadcast_arrays(*columns), strict=True)
    )


def test_three_bare_columns_are_a_cars_speeds_and_inspect_gives_both_readings():
    speeds = load_track(SAMPLES / "race_xyv.csv").rows[:, SPEED]
    assert (speeds.min(), speeds.max()) == pytest.approx((2.2, 3.8), abs=0.01)
    described = inspect(SAMPLES / "race_xyv.csv")
    car, drone = described["vehicle"], described["quadrotor"]
    assert described["format"] == "ambiguous" and "#x,y,speed" in described["note"]
    assert car["columns"] == ["x", "y", "speed"] and car["closed"] and car["length_m"] == pytest.approx(22.1, abs=0.01)
    assert drone["columns"] == ["x", "y", "z"] and drone["height_range_m"] == pytest.approx([2.2, 3.8], abs=0.01)


def test_inspect_gives_one_reading_beside_the_others_refusal(written):
    described = inspect(written("0,0,1\n1,0,2"))
    assert described["quadrotor"]["feasible"] and "cannot tell" in described["vehicle"]["reason"]


def test_four_bare_columns_are_a_centre_line():
    track = load_track(SAMPLES / "centre_4col.csv")
    assert track.closed and track.rows[:, [RIGHT, LEFT]] == pytest.approx(0.9)


HEADINGS = (ANGLES + math.pi / 2) % math.tau


@pytest.mark.parametrize(
    ("extra", "speed"), [((HEADINGS,), 5), ((0,), 5), ((HEADINGS, 2), 2), ((2, HEADINGS - math.tau), 2), ((0, 2), 2)]
)
def test_a_bare_heading_or_a_height_of_zero_is_neither_a_speed_nor_a_width(written, extra, speed):
    rows = load_track(written(bare(*CIRCLE.T, *extra))).rows
    assert rows[:, SPEED] == pytest.approx(speed, rel=0.01) and rows[:, [RIGHT, LEFT]] == pytest.approx(1.1)


UNCLEAR = {
    "time first": (ANGLES, *(CIRCLE.T + 6)),
    "time last": (*CIRCLE.T, ANGLES),
    "degrees": (*CIRCLE.T, np.degrees(HEADINGS)),
    "signed": (*CIRCLE.T, np.sin(ANGLES)),
    "height and speed": (*CIRCLE.T, 0.05, 2),
}


@pytest.mark.parametrize("layout", UNCLEAR)
def test_bare_columns_that_fit_no_usual_layout_are_refused(written, layout):
    with pytest.raises(InputError, match=r"cannot tell what its . columns mean.*track\.csv#x,y,"):
        load_track(written(bare(*UNCLEAR[layout])))


def test_columns_can_be_named_after_the_path(written):
    path = written(bare(*CIRCLE.T, 0.05, 7.2))
    assert load_track(f"{path}#x,y,,speed[km/h]").rows[:, SPEED] == pytest.approx(2)
    with pytest.raises(InputError, match="has 4 columns, and #x,y,v names 3"):
        load_track(f"{path}#x,y,v")
    assert load_track(f"{written(circle('a,b,c_kph', 7.2))}#x,y,v").rows[:, SPEED] == pytest.approx(2)
    assert inspect(f"{SAMPLES / 'race_xyv.csv'}#x,y,z")["format"] == "points"


def test_an_unevenly_spaced_loop_is_closed_wherever_it_starts(written):
    points = np.loadtxt(SAMPLES / "uneven_loop.csv", delimiter=",", skiprows=1)
    for start in range(0, len(points), 7):
        track = load_track(written(bare(*np.roll(points, start, axis=0).T)))
        assert track.closed and track.length == pytest.approx(6 * math.pi, abs=0.01)


BEND = 2 * np.exp(1j * np.linspace(-math.pi / 2, math.pi / 2, 20))
SHAPES = {
    "oval with no points on its straights": (np.append(BEND + 6, -BEND), True),
    "U with no points on its legs": (np.concatenate([[-2j], BEND + 6, [2j]]), False),
    "most of a circle": (5 * np.exp(1j * ANGLES[:55]), False),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_a_long_gap_closes_only_as_one_more_step_of_the_line(written, shape):
    points, closed = SHAPES[shape]
    assert load_track(written(bare(points.real, points.imag))).closed == closed


def hairpins(radius, *widths):
    straight, turn = np.arange(0, 5, 0.1), np.arange(0, math.pi, 0.1 / radius)
    half = np.append(straight - 1j * radius, 5 - 1j * radius * np.exp(1j * turn))
    line = np.append(half, 5 - half)
    return "x,y" + ",w_tr_right,w_tr_left" * bool(widths) + "\n" + bare(line.real, line.imag, *widths)


@pytest.mark.parametrize(("radius", "shift"), [(0.95, 0.05), (0.8, 0.15), (0.5, 0.45)])
def test_a_hairpin_is_taken_no_wider_than_the_car_needs(written, radius, shift):
    rows = load_track(written(hairpins(radius, 1, 2))).rows
    outwards = np.hypot(rows[:, 0] - rows[:, 0].clip(0, 5), rows[:, 1]) - radius
    assert np.abs(rows[:, CURVATURE]).max() <= speeds.MOST_CURVATURE and np.abs(outwards).max() < shift
    # The edges stay where they were.
    assert rows[:, RIGHT] == pytest.approx(1 - outwards, abs=0.05) and rows[:, LEFT] == pytest.approx(
        3 - rows[:, RIGHT]
    )


def test_a_hairpin_without_the_room_to_take_it_wide_is_refused(written):
    with pytest.raises(InputError, match="cannot turn between its edges"):
        load_track(written(hairpins(0.5, 0.4, 0.4)))


def test_a_parked_localisers_jitter_is_no_bend(written):
    x = np.concatenate([[0] * 200, np.arange(0, 4, 0.04), [4] * 100, np.arange(4, 8, 0.04), [8] * 200])
    noise = np.random.default_rng(0).normal(0, 0.02, (2, len(x)))
    for path in (SAMPLES / "parked_start.csv", written(bare(x + noise[0], noise[1]))):
        track = load_track(path)
        assert not track.closed and track.length == pytest.approx(8, abs=0.06)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("x,y\n1,1", "0 m long"),
        ("x,y\n0,0\n90000,0", "50 km"),
        ("x,y\n0,0\n1e308,-1e308", "from the origin"),
        ("x,y\n0,0\n1,nan", "line 3"),
        ("x,z\n0,0\n1,1", "column named y"),
        ("0,0,1,1,1\n5,0,1,1,1", "cannot tell what its 5 columns mean"),
        ("x,y,v\n0,0,1\n5,0,-1", "line 3: the speed"),
        ("x,y,v\n0,0,0\n5,0,0", "every speed is 0"),
        ("x,y,w_tr_right,w_tr_left\n0,0,1,0\n5,0,1,1", "line 2: a width"),
        ("x,y\n0,0\n5,0\n1,0", r"not feasible: near \([45]\.\d+, 0.00\)"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(written, text, cause):
    with pytest.raises(InputError, match=rf"track\.csv.*{cause}"):
        load_track(written(text))


@pytest.mark.parametrize(
    ("file", "length"),
    [
        ("f1tenth_racetracks/Spielberg_centerline.csv", 343),
        ("f1tenth_racetracks/Spielberg_raceline.csv", 338.13),
        ("f1tenth_gym/example_waypoints.csv", 156.36),
        ("f1tenth_benchmarks/esp_centerline.csv", 237),
        ("tumftm/Monza.csv", 5790),
        ("tumftm/Norisring.csv", 2260),
    ],
)
def test_peoples_files_are_read(shared, file, length):
    described = describe_track(path := shared / "data/tracks" / file)
    assert is_track(path) and described["closed"] and described["length_m"] == pytest.approx(length, rel=0.005)


def test_flights_are_not_tracks(shared):
    assert not any(map(is_track, (shared / "data/tracks/crazyswarm").glob("*.csv")))


@pytest.mark.parametrize("file", ["f1tenth_racetracks/Spielberg_raceline.csv", "f1tenth_gym/example_waypoints.csv"])
def test_no_limit_slows_a_race_line_at_85_percent(shared, file):
    path = shared / "data/tracks" / file
    along, *_, curvatures, given, _ = np.loadtxt(path, delimiter=";").T
    track = load_track(path, 0.85)
    assert track.duration == pytest.approx((2 * np.diff(along) / (given[1:] + given[:-1])).sum() / 0.85, rel=1e-3)
    assert np.abs(track.rows[:, CURVATURE]).max() == pytest.approx(np.abs(curvatures).max(), rel=0.02)


def test_progress_keeps_its_branch_at_a_crossing():
    track, progress = load_track("lap"), 0.0
    noise = np.random.default_rng(0).normal(0, 0.03, (2 * track.end, 2))
    for row, point in enumerate(np.tile(track.rows[:, :2], (2, 1)) + noise):
        progress = advanced(track.rows, progress, *point)
        assert progress == pytest.approx(row, abs=1.5)


def test_a_planners_staircase_with_a_right_angle_is_rounded_and_ends_at_rest():
    leg = np.arange(0, 6, 0.05)
    points = np.vstack([np.column_stack([leg, 0.05 * (leg // 1 % 2)]), np.column_stack([6 + 0 * leg, leg])])
    track = path_track("path", np.column_stack([points, np.zeros(len(points))]))
    assert np.abs(track.rows[:, CURVATURE]).max() <= speeds.MOST_CURVATURE
    assert track.pose(track.end)[:2] == pytest.approx((6, 5.95)) and track.rows[track.end, SPEED] == 0


def test_random_lines_keep_within_the_limits():
    lines = random_lines(16, 0)
    speed, changes = lines[..., SPEED], np.diff(lines[..., SPEED] ** 2) / 0.2
    assert (speed**2 * np.abs(lines[..., CURVATURE])).max() == pytest.approx(speeds.MOST_CORNERING)
    assert -speeds.MOST_BRAKING - 1e-6 <= changes.min() < changes.max() <= speeds.MOST_ACCELERATION + 1e-6


def test_an_approach_reaches_any_goal_without_a_gap():
    for x, y, yaw, speed in np.random.default_rng(0).uniform((-5, -5, -7, 0), (5, 5, 7, 6), (100, 4)):
        way = approach(goal_track("goal", (x, y, yaw)), (0, 0, 1), speed)
        steps = np.linalg.norm(np.diff(way.track.rows[:, :4], axis=0), axis=1)
        assert way.track.start == pytest.approx((0, 0, 1)) and steps.max() < 0.15
        assert way.track.rows[way.rows, :2] == pytest.approx((x, y))
