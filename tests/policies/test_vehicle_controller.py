import math

import numpy as np
import pytest

from entropy_policies.controller import Controller
from entropy_policies.policy import BoundPolicy
from entropy_policies.vehicle.braking import Braking
from entropy_sim.errors import InputError
from entropy_sim.faults import parse_faults
from entropy_sim.state import yaw
from entropy_sim.tracks.files import load_track
from entropy_sim.tracks.paths import goal_track, path_track
from entropy_sim.vehicle.task import WORLDS
from entropy_sim.worlds.world import open_world

PERIOD_NS = 20_000_000
LAP = load_track("lap")


class Car:
    def __init__(
        self, track=None, start=None, faults=(), world="batched", seed=0, policy="vehicle", top_speed=math.inf
    ):
        self.controller = Controller(policy or "classical", track, robot="vehicle")
        self.controller.tracker.top_speed = top_speed
        self.world = open_world(
            WORLDS, world, 1, seed, parse_faults(faults), start=start or (track.start if track else (0, 0, 0))
        )
        self.sensed, self.truth = self.world.reset()[0], self.world.robots[0]
        self.run(1)

    def run(self, steps, twist=None):
        """The signals of each step, by name."""
        signals = []
        for _ in range(steps):
            if twist:
                self.controller.drive(*twist)
            assert self.controller.step(self.sensed.tolist(), int(self.truth["steps"]) * PERIOD_NS) is not None
            signals.append(self.controller.signals())
            self.world.step(np.minimum(self.controller.command[None], (math.inf, self.controller.tracker.top_speed)))
        return dict(zip(self.controller.signal_names, np.transpose(signals), strict=True))

    @property
    def speed(self):
        return np.linalg.norm(self.truth["velocity"])

    @property
    def alarms(self):
        return self.controller.monitor.alarms[0]


@pytest.mark.parametrize("start", [None, (0, 0, 0), (3, -9, 2.5)])
def test_it_joins_a_lap_from_anywhere_without_an_alarm(start):
    car = Car(LAP, start)
    assert not car.controller.tracker.scored
    car.run(600)
    signals = car.run(700)
    assert car.controller.tracker.scored and car.alarms == 0
    assert signals["tracking_error_m"].max() < 0.08 and signals["speed_mps"].mean() > 5


@pytest.mark.parametrize("goal", [(4, 0, 0), (0, 0, math.pi), (0, 0, 3 * math.pi), (-3, 2, -1)])
@pytest.mark.parametrize("track", [None, LAP])
def test_it_parks_at_a_goal_from_rest_and_from_speed(goal, track):
    car = Car(track)
    car.run(110)
    car.controller.follow(path_track("goal_pose", np.array([goal], float)))
    car.run(1200)
    assert car.truth["position"][:2] == pytest.approx(goal[:2], abs=0.08)
    assert math.remainder(yaw(car.sensed) - goal[2], math.tau) == pytest.approx(0, abs=0.15)
    assert car.controller.command == pytest.approx((0, 0), abs=0.1) and car.speed < 1e-3
    assert car.alarms == 0 and not car.controller.tracker.scored


def test_it_drives_a_path_that_ends_where_it_began_once():
    angles = np.linspace(0, math.tau, 40)
    car = Car(path_track("path", np.column_stack([3 * np.sin(angles), 3 - 3 * np.cos(angles), angles])))
    assert 0.02 * car.run(600)["speed_mps"].clip(0.15).sum() == pytest.approx(6 * math.pi, abs=1.5)
    assert car.truth["position"][:2] == pytest.approx((0, 0), abs=0.1) and car.speed < 1e-3 and car.alarms == 0


@pytest.mark.parametrize("twist", [(0.3, 0.1), (1, 0), (2, -1), (5, 1), (-0.5, 0.25)])
def test_cmd_vel_is_followed_and_expires(twist):
    car = Car()
    car.run(200, twist)
    motion = [(car.run(1, twist), car.sensed[[7, 12]])[1] for _ in range(100)]
    assert np.mean(motion, axis=0) == pytest.approx(twist, rel=0.05, abs=0.02)
    assert car.run(24)["reference_speed"][-1] == pytest.approx(max(0, twist[0])) and car.controller.command[1] != 0
    car.run(130)
    assert car.speed < 0.01 and car.controller.command[1] == 0 and car.alarms == 0


def test_a_wild_cmd_vel_is_held_to_what_the_car_can_do():
    car = Car(LAP)
    car.run(100)
    for twist in [(1e9, 0), (8, 1e9), (8, -8), (-1e9, 1), (3, 3), (1e-300, 1e300), (0, 5)]:
        car.run(120, twist)
    assert not car.truth["crashed"] and car.speed < 0.01
    with pytest.raises(InputError, match="cmd_vel"):
        car.controller.drive(math.nan, 0)


def test_without_a_track_or_with_one_out_of_reach_it_stands():
    idle, far = Car(), Car(LAP, (900, 0, 0))
    for car in (idle, far):
        car.run(100)
        assert car.speed == 0
    assert idle.controller.tracker.refusal is None and "more than 200 m" in far.controller.tracker.refusal
    with pytest.raises(InputError, match="more than 200 m"):
        idle.controller.follow(goal_track("goal_pose", (500, 0, 0)))


def test_a_non_finite_state_or_action_never_becomes_a_command(monkeypatch):
    car = Car(LAP)
    car.run(100)
    assert car.controller.step([math.nan, *car.sensed[1:]], 10**12) is None and "not finite" in car.controller.problem
    with monkeypatch.context() as patch:
        patch.setattr(BoundPolicy, "run", lambda self: self.outputs["action"].fill(math.nan))
        signals = car.run(100)
    assert car.controller.source == "fallback" and np.isfinite(car.controller.command).all()
    assert signals["speed_mps"][-1] < 3.3 and signals["tracking_error_m"].max() < 0.5
    car.run(400)
    assert car.controller.source == "policy" and car.speed > 3.5


def test_lost_states_trip_the_monitor_and_do_not_lose_the_place():
    car = Car(LAP)
    car.run(100)
    for _ in range(20):
        car.world.step(car.controller.command[None])
    car.run(1)
    assert "state_age_s" in car.controller.monitor.reason()
    assert math.dist(car.controller.tracker.target()[:2], car.truth["position"][:2]) < 0.5


def test_a_restart_forgets_the_episode():
    car = Car(LAP)
    car.controller.reset()
    standing = car.sensed.tolist()
    car.controller.step(standing, 0)
    first = car.controller.control.observations.copy()
    car.run(100, (2, 1))
    car.controller.restart()
    assert car.controller.step(standing, 0) is not None
    assert np.array_equal(car.controller.control.observations, first)


@pytest.mark.slow
def test_after_ten_minutes_at_rest_it_has_not_moved_and_drives_as_well_as_ever():
    car = Car(start=LAP.start)
    for step in range(1, 30_000):
        car.world.step(car.controller.step(car.sensed, step * PERIOD_NS)[None])
    assert math.dist(car.truth["position"][:2], LAP.start[:2]) < 1e-3
    car.controller.follow(LAP)
    assert car.run(600)["tracking_error_m"].max() < 0.08 and car.speed > 3 and car.alarms == 0


def test_each_robot_refuses_the_others_policy():
    with pytest.raises(InputError, match="trained for 'quadrotor'"):
        Controller("quadrotor", robot="vehicle")


@pytest.mark.parametrize(
    ("world", "twist"), [("pybullet", (6, 1)), ("batched", (8, 0)), ("batched", (7, -1)), ("batched", (-1, 0.5))]
)
def test_the_controlled_stop_brakes_without_a_spin(world, twist):
    car, braking = Car(world=world), Braking()
    car.run(250, twist)
    assert car.speed > 0.95 * abs(twist[0])
    braking.begin(car.sensed, car.controller.command)
    slides = []
    while (command := braking.command(car.sensed)) is not None:
        slides.append(abs(car.world.step(command[None])[0, 8]))
    car.world.close()
    assert len(slides) < 160 and max(slides) < 1.8 and car.speed < 0.05 and not car.truth["crashed"]


@pytest.mark.parametrize(("sensed", "asked", "fastest"), [(30, 0.5, 0.5), (-2, 2, 0), (2, -0.5, 0), (1.5, 0, 0)])
def test_the_controlled_stop_never_speeds_up_on_odometry_that_is_wrong(sensed, asked, fastest):
    state, braking, speeds = np.array([0, 0, 0, 1, 0, 0, 0, sensed, 0, 0, 0, 0, 0.0]), Braking(), []
    braking.begin(state, np.array([0.0, asked]))
    while (command := braking.command(state)) is not None:
        speeds.append(abs(command[1]))
    assert max(speeds) <= fastest and len(speeds) < 50


@pytest.mark.parametrize("policy", [None, "vehicle"])
@pytest.mark.parametrize("start", [None, (3, -9, 2.5)])
def test_at_a_bases_top_speed_one_pass_is_a_whole_scored_lap(policy, start):
    car, scored_m = Car(LAP, start, policy=policy, top_speed=2.0), 0.0
    for _ in range(3000):
        car.run(1)
        scored_m += car.controller.tracker.scored * car.speed * PERIOD_NS / 1e9
        if car.controller.tracker.finished:
            break
    assert car.controller.tracker.finished and scored_m == pytest.approx(LAP.length, rel=0.02) and car.alarms == 0


def test_one_pass_of_an_open_track_ends_at_rest_at_its_end():
    car = Car(path_track("line", np.array([[0, 0, 0], [3, 0, 0], [6, 0, 0]], float)), top_speed=1.0)
    assert car.run(250)["speed_mps"].max() < 1.1 and not car.controller.tracker.finished
    car.run(200)
    assert car.controller.tracker.finished and car.truth["position"][0] == pytest.approx(6, abs=0.2)


@pytest.mark.parametrize(("start", "fault"), [(None, "steering=0@3"), ((3, -9, 2.5), "steering=0")])
def test_a_slow_car_whose_steering_fails_halt_if_lost_at_the_edge(start, fault):
    """On the track, and on the approach to it."""
    car = Car(LAP, start, [fault], policy=None, top_speed=2.0)
    for _ in range(1500):
        error = car.run(1)["tracking_error_m"][0]
        if lost := car.controller.tracker.halt_if_lost():
            break
    assert lost == "it left the track" and error == pytest.approx(1.1, abs=0.06)


def test_cmd_vel_over_the_top_speed_keeps_its_curvature():
    car = Car(top_speed=1.0)
    car.run(200, (3.0, 1.5))
    assert (car.speed, car.sensed[12]) == pytest.approx((1.0, 0.5), abs=0.1)
