"""The monitor's choice among policy, fallback and stop: by its rules, and with the shipped policies' risk models."""

import json
import math

import numpy as np
import onnx
import pytest

from entropy_policies import risk
from entropy_policies.controller import Controller
from entropy_policies.monitor import Decision, Limits, Monitor
from entropy_policies.policy import Policy, find_policy, load_policy, shipped_policies
from entropy_policies.registry import robot_of
from entropy_policies.risk_model import ENTROPIES, RISKS
from entropy_policies.shipped import default_policy
from entropy_sim.errors import InputError
from entropy_training.calibration.rollouts import random_rollout

HOVERING = [0, 0, 1, 1, *[0] * 9]
COSTS = 0.1, 0.3


@pytest.fixture
def monitor():
    """Its quiet spell is 2 steps."""
    limits = {"error_m": Limits(high=1, margin=0.5), "surprise": Limits(high=5)}
    limits |= dict.fromkeys(RISKS, Limits()) | {"regret": Limits(high=0.25)}
    return Monitor(limits, 1, 1.0, decision=Decision(COSTS, {"surprise", "regret"}, lambda robot: "height"))


def feed(monitor, policy, fallback, stop, error=0.0, surprise=0.0):
    regret = policy - min(chance + (1 - chance) * cost for chance, cost in zip((fallback, stop), COSTS, strict=True))
    monitor.signals[0] = error, surprise, policy, fallback, stop, regret
    monitor.update()
    return "stop" if monitor.stopping[0] else "fallback" if monitor.fallback[0] else "policy"


@pytest.mark.parametrize(
    ("risks", "response"),
    [
        ((0.9, 0.1, 0.0), "fallback"),  # it costs 0.19, and a stop 0.3
        ((0.9, 0.3, 0.0), "stop"),  # the fallback costs 0.37
        ((0.9, 0.9, 0.9), "policy"),  # nothing helps
        ((0.3, 0.0, 0.0), "policy"),  # the gain of 0.2 is under the threshold
    ],
)
def test_it_takes_the_least_costly_response_once_the_regret_exceeds_its_threshold(monitor, risks, response):
    assert feed(monitor, *risks) == response and monitor.alarms[0] == (response != "policy")


def test_it_says_what_tripped_and_why_it_chose_that_response(monitor):
    feed(monitor, 0.9, 0.1, 0.05)
    assert monitor.reason() == (
        "regret is 0.71, above 0.25, mostly from height; handing over costs least, since the chance of failing is"
        " 90% under the policy, 10% under the fallback and 5% in a stop"
    )
    assert feed(monitor, 0.9, 0.8, 0.05) == "stop" and monitor.alarms[0] == 2
    assert "stopping costs least" in monitor.reason() and "80% under the fallback" in monitor.reason()


def test_a_surprise_raises_one_alarm_and_the_policy_goes_on_while_that_is_safest(monitor):
    assert {feed(monitor, 0.05, 0.5, 0.1, surprise=9) for _ in range(5)} == {"policy"} and monitor.alarms[0] == 1
    assert monitor.reason().startswith("surprise is 9, above 5; going on costs least")
    assert feed(monitor, 0.2, 0.0, 0.1, surprise=9) == "fallback"  # while an alarm stands, any gain is taken


def test_while_an_alarm_stands_a_small_gain_must_last_and_a_large_one_need_not():
    limits = {"error_m": Limits(), "surprise": Limits(high=5), **dict.fromkeys(RISKS, Limits())}
    limits["regret"] = Limits(high=0.25)
    monitor = Monitor(limits, 1, 0.05, decision=Decision(COSTS, {"surprise", "regret"}, str))
    assert [feed(monitor, risk, 0, 0, surprise=9) for risk in (0.2, 0.2, 0, 0.2, 0.2)] == ["policy"] * 5
    assert feed(monitor, 0.2, 0, 0) == "fallback"
    monitor.reset()
    assert [feed(monitor, risk, 0, 0, surprise=9) for risk in (0, 0.9)] == ["policy", "fallback"]


def test_a_last_guard_hands_over_whatever_the_risks(monitor):
    assert feed(monitor, 0.0, 0.2, 0.9, error=2) == "fallback"
    assert monitor.reason() == "error_m is 2, above 1; handing over, since that limit is a last guard"


def test_after_bad_data_a_passing_doubt_of_the_fallback_does_not_stop_the_robot():
    limits = {"age_s": Limits(high=1), "surprise": Limits(), **dict.fromkeys((*RISKS, "regret"), Limits())}
    monitor = Monitor(limits, 1, 0.1, decision=Decision(COSTS, (), str))
    assert feed(monitor, 0, 0, 0, error=2) == "fallback" and monitor.reason() == "age_s is 2, above 1"
    assert [feed(monitor, 0, 0.5, 0) for _ in range(6)] == [*["fallback"] * 5, "stop"]


def test_control_returns_only_once_the_policy_is_safe_again(monitor):
    assert {feed(monitor, 0.9, 0.0, 0.0) for _ in range(9)} == {"fallback"}
    assert [feed(monitor, 0.0, 0.0, 0.0) for _ in range(2)] == ["fallback", "policy"]


@pytest.mark.parametrize("monitored", [True, False])
def test_an_estimate_that_is_not_finite_hands_over_at_once(monkeypatch, monitored):
    controller = Controller("quadrotor-rates", "hover", monitor=monitored)
    monkeypatch.setattr(risk.Layers, "__call__", lambda self, rows: rows.dot(self._first).dot(self._second) * math.nan)
    for step in range(5):
        assert controller.source == "policy" and np.isfinite(controller.step(HOVERING, step * 10**7)).all()
    assert controller.source == "fallback" and controller.monitor.reason().endswith("entropy is not finite")


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda model: model["centres"].pop(), "damaged metadata: risk"),
        (lambda model: model["risks"]["hidden"].pop(), "damaged metadata: risk"),
        (lambda model: model["inputs"].pop(), "damaged metadata: risk"),
        (lambda model: model["inputs"].append("luck"), "reads 'luck', which this robot lacks"),
        (lambda model: model["dynamics"]["weights"][0].pop(), "does not fit this robot"),
    ],
)
def test_a_damaged_risk_model_is_refused(spoil, cause):
    file = onnx.load(find_policy("vehicle"))
    metadata = json.loads(file.metadata_props[0].value)
    spoil(metadata["risk"])
    file.metadata_props[0].value = json.dumps(metadata)
    with pytest.raises(InputError, match=cause):
        Controller(Policy("damaged", file.SerializeToString()))


@pytest.mark.parametrize("name", shipped_policies())
def test_every_shipped_policy_is_calibrated_weighs_its_entropies_and_does_so_on_hardware(name):
    policy = load_policy(name)
    highest = 1 if name == default_policy(policy.metadata.task) else 2.5
    assert policy.metadata.calibration.rate_per_hour <= highest and policy.on_hardware() is policy
    assert {"regret", *ENTROPIES, *policy.signals} <= {*policy.describe()["monitored_signals"]}
    assert np.array(policy.metadata.risk.risks.hidden)[:, -1 - len(ENTROPIES) : -1].any(axis=0).all()


def run(name, fault, monitored=True, count=32, seconds=10, **options):
    policy = load_policy(name)
    robot = robot_of(policy)
    steps = round(seconds / robot.period)
    return random_rollout(robot, policy, count, [0], fault.split(), steps, monitored=monitored, **options)


@pytest.mark.parametrize(
    ("name", "fault"),
    [
        ("quadrotor-rates", "wind=8@4"),
        ("quadrotor-rates", "thrust=1.6 lag=0.1 latency=0.03"),
        ("quadrotor", "motor=0.76@4"),
        ("vehicle", "steering=0.7@3 latency=0.05@3"),
    ],
)
def test_it_leaves_the_policy_alone_under_a_fault_that_the_policy_survives(name, fault):
    result, _ = run(name, fault)
    assert not result.failed.any() and result.alarmed.sum() <= 1


def test_it_hands_over_where_the_fallback_copes_and_stops_where_only_that_helps():
    for name, fault, stops in [("quadrotor-rates", "latency=0.16@4", False), ("vehicle", "steering=0.2@3", True)]:
        alone, monitored = (run(name, fault, on, 48)[0] for on in (False, True))
        assert alone.failed.mean() > 0.4 and monitored.failed.sum() < alone.failed.sum() / 3
        assert (monitored.stopped.mean() > 0.5) == stops


@pytest.mark.parametrize(
    ("name", "fault", "cause"),
    [
        ("quadrotor", "push=8@4", "velocity_error_mps"),
        ("quadrotor-rates", "push=8@4", "velocity_error_mps"),
        ("quadrotor", "latency=0.06@4", "command_delay_s"),
        ("quadrotor-rates", "latency=0.17@4", "command_delay_s"),
    ],
)
def test_a_push_or_a_delay_trips_a_limit_in_time_for_the_fallback(name, fault, cause):
    alone, monitored = (run(name, fault, on)[0] for on in (False, True))
    assert alone.failed.sum() >= 6 and monitored.failed.sum() <= 2 and cause in monitored.alarm_causes


def test_it_does_not_hand_back_while_a_delay_lasts_and_does_once_that_ends():
    lasting, ended = (run("quadrotor", f"latency=0.06@{when}", seconds=12)[1].control.monitor for when in ("3", "3..5"))
    assert lasting.fallback.all() and (lasting.alarms == 1 + lasting.stopping).all()
    assert ended.alarms.all() and (ended.fallback == ended.stopping).all() and ended.stopping.mean() < 0.7


def test_a_quadrotor_that_cannot_hover_is_landed_at_once():
    alone, monitored = (run("quadrotor", "thrust=0.6@5", on, 96, 8)[0] for on in (False, True))
    assert np.mean(monitored.alarm_causes[alone.failed] == "thrust_shortfall") > 0.8
    assert monitored.failed.sum() < 0.85 * alone.failed.sum()


def test_noise_unlike_any_in_the_envelope_raises_an_alarm_by_its_entropy():
    alone, monitored = (run("quadrotor-rates", "noise=25@3", on)[0] for on in (False, True))
    assert np.mean(monitored.alarm_causes == "predictive_entropy") > 0.6
    assert alone.failed.sum() >= 8 and monitored.failed.sum() <= alone.failed.sum() / 2


def test_the_entropies_rise_with_noise_and_with_distance_from_the_goal():
    def medians(fault):
        result, episodes = run("quadrotor-rates", fault, False, 16, 6, record=["signals"])
        return dict(zip(episodes.control.monitor.names, np.median(result.trajectories["signals"][450:], (0, 1))))  # noqa: B905

    healthy, noisy, pushed = map(medians, ("", "noise=10@3", "push=4@4.4"))
    assert noisy["predictive_entropy"] > healthy["predictive_entropy"] + 1  # ten times the spread is 2.3 nats
    assert pushed["reachability_entropy"] > healthy["reachability_entropy"] + 1
