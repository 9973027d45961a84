import json
import shutil

import numpy as np
import onnx
import pytest

from entropy_ctrl.cli import main
from entropy_policies.bags.flight import PhaseChange, Recording
from entropy_policies.monitor import Limits
from entropy_policies.policy import SHIPPED, load_policy
from entropy_policies.vehicle.spec import VEHICLE
from entropy_sim.errors import CheckFailed, InputError
from entropy_training.calibration import bags, conformal
from entropy_training.calibration.calibrate import calibrate
from entropy_training.calibration.conformal import Score
from entropy_training.calibration.rollouts import random_rollout, trace, trace_healthy
from entropy_training.importing.import_policy import import_policy
from entropy_training.train import train

RATE = 30


def test_the_data_needed_are_what_wilks_found():
    # The highest of n bounds a share 1 - p with confidence 1 - (1 - p)^n.
    assert conformal.episodes_needed(1, 0.01) == np.ceil(np.log(0.1) / np.log(0.99)) == 230
    assert [conformal.allowed_exceedances(n, 0.01) for n in (0, 229, 230)] == [0, 0, 1]
    assert conformal.allowed_exceedances(conformal.episodes_needed(3, 0.01), 0.01) == 3


def test_the_rate_holds_nine_times_in_ten_for_signals_of_any_shape():
    random, scores = np.random.default_rng(0), [Score("a", 1, 1), Score("b", 1, 1), Score("b", -1, 1)]

    def draw(count):
        shared = random.normal(size=count)
        heavy, skewed = shared + random.standard_cauchy(count), np.exp(shared + random.normal(size=count))
        return np.column_stack([heavy, skewed, -skewed])

    unseen, exceedances, shares = draw(20_000), conformal.allowed_exceedances(200, 0.05), []
    for _ in range(300):
        a, b = conformal.thresholds_of(draw(200), scores, exceedances).values()
        shares.append((unseen > (a.high, b.high, -b.low)).any(axis=1).mean())
    assert np.mean(shares) == pytest.approx(exceedances / 201, rel=0.1)
    assert 0.88 < np.mean(np.array(shares) <= 0.05) < 0.99


def test_a_peak_must_last_and_an_episode_that_trips_another_limit_counts_as_an_alarm():
    signals = np.zeros((5, 3, 2))
    signals[:, 0, 0], signals[2, 1, 1], signals[0, 2, 0] = [9, 1, 3, 4, 0], 2, np.nan
    peaks = conformal.peaks_of(("a", "b"), signals, [Score("a", 1, 2)], {"b": Limits(high=1)})
    assert peaks.tolist() == [[3], [np.inf], [np.inf]] and conformal.min_exceedances(peaks) == 3


@pytest.fixture(scope="module")
def imported(tmp_path_factory):
    """Somebody else's actor, with no heads and no thresholds."""
    folder = tmp_path_factory.mktemp("imported")
    onnx.utils.extract_model(str(SHIPPED / "vehicle-ppo.onnx"), str(folder / "actor.onnx"), ["obs"], ["action"])
    return import_policy(
        folder / "actor.onnx", task="vehicle", actions="direct", normaliser="none", out=folder / "car.onnx"
    ).policy


@pytest.fixture(scope="module")
def calibrated(imported):
    return calibrate(imported, rate=RATE)


def test_the_input_is_kept_and_the_actions_are_the_same(imported, calibrated):
    before, after = load_policy(imported), load_policy(calibrated.policy)
    assert calibrated.policy == imported.with_name("car-calibrated.onnx") and before.metadata.heads is None
    observations = np.random.default_rng(0).normal(size=(64, len(before.metadata.observations)))
    assert np.array_equal(before(observations)["action"], after(observations)["action"])
    assert after.describe()["monitored_signals"] == list(VEHICLE.calibration.signals)
    with pytest.raises(InputError, match=r"car-calibrated\.onnx: exists"):
        calibrate(imported)


@pytest.mark.parametrize("opset", [18, 20])
def test_an_import_of_a_newer_opset_is_calibrated(tmp_path, opset):
    onnx.utils.extract_model(str(SHIPPED / "vehicle-ppo.onnx"), str(tmp_path / "actor.onnx"), ["obs"], ["action"])
    onnx.save(onnx.version_converter.convert_version(onnx.load(tmp_path / "actor.onnx"), opset), tmp_path / "new.onnx")
    options = {"task": "vehicle", "actions": "direct", "normaliser": "none", "out": tmp_path / "car.onnx"}
    path = calibrate(import_policy(tmp_path / "new.onnx", **options).policy, rate=3600).policy
    assert [entry.version for entry in onnx.load(path).opset_import] == [opset]
    assert "surprise" in load_policy(path).describe()["monitored_signals"]


def test_unseen_robots_raise_false_alarms_at_about_the_expected_rate(calibrated):
    result, _ = random_rollout(VEHICLE, load_policy(calibrated.policy), 500, [7], monitored=True)
    rate = conformal.rate(result.alarmed.mean(), VEHICLE.calibration.seconds)
    assert calibrated.false_alarms_per_hour / 2 < rate < 1.2 * RATE and calibrated.false_alarms_per_hour < RATE


def test_the_heads_see_a_fault_that_they_never_met_and_tell_it_from_noise(calibrated):
    def typical_peaks(*faults):
        record = trace(load_policy(calibrated.policy), 16, [7], faults, 400)
        return dict(zip(record.names, np.median(record.signals.max(axis=0), axis=0), strict=True))

    healthy, bent, noisy = typical_peaks(), typical_peaks("steering=0.3@2"), typical_peaks("noise=10@2")
    assert bent["surprise"] > 3 * healthy["surprise"] and noisy["sensor_noise"] > 4 * bent["sensor_noise"]
    assert healthy["reachability"] == healthy["stall_s"] == 0 and bent["reachability"] > 2 and bent["stall_s"] > 0.3


def test_calibrating_again_replaces_the_heads_and_out_may_name_the_input(calibrated, tmp_path, capsys):
    path = shutil.copy(calibrated.policy, tmp_path)
    assert main(["calibrate", path, "--rate", "100", "--signals", "stall_s", "slip_rad", "--out", path, "--json"]) == 0
    assert list(json.loads(capsys.readouterr().out)["thresholds"]) == list(load_policy(path).metadata.thresholds)
    assert len(onnx.load(path).graph.node) == len(onnx.load(calibrated.policy).graph.node)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"rate": 0}, "from 0.01 to 3600"),
        ({"rate": float("nan")}, "from 0.01 to 3600"),
        ({"signals": ["entropy"]}, "no signal 'entropy'"),
        ({"out": "bag.mcap"}, "ends in .onnx"),
        ({"faults": ["motor=0.5"]}, "no such fault"),
        ({"fault": "motor=0.5"}, "no such fault"),
        ({"bags": ["nowhere"]}, "nowhere"),
    ],
)
def test_bad_input_is_refused_and_nothing_is_written(tmp_path, monkeypatch, options, cause):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=cause):
        calibrate("vehicle-ppo", **options)
    assert not list(tmp_path.iterdir())


def test_a_policy_that_fails_on_healthy_robots_is_not_calibrated(tmp_path, caplog):
    with pytest.raises(CheckFailed, match="of healthy robots"):
        calibrate("vehicle-ppo", faults=["steering=0"], out=tmp_path / "p.onnx")
    trained = train("quadrotor", steps=1, settings={"num_envs": 8}, out=tmp_path / "run", progress=False)
    assert load_policy(trained.policy).metadata.calibration is None and "keeps the robot's fixed limits" in caplog.text


def test_training_leaves_a_calibrated_policy(tmp_path):
    trained = train("vehicle", steps=300_000, settings={"decay_steps": 300_000}, out=tmp_path, progress=False)
    metadata = load_policy(trained.policy).metadata
    assert metadata.heads and metadata.calibration.rate_per_hour == 1 and trained.monitor_s > 0


@pytest.fixture
def recorded(monkeypatch):
    """Stands in for the bag reader: a minute of driving, in which each calibrated signal peaks once."""
    count, names = 3000, ("mode", *VEHICLE.limits, "surprise")
    signals = {name: np.zeros(count) for name in names}
    for number, name in enumerate(VEHICLE.calibration.signals):
        signals[name][500 * number + 10 :][:5] = 0.1 * (number + 1)
    empty = np.zeros((count, 0))
    flight = Recording(
        np.arange(count) / 50, empty, (), empty, np.full(count, "policy"), signals, [], [], 0.02, {}, None
    )
    monkeypatch.setattr(bags, "read_flight", lambda _: flight)
    return flight


def test_bags_give_thresholds_or_say_how_much_more_is_needed(recorded, tmp_path):
    result = calibrate("vehicle-ppo", ["good"], rate=360, out=tmp_path / "p.onnx")
    assert [limits["high"] for limits in result.thresholds.values()] == pytest.approx([0.1, 0.2, 0.3], rel=1e-4)
    metadata = load_policy(result.policy).metadata
    assert metadata.calibration.source == "bags" and metadata.heads == load_policy("vehicle-ppo").metadata.heads
    with pytest.raises(InputError, match=r"too little data for 1 false .* \(320 minutes\), and the bags hold 3;"):
        calibrate("vehicle-ppo", ["good"], out=tmp_path / "q.onnx")


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda flight: flight.about.update(robot="opencat"), "recorded on 'opencat'"),
        (lambda flight: flight.about.update(reason="alarm"), "is a failure bag"),
        (lambda flight: flight.phases.append(PhaseChange(9, "crashed", "", 450)), "holds a crash"),
        (lambda flight: flight.signals.pop("surprise"), "lacks the signals surprise"),
        (lambda flight: flight.signals["mode"][2000:2100].fill(1), "1 of them with an alarm"),
    ],
)
def test_bags_that_are_not_good_runs_of_this_policy_are_refused(recorded, tmp_path, spoil, cause):
    spoil(recorded)
    with pytest.raises(InputError, match=cause):
        calibrate("vehicle-ppo", ["good"], rate=360, out=tmp_path / "p.onnx")


def test_thresholds_that_would_blunt_the_monitor_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("entropy_training.calibration.calibrate.LOOSEST", 0.1)  # makes a good policy count as sloppy
    with pytest.raises(CheckFailed, match=r"exceed the loosest limits \(tracking_error_m 0.02, .* out of reach"):
        calibrate("vehicle-ppo", rate=RATE, out=tmp_path / "blunt.onnx")
    assert not list(tmp_path.iterdir())


def test_at_best_effort_no_threshold_is_looser_than_the_fixed_limits_and_the_stated_rate_holds(tmp_path, caplog):
    faults = ["steering=0.45"]
    result = calibrate("vehicle-ppo", rate=10, faults=faults, best_effort=True, out=tmp_path / "p.onnx")
    policy = load_policy(result.policy)
    assert policy.metadata.thresholds["tracking_error_m"] == VEHICLE.limits["tracking_error_m"]
    assert result.thresholds["yaw_rate_error_radps"]["high"] <= VEHICLE.limits["yaw_rate_error_radps"].high
    assert policy.metadata.calibration.rate_per_hour == result.rate > 20 and "so expect up to" in caplog.text
    unseen = trace_healthy(policy, 300, [7], faults)
    alarmed = conformal.tripping(unseen.names, unseen.signals, VEHICLE.limits | policy.metadata.thresholds)
    rate = conformal.rate(alarmed[~unseen.failed].mean(), VEHICLE.calibration.seconds)
    assert rate == pytest.approx(result.false_alarms_per_hour, rel=0.35)


def test_without_loosening_no_threshold_is_looser_than_its_fixed_limit(tmp_path, monkeypatch):
    tight = VEHICLE.limits["tracking_error_m"]._replace(high=0.03, margin=0.005)  # below what calibration would choose
    monkeypatch.setitem(VEHICLE.limits, "tracking_error_m", tight)
    options = {"rate": RATE, "best_effort": True, "out": tmp_path / "p.onnx"}
    loose, kept = (calibrate("vehicle-ppo", loosen=each, **options).thresholds for each in (True, False))
    assert loose["tracking_error_m"]["high"] > kept["tracking_error_m"]["high"] == 0.03
