import math
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from entropy_sim.errors import InputError
from entropy_sim.quadrotor.constants import PERIOD
from entropy_sim.references.files import describe_reference, read_reference
from entropy_sim.tracks.files import load_track
from entropy_sim.tracks.track import LEFT, RIGHT, SPEED

SEEDED = settings(deadline=None, derandomize=True, database=None, max_examples=40)
ANGLES = np.linspace(0, math.tau, 24, endpoint=False)
SCALES = {"": 1, "m": 1, "cm": 100, "mm": 1000}
# A ResourceWarning comes whenever garbage is collected, and may be that of any earlier test.
pytestmark = pytest.mark.filterwarnings("error", "ignore::ResourceWarning")


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("readers") / "mine.csv"


@st.composite
def saved(draw, lengths, others):
    """Columns in any order, unit, letter case, separator, decimal mark and line ending."""
    columns = {}
    for name, values in lengths.items():
        unit, form = draw(st.sampled_from(list(SCALES))), draw(st.sampled_from(["{}[{}]", "{}_{}"]))
        columns[form.format(name, unit) if unit else name] = np.multiply(values, SCALES[unit])
    columns |= others
    names = draw(st.permutations(list(columns)))
    separator, point = draw(st.sampled_from([",.", ";.", ";,", "\t.", "\t,", " ."]))
    rows = [[f"{value:.6f}".replace(".", point) for value in row] for row in zip(*map(columns.get, names), strict=True)]
    header = draw(st.sampled_from(["", "# "])) + draw(st.sampled_from([str.lower, str.upper]))(separator.join(names))
    above = draw(st.sampled_from(["", "\ufeff", "Hall\n\n", "# 2 laps, by hand\n"]))
    return above + draw(st.sampled_from(["\n", "\r\n", "\n\n"])).join([header, *map(separator.join, rows)])


@SEEDED
@given(st.lists(st.tuples(*[st.floats(0.5, 1.5)] * 3), min_size=1, max_size=4), st.booleans(), st.data())
def test_points_are_passed_on_time_however_they_are_saved(path, points, as_waypoints, data):
    times = 5.0 * np.arange(len(points))
    others = {"t": times + 100} | ({"id": np.ones(len(points))} if as_waypoints else {})
    path.write_text(data.draw(saved(dict(zip("xyz", np.transpose(points), strict=True)), others)))
    reference = read_reference(path)
    assert np.array([reference.at(round(time / PERIOD))[:3] for time in times]) == pytest.approx(
        np.array(points), abs=1e-5
    )


@SEEDED
@given(st.floats(3, 20), st.floats(-1000, 1000), st.floats(0.5, 3), st.floats(0.2, 2), st.data())
def test_a_circle_keeps_its_length_speed_and_widths_however_it_is_saved(path, radius, centre, speed, width, data):
    ones = np.ones(len(ANGLES))
    lengths = {"x": centre + radius * np.cos(ANGLES), "y": radius * np.sin(ANGLES)}
    lengths |= {"w_tr_right": width * ones, "w_tr_left": 2 * width * ones}
    path.write_text(data.draw(saved(lengths, {"speed": speed * ones})))
    track = load_track(path)
    assert track.closed and track.length == pytest.approx(math.tau * radius, rel=0.01)
    assert np.abs(track.rows[:, [SPEED, RIGHT, LEFT]] - [speed, width, 2 * width]).max() < 1e-5


CELLS = st.sampled_from(["0", "1", "2", "-3", "0.5", "0.011", "7", "1e-300", "1e29", "1e308", "nan", ""])


@st.composite
def tables(draw, *headers):
    header = draw(st.sampled_from(headers))
    row = st.lists(CELLS | st.sampled_from("1234"), min_size=header.count(",") + 1, max_size=header.count(",") + 1)
    return "\n".join([header, *map(",".join, draw(st.lists(row, max_size=5)))])


@pytest.mark.slow
@settings(SEEDED, max_examples=150)
@given(tables("x,y", "x,y,v", "x,y,w_tr_right,w_tr_left"))
def test_any_table_is_a_finite_track_or_is_refused(path, text):
    path.write_text(text)
    with suppress(InputError):
        assert np.isfinite(load_track(path).rows).all()


@settings(SEEDED, max_examples=150)
@given(tables("x,y,z", "x,y,z,yaw", "t,x,y,z", "id,x,y,z,t"))
def test_any_table_is_a_finite_flight_or_is_refused(path, text):
    path.write_text(text)
    with suppress(InputError):
        assert math.isfinite(describe_reference(path)["length_m"])
