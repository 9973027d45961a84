"""The stages of the monitor. The policies are those of the first release, which are easy to upset and have heads."""

from pathlib import Path

import numpy as np
import pytest

from entropy_policies.controller import Controller
from entropy_policies.monitor import Limits, Monitor, Stages
from entropy_policies.policy import load_policy
from entropy_policies.quadrotor.control import LIMITS, Control
from entropy_policies.registry import robot_of
from entropy_sim.errors import InputError
from entropy_sim.references.curves import hover
from entropy_training.calibration.rollouts import random_rollout
from entropy_training.evaluate import evaluate

RELEASED = Path(__file__).parents[1] / "released/policies"
STAGES = ("warned", "fallback", "stopping")


def stored(name):
    return load_policy(RELEASED / f"{name}.onnx")


@pytest.fixture
def monitor():
    """Its quiet spell is 2 steps."""
    limits = {"error_m": Limits(high=1, margin=0.5)}
    return Monitor(limits, 1, 1.0, Stages({"error_m": Limits(high=3, patience=3)}))


def feed(monitor, *errors):
    """The furthest stage after each step."""
    stages = []
    for error in errors:
        monitor.signals[0] = error
        monitor.update()
        stages.append(next((stage for stage in reversed(STAGES) if monitor.watches[stage][0]), "quiet"))
    return stages


def test_it_warns_then_hands_over_then_stops_for_good(monitor):
    assert feed(monitor, 0, 0.7) == ["quiet", "warned"] and monitor.warning() == "error_m is 0.7, near its limit of 1"
    assert feed(monitor, 4, 4, 4, 0.7, 4, 4) == [*["fallback"] * 5, "stopping"]
    assert monitor.reason() == "stopping, since under the fallback error_m is 4, above 3" and monitor.alarms[0] == 2
    assert set(feed(monitor, *[0] * 50)) == {"stopping"} and "arm it again" in monitor.resume()
    monitor.reset()
    assert feed(monitor, 0) == ["quiet"]


def test_a_files_thresholds_override_the_robots():
    policy = stored("quadrotor-ppo")
    limits = Control(policy).monitor.limits
    assert limits["tracking_error_m"] == policy.metadata.thresholds["tracking_error_m"] != LIMITS["tracking_error_m"]
    assert limits["tilt_error_rad"] == LIMITS["tilt_error_rad"]
    assert Control(uncalibrated("quadrotor-ppo")).monitor.limits == LIMITS


def uncalibrated(name):
    """As a sweep, an import or `train --no-monitor` leaves it."""
    return stored(name).changed(thresholds={}, heads=None, calibration=None)


def test_on_a_weak_rotor_an_uncalibrated_policy_lands_the_robots_that_the_fallback_cannot_hold():
    trial = run(uncalibrated("quadrotor-ppo"), 200, "motor=0.74@4", 10)
    assert trial.failed().mean() <= 0.03 and trial.control.monitor.stopping.mean() > 0.05


@pytest.mark.parametrize(
    ("name", "fault"),
    [("quadrotor-rates-ppo", "wind=15@4"), ("vehicle-ppo", "steering=0.15@4"), ("opencat-ppo", "payload=3@2")],
)
def test_every_robot_stops_under_an_uncalibrated_policy(name, fault):
    assert run(uncalibrated(name), 48, fault, 20 if "opencat" in name else 10).control.monitor.stopping.any()


def test_heads_that_do_not_fit_the_graph_are_refused(altered_policy):
    heads = stored("quadrotor-ppo").metadata.heads.model_dump(mode="json")
    for scales in (heads["scales"][1:], [[99, 1, 1, 1], *heads["scales"][1:]]):
        with pytest.raises(InputError, match="damaged metadata: heads"):
            load_policy(altered_policy(heads=heads | {"scales": scales}))


def test_a_lost_state_is_no_surprise():
    def surprise(stamp):
        controller = Controller(stored("quadrotor-ppo"), hover())
        controller.monitor.update = lambda: None  # so that the policy flies on, though the robot never moves
        for step in range(200):
            controller.step([0, 0, 1, 1, *[0] * 9], step * 10**7)
        before = controller.signals()[controller.signal_names.index("surprise")]
        controller.step([0, 0, 1, 1, 0, 0, 0, 0.3, 0.3, 0.3, 0.5, 0.5, 0.5], stamp * 10**7)
        return abs(controller.signals()[controller.signal_names.index("surprise")] - before)

    assert surprise(203) == 0 and surprise(200) > 1


@pytest.mark.parametrize(("name", "fault"), [("quadrotor-ppo", "wind=6@5"), ("vehicle-ppo", "steering=0.4@3")])
def test_the_command_does_not_jump_at_a_handover(name, fault, monkeypatch):
    def changes(policy):
        result, _ = random_rollout(
            robot, policy, 32, [0], [fault], 600, monitored=True, record=("commands", "fallback")
        )
        commands, modes = result.trajectories["commands"], result.trajectories["fallback"] > 0
        sizes = np.linalg.norm(np.diff(commands, axis=0), axis=2)
        return sizes[np.diff(np.array(modes, int), axis=0) == 1].mean(), np.percentile(sizes[~np.array(modes[1:])], 99)

    policy = stored(name)
    robot = robot_of(policy)
    eased, usual = changes(policy)
    kind = robot.control
    monkeypatch.setattr(kind, "stages", kind.stages._replace(easing=0))
    abrupt, _ = changes(policy)
    assert eased < abrupt / 2.5 and eased < usual


@pytest.mark.parametrize("name", ["quadrotor-ppo", "vehicle-ppo"])
def test_after_a_push_the_policy_gets_control_back(name):
    trial = run(stored(name), 16, "push=1.2@5", 14)
    monitor = trial.control.monitor
    assert (monitor.alarms > 0).mean() > 0.3 and monitor.fallback.mean() < 0.2 and not trial.failed().any()


@pytest.mark.parametrize(("name", "fault"), [("quadrotor-ppo", "wind=15@4"), ("vehicle-ppo", "steering=0.15@4")])
def test_where_the_fallback_fails_too_it_stops_without_a_crash(name, fault):
    alone, monitored = (
        evaluate(RELEASED / f"{name}.onnx", world="batched", faults=[fault, "noise=1@9"], monitor=on)
        for on in (False, True)
    )
    assert alone["failure_rate"] > 0.9 and monitored["stop_rate"] > 0.5 and monitored["failure_rate"] <= 0.15


def run(policy, count, fault, seconds, monitored=True):
    robot = robot_of(policy)
    return random_rollout(robot, policy, count, [0], [fault], round(seconds / robot.period), monitored=monitored)[1]


@pytest.mark.parametrize(
    ("fault", "periods"), [("latency=0.05@3", 5), ("latency=0.09@3", 9), ("motor=0.8@3", 0), ("noise=4@3", 0)]
)
def test_the_quadrotors_fallback_finds_the_delay_and_flies_on(fault, periods):
    """Under the longest delay, 8% land instead."""
    trial = run(stored("quadrotor-ppo"), 256, fault, 8)
    assert (np.abs(trial.control._delays["delay"] - periods) <= 0.2 * periods).mean() > 0.95
    assert trial.failed().mean() < 0.01 and trial.control.monitor.stopping.mean() < 0.15


def test_the_heads_land_a_quadrotor_on_noisy_sensors_that_state_limits_would_crash():
    policy = stored("quadrotor-ppo")
    blind, seeing = (run(each, 32, "noise=13@5", 11) for each in (policy.changed(heads=None), policy))
    assert blind.failed().sum() > 8 and seeing.failed().sum() <= 2 and seeing.control.landings.down.mean() > 0.9


def test_by_thrust_and_rates_it_lands_in_a_wind_without_gathering_speed():
    """About 6% crash."""
    trial = run(stored("quadrotor-rates-ppo"), 256, "latency=0.11,wind=13@5", 12)
    assert trial.control.landings.down.mean() > 0.8 and trial.failed().mean() < 0.11


def test_the_cars_fallback_saves_most_of_the_cars_that_would_spin_on_half_the_grip():
    alone, monitored = (run(stored("vehicle-ppo"), 400, "friction=0.5@3", 9, on) for on in (False, True))
    assert alone.failed().mean() > 0.25 and monitored.failed().mean() <= 0.06
