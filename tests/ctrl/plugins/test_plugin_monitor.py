"""The example rover's monitor is calibrated from simulation and from bags, and its bags serve as demonstrations."""

import numpy as np
import pytest

from entropy_ctrl.run import run
from entropy_policies.bags.flight import read_flight
from entropy_policies.policy import load_policy
from entropy_policies.registry import robot_spec
from entropy_policies.replay import replay
from entropy_training.calibration.calibrate import calibrate
from entropy_training.calibration.rollouts import random_rollout
from entropy_training.demonstrations.replay import replay_bag
from entropy_training.train import train

pytestmark = pytest.mark.usefixtures("rover")


@pytest.fixture(scope="module")
def policy(rover, tmp_path_factory):
    settings = {"steps": 600_000, "decay_steps": 600_000}
    out = tmp_path_factory.mktemp("runs") / "rover"
    return str(train("rover", out=out, settings=settings, progress=False, monitor=False).policy)


@pytest.fixture(scope="module")
def bag(policy, tmp_path_factory):
    folder = tmp_path_factory.mktemp("bags")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        run("rover", policy=policy, lockstep=True, duration=14, record=str(folder / "tour"))
    return folder / "tour"


def test_the_errors_among_its_observations_and_its_own_faults_are_found():
    calibration = robot_spec("rover").calibration
    assert calibration.goal.radii == pytest.approx({"target_ahead": 0.1, "target_left": 0.1})
    assert "motor" in calibration.faults


@pytest.mark.slow
def test_false_alarms_keep_to_their_rate_and_a_weak_motor_raises_an_alarm(policy, tmp_path):
    result = calibrate(policy, rate=10, effort=0.3, out=tmp_path / "calibrated.onnx")
    robot, calibrated = robot_spec("rover"), load_policy(result.policy)
    healthy, _ = random_rollout(robot, calibrated, 540, [99], monitored=True)  # three hours
    assert healthy.alarmed.sum() / 3 < 1.5 * 10
    weak, _ = random_rollout(robot, calibrated, 64, [99], ["motor=0.5@5"], monitored=True)
    assert weak.alarmed.mean() > 0.9


def test_a_policy_that_cannot_be_calibrated_keeps_the_models_limits(tmp_path, caplog):
    trained = train("rover", out=tmp_path / "run", steps=1, progress=False)
    assert not load_policy(trained.policy).metadata.thresholds and "keeps the robot's fixed limits" in caplog.text


@pytest.mark.slow
def test_it_is_calibrated_from_a_bag(policy, bag, tmp_path):
    result = calibrate(policy, [bag], rate=3600, effort=0.01, out=tmp_path / "calibrated.onnx")
    assert result.source == "bags" and set(result.thresholds) == {"regret", "surprise", "predictive_entropy"}
    assert load_policy(result.policy).metadata.risk.logged_dynamics and not replay(result.policy, [bag]).alarms


def test_a_replay_of_its_bag_finds_the_observations_that_gave_the_commands(policy, bag):
    replayed = replay_bag(bag, "rover")
    rows = np.isfinite(replayed.actions).all(axis=1) & (replayed.recording.sources == "policy")
    actor = load_policy(policy).bind(rows.sum())
    actor.observations[:] = replayed.observations[rows]
    actor.run()
    assert not replayed.strayed
    assert rows.sum() > 650
    assert actor.outputs["action"].clip(-1, 1) == pytest.approx(replayed.actions[rows], abs=1e-4)


def test_its_tracker_finds_the_place_of_a_recording_that_begins_under_way(bag):
    recording, robot = read_flight(bag), robot_spec("rover")
    targets = np.column_stack([recording.signals[f"reference_{axis}"] for axis in "xy"])[300:]
    tracker = robot.tracker(robot.open_control(None), robot.open_references().load("tour"))
    tracker.reset()
    tracker.advance(recording.states[300:301], 1)
    tracker.seek(targets, recording.time[300:] - recording.time[300])
    assert tracker.advance(recording.states[500:501], 200)[0, :2] == pytest.approx(targets[200], abs=1e-3)
