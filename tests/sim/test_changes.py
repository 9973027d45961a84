"""Faults that end, randomization in flight, and the random disturbances, against known answers."""

import math

import numpy as np
import pytest
from pydantic import TypeAdapter

from entropy_policies.registry import robot_spec
from entropy_sim import state
from entropy_sim.catalogue import make_task
from entropy_sim.errors import InputError
from entropy_sim.faults import Fault, parse_fault, parse_faults
from entropy_sim.opencat.constants import STAND
from entropy_sim.quadrotor.parameters import ENVELOPE, RATES_ENVELOPE
from entropy_sim.terms import TaskConfig
from entropy_sim.variation import Scenario, Variation


def opened(name="quadrotor", count=1, faults="", constants=None, **randomization):
    world = robot_spec(name).open_world(
        "batched", count, 0, parse_faults(faults), constants or {}, randomization=randomization
    )
    world.reset()
    return world


def history(world, steps, *fields):
    """Each field of the records after each step at rest, as [step, robot, ...]."""
    actuators = world.robots["commands"].shape[-1]
    commands, rows = np.tile(STAND if actuators == len(STAND) else np.zeros(actuators), (len(world.robots), 1)), []
    for _ in range(steps):
        world.step(commands)
        rows.append([world.robots[field].copy() for field in fields])
    return [np.array(column) for column in zip(*rows, strict=True)]


def rms(vectors):
    return math.sqrt((vectors**2).sum(axis=-1).mean())


def test_a_fault_may_have_an_end():
    assert parse_fault("wind=5@2..4.5") == Fault("wind", 5, 2, 4.5)
    assert [str(parse_fault(text)) for text in ("wind=5", "wind=5@0..1")] == ["wind=5", "wind=5@0..1"]


@pytest.mark.parametrize("times", ["2..2", "3..1", "1..", "..1", "1..2..3", "1..nan", "1..1e9", "1...5"])
def test_bad_times_are_refused(times):
    with pytest.raises(InputError, match=r"fault 'wind=5@.*(end|END)"):
        parse_fault(f"wind=5@{times}")


@pytest.mark.parametrize(
    ("name", "fault", "field", "during"),
    [
        ("quadrotor", "motor=0", "strength", (0, 1, 1, 1)),
        ("quadrotor", "lag=0.18", "motor_lag", 0.18),
        ("quadrotor", "thrust=1.6", "thrust_scale", 1.6),
        ("quadrotor-rates", "thrust=0.85", "thrust_scale", 0.85),
        ("quadrotor-rates", "latency=0.05", "delay", 8),
        ("quadrotor", "noise=0", "noise", 0),
        ("quadrotor", "wind=-3", "wind", (-3, 0, 0)),
        ("vehicle", "lag=0.13", "steering_lag", 0.13),
        ("vehicle", "payload=0.5", "stiffness", None),
        ("opencat", "payload=0.3", "mass", None),
    ],
)
def test_a_fault_that_ends_leaves_the_robot_as_it_was(name, fault, field, during):
    period = robot_spec(name).period
    (values,) = history(opened(name, faults=f"{fault}@{period}..{3 * period}"), 4, field)
    assert (values[1] == values[2]).all() and not np.allclose(values[1], values[0])
    assert during is None or values[1, 0] == pytest.approx(during)
    assert values[3] == pytest.approx(values[0], rel=1e-12)


def test_of_overlapping_faults_the_latest_holds():
    world = opened(
        faults="wind=1@0.01..0.03 wind=2@0.02..0.06 wind=3@0.04..0.05 latency=0.02@0..0.03 latency=0.01@0.01..0.02",
        constants={"wind_x": -1},
    )
    wind, delay = history(world, 7, "wind", "delay")
    assert wind[:, 0, 0] == pytest.approx([-1, 1, 2, 2, 3, 2, -1]) and delay[:4, 0] == pytest.approx([3, 2, 3, 1])


@pytest.mark.parametrize("name", ["quadrotor", "quadrotor-rates"])
def test_gusts_have_their_rms_and_correlation_time_and_end(name):
    (gusts,) = history(opened(name, 1500, "gust=2@0..4"), 401, "gusting")
    assert rms(gusts[299]) == pytest.approx(2, rel=0.05) and not gusts[400].any()
    assert (gusts[299] * gusts[399]).sum(axis=1).mean() / 4 == pytest.approx(math.exp(-1), abs=0.06)


def test_drift_has_the_errors_of_a_real_estimator():
    world = opened(count=2000, faults="drift=0.05 noise=0")
    history(world, 300)
    assert rms(world.states[:, :3] - world.robots["position"]) == pytest.approx(0.05, rel=0.05)
    assert rms(world.states[:, state.VELOCITY : state.VELOCITY + 3]) == pytest.approx(0.13, rel=0.05)
    assert math.degrees(2 * rms(world.states[:, 4:6])) == pytest.approx(1.5, rel=0.05)


def test_a_cars_localiser_is_late_and_jumps_in_the_plane():
    world = opened("vehicle", faults="noise=0", constants={"estimator_delay": 0.05})
    for _ in range(100):
        world.step(np.array([[0.0, 2.0]]))
    assert math.dist(world.states[0, :3], world.robots["position"][0]) == pytest.approx(0.1, rel=0.02)
    (errors,) = history(opened("vehicle", 1000, constants={"jump": 0.2, "jump_rate": 1}), 101, "estimate_errors")
    steps = errors[1:, :, 0] - math.exp(-0.02 / 0.5) * errors[:-1, :, 0]
    jumps = steps[np.abs(steps).max(axis=-1) > 1e-9]
    assert len(jumps) == pytest.approx(2000, rel=0.1) and rms(jumps) == pytest.approx(0.2, rel=0.05)
    assert not jumps[:, 2].any()


def test_a_lost_command_leaves_the_last_in_force():
    world, targets = opened(count=500, constants={"command_loss": 0.2, "loss_duration": 0.03}), []
    for step in range(100):
        world.step(np.full((500, 4), 1000.0 + step))
        targets.append(world.robots["targets"][:, 0].copy())
    targets = np.array(targets)
    held = (targets[1:] == targets[:-1])[20:]
    assert (held | (targets[21:] == 1020 + np.arange(79)[:, None])).all()
    assert held.mean() == pytest.approx(0.2, abs=0.02)
    assert held[1:].sum() / (held[1:] & ~held[:-1]).sum() == pytest.approx(3, rel=0.1)


def test_thrust_sags_with_time_under_load():
    world = opened(count=2, constants={"sag": 0.2, "sag_time": 1}, mass=(0.0319, 0.0319))
    world.robots["position"][:, 2], world.robots["rotors"][0] = 3, world.frame.hover_speed
    commands = np.outer([world.frame.hover_speed, 0], np.ones(4))
    world.robots["commands"] = commands[:, None]
    for _ in range(20):
        world.step(commands)
    assert world.robots["load_time"] == pytest.approx([0.2, 0], abs=1e-3)
    assert world.robots["velocity"][0, 2] == pytest.approx(-9.81 * 0.2 * (0.2 - math.log(1.2)), rel=0.1)


def test_a_share_of_robots_draws_from_the_range_and_the_rest_are_healthy():
    variations = {"motor_lag": Variation(2, 4, share=0.3, relative=True), "any_motor": Variation(0.8, 0.9, share=0.5)}
    world = opened(count=4000, wind_speed=(9, 9), **variations)
    lag, strength, wind = (values[0] for values in history(world, 1, "motor_lag", "strength", "wind"))
    slow = lag > 0.06
    assert slow.mean() == pytest.approx(0.3, abs=0.03)
    assert [lag.min(), lag[slow].min(), lag.max()] == pytest.approx([0.03, 0.09, 0.18], rel=0.01)
    assert (strength < 1).sum(axis=1).max() == 1 and (strength < 1).mean(axis=0) == pytest.approx(0.125, abs=0.02)
    assert abs(np.corrcoef(slow, strength.min(axis=1))[0, 1]) < 0.06
    assert np.hypot(*wind.T[:2]) == pytest.approx(9) and wind.mean(axis=0) == pytest.approx(0, abs=0.4)


def test_draws_in_flight_come_at_their_rate_and_stay_in_range():
    again = {"share": 1, "every_s": 0.1, "start_s": 0.2}
    world = opened(count=200, any_motor=Variation(0.8, 0.9, **again), wind_speed=Variation(2, 9, **again))
    strength, wind = history(world, 221, "strength", "wind")
    assert not wind[:20].any() and (np.diff(wind[20:, :, 0], axis=0) != 0).sum(axis=0) == pytest.approx(20)
    assert len(set((np.diff(wind[20:, :, 0], axis=0) != 0).argmax(axis=0))) == 10  # each robot has its own times
    speeds, weakest = np.linalg.norm(wind[20:], axis=2), np.sort(strength[20:], axis=2)
    assert [speeds.min(), speeds.max()] == pytest.approx([2, 9], abs=0.05)
    assert weakest[..., 0] == pytest.approx(0.85, abs=0.05) and np.allclose(weakest[..., 1:], 1)


def test_pushes_come_from_any_direction_and_not_at_the_start():
    world = opened(count=1000, push_speed=Variation(3, 3, every_s=0.1))
    world.changes.apply_due()
    assert not world.robots["velocity"].any()
    world.robots["steps"] = 10
    world.changes.apply_due()
    pushes = world.robots["velocity"]
    assert np.linalg.norm(pushes, axis=1) == pytest.approx(3) and pushes.std(axis=0) == pytest.approx(3**0.5, rel=0.06)


def test_a_record_holds_its_whole_future_and_each_episode_has_another():
    world = opened("quadrotor-rates", 64, **RATES_ENVELOPE)
    history(world, 50)
    world.robots[32:] = world.robots[:32]
    first = history(world, 300, "wind")[0][249]
    assert world.robots[32:].tobytes() == world.robots[:32].tobytes()
    world.reset()
    assert (history(world, 300, "wind")[0][-1] != first).any()


def test_the_envelope_lies_about_a_configured_robot():
    constants = {"mass": 1.0, "arm": 0.17, "max_thrust": 6.0, "motor_lag": 0.03, "latency": 0.01}
    lag, delay = history(opened(count=3000, constants=constants, **ENVELOPE), 1, "motor_lag", "delay")
    assert [lag.min(), lag.max(), delay.min(), delay.max()] == pytest.approx([0.02, 0.12, 2, 5], rel=0.03)


def test_a_variation_survives_a_file_and_a_variant_can_drop_the_defaults():
    config, stored = TaskConfig(randomization=ENVELOPE | {"mass": (0.03, 0.04)}), TypeAdapter(TaskConfig)
    assert stored.validate_json(stored.dump_json(config)) == config
    assert TaskConfig(randomization={"gust": {"low": 0, "high": 1}}).randomization == {"gust": Variation(0, 1)}
    assert config.updated(TaskConfig(), "quadrotor").randomization == config.randomization
    assert not config.updated(TaskConfig(inherit_randomization=False), "quadrotor").randomization


@pytest.mark.parametrize(
    ("randomization", "cause"),
    [
        ({"gust": {"low": 0, "hihg": 1}}, "must have low and high"),
        ({"gust": Variation(0, 1, share=2)}, "a share from 0 to 1"),
        ({"gust": Variation(0, 1, every_s=math.nan)}, "finite numbers"),
        ({"gust": Variation(1, 0, relative=True)}, "must rise"),
        ({"mass": Variation(0.03, 0.04, share=0.5)}, "drawn only at a reset"),
    ],
)
def test_a_bad_variation_is_refused(randomization, cause):
    with pytest.raises(InputError, match=cause):
        opened(**randomization)


def test_a_snapshot_of_another_layout_begins_new_episodes():
    task = make_task("quadrotor", 2, 0)
    task.reset(), task.step(np.zeros((2, 4)))
    task.restore({"robots": np.zeros(7, np.uint8)})
    assert not task.world.robots["steps"].any()


def test_a_scenarios_parameters_come_and_go_together_in_its_share_of_the_episodes():
    gale = Scenario({"wind_x": (10, 12), "gust": (2, 3)}, share=0.3, every_s=0.2)
    world = opened(count=400, gale=gale, wind_speed=Variation(5, 5), drift=Variation(0.01, 0.01))
    winds, gusts, drifts = history(world, 100, "wind", "gust", "drift")
    blowing, chosen = gusts > 1, (gusts > 1).any(axis=0)
    assert chosen.mean() == pytest.approx(0.3, abs=0.06) and blowing[:, chosen].mean() == pytest.approx(0.75, abs=0.05)
    assert winds[..., 0][:, chosen] == pytest.approx((blowing * (6 + 2 * gusts))[:, chosen])
    assert np.linalg.norm(winds[:, ~chosen], axis=-1) == pytest.approx(5) and drifts[:, ~chosen].all()
    assert (drifts[0, chosen] > 0).mean() == pytest.approx(0.25, abs=0.1)
    adapter, config = TypeAdapter(TaskConfig), TaskConfig(randomization={"gale": gale, "gust": Variation(0, 1)})
    assert adapter.validate_json(adapter.dump_json(config)) == config


@pytest.mark.parametrize(
    ("scenario", "cause"),
    [
        (Scenario({"wings": (0, 1)}, 0.1), "has no 'wings'"),
        (Scenario({"latency": (0, 1)}, 0.1), "latency must be from"),
        (Scenario({"latency": (0, 0.1)}, 1.1), "more than 1"),
        (Scenario({"latency": (0, 0.1)}, math.nan), "needs a share"),
    ],
)
def test_a_bad_scenario_is_refused(scenario, cause):
    with pytest.raises(InputError, match=cause):
        opened(bad=scenario)
