"""What a model is given: its world, its task, its route, its controller and its stop."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from entropy_policies.controller import Controller
from entropy_policies.model.control import TimedStop
from entropy_policies.registry import ROBOTS
from entropy_sim import state
from entropy_sim.alterations import Alterations
from entropy_sim.catalogue import make_task
from entropy_sim.errors import InputError
from entropy_sim.faults import parse_faults
from entropy_sim.plugins.loading import load_model
from entropy_sim.plugins.route import Route, requested_route
from entropy_sim.plugins.situation import Situation, planar_state
from entropy_sim.plugins.world import ModelWorld
from entropy_sim.worlds.world import BODY, bookkeeping


@pytest.fixture
def model(rover):
    return load_model(ROBOTS["rover"])


def exact_world(model, *faults):
    """Its wheels do as they are told, at once."""
    world = ModelWorld(model, 1, 0, parse_faults(faults))
    world.reset()
    world.own["gains"][:], world.own["lag"][:] = 1, model.period
    return world


@pytest.mark.slow
def test_a_steady_twist_goes_round_its_circle(model):
    world = exact_world(model)
    for _ in range(101):  # the first period waits for the command
        world.step(np.array([[0.375, 0.625]]))  # 0.5 m/s and 1 rad/s
    assert world.truth(0) == pytest.approx(
        planar_state(0.5 * math.sin(2), 0.5 - 0.5 * math.cos(2), 2, 0.5, 1), abs=1e-4
    )


@pytest.mark.parametrize(
    ("faults", "speeds"),
    [
        ((), [0, 1, 1, 1, 1]),
        (("latency=0.05",), [0, 0, 0, 0.5, 1]),
        (("motor=0.5@0.06",), [0, 1, 1, 0.75, 0.75]),
    ],
)
def test_commands_are_bounded_and_wait_a_period_and_faults_begin_on_time(model, faults, speeds):
    world = exact_world(model, *faults)
    assert [(world.step(np.full((1, 2), 7.0)), world.true.velocity[0, 0])[1] for _ in speeds] == pytest.approx(speeds)


def test_sensor_noise_has_the_models_spread_times_the_fault(model):
    world = ModelWorld(model, 2000, 0, parse_faults(["noise=3"]))
    spreads = [states[:, state.VELOCITY].std() for states in (world.reset().copy(), world.step(np.zeros((2000, 2))))]
    assert spreads == pytest.approx([0.01, 0.03], rel=0.06)


def test_a_situation_is_in_the_robots_own_frame():
    now = Situation(np.array([planar_state(1, 1, math.pi / 2)]), np.array([[4.0, 5, 0, 1, 0, 0]]), np.zeros((1, 2)))
    assert np.hstack([now.offset[0], now.target_velocity[0], now.distance]) == pytest.approx([4, -3, 0, 0, -1, 0, 5])


def play(task, steps):
    record = []
    for _ in range(steps):
        step = task.step(task.classical(None) * np.linspace(-1, 1, task.count)[:, None])
        record.append(np.column_stack(step))
        task.reset(step.terminated | step.truncated)
    return np.array(record)


def test_a_seed_and_a_snapshot_each_repeat_exactly_across_resets(model):
    task, other = make_task("rover", 8, 3), make_task("rover", 8, 4)
    task.reset()
    first = play(task, 100)
    other.restore(task.snapshot())
    later = play(task, 420)
    assert np.array_equal(later, play(other, 420))
    terminated, truncated = later[..., -2].any(axis=0), later[..., -1].any(axis=0)
    assert terminated[0] and truncated[-1] and not terminated[-1]  # one flees its target, and the last follows it
    other.seed(3)
    other.reset()
    assert np.array_equal(first, play(other, 100))


def test_a_training_target_keeps_to_the_arena_and_the_speed(model):
    task = make_task("rover", 64, 0)
    task.reset()
    targets = np.array([(task.step(np.zeros((64, 2))), task._episodes["target"].copy())[1] for _ in range(1500)])
    speeds = np.linalg.norm(targets[..., 3:], axis=2)
    assert 3 < np.abs(targets[..., :2]).max() <= 4 and not targets[..., 2].any()
    assert (speeds.min(), speeds.max()) == pytest.approx((0, model.speed))


def test_a_route_leads_in_and_turns_and_stays():
    route, start = Route([(1, 0, 0), (1, 0, 0), (1, 2, 0)], 0.5), np.zeros((1, 3))
    expected = [[0.5, 0, 0, 0.5, 0, 0], [1, 0.5, 0, 0, 0.5, 0], [1, 2, 0, 0, 0, 0]]
    assert np.vstack([route.at(start, seconds) for seconds in (1, 3, 60)]) == pytest.approx(np.array(expected))
    assert route.duration() == 6


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.lists(st.tuples(*[st.integers(-2, 2)] * 3), min_size=2, max_size=6))
def test_a_routes_target_never_leaps(points):
    start, route = np.array(points[:1], float), Route(points[1:], 2.0)
    path = np.vstack([route.at(start, seconds)[:, :3] for seconds in np.arange(0, 20, 0.25)])
    assert np.linalg.norm(np.diff(path, axis=0), axis=1).max() <= 0.5 + 1e-9
    assert np.vstack([path[0], path[-1]]) == pytest.approx(np.array([points[0], points[-1]]))


@pytest.mark.parametrize(("points", "cause"), [([], "one point"), ([np.nan, 0, 0], "finite"), ([0, 4.1, 0], "arena")])
def test_a_request_that_cannot_be_followed_is_refused(model, points, cause):
    with pytest.raises(InputError, match=cause):
        requested_route(model, "path", np.reshape(points, (-1, 3)))


def test_a_robot_that_is_held_back_gives_up_its_route_for_good(model):
    controller, lost_at = Controller("classical", "tour", robot="rover"), []
    for step in range(200):
        controller.step(planar_state(), step * 20_000_000)
        lost_at += [step * model.period] * bool(controller.tracker.halt_if_lost())
    assert lost_at == [pytest.approx(model.lost_m / model.speed, abs=0.03)] and not controller.command.any()
    controller.reset()
    assert not controller.step(planar_state(), 0).any()
    controller.restart()
    assert controller.step(planar_state(), 0).min() > 0


def test_the_stop_ends_on_time_whatever_is_sensed_and_at_once_if_it_is_not_finite(model, monkeypatch):
    stop, sensed = TimedStop(model), np.full(state.STATE_SIZE, np.nan)
    stop.begin(sensed, np.array([0.1, -0.1]))
    *commands, last = [stop.command(sensed) for _ in range(51)]
    assert [left for left, _ in commands] == pytest.approx([0.06, 0.02, *[0] * 48]) and last is None
    monkeypatch.setattr(model, "stop", lambda now: now.command + np.inf)
    stop.begin(sensed, np.ones(2))
    assert stop.command(sensed) is None


def test_a_models_parameters_are_configured_randomized_and_altered(model):
    world = ModelWorld(model, 500, 0)
    world.configure({"lag": 0.2, "motor": 0.9}, {"gains": (1, 1)})
    world.reset()
    assert (world.own["lag"].min(), world.own["lag"].max()) == pytest.approx((0.12, 0.28), abs=0.005)
    right_motor = model.parameter_table["right_motor"]
    halved = np.full((500, 1), right_motor.deviation(0.5))
    Alterations([right_motor], world.record, halved).apply(world.robots, np.arange(500))
    world.robots["position"][:, 0] = 1.0
    world.step(np.zeros((500, 2)))
    assert world.own["gains"] == pytest.approx(np.tile((1, 0.5), (500, 1))) and (world.own["motor"] == 0.9).all()
    assert (world.true.position[:, 0] == 1).all()


def test_a_snapshot_that_holds_the_models_arrays_apart_begins_new_episodes(model):
    task, other = make_task("rover", 3, 0), make_task("rover", 3, 1)
    task.reset()
    task.step(np.ones((3, 2)))
    snapshot, rows = task.snapshot(), np.zeros(3, np.dtype([*BODY, *bookkeeping(16)], align=True))
    for name in rows.dtype.names[:-1]:
        rows[name] = task.world.robots[name]
    rows["commands"][..., :2] = task.world.robots["commands"]
    apart = {f"own_{name}": values.copy().view(np.uint8) for name, values in task.world.own.items()}
    del snapshot["layout"]  # release 0.1.0 stored none
    other.restore(snapshot | apart | {"robots": rows.view(np.uint8)})
    assert not other.world.robots["steps"].any() and np.isfinite(other.step(np.ones((3, 2))).observations).all()
