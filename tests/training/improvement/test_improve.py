import json
from pathlib import Path

import numpy as np
import onnx
import pytest

from entropy_policies.limits import Limits
from entropy_policies.policy import find_policy, load_policy
from entropy_policies.registry import robot_spec
from entropy_sim.errors import InputError
from entropy_sim.variation import scenarios_of
from entropy_training.calibration.compose import with_metadata
from entropy_training.evaluate import evaluate
from entropy_training.improvement import compare
from entropy_training.improvement.fine_tuning import FineTuning
from entropy_training.improvement.improve import improve, recalibrate
from entropy_training.improvement.marginal import marginal_repairs
from entropy_training.improvement.repairs import Repair, repair_scenarios
from entropy_training.learners.imitation import imitator

RELEASED = Path(__file__).parents[2] / "released"
RATES = "quadrotor-rates"
BRIEF = {"settings": {"steps": 1}, "episodes": 10, "progress": False}


@pytest.fixture
def uncalibrated(monkeypatch):
    monkeypatch.setattr("entropy_training.improvement.improve.calibrate_in_place", lambda *given: None)


@pytest.fixture
def short_gate(monkeypatch, uncalibrated):
    """Runs only the gate's targets, without the monitor. Returns the names of all that it had planned."""
    plan, names = compare._plan, []

    def targets(*given):
        runs = plan(*given)
        names.extend(run.name for run in runs)
        return [run._replace(world="batched") for run in runs if run.target]

    monkeypatch.setattr(compare, "_plan", targets)
    return names


@pytest.mark.slow
def test_a_stored_policy_and_its_bag_give_an_adaptive_policy_that_survives(tmp_path, short_gate):
    old, failure = RELEASED / "policies/quadrotor-ppo.onnx", RELEASED / "bags/quadrotor-failure"
    content = old.read_bytes()
    result = improve(old, failure, out=tmp_path / "new", episodes=10, progress=False)
    assert result.fitted["latency"] == pytest.approx(0.048, rel=0.2) and result.fitted["payload"] == 0
    assert "the delay of commands is off by +0.04" in result.as_text()
    assert result.verdict == json.loads((tmp_path / "new" / "comparison.json").read_text())["verdict"]
    nominal, faulted = (one["measures"][0] for one in result.comparison["conditions"][:2])
    assert faulted["old"] >= 0.5 and faulted["new"] == nominal["new"] == 0
    new = load_policy(result.policy)
    assert new.recurrent and new.metadata.constants == load_policy(old).metadata.constants
    assert "wind_speed" in new.metadata.task_config.randomization and old.read_bytes() == content


@pytest.mark.slow
def test_a_second_repair_keeps_the_first_without_its_bag(bag, tmp_path, short_gate):
    def failures(policy):
        return evaluate(policy, world="batched", faults=["latency=0.16@4"], episodes=20, monitor=False)["failure_rate"]

    options = BRIEF | {"settings": {"steps": 500_000}}
    first = improve(RATES, bag(RATES, "latency=0.16@3", policy=RATES), out=tmp_path / "first", **options).policy
    second = improve(first, bag(RATES, "wind=11@3", policy=first), out=tmp_path / "second", **options).policy
    assert failures(RATES) >= 0.5 and failures(second) == 0
    metadata = load_policy(second).metadata
    delay, wind = (one["changed"] for one in metadata.training["repairs"])
    assert delay == pytest.approx({"latency": 0.16}, rel=0.05) and wind == pytest.approx({"wind_x": 11}, rel=0.15)
    scenarios = scenarios_of(metadata.task_config.randomization)
    assert [[*scenarios[f"repair {number}"].ranges] for number in (1, 2)] == [[*delay], [*wind]]
    assert f"latency={delay['latency']:g}@4, monitor on" in short_gate


@pytest.mark.slow
def test_each_bags_fault_is_a_target_with_its_timing_and_its_gusts(bag, tmp_path, short_gate):
    flickering = bag(RATES, "payload=0.25@3..4", "payload=0.25@5..6", seconds=7.0, policy=RATES)
    result = improve(
        RATES, [flickering, bag(RATES, "gust=4@2", seconds=9.0, policy=RATES)], out=tmp_path / "new", **BRIEF
    )
    load, gust = load_policy(result.policy).metadata.training["repairs"]
    assert load["changed"] == pytest.approx({"payload": 0.25}, rel=0.05) and load["every_s"] == 1
    assert gust["changed"]["gust"] == result.fitted["gust"] == pytest.approx(4, rel=0.4)
    nominal, first, second = (one["name"] for one in result.comparison["conditions"] if one["target"])
    assert nominal == "nominal" and first.endswith("@4, on and off every 1 s") and "gust=" in second
    assert {fault.partition("=")[0] for fault in result.faults} >= {"payload", "gust"}


def test_a_scenario_goes_beyond_its_fault_only_as_far_as_the_robot_could_hover():
    robot, motor = robot_spec("quadrotor"), "motor_back_left"
    healthy = {one.name: one.healthy for one in robot.parameters.identifiable}
    edge = min(x for x in np.arange(0.4, 1, 0.001) if not robot.repair.infeasible(healthy | {motor: x}, None, {}))
    repairs = [Repair(changed={motor: 0.85}, push=2), Repair(changed={motor: edge})]
    mild, severe = repair_scenarios(robot, repairs, None, {}).values()
    assert mild.ranges[motor][0] > 0.85 > mild.ranges[motor][1] and mild.ranges["push"][0] < -2
    assert severe.ranges[motor][1] == pytest.approx(edge)


def test_an_earlier_repair_gets_fewer_episodes_than_a_new_one_unless_it_is_marginal():
    repairs = [Repair(changed={"latency": 0.1}), Repair(changed={"noise": 20}), Repair(changed={"payload": 0.3})]
    scenarios = repair_scenarios(robot_spec(RATES), repairs, None, {}, earlier=repairs[:2])
    assert [one.share for one in scenarios.values()] == pytest.approx([0.1125, 0.1125, 0.225])
    scenarios = repair_scenarios(robot_spec(RATES), repairs, None, {}, earlier=repairs[:2], marginal=repairs[:1])
    assert [one.share for one in scenarios.values()] == pytest.approx([0.225, 0.1125, 0.225])


@pytest.mark.slow
def test_a_repair_is_marginal_if_its_largest_size_still_fails():
    policy = load_policy(RATES)
    repairs = [Repair(changed={"latency": 0.04}), Repair(changed={"motor_lag": 6.3}), Repair(push=0.5)]
    repaired = policy.changed(training=policy.metadata.training | {"repairs": [one.model_dump() for one in repairs]})
    assert marginal_repairs(repaired, compare.load_reference(policy, None), 0) == [repairs[1]]


def test_new_weights_keep_what_real_logs_taught_the_monitor(tmp_path, uncalibrated):
    old, (before, after) = load_policy(f"{RATES}-ppo"), (tmp_path / name for name in ("old.onnx", "new.onnx"))
    risk, thresholds = old.metadata.risk, old.metadata.thresholds | {"surprise": Limits(high=123.0)}
    adapted = old.changed(risk=risk.model_copy(update={"logged_dynamics": risk.dynamics}), thresholds=thresholds)
    before.write_bytes(with_metadata(find_policy(f"{RATES}-ppo").read_bytes(), adapted.metadata))
    after.write_bytes(find_policy(RATES).read_bytes())
    recalibrate(after, 0, tuning := FineTuning(before, {}))
    new = load_policy(after).metadata
    assert not tuning.kept_weights and new.risk.risks == load_policy(RATES).metadata.risk.risks
    assert new.risk.logged_dynamics == risk.dynamics and new.thresholds["surprise"].high == 123


@pytest.mark.slow
def test_a_poor_fit_is_never_better(bag, tmp_path, monkeypatch, short_gate):
    def shaking(robots, seconds):
        robots["rates"][:, 0] += 0.3 * np.sin(30 * seconds) * (seconds > 3)

    monkeypatch.setattr("entropy_training.improvement.verdict._judge_one", lambda *given: ("better", "a gain"))
    failure = bag(RATES, "payload=0.2@2", meddle=shaking, policy=RATES)
    result = improve(RATES, failure, out=tmp_path / "new", **BRIEF)
    assert not result.findings[0].explains_well and (result.verdict, result.passed) == ("unclear", False)
    assert "a gain" in result.comparison["reason"] and "its fault was not tested" in result.comparison["reason"]


def test_uses_what_is_left_of_an_unfinished_bag_and_says_when_training_fell_short(bag, tmp_path, short_gate, caplog):
    old = RELEASED / "policies/vehicle-ppo.onnx"
    failure = bag("vehicle", "steering=0.4@3", seconds=8.0, policy=old)
    (failure / "metadata.yaml").unlink()
    (file,) = failure.glob("*.mcap")
    file.write_bytes(cut := file.read_bytes()[: file.stat().st_size * 9 // 10])
    result = improve(old, failure, out=tmp_path / "new", **BRIEF)
    assert result.fitted["steering"] == pytest.approx(0.4, abs=0.02) and str(failure) in caplog.text
    assert "That was not enough: it still fails" in result.as_text() and not result.passed
    summary = json.loads((tmp_path / "new" / "summary.json").read_text())
    assert summary["verdict"] == result.verdict and str(failure) in summary["warnings"][0]
    assert list(failure.iterdir()) == [file] and file.read_bytes() == cut


def test_says_which_topics_other_peoples_bags_lack(shared, tmp_path):
    for path in (found := sorted(one.parent for one in (shared / "data/bags").rglob("metadata.yaml"))):
        with pytest.raises(InputError, match=r"lacks readable messages on .*applied"):
            improve("quadrotor", path, out=tmp_path / "new")
    assert found and not (tmp_path / "new").exists()


def test_trains_nothing_for_a_rotor_too_weak_to_hover(bag, tmp_path):
    result = improve("quadrotor", [bag("quadrotor", "motor=0.5@3", policy="quadrotor")], out=tmp_path / "new", **BRIEF)
    assert (result.verdict, result.policy, result.passed) == ("unsurvivable", None, False)
    assert result.findings[0].changed == pytest.approx({"motor_front_right": 0.5}, abs=0.01)
    assert result.faults == [f"motor={result.fitted['motor_front_right']:.3g}"]
    assert "No policy could survive this: hovering takes" in result.as_text()
    assert {path.name for path in (tmp_path / "new").iterdir()} == {"findings.json", "summary.json"}


def test_trains_nothing_for_a_healthy_robot(bag, tmp_path):
    result = improve(RATES, bag(RATES, policy=RATES), out=tmp_path / "new", **BRIEF)
    assert (result.verdict, result.policy, result.passed, result.faults) == ("nothing-found", None, False, [])
    assert "No fault was found" in result.as_text() and result.learn_s == 0
    assert {path.name for path in (tmp_path / "new").iterdir()} == {"findings.json", "summary.json"}


def test_efp_stays_efp_and_is_given_the_bags_as_failures(bag, tmp_path, monkeypatch, short_gate):
    model = onnx.load(find_policy("vehicle-efp"))
    metadata = json.loads(model.metadata_props[0].value)
    metadata["training"]["settings"] |= {"steps": 20, "decay_steps": 20, "head_steps": 20}
    model.metadata_props[0].value = json.dumps(metadata)
    onnx.save(model, tmp_path / "old.onnx")
    read, outcomes = imitator.read_demonstrations, []
    monkeypatch.setattr(imitator, "read_demonstrations", lambda *given: outcomes.extend(found := read(*given)) or found)
    failure = bag("vehicle", "latency=0.12@3", policy="vehicle-efp", stack='{"reference": "lap"}')
    result = improve(tmp_path / "old.onnx", failure, out=tmp_path / "new", **BRIEF)
    new = load_policy(result.policy).metadata
    assert new.training["algo"] == "efp" and "latency" in new.training["repairs"][0]["changed"]
    assert new.observations == load_policy("vehicle-efp").metadata.observations
    assert {"GOOD", "FAILED"} <= {episode.outcome.name for episode in outcomes}


def test_refuses_before_it_works(bag, tmp_path, altered_policy):
    good, new = bag("quadrotor", seconds=1.5, policy="quadrotor"), tmp_path / "new"
    for policy, bags, options, cause in [
        ("quadrotor", [good], {"out": good}, "nothing is ever overwritten"),
        ("quadrotor", [], {"out": new}, "from 1 to 20 bags"),
        ("quadrotor", [tmp_path / "absent"], {"out": new}, "absent"),
        ("quadrotor", [good], {"out": new, "settings": {"actor_lr": -1}}, "actor_lr=-1"),
        ("quadrotor", [good], {"out": new, "settings": {"method": "rescue"}}, "method"),
        ("quadrotor", [good], {"out": new, "settings": {"state": 8}}, "keeps the policy's network"),
        (altered_policy(task="CartPole-v1"), [good], {"out": new}, "not one of the robots"),
    ]:
        with pytest.raises(InputError, match=cause):
            improve(policy, bags, **options)
    assert not new.exists()
