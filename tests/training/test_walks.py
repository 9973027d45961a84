from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from transforms3d.euler import quat2euler

from entropy_policies.opencat import surprise
from entropy_policies.opencat.control import Control
from entropy_policies.opencat.references import WALKS
from entropy_policies.opencat.spec import OPENCAT
from entropy_policies.policy import load_policy
from entropy_sim.errors import InputError
from entropy_sim.faults import parse_faults
from entropy_sim.opencat.task import WORLDS
from entropy_sim.worlds.world import open_world
from entropy_training.calibration.rollouts import random_rollout
from entropy_training.evaluate import evaluate
from entropy_training.rollout import rollout
from entropy_training.train import train

IDEAL_IMU_POLICY = Path(__file__).parents[1] / "released/policies/opencat-ppo.onnx"


def briefly(policy, world, name="walk", count=3, seconds=7, **every_robot):
    def alter(robots, time):
        for field, value in every_robot.items() if not time else ():
            robots[field] = value

    episodes = OPENCAT.episodes(Control(policy and load_policy(policy), count), WALKS[name])
    episodes.steps = round(seconds / OPENCAT.period)
    return SimpleNamespace(**episodes.metrics(rollout(OPENCAT, episodes, world, alter=alter)))


@pytest.mark.parametrize("policy", ["opencat-ppo", "opencat-sac-adaent"])
def test_shipped_policies_hold_their_speed_and_turn_both_ways_in_pybullet(policy):
    straight, left, right = (briefly(policy, "pybullet", name, 2) for name in ("walk", "left", "right"))
    assert 0.12 < straight.slowest_mps < straight.fastest_mps < 0.18 and abs(straight.yaw_rate_radps) < 0.05
    assert (left.yaw_rate_radps, right.yaw_rate_radps) == pytest.approx((0.3, -0.3), rel=0.25)
    assert not any(scores.failure_rate or scores.alarm_rate for scores in (straight, left, right))


@pytest.mark.parametrize(("policy", "name"), [("opencat-ppo", "walk"), ("opencat-ppo", "left"), (None, "walk")])
def test_the_quick_worlds_walk_as_pybullet_does(policy, name):
    *quick, bullet = (briefly(policy, world, name) for world in ("batched", "stiff", "pybullet"))
    for scores in quick:
        assert scores.speed_mps == pytest.approx(bullet.speed_mps, rel=0.1)
        assert scores.yaw_rate_radps == pytest.approx(bullet.yaw_rate_radps, abs=0.04)
        assert scores.return_mean == pytest.approx(bullet.return_mean, rel=0.06)


@pytest.mark.slow
@pytest.mark.parametrize("faults", ["servo=0", "servo=0.05", "payload=2", "servo=0.15,payload=1"])
def test_overloaded_servos_give_way_in_the_batched_world_as_in_pybullet(faults):
    """All get the same commands. Roll and pitch are compared over the 1.2 s of walking after the faults."""
    count, due = 24, parse_faults([f"{fault}@2.5" for fault in faults.split(",")])
    control, found = Control(load_policy("opencat-ppo"), count, False), []
    worlds = [
        open_world(WORLDS, name, count, 0, given)
        for name, given in [("pybullet", due), ("batched", due), ("batched", ())]
    ]
    with closing(worlds[0]):
        for world in worlds:
            world.reset()
        for _ in range(92):
            commands = control.step(worlds[0].states, WALKS["walk"])
            for world in worlds:
                world.step(commands)
            found.append([[quat2euler(attitude)[:2] for attitude in world.robots["attitude"]] for world in worlds])
    bullet, faulty, sound = np.swapaxes(found[62:], 0, 1)
    gaps, effects = (np.abs(batched - bullet).mean(axis=(0, 2)) for batched in (faulty, sound))
    # With a weak hip, a third of the robots hardly feel it or topple in one world alone. That leaves 16 ± 2.3.
    assert np.count_nonzero(gaps < 0.6 * effects) >= 9


@pytest.mark.slow
def test_the_monitor_saves_some_from_a_weak_hip_and_no_fewer_than_the_tilt_limit_does():
    """Today's policy walks on under these faults, so it is the stored one that needs saving."""
    policy, faults = load_policy(IDEAL_IMU_POLICY), ["servo=0.15@3", "payload=1@3"]
    alone, fixed, calibrated = (
        random_rollout(OPENCAT, each, 384, [0], faults, 250, monitored=monitored)[0].failed.sum()
        for each, monitored in [(policy, False), (policy.changed(thresholds={}), True), (policy, True)]
    )
    assert alone > 120 and calibrated < 0.88 * alone and calibrated <= fixed


@pytest.mark.slow
def test_sound_robots_are_not_dropped_even_by_a_head_that_was_fitted_to_an_ideal_imu(monkeypatch):
    """Of 96 in 30 s, about 0.3 are dropped. With no allowance for the attitude filter, the old head drops about 14."""

    def dropped(policy):
        return random_rollout(OPENCAT, load_policy(policy), 96, [0], monitored=True)[0].alarmed.sum()

    assert dropped("opencat-ppo") <= 3 and dropped(IDEAL_IMU_POLICY) <= 3
    monkeypatch.setattr(surprise, "_FILTER_ERROR", 0.0)
    assert dropped(IDEAL_IMU_POLICY) > 3


@pytest.mark.parametrize("name", ["left", "spin-right"])
def test_it_turns_about_as_fast_as_asked(name):
    """The firmware's yaw misses the slow part of each step, so the true turn is up to a tenth too fast."""
    assert briefly("opencat-ppo", "stiff", name, 64, 20).yaw_rate_radps == pytest.approx(WALKS[name][1], rel=0.15)


def test_it_walks_faster_than_petois_trot_in_pybullet():
    scores = briefly("opencat-ppo", "pybullet", "fast")
    assert scores.slowest_mps > 0.19 and scores.speed_mps == pytest.approx(0.22, rel=0.1) and not scores.failure_rate


@pytest.mark.parametrize("robot", [{"friction": 0.3}, {"slope": (0.087, 0)}, {"backlash": 0.035}])
def test_it_keeps_its_speed_at_the_envelopes_ends(robot):
    scores = briefly("opencat-ppo", "batched", count=16, **robot)
    assert scores.speed_mps == pytest.approx(0.15, rel=0.2) and not scores.failure_rate


def test_a_stored_policy_walks_at_the_top_speed_that_it_was_trained_for():
    scores = briefly(IDEAL_IMU_POLICY, "batched", "fast")
    assert Control(load_policy(IDEAL_IMU_POLICY)).top_speed == 0.18
    assert 0.15 < scores.speed_mps < 0.19 and not scores.failure_rate


def test_the_trot_keeps_its_best_speed_when_asked_for_more():
    assert briefly(None, "batched", "fast").speed_mps > 0.95 * briefly(None, "batched").speed_mps > 0.12


def test_it_keeps_its_speed_on_servos_slower_than_any_that_it_trained_on():
    scores = briefly("opencat-ppo", "pybullet", count=2, top_speed=2)
    assert scores.slowest_mps > 0.12 and not scores.failure_rate


def test_eval_scores_a_hundred_robots_beside_the_classical_trot():
    scores = evaluate("opencat-ppo", world="batched", episodes=100)
    assert scores["failure_rate"] == scores["classical"]["failure_rate"] == 0 and scores["alarm_rate"] <= 0.02
    assert scores["slowest_mps"] > 0.12 and scores["classical"]["speed_mps"] > 0.1


def test_a_late_fall_counts_and_a_stand_goes_nowhere():
    scores = evaluate("opencat-ppo", world="batched", reference="stand", faults=["push=3@25", "friction=1.5"])
    assert scores["failure_rate"] == scores["alarm_rate"] == 1 and abs(scores["speed_mps"]) < 0.002
    assert set(scores["alarm_causes"]) <= {"tilt_rad", "regret"} and 0 < scores["fallback_share"] < 0.2


def test_a_file_is_no_reference_for_it():
    with pytest.raises(InputError, match=r"figure8\.csv: .* choose from walk"):
        evaluate("opencat-ppo", reference="figure8.csv")


@pytest.mark.slow
def test_ppo_finds_a_gait_in_a_few_seconds(tmp_path):
    trained = train(
        "opencat", steps=700_000, out=tmp_path / "run", settings={"decay_steps": 900_000}, progress=False, monitor=False
    )
    assert briefly(trained.policy, "batched", count=10).speed_mps > 0.06
