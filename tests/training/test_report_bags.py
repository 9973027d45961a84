import base64
import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from transforms3d.euler import euler2quat

from entropy_policies.bags.flight import Alarm, PhaseChange, Recording
from entropy_policies.bags.moments import events_of, steady_time
from entropy_sim.state import imu_and_joints
from entropy_training.reports.bag import flight_page
from entropy_training.reports.plots import spans, thin
from entropy_training.reports.poses import euler_angles
from entropy_training.reports.report import report

MARKUP = '</script><a href="#x">a</a><img src=x onerror="window.ran=1">{{ 7*7 }} &amp;'


def make_flight(rows, signals=("tilt_rad",), **changes):
    """At 100 Hz, along x at 1 m/s."""
    random, time = np.random.default_rng(0), np.arange(rows) / 100
    states = np.zeros((rows, 13))
    states[:, 0], states[:, 3] = time, 1
    states[:, :7] += random.normal(0, 0.001, (rows, 7))
    values = {name: random.random(rows) for name in signals}
    values |= {f"reference_{axis}": states[:, index].round(2) for index, axis in enumerate("xyz")}
    applied, sources = random.random((rows, 4)), np.full(rows, "policy", "U8")
    flight = Recording(1.8e9 + time, states, tuple("abcd"), applied, sources, values, [], [], 0.01, {}, None)
    return replace(flight, **{"limits": {signals[0]: (-np.inf, 2.0)}} | changes)


def unpacked(array):
    return np.frombuffer(base64.b64decode(array["bdata"]), "<f4")


def traces(page, name, figure="timeline"):
    return [trace for trace in page.extras[figure]["data"] if trace["name"] == name]


@pytest.mark.parametrize("seed", range(20))
def test_thinning_keeps_every_lone_spike_and_breaks_the_line_only_at_gaps(seed):
    random = np.random.default_rng(seed)
    rows, buckets = int(random.integers(3000, 20_000)), int(random.integers(30, 200))
    time, values = np.arange(rows) / 100, random.random(rows)
    values[random.random(rows) < 0.1] = values[1000:1500] = np.nan
    spikes = np.arange(random.integers(300), rows, 800)
    values[spikes] = random.choice([-5, 5], len(spikes))
    x, y = thin(time, values, buckets, np.arange(50), gap_s=0.2)
    assert set(time[spikes]) <= set(x[np.abs(y) == 5]) and len(x) <= 2 * buckets + 60
    assert np.isnan(y).sum() == (np.diff(time[np.isfinite(values)]) > 0.2).sum() > 0
    assert set(time[:50][np.isfinite(values[:50])]) <= set(x)


def test_joined_spans_still_cover_every_row():
    time, holds = np.arange(5000.0), np.random.default_rng(0).random(5000) < 0.05
    starts, ends = spans(time, holds, 1.0, most=20)
    assert len(starts) == 20 and ((starts <= time[holds, None]) & (time[holds, None] < ends)).any(axis=1).all()
    np.testing.assert_equal(spans(time[:5], np.array([1, 1, 0, 0, 1], bool), 1.0, 20), [[0, 4], [2, 5]])


def test_angles_are_those_of_transforms3d():
    angles = np.random.default_rng(0).uniform(-1, 1, (50, 3)) * (3, 1.5, 3)
    np.testing.assert_allclose(euler_angles(-2 * np.array([euler2quat(*row) for row in angles])), angles)
    assert np.isnan(euler_angles(np.zeros((1, 4)))).all()


@pytest.mark.parametrize("alarms", [10, 600])
def test_ten_minutes_fit_ten_megabytes_with_their_spikes_and_a_playback_of_each_alarm(alarms):
    flight = make_flight(60_000, ["tilt_rad", *"efghijklmno"])
    flight.alarms.extend(Alarm(stamp, "tilted") for stamp in flight.time[50 :: 60_000 // alarms])
    flight.signals["tilt_rad"][[12_345, 33_333]] = 9, -9
    flight.signals["e"][45_678], flight.states[23_456, 1], flight.sources[7::9] = np.inf, 3, "held"
    page = flight_page(flight, "")
    assert len(page.render()) <= 10e6
    x, y = (unpacked(traces(page, "tilt_rad")[0][axis]) for axis in "xy")
    assert x[np.abs(y) == 9] == pytest.approx([123.45, 333.33])
    assert unpacked(traces(page, "limit")[0]["y"]).tolist() == [2, 2]
    assert traces(page, "e not finite")[0]["base"] == [456.78]
    assert np.nanmax(unpacked(traces(page, "policy", "path")[0]["y"])) == 3
    frames, clips = unpacked(page.extras["playback"]["time"]), page.extras["playback"]["clips"]
    assert len(clips) == alarms + 1 and all(np.float32(clip["at"]) in frames for clip in clips)
    assert bool(page.warnings) == (alarms == 600)
    if alarms == 10:
        assert (np.abs(x - 60.5) < 1.005).sum() == (np.abs(frames - 60.5) < 1.005).sum() == 201


def test_after_the_clock_jumps_an_alarm_stays_with_the_episode_that_raised_it():
    flight = make_flight(300, time=np.concatenate([np.arange(100), np.arange(100), 1e11 + np.arange(100)]) / 100)
    flight.signals["mode"] = 1.0 * (np.arange(300) >= 140)
    flight.alarms.append(Alarm(0.4, "tilted"))
    flight.phases.append(PhaseChange(1e10, "crashed", "", 300))
    assert steady_time(flight) == pytest.approx(np.arange(300) / 100, abs=1e-4)
    found = [event[:2] for event in events_of(flight)[0]]
    assert found == [(100, "clock"), (140, "alarm"), (200, "clock"), (299, "crashed"), (299, "end")]


def test_an_opencats_states_are_not_taken_for_a_path():
    states = np.tile([*euler2quat(0.3, -0.2, 1), *[0.1] * 9], (50, 1))
    page = flight_page(make_flight(50, states=states, layout=imu_and_joints(tuple("abcdefgh"))), "")
    assert page.extras["path"] is None and not traces(page, "x")
    assert unpacked(page.extras["playback"]["angles"])[:3] == pytest.approx([0.3, -0.2, 1])


@pytest.mark.parametrize(
    ("stack", "shown", "warned"),
    [
        ('{"policy": "mine.onnx", "fault": "", "monitor": true}', {"policy": "mine.onnx", "monitor": True}, False),
        ('{"monitor": false}', {"monitor": False}, True),
        ('{"policy": "classical"}', {"policy": "classical"}, True),
        ("Tuesday's flight", {"stack": "Tuesday's flight"}, False),
    ],
)
def test_a_page_lists_the_stacks_options_and_says_if_the_thresholds_were_not_in_force(stack, shown, warned):
    page = flight_page(make_flight(20, about={"stack": stack}), "")
    assert dict(list(page.facts.items())[3:]) == shown and ("no monitor" in str(page.warnings)) == warned


@pytest.mark.filterwarnings("error", "ignore::ResourceWarning")
@pytest.mark.parametrize("rows", [1, 5])
@pytest.mark.parametrize("value", [np.nan, np.inf, 0, 1e300])
def test_a_flight_of_nonsense_still_gets_a_page(rows, value):
    flight = make_flight(rows, states=np.full((rows, 13), value, float), period_s=np.nan, loss="it is cut")
    for values in (*flight.signals.values(), flight.applied):
        values[:] = value
    assert b"part of the bag is lost: it is cut" in flight_page(flight, "").render()


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not shutil.which("chromium"):
        pytest.skip("needs Chromium")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"])


@pytest.fixture
def visit(browser):
    """Opens a page. By the end of the test, it must have asked for nothing else and logged no error."""
    tab, troubles = browser.new_page(viewport={"width": 1200, "height": 800}), []
    tab.set_default_timeout(120_000)
    tab.on("pageerror", lambda error: troubles.append(error))
    tab.on("console", lambda message: message.type == "error" and troubles.append(message.text))  # blocked loads too

    def open_page(path):
        tab.on("request", lambda request: request.url != path.as_uri() and troubles.append(request.url))
        tab.goto(path.as_uri())
        tab.wait_for_selector("body[data-ready]")
        return tab

    yield open_page
    tab.close()
    assert not troubles


def test_a_bag_plays_back_in_a_browser(visit, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    from report_page import write_bag

    write_bag(tmp_path / "bag", minutes=0.2, alarms=2)
    assert report(tmp_path / "bag")["warnings"] == []
    tab = visit(tmp_path / "bag.html")
    assert "rate_error_radps (trips above 5)" in tab.text_content("#timeline")
    assert tab.text_content("#now") == "3.00 s (+0.00 s): fallback"
    assert not tab.locator(".modebar-btn[data-title*=Share i], .modebar-btn[data-title*=Cloud i]").count()

    tab.select_option("#clip", index=1)
    assert tab.evaluate("timeline.layout.xaxis2.range") == pytest.approx([5, 11], abs=0.011)
    tab.fill("#frame", "1070")
    tab.click("#play")
    tab.wait_for_selector("#play:text('Play')")
    assert tab.text_content("#now") == "11.00 s (+2.00 s): policy"
    assert tab.evaluate("stage.data[1].x.at(-1)") == pytest.approx(np.sin(11), abs=0.05)
    cursor, area = (tab.locator(part).bounding_box() for part in ("#cursor", "#timeline .xy > .nsewdrag"))
    assert cursor["x"] == pytest.approx(area["x"] + area["width"], abs=2)
    tab.click("#whole")
    assert tab.evaluate("timeline.layout.xaxis2.range") == pytest.approx([0, 12], abs=0.011)


def test_text_from_a_bag_stays_text(visit, tmp_path):
    names = {"about": {MARKUP: MARKUP}, "actuators": (MARKUP, *"bcd"), "alarms": [Alarm(1.8e9, MARKUP)]}
    (tmp_path / "page.html").write_bytes(flight_page(make_flight(20, [MARKUP], **names), MARKUP).render())
    tab = visit(tmp_path / "page.html")
    for place in ("h1", "dt", "dd", "td", "option", ".annotation-text", "#timeline .traces text"):
        assert MARKUP in " ".join(tab.locator(place).all_text_contents())
    assert tab.evaluate("window.ran") is None and not tab.locator("img, svg a").count()


def test_a_comparison_is_drawn_with_its_names_as_text(visit, tmp_path):
    measure = {"name": MARKUP, "old": 3, "new": 1, "difference": -2, "low": -3, "high": -1}
    fields = dict.fromkeys(["old", "new", "reason"], MARKUP) | {"verdict": "better", "episodes": 5}
    conditions = [{"name": MARKUP, "measures": [measure]}]
    (tmp_path / "gate.json").write_text(json.dumps(fields | {"conditions": conditions}))
    tab = visit(Path(report(tmp_path / "gate.json")["report"]))
    assert tab.text_content(".ytick") == tab.text_content(".annotation-text") == MARKUP
    low, high = tab.evaluate("document.querySelector('.plot').layout.xaxis.range")
    assert low <= -3 and high > 0
