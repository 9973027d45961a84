"""The monitor over recordings, and its adaptation to them."""

import json
import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import entropy_ctrl as ec
from entropy_ctrl.cli import main
from entropy_policies.logs.reading import read_log
from entropy_policies.registry import robot_spec

ROOT = Path(__file__).parents[2]
NANOBENCH_COLUMNS = ROOT / "examples/nanobench-columns.yaml"
SIMULATED = runpy.run_path(str(ROOT / "benchmarks/simulated_logs.py"))
ROBOT, BUILD = "quadrotor-rates", {"motor_lag": 0.08, "thrust": 1.15}


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    """Flights of a robot unlike ours, under the classical controller."""
    folder, paths = tmp_path_factory.mktemp("logs"), {}
    for seed, (name, seconds, faults) in enumerate(
        [("good", 50, ""), ("other", 12, ""), ("weak", 12, "thrust=0.97@8")]
    ):
        rows = SIMULATED["record"](ROBOT, BUILD, seconds, seed, reference="figure-eight", faults=faults)
        paths[name], paths["columns"] = SIMULATED["write_log"](folder / f"{name}.csv", ROBOT, rows)
    return paths


@pytest.fixture(scope="module")
def adapted(logs):
    return ec.calibrate(ROBOT, [logs["good"]], columns=logs["columns"], out=logs["good"].with_name("mine.onnx"))


def test_good_logs_make_it_notice_a_loss_of_thrust_that_lies_inside_the_envelope(logs, adapted):
    def replay(policy, name):
        return ec.replay(policy, [logs[name]], columns=logs["columns"])

    assert replay(ROBOT, "weak").alarms == replay(adapted.policy, "other").alarms == 0
    (event,) = replay(adapted.policy, "weak").events
    assert event["signal"] == "surprise" and 8 < event["time_s"] < 8.5


def test_adapting_keeps_the_risks_and_claims_no_more_than_the_logs_show(adapted):
    before, after = ec.load_policy(ROBOT).metadata, ec.load_policy(adapted.policy).metadata
    assert after.risk.risks == before.risk.risks and after.thresholds["regret"] == before.thresholds["regret"]
    # No alarm in t hours bounds their rate by log(10) / t, at 90% confidence.
    assert adapted.source == "bags" and adapted.rate == pytest.approx(np.log(10) / adapted.hours, rel=0.05)


@pytest.mark.parametrize("flown_by", [ROBOT, "quadrotor-rates-ppo"])
def test_only_its_own_bags_raise_the_threshold_of_regret(logs, tmp_path, monkeypatch, flown_by):
    own, noted = (ec.load_policy(name).metadata.thresholds["regret"] for name in (ROBOT, flown_by))
    log = read_log(logs["good"], logs["columns"], robot_spec(ROBOT))
    sources, signals = np.full(len(log.time), "policy"), {"regret": np.full(len(log.time), own.high)}
    signals["predictive_entropy"] = np.full(len(log.time), 9.0)
    bag = replace(log, sources=sources, signals=signals, limits={"regret": noted.bounds()})
    monkeypatch.setattr("entropy_training.calibration.logs.read_log", lambda *given: bag)
    thresholds = ec.calibrate(ROBOT, ["bag"], out=tmp_path / "p.onnx").thresholds
    assert thresholds["regret"]["high"] == pytest.approx(own.high * (1.5 if flown_by == ROBOT else 1))
    assert (thresholds["predictive_entropy"]["high"] > 9) == (flown_by == ROBOT)


@pytest.mark.slow
def test_a_fine_tuned_policy_stays_adapted(adapted, tmp_path):
    result = ec.calibrate(ROBOT, out=tmp_path / "new.onnx", previous=adapted.policy, rate=3600, effort=0.01)
    before, after = (ec.load_policy(each.policy).metadata for each in (adapted, result))
    assert after.risk.logged_dynamics == before.risk.logged_dynamics and after.risk.risks != before.risk.risks
    assert after.thresholds["surprise"] == before.thresholds["surprise"]


def test_too_little_data_and_a_log_given_twice_are_refused(logs, tmp_path):
    for names, cause in [(["other"], "too little data: .* takes 45 s"), (["good", "good"], "given twice")]:
        with pytest.raises(ec.InputError, match=cause):
            ec.calibrate(ROBOT, [logs[name] for name in names], columns=logs["columns"], out=tmp_path / "p.onnx")


def test_the_command_counts_a_gap_once_and_gives_the_hours(logs, tmp_path, capsys):
    lines = logs["other"].read_text().splitlines()
    (path := tmp_path / "gap.csv").write_text("\n".join(lines[:601] + lines[651:]))
    assert main(["replay", ROBOT, str(path), "--columns", str(logs["columns"]), "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert result["alarms"] == 1 and result["hours"] == pytest.approx(12 / 3600, rel=0.01)
    assert result["events"][0]["signal"] == "state_age_s" and 6 < result["events"][0]["time_s"] < 6.1
    assert result["signals"] == ["state_age_s", "invalid_states", "surprise"]


def test_a_stored_policy_finds_the_alarm_in_its_own_failure_bag_and_none_in_a_good_one():
    released = ROOT / "tests/released"
    policy, failure = released / "policies/quadrotor-ppo.onnx", released / "bags/quadrotor-failure"
    assert ec.replay(policy, [released / "bags/quadrotor"]).alarms == 0
    assert ec.replay(policy, [failure]).events[0]["cause"] == ec.read_bag(failure).alarms[0].reason


@pytest.mark.parametrize(
    ("paths", "cause"),
    [([], "at least one log"), (["nowhere"], "no such file"), ([ROOT / "tests/released/bags/vehicle"], "'vehicle'")],
)
def test_bad_input_is_refused(paths, cause):
    with pytest.raises(ec.InputError, match=cause):
        ec.replay(ROBOT, paths)


def test_real_flights_raise_no_alarm_until_their_telemetry_ends_or_their_thrust_falls(shared, tmp_path):
    folder, options = shared / "data/logs/nanobench", {"columns": NANOBENCH_COLUMNS}
    policy = ec.calibrate(ROBOT, sorted((folder / "fit").glob("*.csv")), out=tmp_path / "p.onnx", **options).policy
    healthy = sorted((folder / "test").glob("*.csv"))
    assert ec.replay(policy, healthy, **options).alarms == 0
    (event,) = ec.replay(policy, [folder / "damaged/B6_linear_ramp_rep4.csv"], **options).events
    assert 23 < event["time_s"] < 23.5
    for way in ("motion", "commands"):
        SIMULATED["write_thrust_loss"](healthy[1], tmp_path / "weak.csv", 10, way)
        assert 10 < ec.replay(policy, [tmp_path / "weak.csv"], **options).events[0]["time_s"] < 11
