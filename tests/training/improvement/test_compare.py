import json
import zlib
from collections import namedtuple
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from entropy_policies.limits import Limits
from entropy_policies.policy import load_policy
from entropy_policies.registry import robot_spec
from entropy_sim.errors import InputError
from entropy_sim.faults import parse_faults
from entropy_training.calibration.compose import with_bare_graph
from entropy_training.evaluate import evaluate
from entropy_training.improvement.cases import Case, fault_case, from_the_start, under_way
from entropy_training.improvement.compare import UNSEEN, compare, load_reference
from entropy_training.improvement.comparison_file import Condition
from entropy_training.improvement.repairs import Repair, repairs_of
from entropy_training.improvement.verdict import judge, measures
from entropy_training.reports.report import report
from entropy_training.rollout import rollout

RELEASED = Path(__file__).parents[2] / "released" / "policies"
CAR = RELEASED / "vehicle-ppo.onnx"
ERRORS = np.random.default_rng(0).uniform(0.8, 1.2, 50)
QUADROTOR, REAL_EPISODES = robot_spec("quadrotor"), Case.episodes
Episodes = namedtuple("Episodes", "failed errors returns given_up alarmed")


def outcomes(task, case, count, seed, world="", steps=None):
    robot, policy = robot_spec(task), load_policy(task)
    episodes = case.episodes(robot, policy, load_reference(policy, None), count, False)
    episodes.steps = steps or episodes.steps
    return rollout(robot, episodes, world, seed, alter=case.alter)


@pytest.mark.parametrize("name", ["quadrotor-bptt", "quadrotor-sac-adaent"])
@pytest.mark.parametrize("thresholds", [{}, {"entropy": Limits(high=-1e3, patience=2)}])
def test_skipping_the_signals_between_readings_changes_no_episode(name, thresholds):
    whole, found = load_policy(name), []
    whole = whole.changed(thresholds=whole.metadata.thresholds | thresholds)
    for policy in (whole, with_bare_graph(whole)):
        episodes = fault_case(*parse_faults("motor=0.6@1")).episodes(
            QUADROTOR, policy, load_reference(policy, None), 4, True
        )
        episodes.steps = 200
        found.append(rollout(QUADROTOR, episodes, "batched", record=["commands", "signals"]).trajectories)
    assert np.array_equal(*(each["commands"] for each in found))
    assert np.array_equal(*(each["signals"][4::4] for each in found))
    assert np.array_equal(*(each["signals"] for each in found)) == bool(thresholds)


def condition(name, failures=(0, 0), error=1.0, stops=None, target=True):
    old, new = (
        Episodes(np.arange(50) < count, scale * ERRORS, ERRORS, *[np.arange(50) < stopped] * 2)
        for count, scale, stopped in zip(failures, (1, error), stops or (0, 0), strict=True)
    )
    return Condition(name=name, measures=measures(old, new, "rmse_m", bool(stops)), monitor=bool(stops), target=target)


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
        ({"error": 0.5}, {"failures": (50, 50)}, "unclear"),
        ({}, {"failures": (50, 36)}, "unclear"),
        ({}, {"failures": (30, 1), "target": False}, "unclear"),
        ({"error": 0.5}, {"failures": (0, 20), "target": False}, "worse"),
        ({"error": 0.5}, {"stops": (0, 20)}, "worse"),
        ({}, {"failures": (20, 0), "stops": (0, 20)}, "better"),
    ],
)
def test_verdicts(nominal, faulted, verdict):
    assert judge([condition("nominal", **nominal), condition("faulted", **faulted)])[0] == verdict


@pytest.mark.parametrize(("name", "verdict"), [("nominal", "worse"), ("faulted", "unclear")])
def test_an_error_that_falls_because_the_fallback_took_over_is_no_gain(name, verdict):
    never = np.zeros(50, bool)
    old, new = Episodes(never, ERRORS, ERRORS, never, never), Episodes(never, ERRORS / 5, ERRORS, never, ~never)
    found = Condition(name=name, measures=measures(old, new, "rmse_m", True), monitor=True, target=True)
    assert judge([found])[0] == verdict


def test_a_doubt_rules_out_better_but_does_not_hide_worse():
    assert judge([condition("nominal", error=0.5)], ["a poor fit"])[0] == "unclear"
    assert judge([condition("nominal", error=2)], ["a poor fit"])[0] == "worse"


@pytest.fixture
def equal_errors(monkeypatch):
    """Spares the bootstrap, where only failures differ."""
    monkeypatch.setattr("entropy_training.improvement.verdict.mean_interval", lambda gaps: (0, 0, 0))


@pytest.fixture
def gate(monkeypatch, altered_policy, equal_errors):
    """Compares two policies whose episodes fail by the chance `risk(is_new, fault names, monitor)`."""

    def run(risk, training=None, **options):
        def set_up(case, robot, policy, reference, count, monitor, hardware):
            drawn = case.faults, count, policy.name != "quadrotor-ppo", 2 if hardware else monitor
            return SimpleNamespace(error_name="rmse_m", drawn=drawn)

        def drawn(robot, episodes, world, seed, constants, alter):
            faults, count, is_new, monitor = episodes.drawn
            names = {fault.name for fault in faults} | ({"fitted"} if alter else set())
            key = repr((faults, count, seed, monitor, is_new))
            failed = np.random.default_rng(zlib.crc32(key.encode())).random(count) < risk(is_new, names, monitor)
            return Episodes(failed, *np.ones((2, count)), *np.zeros((2, count), bool))

        monkeypatch.setattr(Case, "episodes", set_up)
        monkeypatch.setattr("entropy_training.improvement.compare.rollout", drawn)
        return compare("quadrotor-ppo", altered_policy(training=training or {}), fault="latency=0.04@4", **options)

    return run


def repaired(is_new, names, monitor):
    return float("latency" in names and not is_new)


def test_a_repair_that_harms_nothing_is_better(gate):
    assert gate(repaired)["verdict"] == "better"


def test_harm_under_hardwares_monitor_alone_is_found(gate):
    result = gate(lambda is_new, names, monitor: float(is_new) if monitor == 2 else repaired(is_new, names, monitor))
    assert result["verdict"] == "worse" and result["reason"].startswith("nominal, as on hardware: failures")
    policy = load_policy(RELEASED / "quadrotor-ppo.onnx")
    monitor = REAL_EPISODES(Case(""), QUADROTOR, policy, load_reference(policy, None), 1, True, True).control.monitor
    assert not monitor.hands_back and monitor.limits["tracking_error_m"] == QUADROTOR.limits["tracking_error_m"]


def test_a_standard_fault_that_gets_worse_is_found(gate):
    result = gate(lambda *given: repaired(*given) + 0.92 * (given[0] and "wind" in given[1]))
    assert result["verdict"] == "worse" and result["reason"].startswith("wind=8@4: failures go from 0%")


@pytest.mark.parametrize("training", [{"repairs": [{"changed": {"latency": 0.05}}]}, {"fitted": {"latency": 0.05}}])
def test_an_earlier_repair_that_is_lost_is_found(gate, training):
    result = gate(lambda *given: repaired(*given) + (given[0] and "fitted" in given[1]), training)
    assert result["verdict"] == "worse" and "latency=0.05@4: failures go from 0% to 100%" in result["reason"]


@pytest.mark.parametrize("monitor", [False, True])
def test_rare_crashes_under_the_monitor_are_found(gate, monitor):
    def risk(is_new, names, monitor):
        return (0.031 if is_new else 0.003) * ("latency" in names) if monitor else repaired(is_new, names, monitor)

    result = gate(risk, monitor=monitor)
    assert result["verdict"] == "worse"
    assert {one["monitor"] for one in result["conditions"]} == {True, monitor}


def test_a_new_repair_gets_many_monitored_episodes_from_the_start_too(gate):
    conditions = gate(repaired, {"repairs": [{"changed": {"payload": 0.1}}]})["conditions"]
    assert [(one["name"], one["episodes"]) for one in conditions if "payload=0.1" in one["name"]] == [
        ("payload=0.1@4", 100),
        ("payload=0.1@4, monitor on", 1000),
        ("payload=0.1", 100),
        ("payload=0.1, monitor on", 1000),
    ]


def test_many_conditions_do_not_make_worse_fire_by_chance(equal_errors):
    random = np.random.default_rng(0)

    def drawn():
        old, new = (Episodes(random.random(100) < 0.2, *np.ones((4, 100))) for _ in range(2))
        return Condition(name="", measures=measures(old, new, "rmse_m"))

    gates = [[drawn() for _ in range(20)] for _ in range(100)]
    uncorrected = sum(any(one.measures[0].low > 0 for one in conditions) for conditions in gates)
    assert uncorrected > 25 and sum(judge(conditions)[0] == "worse" for conditions in gates) <= 5


def test_an_older_files_medians_are_tried_together_and_apart(altered_policy):
    robot = QUADROTOR
    fitted = {one.name: one.healthy for one in robot.parameters.identifiable} | {
        "latency": 0.04,
        "wind_x": 3.0,
        "wind_y": 4.0,
    }
    repairs = repairs_of(robot, load_policy(altered_policy(training={"fitted": fitted})))
    assert [case.name for case in under_way(robot, repairs) + from_the_start(robot, repairs)] == [
        "wind_x=3@4 wind_y=4@4 latency=0.04@4",
        "wind_x=3@4 wind_y=4@4",
        "latency=0.04@4",
        "wind_x=3@4 wind_y=4@4 latency=0.04",
        "latency=0.04",
    ]


@pytest.mark.parametrize(
    "repairs", ["all", [{"changed": {"wings": 1}}], [{"changed": {"payload": -1}}], [{"push": 99}]]
)
def test_damaged_repairs_are_refused(altered_policy, repairs):
    with pytest.raises(InputError, match="damaged metadata: repairs"):
        compare("quadrotor-ppo", altered_policy(training={"repairs": repairs}))


@pytest.mark.parametrize(("cases", "fault"), [(under_way, "payload=0.2@4"), (from_the_start, "payload=0.2")])
def test_a_fitted_change_acts_as_the_same_fault_does(cases, fault):
    (case,) = cases(QUADROTOR, [Repair(changed={"payload": 0.2})])
    fitted, true = (outcomes("quadrotor", one, 4, 0, "batched") for one in (case, fault_case(*parse_faults(fault))))
    assert case.name == fault and fitted.errors == pytest.approx(true.errors, rel=1e-3)


def test_a_fault_that_comes_and_goes_acts_as_the_same_spans_do():
    (case,) = under_way(QUADROTOR, [Repair(changed={"payload": 0.2}, every_s=1.5)])
    spans = fault_case(*parse_faults([f"payload=0.2@{start}..{start + 1.5}" for start in range(4, 30, 3)]))
    fitted, true = (outcomes("quadrotor", one, 4, 0, "batched", 900) for one in (case, spans))
    assert fitted.returns == pytest.approx(true.returns, rel=1e-3)


def test_a_stored_policy_meets_a_new_one_on_the_new_ones_robots(monkeypatch):
    plan, stored = compare.__wrapped__.__globals__["_plan"], RELEASED / "quadrotor-ppo.onnx"
    monkeypatch.setitem(compare.__wrapped__.__globals__, "_plan", lambda *given: plan("batched", *given[1:])[:1])
    today, former = (
        compare(*pair, episodes=10)["conditions"][0]["measures"][1]
        for pair in [(stored, "quadrotor"), ("quadrotor", stored)]
    )
    alone = evaluate("quadrotor", world="batched", episodes=10, seed=UNSEEN, monitor=False)["rmse_m"]
    assert today["new"] == pytest.approx(alone) and former["old"] != pytest.approx(alone, rel=0.05)
    assert today["old"] != pytest.approx(former["new"], rel=0.05)


def test_a_race_is_judged_by_its_lap_time(monkeypatch):
    plan = compare.__wrapped__.__globals__["_plan"]
    monkeypatch.setitem(compare.__wrapped__.__globals__, "_plan", lambda *given: plan("batched", *given[1:])[:1])
    judged = compare("vehicle-race", "vehicle-race", episodes=10)["conditions"][0]["measures"][1]
    lap = evaluate("vehicle-race", world="batched", episodes=10, seed=UNSEEN, monitor=False)["lap_time_s"]
    assert (judged["name"], judged["new"]) == ("lap_time_s", pytest.approx(lap))


def test_a_comparison_without_the_newer_fields_opens(tmp_path):
    conditions = [condition("as fitted").model_dump(include={"name", "measures"})]
    fields = {"old": "a", "new": "b", "verdict": "better", "reason": "", "episodes": 50, "passed": True}
    (tmp_path / "comparison.json").write_text(json.dumps(fields | {"conditions": conditions}))
    assert report(tmp_path)["kind"] == "comparison"


@pytest.mark.slow
def test_a_policy_against_itself_differs_in_nothing(tmp_path):
    out = tmp_path / "gate" / "comparison.json"
    result = compare(CAR, CAR, faults=["friction=0.5@2"], episodes=10, out=out)
    assert (result["verdict"], result["passed"]) == ("unclear", False)
    assert [one["name"] for one in result["conditions"][:2]] == ["nominal", "friction=0.5@2"]
    assert {measure["difference"] for one in result["conditions"] for measure in one["measures"]} == {0}
    assert [one["measures"][0]["old"] > 0.5 for one in result["conditions"][:2]] == [False, True]
    alone, monitored, _ = (one["measures"][0]["old"] for one in result["conditions"] if "friction=0.5" in one["name"])
    assert monitored < alone / 2
    assert "Verdict: unclear" in result.as_text() and report(out.parent)["kind"] == "comparison"
    with pytest.raises(InputError, match="already exists"):
        compare("vehicle-ppo", "vehicle-ppo", out=out)


@pytest.mark.parametrize("task", ["quadrotor-rates", "vehicle", "opencat"])
def test_its_episodes_are_those_of_eval(task):
    faults = ["latency=0.05@4"]
    found = outcomes(task, fault_case(*parse_faults(faults)), 1, 3)
    scores = evaluate(task, faults=faults, episodes=1, seed=3, monitor=False)
    assert (found.returns[0], found.failed[0]) == (pytest.approx(scores["return_mean"]), scores["failure_rate"])
    if task == "opencat":  # 0.1 m turns an error in yaw rate into a speed
        speed, yaw_rate = load_reference(load_policy("opencat-ppo"), None)
        error = np.hypot(scores["speed_mps"] - speed, 0.1 * (scores["yaw_rate_radps"] - yaw_rate))
    else:
        error = scores["rmse_m"]
    assert found.errors[0] == pytest.approx(error)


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
