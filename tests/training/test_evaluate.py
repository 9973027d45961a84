import pytest

from entropy_policies.policy import shipped_policies
from entropy_sim.errors import InputError
from entropy_training.evaluate import evaluate


@pytest.mark.parametrize("name", [name for name in shipped_policies() if name.startswith("quadrotor-")])
def test_shipped_policies_fly_in_pybullet_without_an_alarm(name):
    scores = evaluate(name, episodes=10)
    assert scores["rmse_m"] < 0.02 and scores["failure_rate"] == scores["alarm_rate"] == 0


@pytest.mark.parametrize("file", ["figure8.csv", "traj0.csv", "waypoints.csv#1"])
def test_the_policy_beats_the_fallback_on_crazyswarms_files(shared, file):
    scores = evaluate("quadrotor-ppo", reference=shared / "data/tracks/crazyswarm" / file, world="batched")
    assert scores["rmse_m"] < min(0.02, scores["classical"]["rmse_m"])
    assert scores["failure_rate"] == scores["alarm_rate"] == 0


def test_both_worlds_give_the_same_score():
    first, second = (evaluate("quadrotor-ppo", world=world, episodes=5)["rmse_m"] for world in ("batched", "pybullet"))
    assert first == pytest.approx(second, rel=0.02)


def test_the_monitor_saves_a_robot_that_the_policy_alone_would_crash():
    alone, monitored = (
        evaluate("quadrotor-ppo", world="batched", faults=["latency=0.04@4"], monitor=on) for on in (False, True)
    )
    assert alone["failure_rate"] > 0.8 and alone["alarm_rate"] == 0 and alone["rmse_m"] > 0.5
    assert monitored["failure_rate"] == 0 and monitored["alarm_rate"] == 1
    assert monitored["alarm_causes"].keys() <= {"rate_error_radps", "surprise"}


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"episodes": 0}, "episodes"), ({"world": "mars"}, "mars"), ({"reference": "no.csv"}, r"no\.csv")],
)
def test_bad_options_are_refused(options, cause):
    with pytest.raises(InputError, match=cause):
        evaluate("quadrotor-ppo", **options)
