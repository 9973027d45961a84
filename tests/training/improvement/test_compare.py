import numpy as np
import pytest

from entropy_policies.policy import load_policy
from entropy_sim.errors import InputError
from entropy_sim.faults import parse_faults
from entropy_training.evaluate import evaluate
from entropy_training.improvement.compare import compare, judge, measures
from entropy_training.improvement.robots import ROBOTS
from entropy_training.reports.comparison import Condition
from entropy_training.reports.report import report
from entropy_training.scores import Outcomes

ERRORS = np.random.default_rng(0).uniform(0.8, 1.2, 50)


def condition(name, failures=(0, 0), error=1.0):
    old, new = (
        Outcomes(np.arange(50) < count, scale * ERRORS, ERRORS)
        for count, scale in zip(failures, (1, error), strict=True)
    )
    return Condition(name=name, measures=measures(old, new, "rmse_m"))


@pytest.mark.parametrize(
    ("nominal", "faulted", "verdict"),
    [
        ({}, {}, "unclear"),
        ({"error": 1.15}, {"failures": (30, 1)}, "better"),
        ({"error": 1.2}, {"failures": (30, 1)}, "unclear"),
        ({"error": 1.3}, {"failures": (30, 1)}, "worse"),
        ({"failures": (0, 1)}, {"failures": (30, 1)}, "unclear"),
        ({"error": 0.5}, {"failures": (2, 20)}, "worse"),
        ({}, {"failures": (3, 0)}, "unclear"),
        ({}, {"error": 0.5}, "better"),
        ({}, {"error": 0.97}, "unclear"),
        ({}, {"failures": (50, 50), "error": 0.5}, "unclear"),
    ],
)
def test_verdicts(nominal, faulted, verdict):
    assert judge([condition("nominal", **nominal), condition("faulted", **faulted)])[0] == verdict


def test_a_policy_against_itself_differs_in_nothing(tmp_path):
    out = tmp_path / "gate" / "comparison.json"
    result = compare("vehicle-ppo", "vehicle-ppo", faults=["friction=0.5@2"], episodes=10, out=out)
    assert (result["verdict"], result["passed"]) == ("unclear", False)
    assert [one["name"] for one in result["conditions"]] == ["nominal", "friction=0.5@2"]
    assert {measure["difference"] for one in result["conditions"] for measure in one["measures"]} == {0}
    assert [one["measures"][0]["old"] > 0.5 for one in result["conditions"]] == [False, True]
    assert "Verdict: unclear" in result.as_text() and report(out.parent)["kind"] == "comparison"
    with pytest.raises(InputError, match="already exists"):
        compare("vehicle-ppo", "vehicle-ppo", out=out)


@pytest.mark.parametrize("task", ["quadrotor-rates", "vehicle", "opencat"])
def test_its_episodes_are_those_of_eval(task):
    faults, trial = ["latency=0.05@4"], ROBOTS[task].trial
    outcomes = trial(load_policy(f"{task}-ppo"), trial.load("", False, 1), parse_faults(faults), 1, 3).run()
    scores = evaluate(f"{task}-ppo", faults=faults, episodes=1, seed=3, monitor=False)
    assert (outcomes.returns[0], outcomes.failed[0]) == (pytest.approx(scores["return_mean"]), scores["failure_rate"])
    assert outcomes.errors[0] == pytest.approx(scores.get("rmse_m", outcomes.errors[0]))


@pytest.mark.parametrize(
    ("new", "options", "cause"),
    [
        ("vehicle-ppo", {}, "different tasks, 'quadrotor' and 'vehicle'"),
        ("quadrotor-sac", {"faults": ["servo=0.5"]}, "no such fault"),
        ("quadrotor-sac", {"episodes": 3}, "from 10 to"),
        ("quadrotor-sac", {"speed_scale": 0.5}, "does not apply"),
    ],
)
def test_refusals(new, options, cause):
    with pytest.raises(InputError, match=cause):
        compare("quadrotor-ppo", new, **options)
