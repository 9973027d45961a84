import base64
import json

import numpy as np
import pytest
from transforms3d.euler import euler2quat

from entropy_policies.bags.changes import Change, Span
from entropy_policies.bags.flight import Alarm, PhaseChange
from entropy_policies.bags.moments import events_of, in_control, steady_time
from entropy_policies.monitor import Limits, Monitor, Stages
from entropy_sim.geometry import Geometry
from entropy_sim.state import imu_and_joints
from entropy_training.reports.bag import bag_page, flight_page
from entropy_training.reports.plots import spans, thin
from entropy_training.reports.poses import euler_angles
from entropy_training.reports.solids import shapes_of, solid

from .samples import RELEASED, make_flight, stopped_flight


def unpacked(array):
    return np.frombuffer(base64.b64decode(array["bdata"]), "<f4")


def traces(charts, name):
    return [trace for chart in charts for trace in chart.figure["data"] if trace["name"] == name]


def lanes(page):
    return page.extras["timeline"][0].figure["layout"]["yaxis"]["ticktext"]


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
    charts = page.extras["timeline"]
    assert len(page.render()) <= 10e6
    x, y = (unpacked(traces(charts, "tilt_rad")[0][axis]) for axis in "xy")
    assert x[np.abs(y) == 9] == pytest.approx([123.45, 333.33])
    assert unpacked(traces(charts, "limit")[0]["y"]).tolist() == [2, 2]
    assert unpacked(traces(charts, "not finite")[0]["x"])[:2] == pytest.approx([456.78, 456.79])
    assert np.nanmax(unpacked(traces(page.sections[0].charts, "policy")[0]["y"])) == 3
    frames, clips = unpacked(page.extras["playback"]["time"]), page.extras["events"]
    assert len(clips) == alarms + 1 and all(np.float32(at) in frames for at, _ in clips)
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
    assert not page.sections[0].charts and not traces(page.extras["timeline"], "x")
    assert unpacked(page.extras["playback"]["angles"])[:3] == pytest.approx([0.3, -0.2, 0])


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
    assert dict(page.sections[1].rows[2:]) == shown and ("no monitor" in str(page.warnings)) == warned


@pytest.mark.filterwarnings("error", "ignore::ResourceWarning")
@pytest.mark.parametrize("rows", [1, 5])
@pytest.mark.parametrize("value", [np.nan, np.inf, 0, 1e300])
def test_a_flight_of_nonsense_still_gets_a_page(rows, value):
    flight = make_flight(rows, states=np.full((rows, 13), value, float), period_s=np.nan, loss="it is cut")
    for values in (*flight.signals.values(), flight.applied):
        values[:] = value
    assert b"part of the bag is lost: it is cut" in flight_page(flight, "").render()


def test_a_stop_by_the_monitor_has_its_own_lane_and_its_limit():
    page = flight_page(stopped_flight(), "")
    assert page.headline.text == "Stopped by the monitor at 8.00 s: error_m is 6.5, above 6"
    assert lanes(page) == ["policy", "fallback", "stop", "fault", "alarm", "monitor stop"]
    _, first, second, *_ = page.extras["timeline"]
    assert (first.title, first.note, second.title) == ("error_m", "trips above 3, stops the robot above 6", "tilt_rad")
    assert [unpacked(trace["y"])[0] for trace in traces([first], "limit")] == [3, 6]


@pytest.mark.parametrize(("values", "limit"), [([3.0], 2), ([-1.0], -1e-5), ([3.0, 9.0], 8), ([np.nan], None)])
def test_the_signal_and_the_limit_are_read_from_the_monitors_own_words(values, limit):
    stages = Stages(stops={"e": Limits(high=8.0)})
    monitor, flight = Monitor({"e": Limits(-1e-5, 2.0)}, 1, 0.01, stages), make_flight(9, "fe", limits={})
    for monitor.signals[0] in values:
        monitor.update()
    flight.alarms.append(Alarm(flight.time[4], monitor.reason()))
    chart = flight_page(flight, "").extras["timeline"][1]
    drawn = [unpacked(trace["y"])[0] for trace in traces([chart], "limit")]
    assert chart.title == "e" and drawn == pytest.approx([] if limit is None else [limit])


@pytest.mark.parametrize(
    ("phase", "reason", "alarm", "headline"),
    [
        ("crashed", "it fell", "", "Crashed at 0.50 s: it fell. No signal had tripped"),
        ("crashed", "it fell", "tilt_rad is 3, above 2", "Crashed at 0.50 s: it fell. tilt_rad tripped at 0.20 s"),
        ("estop", "estop", "", "Emergency stop at 0.50 s. No signal had tripped"),
        ("stopping", "watchdog", "", "Stopped by the driver at 0.50 s: watchdog. No signal had tripped"),
        ("stopping", "disarm", "mark_failure", "Marked as a failure at 0.20 s"),
        ("stopping", "disarm", "it left the track", "Alarm at 0.20 s: it left the track. No signal had tripped"),
        ("stopping", "the duration is over", "", "No alarm, crash or forced stop in 0.99 s"),
    ],
)
def test_the_headline_gives_the_gravest_failure(phase, reason, alarm, headline):
    flight = make_flight(
        100, phases=[PhaseChange(0, phase, reason, 50)], alarms=[Alarm(1.8e9 + 0.2, alarm)] * bool(alarm)
    )
    assert flight_page(flight, "").headline.text == headline


def test_faults_are_timed_from_the_first_arming_and_anew_after_a_reset():
    flight = make_flight(1000, about={"stack": '{"fault": "motor=0.7,wind=5@3..4,push=1@50"}'})
    changes = [(-200, "armed", "arm"), (50, "disarmed", "disarm"), (70, "armed", "arm"), (500, "disarmed", "reset")]
    for row, phase, reason in [*changes, (650, "armed", "arm")]:
        flight.phases.append(PhaseChange(1.8e9 + row / 100, phase, reason, max(0, row)))
    assert [(row, reason) for row, kind, reason in events_of(flight)[0] if kind == "fault"] == [
        (0, "motor=0.7 begins, 0 s after arming and 2.00 s before the bag"),
        (100, "wind=5 begins, 3 s after arming"),
        (200, "wind=5 ends, 4 s after arming"),
        (650, "motor=0.7 begins, 0 s after arming"),
        (950, "wind=5 begins, 3 s after arming"),
    ]
    flight.phases[:3] = [PhaseChange(1.8e9 - 1, "armed", "arm", 0, simulated_s=1.0)]  # it holds only a second arming
    assert (100, "fault", "wind=5 begins, 3 s after arming") in events_of(flight)[0]
    flight.phases.insert(1, PhaseChange(1.8e9 + 1.5, "armed", "arm", 150, simulated_s=3.25))  # the stamps had leapt
    assert (225, "fault", "wind=5 ends, 4 s after arming") in events_of(flight)[0]


def test_a_stored_bag_has_its_fault_where_the_fit_found_it_and_names_its_policy():
    page = bag_page(RELEASED / "bags/quadrotor-failure")
    onset = json.loads((RELEASED / "improved/findings.json").read_text())[0]["onset_s"]
    assert page.headline.details[0] == f"{onset:.2f} s, fault: latency=0.048 begins, 1.5 s after arming"
    assert page.extras["timeline"][1].title in page.headline.text
    assert page.facts["policy"].startswith("quadrotor-ppo") and "unknown" not in lanes(page)


def test_only_the_states_at_a_bags_ends_borrow_their_neighbours_controller():
    flight = make_flight(9)
    flight.sources[[0, 3, 6, 7, 8]] = ""
    assert (in_control(flight) == "").nonzero()[0].tolist() == [3, 8]


def test_solids_fill_their_shapes_and_face_outwards_and_a_mesh_becomes_a_rod(tmp_path):
    kinds = ['box size="1 2 3"', 'cylinder radius="1" length="3"', 'sphere radius="1"', 'capsule radius="1" length="3"']
    visuals = "".join(f"<visual><geometry><{kind}/></geometry></visual>" for kind in [*kinds, 'mesh filename="a.stl"'])
    joint = '<joint name="j" type="fixed"><parent link="a"/><child link="b"/><origin xyz="0 0 -2"/></joint>'
    (tmp_path / "a.urdf").write_text(f'<robot><link name="a">{visuals}</link><link name="b"/>{joint}</robot>')
    sizes = [(1, 2, 3), (2, 2, 3), (2, 2, 2), (2, 2, 5), (0.3, 0.3, 2)]
    for one, size in zip(map(solid, shapes_of(Geometry(tmp_path / "a.urdf"))), sizes, strict=True):
        corners = np.array(one["corners"])
        assert np.ptp(corners, axis=0) == pytest.approx(size, rel=0.1)
        for a, b, c, d, *_ in (corners[face] - corners.mean(axis=0) for face in one["faces"]):
            assert np.cross(c - a, d - b) @ a >= 0


def test_live_changes_are_events_and_each_policy_has_its_own_signals_and_limits():
    first, second = {"tilt_rad": (-np.inf, 2.0), "regret": (-np.inf, 5.0)}, {"tilt_rad": (-np.inf, 3.0)}
    flight = make_flight(500, ["tilt_rad", "regret"], limits=second, phases=[PhaseChange(1.8e9, "armed", "", 0)])
    flight.signals["regret"][200:] = np.nan
    flight.spans.extend([Span(slice(0, 200), "a", "1", False, first), Span(slice(200, 500), "b", "2", False, second)])
    changes = [(100, "take_over", "", "on request"), (200, "policy", "b", "now b"), (300, "fault", "motor=0.7@3", "")]
    flight.changes.extend(Change(flight.time[change[0]], *change) for change in changes)
    page = flight_page(flight, "")
    assert page.facts["policy"] == "a, b" and page.headline.text.startswith("No alarm")
    assert [line[:17] for line in page.headline.details] == [
        "1.00 s, take_over",
        "2.00 s, policy: n",
        "3.00 s, fault: mo",
    ]
    assert lanes(page) == ["policy", "change", "fault"] and not traces(page.extras["timeline"], "not finite")
    drawn = [(*unpacked(one["x"]), unpacked(one["y"])[0]) for one in traces(page.extras["timeline"][1:2], "limit")]
    assert drawn == [pytest.approx((0, 1.99, 2)), pytest.approx((2, 4.99, 3))]
    flight.alarms.append(Alarm(flight.time[400], "tilt_rad is 4, above 3"))
    assert flight_page(flight, "").facts["policy"] == "b, at the failure"


def test_a_planned_stop_is_in_the_headline_if_the_robot_crashes_in_it():
    phases = [PhaseChange(0, "stopping", "disarm", 20), PhaseChange(0, "crashed", "it fell", 50)]
    assert flight_page(make_flight(100, phases=phases), "").headline.details[0] == "0.20 s, stopping: disarm"
