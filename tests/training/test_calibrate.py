import json
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest

from entropy_ctrl.cli import main
from entropy_policies.bags.flight import PhaseChange
from entropy_policies.logs.reading import read_log
from entropy_policies.monitor import Limits
from entropy_policies.policy import load_policy
from entropy_policies.registry import robot_of, robot_spec
from entropy_policies.vehicle.spec import VEHICLE
from entropy_sim.errors import CheckFailed, InputError
from entropy_sim.faults import parse_faults
from entropy_sim.variation import Scenario
from entropy_training.calibration import conformal
from entropy_training.calibration.calibrate import calibrate
from entropy_training.calibration.conformal import Score
from entropy_training.calibration.learning import estimate
from entropy_training.calibration.rollouts import random_rollout, read
from entropy_training.calibration.thresholds import Simulation
from entropy_training.importing.import_policy import import_policy
from entropy_training.train import train

STORED = Path(__file__).parents[1] / "released/policies/vehicle-ppo.onnx"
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
    """Somebody else's actor, in torch's default opset, with no monitor of its own."""
    folder = tmp_path_factory.mktemp("imported")
    onnx.utils.extract_model(str(STORED), str(folder / "actor.onnx"), ["obs"], ["action"])
    onnx.save(onnx.version_converter.convert_version(onnx.load(folder / "actor.onnx"), 20), folder / "actor.onnx")
    return import_policy(
        folder / "actor.onnx", task="vehicle", actions="direct", normaliser="none", out=folder / "car.onnx"
    ).policy


@pytest.fixture(scope="module")
def calibrated(imported):
    return calibrate(imported, rate=RATE, effort=0.3)


@pytest.mark.slow
def test_the_input_is_kept_and_the_graph_is_the_same(imported, calibrated):
    assert calibrated.policy == imported.with_name("car-calibrated.onnx") and not load_policy(imported).metadata.risk
    assert onnx.load(calibrated.policy).graph == onnx.load(imported).graph
    assert "regret" in load_policy(calibrated.policy).describe()["monitored_signals"]
    with pytest.raises(InputError, match=r"car-calibrated\.onnx: exists"):
        calibrate(imported)


def test_robots_across_the_envelope_raise_false_alarms_at_about_the_expected_rate():
    policy, rate = load_policy("vehicle"), 20
    simulation = Simulation(VEHICLE, policy, policy.metadata.task_config.randomization, effort=0.01)
    fitted = simulation.calibrated(policy.metadata.risk, rate)
    unseen = read(VEHICLE, policy.changed(risk=None), 300, [7], 17.0, simulation.envelope)
    result, _ = random_rollout(VEHICLE, fitted.policy, 300, [7], monitored=True, randomization=simulation.envelope)
    most = 1.2 * (rate + fitted.note.guard_rate_per_hour)
    assert 0.3 * fitted.expected < conformal.rate(result.alarmed[simulation.healthy(unseen)].mean(), 17) < most


@pytest.mark.slow
def test_the_limit_on_the_delay_rises_above_a_delay_that_the_policy_tolerates():
    policy = load_policy("quadrotor-rates")
    usual, delayed = (
        Simulation(robot_of(policy), policy, {}, parse_faults(faults), effort=0.01)
        .calibrated(policy.metadata.risk, 3600)
        .policy.metadata.thresholds["command_delay_s"]
        for faults in ([], ["latency=0.125"])
    )
    assert usual.high == 0.165 < delayed.high


def test_the_guards_follow_a_repair_and_otherwise_stay_short_of_a_crash():
    policy, repair = load_policy("vehicle"), {"repair 1": Scenario({"latency": (0.1, 0.2)}, share=0.05)}
    plain, repaired = (Simulation(VEHICLE, policy, each, effort=0.01).guards for each in ({}, repair))
    assert plain["slip_rad"].high < np.pi / 4 and plain["tracking_error_m"].high == 0.4
    trials = (policy.changed(risk=None, thresholds=each) for each in (plain, repaired))
    runs = [random_rollout(VEHICLE, each, 64, [7], ["latency=0.2"], monitored=True)[0] for each in trials]
    survives = ~random_rollout(VEHICLE, policy, 64, [7], ["latency=0.2"])[0].failed
    assert runs[0].alarmed[survives].mean() > 0.5 > 0.15 > runs[1].alarmed[survives].mean()


def test_a_quadrotor_that_is_forced_to_the_floor_is_not_healthy():
    policy = load_policy("quadrotor").changed(risk=None)
    faults = [parse_faults(each) for each in ([], ["thrust=0.5"], ["thrust=0.6@3"])]
    assert read(robot_of(policy), policy, 3, [0], 7.0, {}, faults).grounded.tolist() == [False, True, True]


@pytest.mark.slow
def test_the_learned_monitor_saves_cars_from_a_fault_and_spares_healthy_ones(calibrated):
    policy, fault = load_policy(calibrated.policy), ["steering=0.2@2"]
    alone, monitored = (random_rollout(VEHICLE, policy, 64, [7], fault, 400, monitored=on)[0] for on in (False, True))
    assert alone.failed.mean() > 0.5 and monitored.failed.sum() < alone.failed.sum() / 2.5
    assert np.mean(monitored.alarm_causes == "regret") > 0.1
    healthy, _ = random_rollout(VEHICLE, policy, 200, [7], monitored=True)
    assert conformal.rate(healthy.alarmed.mean(), VEHICLE.calibration.seconds) < 1.2 * RATE


def test_a_stored_file_loses_its_heads_and_keeps_its_actions_and_out_may_name_the_input(tmp_path, capsys):
    path, quick = shutil.copy(STORED, tmp_path), ["--rate", "3600", "--effort", "0.01"]
    assert main(["calibrate", path, *quick, "--signals", "regret", "slip_rad", "--out", path, "--json"]) == 0
    before, after = load_policy(STORED), load_policy(path)
    assert list(json.loads(capsys.readouterr().out)["thresholds"]) == list(after.metadata.thresholds)
    assert after.outputs == ("action",) and after.metadata.risk and not after.metadata.heads
    assert after.metadata.constants == before.metadata.constants
    observations = np.random.default_rng(0).normal(size=(64, len(before.metadata.observations)))
    assert np.array_equal(before(observations)["action"], after(observations)["action"])


@pytest.mark.slow
def test_without_entropy_the_risks_depend_on_none_and_a_seed_gives_one_model():
    policy = load_policy("vehicle")
    simulation = Simulation(VEHICLE, policy, {}, effort=0.01)
    learning, readings = simulation.learning(), read(VEHICLE, policy.changed(risk=None), 4, [0], 2.0, {})
    seeing, blind = learning.fit(), learning.fit(entropy=False)
    assert simulation.learning().fit() == seeing
    before = [estimate(model, readings)[:, :, -4:] for model in (seeing, blind)]
    readings.named()[:, :, readings.senses.names.index("entropy")] += 3
    after = [estimate(model, readings)[:, :, -4:] for model in (seeing, blind)]
    assert not np.allclose(before[0], after[0]) and np.allclose(before[1], after[1])
    assert not np.array(blind.risks.hidden)[:, -3:-1].any()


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
        ({"effort": 0}, "from 0.01 to 100"),
        ({"columns": "mine.yaml"}, "maps logs, and none are given"),
        ({"previous": "quadrotor"}, "does not suit 'vehicle'"),
    ],
)
def test_bad_input_is_refused_and_nothing_is_written(tmp_path, monkeypatch, options, cause):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=cause):
        calibrate(STORED, **options)
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_a_policy_that_fails_on_healthy_robots_is_not_calibrated(tmp_path, caplog):
    trained = train("quadrotor", steps=1, settings={"num_envs": 8}, out=tmp_path / "run", progress=False)
    assert load_policy(trained.policy).metadata.calibration is None and "keeps the robot's fixed limits" in caplog.text
    with pytest.raises(CheckFailed, match="of healthy robots"):
        calibrate(trained.policy, effort=0.01)


@pytest.mark.slow
def test_training_leaves_a_calibrated_policy(tmp_path, monkeypatch):
    monkeypatch.setattr(
        "entropy_training.calibration.calibrate.Simulation", lambda *given: Simulation(*given[:-1], 0.01)
    )
    trained = train("vehicle", steps=300_000, out=tmp_path, progress=False)
    metadata = load_policy(trained.policy).metadata
    assert metadata.risk and metadata.calibration.rate_per_hour == 1 and trained.monitor_s > 0


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda flight: flight.about.update(robot="opencat"), "recorded on 'opencat'"),
        (lambda flight: flight.about.update(reason="alarm"), "is a failure bag"),
        (lambda flight: flight.phases.append(PhaseChange(9, "crashed", "", 450)), "holds a crash"),
        (lambda flight: flight.applied.fill(np.nan), "holds no commands"),
    ],
)
def test_bags_that_are_not_good_runs_of_this_robot_are_refused(monkeypatch, tmp_path, spoil, cause):
    spoil(flight := read_log(STORED.parents[1] / "bags/vehicle"))
    monkeypatch.setattr("entropy_training.calibration.logs.read_log", lambda *given: flight)
    with pytest.raises(InputError, match=cause):
        calibrate(STORED, ["good"], out=tmp_path / "p.onnx")


def test_a_rate_that_would_blunt_the_monitor_is_refused_or_at_best_effort_restated(monkeypatch, caplog):
    monkeypatch.setattr("entropy_training.calibration.thresholds.HIGHEST_REGRET", 0.03)
    policy = load_policy("vehicle")
    simulation = Simulation(VEHICLE, policy, policy.metadata.task_config.randomization, effort=0.01)
    with pytest.raises(CheckFailed, match="5 an hour is out of reach"):
        simulation.calibrated(policy.metadata.risk, 5, best_effort=False)
    fitted = simulation.calibrated(policy.metadata.risk, 5, best_effort=True)
    assert fitted.note.rate_per_hour > fitted.expected - fitted.note.guard_rate_per_hour > 5
    assert "so expect up to" in caplog.text
    assert fitted.policy.metadata.thresholds["regret"].high == 0.03


def test_an_imported_actor_gets_no_grace(altered_policy):
    robot = robot_spec("quadrotor")
    fixed = robot.limits["rate_error_radps"]
    ours, imported = (
        Simulation(robot, load_policy(altered_policy(training=origin)), {}, effort=0.01).guards["rate_error_radps"]
        for origin in ({}, {"sha256": "0"})
    )
    assert imported.patience == fixed.patience < ours.patience and fixed.high <= imported.high < ours.high
