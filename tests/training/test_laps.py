import re

import pytest

from entropy_policies.policy import shipped_policies
from entropy_sim.errors import InputError
from entropy_sim.tracks.files import load_track
from entropy_training.evaluate import evaluate
from entropy_training.train import train


@pytest.mark.parametrize("name", [name for name in shipped_policies() if re.match("vehicle-(?!race)", name)])
def test_shipped_policies_lap_in_pybullet_without_an_alarm(name):
    scores = evaluate(name, episodes=4)
    assert scores["rmse_m"] < (scores["classical"]["rmse_m"] / 2 if name == "vehicle-bptt" else 0.05)
    assert scores["failure_rate"] == scores["alarm_rate"] == scores["classical"]["failure_rate"] == 0
    assert scores["lap_time_s"] == pytest.approx(load_track("lap").duration, rel=0.02)


@pytest.mark.parametrize(
    "file",
    [
        "f1tenth_racetracks/Spielberg_raceline.csv",
        "f1tenth_racetracks/Spielberg_centerline.csv",
        "f1tenth_gym/example_waypoints.csv",
    ],
)
def test_the_policy_halves_pure_pursuits_error_on_peoples_tracks(shared, file):
    scores = evaluate("vehicle", reference=shared / "data/tracks" / file, speed_scale=0.85, world="batched")
    assert scores["rmse_m"] < min(0.05, scores["classical"]["rmse_m"] / 2)
    assert scores["failure_rate"] == scores["alarm_rate"] == 0


@pytest.mark.slow
def test_a_track_of_kilometres_is_lapped(shared):
    scores = evaluate("vehicle", reference=shared / "data/tracks/tumftm/Norisring.csv", world="batched", episodes=2)
    assert scores["rmse_m"] < 0.01 and scores["lap_time_s"] == pytest.approx(2260 / 6, rel=0.01)


def test_an_open_track_is_driven_to_its_end(tmp_path):
    (path := tmp_path / "bend.csv").write_text("x,y\n0,0\n10,0\n20,5\n")
    scores = evaluate("vehicle", reference=path, world="batched")
    assert scores["failure_rate"] == scores["alarm_rate"] == 0 and 3 < scores["lap_time_s"] < 6


def test_a_car_without_steering_loses_every_lap_even_to_a_late_fault():
    alone, monitored = (
        evaluate("vehicle", world="batched", faults=["steering=0@20"], monitor=on) for on in (False, True)
    )
    assert alone["failure_rate"] == monitored["alarm_rate"] == 1
    assert alone["lap_time_s"] is None and monitored["failure_rate"] < 0.5 < monitored["stop_rate"]


def test_the_monitor_saves_laps_that_the_policy_alone_would_lose():
    alone, monitored = (evaluate("vehicle", world="batched", faults=["push=3@3"], monitor=on) for on in (False, True))
    assert alone["failure_rate"] > 0.5 > monitored["failure_rate"]


@pytest.mark.parametrize("faults", ["steering=0.7", "friction=0.65@4", "lag=0.01,latency=0.1"])
def test_the_default_policy_beats_pure_pursuit_at_the_envelopes_ends(faults):
    scores = evaluate("vehicle", world="batched", episodes=6, faults=[faults], monitor=False)
    assert scores["rmse_m"] < 0.7 * scores["classical"]["rmse_m"] and scores["failure_rate"] == 0


def test_the_racing_policy_laps_in_pybullet_faster_than_pure_pursuit():
    scores = evaluate("vehicle-race", episodes=3)
    assert scores["lap_time_s"] < 0.75 * scores["classical"]["lap_time_s"] and scores["edge_distance_m"] > 0
    assert scores["failure_rate"] == scores["alarm_rate"] == scores["classical"]["failure_rate"] == 0


def test_the_racing_policy_slows_for_less_grip_that_it_is_not_told_of():
    full, low = (
        evaluate("vehicle-race", world="batched", episodes=6, faults=faults, monitor=False)
        for faults in ([], ["friction=0.65"])
    )
    assert low["lap_time_s"] > 1.1 * full["lap_time_s"] and low["failure_rate"] == full["failure_rate"] == 0


@pytest.mark.parametrize(
    "file", ["f1tenth_racetracks/Spielberg_centerline.csv", "f1tenth_benchmarks/aut_centerline.csv"]
)
def test_the_racing_policy_races_peoples_circuits(shared, file):
    scores = evaluate("vehicle-race", reference=shared / "data/tracks" / file, world="batched", episodes=4)
    assert scores["lap_time_s"] < 0.85 * scores["classical"]["lap_time_s"]
    assert scores["failure_rate"] == scores["classical"]["failure_rate"] == 0


def after_short_training(task, steps, folder):
    trained = train(task, steps=steps, settings={"decay_steps": steps}, out=folder, progress=False, monitor=False)
    return evaluate(trained.policy, world="batched", monitor=False)


def test_a_short_training_learns_to_hold_the_line(tmp_path):
    scores = after_short_training("vehicle", 300_000, tmp_path)
    assert scores["rmse_m"] < 0.05 and scores["failure_rate"] == 0


@pytest.mark.slow
def test_a_short_training_learns_to_race(tmp_path):
    scores = after_short_training("vehicle-race", 600_000, tmp_path)
    assert scores["lap_time_s"] < 0.9 * scores["classical"]["lap_time_s"] and scores["failure_rate"] < 0.3


@pytest.mark.parametrize(
    ("policy", "options", "cause"),
    [
        ("vehicle", {"speed_scale": 0}, "speed scale must be"),
        ("vehicle", {"faults": ["motor=0.5"]}, "no such fault"),
        ("quadrotor", {"speed_scale": 0.5}, "does not apply"),
    ],
)
def test_bad_options_are_refused(policy, options, cause):
    with pytest.raises(InputError, match=cause):
        evaluate(policy, **options)
