import re
from pathlib import Path

import pytest

from entropy_ctrl.printing import as_text
from entropy_policies.limits import Limits
from entropy_policies.policy import find_policy, load_policy, shipped_policies
from entropy_sim.errors import InputError
from entropy_training.calibration.compose import with_metadata
from entropy_training.evaluate import evaluate

FRAGILE = Path(__file__).parents[1] / "released/policies/quadrotor-ppo.onnx"  # trained on healthy robots only


@pytest.mark.parametrize("name", [name for name in shipped_policies() if name.startswith("quadrotor-")])
def test_shipped_policies_fly_in_pybullet_without_an_alarm(name):
    scores = evaluate(name, episodes=10)
    assert scores["rmse_m"] < 0.02 and scores["failure_rate"] == scores["alarm_rate"] == 0


@pytest.mark.parametrize("file", ["figure8.csv", "traj0.csv", "waypoints.csv#1"])
def test_the_policy_beats_the_fallback_on_crazyswarms_files(shared, file):
    scores = evaluate("quadrotor", reference=shared / "data/tracks/crazyswarm" / file, world="batched")
    assert scores["rmse_m"] < min(0.02, scores["classical"]["rmse_m"])
    assert scores["failure_rate"] == scores["alarm_rate"] == 0


def test_both_worlds_give_the_same_score():
    first, second = (evaluate("quadrotor-ppo", world=world, episodes=5)["rmse_m"] for world in ("batched", "pybullet"))
    assert first == pytest.approx(second, rel=0.02)


def test_the_monitor_saves_a_robot_that_the_policy_alone_would_crash():
    alone, monitored = (
        evaluate(FRAGILE, world="batched", faults=["latency=0.04@4"], monitor=on) for on in (False, True)
    )
    assert alone["failure_rate"] > 0.8 and alone["alarm_rate"] == 0 and alone["rmse_m"] > 0.5
    assert monitored["failure_rate"] == 0 and monitored["alarm_rate"] == 1
    assert monitored["alarm_causes"].keys() <= {"rate_error_radps", "surprise"}


def test_the_share_that_the_fallback_flew_stands_beside_the_error():
    alone, monitored = (evaluate(FRAGILE, world="batched", fault="wind=5@4", monitor=on) for on in (False, True))
    assert monitored["faults"] == ["wind=5@4"] and monitored["rmse_m"] < alone["rmse_m"] / 2
    assert alone["fallback_share"] == 0 and "fallback in control" not in as_text(alone)
    assert 0.5 < monitored["fallback_share"] <= 1 and monitored["classical"]["fallback_share"] == 0
    shown = re.search(r"^rmse_m +[\d.]+ \(fallback in control for ([\d.]+)%\)", as_text(monitored), re.MULTILINE)
    assert float(shown[1]) == pytest.approx(100 * monitored["fallback_share"], abs=0.1)


@pytest.mark.parametrize("task", ["quadrotor", "quadrotor-rates", "vehicle", "opencat"])
def test_every_robot_has_the_documented_figures_and_a_policy_that_never_acts_gets_no_credit(task, tmp_path):
    source = find_policy(f"{task}-ppo")
    tripped = load_policy(source).changed(thresholds={"state_age_s": Limits(high=0.0)})
    (path := tmp_path / "tripped.onnx").write_bytes(with_metadata(source.read_bytes(), tripped.metadata))
    scores = evaluate(path, world="batched", episodes=2)
    keys = {"speed_mps", "return_mean", "failure_rate", "alarm_rate", "alarm_causes", "stop_rate", "fallback_share"}
    keys |= {"yaw_rate_radps"} if task == "opencat" else {"rmse_m", "rmse_std_m", "max_error_m"}
    assert keys <= scores["classical"].keys() <= scores.keys()
    assert scores["fallback_share"] == scores["alarm_rate"] == 1


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"episodes": 0}, "episodes"), ({"world": "mars"}, "mars"), ({"reference": "no.csv"}, r"no\.csv")],
)
def test_bad_options_are_refused(options, cause):
    with pytest.raises(InputError, match=cause):
        evaluate("quadrotor-ppo", **options)
