import json
import os
import shutil

import numpy as np
import onnx
import pytest

from entropy_ctrl.run import run
from entropy_policies.policy import SHIPPED, load_policy
from entropy_policies.vehicle.repair import NearTrackTask
from entropy_sim.errors import InputError
from entropy_sim.tracks.track import CURVATURE, SIGHT, SPEED, Track, rows_along
from entropy_training.evaluate import evaluate
from entropy_training.improvement import compare
from entropy_training.improvement.improve import improve
from entropy_training.improvement.verdict import judge
from entropy_training.learners.imitation import imitator


def test_a_bag_from_the_recorder_and_a_policy_file_give_a_policy_that_survives(tmp_path):
    old = shutil.copy(SHIPPED / "quadrotor-ppo.onnx", tmp_path / "old.onnx")
    options = {"duration": 4.5, "lockstep": True, "namespace": f"test_{os.getpid()}", "failure_folder": tmp_path}
    flown = run("quadrotor", policy=old, faults=["latency=0.035@3"], **options)
    result = improve(
        old, flown["bags"], out=tmp_path / "new", settings={"steps": 3_000_000}, episodes=10, progress=False
    )
    assert result.fitted["latency"] == pytest.approx(0.035, rel=0.2) and result.fitted["payload"] == 0
    assert "the delay of commands is off by +0.03" in result.as_text()
    assert result.verdict == json.loads((tmp_path / "new" / "comparison.json").read_text())["verdict"]
    nominal, faulted, *others = result.comparison["conditions"]
    assert nominal["measures"][1]["new"] < 1.2 * nominal["measures"][1]["old"]
    assert faulted["measures"][0]["old"] >= 0.5 and faulted["measures"][0]["new"] == 0
    # It has paid for that with its robustness to other faults.
    harmed = max(others, key=lambda one: one["measures"][0]["difference"])["name"]
    before, after = (evaluate(each, world="batched", faults=[harmed], monitor=False) for each in (old, result.policy))
    assert result.verdict == "worse" and after["failure_rate"] > before["failure_rate"] + 0.3
    assert old.read_bytes() == (SHIPPED / "quadrotor-ppo.onnx").read_bytes()


@pytest.fixture
def uncalibrated(monkeypatch):
    monkeypatch.setattr("entropy_training.improvement.improve._calibrate", lambda *given: None)


def test_a_recovery_policy_holds_a_configured_robot_against_a_gale(bag, tmp_path, altered_policy, uncalibrated):
    old = altered_policy(constants={"mass": 0.04, "max_thrust": 0.15})
    failure = bag("quadrotor", "wind=12@3", policy=old, stack='{"constants": "mass=0.04,max_thrust=0.15"}')
    result = improve(old, failure, out=tmp_path / "new", settings={"steps": 3_000_000}, episodes=10, progress=False)
    assert result.findings[0].changed == pytest.approx({"wind_x": 12}, rel=0.1) and "recovery policy" in result.method
    (_, nominal, _), (failures, error, _) = (one["measures"] for one in result.comparison["conditions"][:2])
    assert failures["old"] >= 0.5 and failures["new"] == 0 and error["new"] < 0.3
    assert nominal["new"] < 1.2 * nominal["old"]
    assert load_policy(result.policy).metadata.constants == {"mass": 0.04, "max_thrust": 0.15}


def test_each_bags_fault_is_a_condition_and_is_remembered(bag, tmp_path, altered_policy, uncalibrated):
    old = altered_policy(training={"repairs": [{"changed": {"payload": 0.2}}]})
    bags = [bag("quadrotor", fault) for fault in ("latency=0.04@3", "motor=0.75@3")]
    result = improve(old, bags, out=tmp_path / "new", settings={"steps": 1}, episodes=10, progress=False)
    earlier, delay, motor = (one["changed"] for one in load_policy(result.policy).metadata.training["repairs"])
    assert earlier == {"payload": 0.2} and delay == pytest.approx({"latency": 0.04}, rel=0.05)
    assert motor == pytest.approx({"motor_front_right": 0.75}, rel=0.02)
    names = {one["name"]: one["target"] for one in result.comparison["conditions"]}
    targets = [name.partition("=")[0] for name, target in names.items() if target]
    assert targets == ["nominal", "latency", "motor_front_right"] and "payload=0.2@4, monitor on" in names


def test_a_poor_fit_is_never_better_and_loosens_no_limit(bag, tmp_path, monkeypatch):
    def gusts(robots, seconds):
        robots["wind"][:, 2] = 6 * np.sin(9 * seconds) * (seconds > 3)

    gates, calibrations = [], []
    monkeypatch.setattr(
        "entropy_training.calibration.calibrate.calibrate", lambda *given, **options: calibrations.append(options)
    )
    monkeypatch.setattr(
        compare, "judge", lambda conditions, doubts: gates.append(doubts) or judge(conditions[:1], doubts)
    )
    failure = bag("quadrotor", meddle=gusts)
    result = improve("quadrotor-ppo", failure, out=tmp_path / "new", settings={"steps": 1}, episodes=10, progress=False)
    assert not result.findings[0].explains_well and "its fault was not tested" in gates[0][0] and not result.passed
    assert calibrations[0]["loosen"] is False


def test_uses_what_is_left_of_an_unfinished_bag_and_says_when_training_fell_short(bag, tmp_path, uncalibrated, caplog):
    failure = bag("vehicle", "steering=0.4@3", seconds=8.0)
    (failure / "metadata.yaml").unlink()
    (file,) = failure.glob("*.mcap")
    file.write_bytes(cut := file.read_bytes()[: file.stat().st_size * 9 // 10])
    result = improve("vehicle-ppo", failure, out=tmp_path / "new", settings={"steps": 1}, episodes=10, progress=False)
    assert result.fitted["steering"] == pytest.approx(0.4, abs=0.02) and str(failure) in caplog.text
    assert "That was not enough: it still fails" in result.as_text() and not result.passed
    assert list(failure.iterdir()) == [file] and file.read_bytes() == cut


def test_a_short_open_track_gives_whole_lines_both_ways_round():
    rows = rows_along((0, 0, 0), np.full(30 + SIGHT + 1, 0.4), 2.0)
    rows[30:, SPEED] = 0
    own = NearTrackTask(Track("bend", rows, closed=False), 1, 0)._lines[:2]
    assert own[..., CURVATURE].mean(axis=1) == pytest.approx([0.4, -0.4]) and own[..., SPEED] == pytest.approx(2.0)


def test_says_which_topics_other_peoples_bags_lack(shared, tmp_path):
    for path in (found := sorted(one.parent for one in (shared / "data/bags").rglob("metadata.yaml"))):
        with pytest.raises(InputError, match=r"lacks readable messages on .*applied"):
            improve("quadrotor-ppo", path, out=tmp_path / "new")
    assert found and not (tmp_path / "new").exists()


def test_trains_nothing_for_a_rotor_too_weak_to_hover(bag, tmp_path):
    result = improve("quadrotor-ppo", [bag("quadrotor", "motor=0.5@3")], out=tmp_path / "new", settings={"steps": 1})
    assert (result.verdict, result.policy, result.passed) == ("unsurvivable", None, False)
    assert result.findings[0].changed == pytest.approx({"motor_front_right": 0.5}, abs=0.01)
    assert result.faults == ["motor=0.5"]
    assert "No policy could survive this: hovering takes" in result.as_text()
    assert [path.name for path in (tmp_path / "new").iterdir()] == ["findings.json"]


def test_efp_stays_efp_and_is_given_the_bags_as_failures(bag, tmp_path, monkeypatch):
    model = onnx.load(SHIPPED / "vehicle-efp.onnx")
    metadata = json.loads(model.metadata_props[0].value)
    metadata["training"]["settings"] |= {"steps": 20, "decay_steps": 20, "head_steps": 20}
    model.metadata_props[0].value = json.dumps(metadata)
    onnx.save(model, tmp_path / "old.onnx")
    read, outcomes = imitator.read_demonstrations, []
    monkeypatch.setattr(imitator, "read_demonstrations", lambda *given: outcomes.extend(found := read(*given)) or found)
    failure = bag("vehicle", "latency=0.12@3", stack='{"reference": "lap"}')
    settings = {"steps": 1, "num_envs": 16, "rollout": 4}
    result = improve(
        tmp_path / "old.onnx", failure, out=tmp_path / "new", settings=settings, episodes=10, progress=False
    )
    assert load_policy(result.policy).metadata.training["algo"] == "efp"
    assert "latency" in load_policy(result.policy).metadata.training["repairs"][0]["changed"]
    assert {"GOOD", "FAILED"} <= {episode.outcome.name for episode in outcomes}


def test_refuses_before_it_works(bag, tmp_path, altered_policy):
    good, new = bag("quadrotor", seconds=1.5), tmp_path / "new"
    for policy, bags, options, cause in [
        ("quadrotor-ppo", [good], {"out": good}, "nothing is ever overwritten"),
        ("quadrotor-ppo", [], {"out": new}, "from 1 to 20 bags"),
        ("quadrotor-ppo", [tmp_path / "absent"], {"out": new}, "absent"),
        ("quadrotor-ppo", [good], {"out": new, "settings": {"anchor": -1}}, "anchor=-1"),
        (altered_policy(task="CartPole-v1"), [good], {"out": new}, "not one of the robots"),
    ]:
        with pytest.raises(InputError, match=cause):
            improve(policy, bags, **options)
    assert not new.exists()
