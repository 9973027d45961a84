"""The base driver and a controller against the stock F1TENTH stand-in, over ROS topics, in lockstep on a fake clock."""

import math
import subprocess
import sys
import time
from types import SimpleNamespace

import numpy as np
import pytest
from geometry_msgs.msg import PoseStamped, PoseWithCovarianceStamped, TwistStamped
from nav_msgs.msg import Odometry

from entropy_ctrl.drivers.base import link as link_module
from entropy_ctrl.drivers.base import stock
from entropy_ctrl.drivers.base.link import BaseLink
from entropy_ctrl.drivers.base.planar import Pose
from entropy_ctrl.drivers.base.standin.car import Car
from entropy_ctrl.drivers.base.standin.topics import LASER, Topics, transform
from entropy_ctrl.nodes import messages
from entropy_ctrl.parameters import DriverParameters
from entropy_ctrl.robots import Robot
from entropy_ctrl.supervisor import Supervisor
from entropy_policies.bags.layout import Phase, Source
from entropy_sim.errors import InputError
from entropy_sim.tracks.files import load_track

LAP = load_track("lap")
POINTS = LAP.rows[:, 0] + 1j * LAP.rows[:, 1]
LINE = np.linspace(POINTS, np.roll(POINTS, -1), 20)  # every 5 mm


class Rig:
    """Does what the driver node and the policy node do each period."""

    def __init__(self, probe, patch, localizer="pose", reference="lap", policy="", kind="twist", car=(), **settings):
        task = settings.pop("task", "vehicle")
        x, y, yaw = LAP.start
        self.car = Car(Pose(complex(x, y), yaw), **{"deadman": True, "negated": False} | dict(car))
        clock = SimpleNamespace(monotonic=lambda: self.car.time, time_ns=int, sleep=lambda _: self._move_the_car())
        patch.setattr(link_module, "time", clock)
        patch.setattr("entropy_ctrl.drivers.timing.time", clock)
        patch.setattr(link_module, "Guard", lambda _: None)
        patch.setattr(stock, "POSE_PREFIX", "pf/")  # within the test's namespace
        patch.setattr(stock, "POSE_TOPIC", "pf/pose/odom")
        self.transforms = []  # in place of /tf, since tf2_msgs may not be installed
        self.topics = Topics(probe.node, self.car, kind, localizer, self.transforms.append)
        patch.setattr(link_module.layout, "TOPIC_TYPES", {})  # no node of ours shares the namespace
        robot = Robot(task, reference)
        parameters = DriverParameters(
            robot=task, driver="base", reference=reference, base_odom="odom", base_command="cmd_vel", **settings
        )
        self.link = BaseLink(robot, parameters)
        self.link.connect(probe.node)
        self.link.localizer.hear_transform(transform("base_link", "laser", 0, LASER), static=True)
        self._listen, self.link.localizer.listen = self.link.localizer.listen, self._listen_to_tf_too
        self.supervisor = Supervisor(robot.controlled_stop(), 2, 1.0, 0.02, 0.07)
        loaded = robot.load_policy(policy)
        self.controller = robot.controller(loaded and loaded.on_hardware(), True)
        self.controller.tracker.take_limits(self.link.status_values())
        self.stick, self.travelled = None, 0.0
        for _ in range(40):
            time.sleep(0.002)  # for discovery
            self.step()

    def arm(self):
        if not (refusal := self.link.refusal()):
            self.link.on_arming()
            self.controller.reset()
        return refusal or self.link.refusal() or self.supervisor.arm("arm")

    def step(self):
        link, supervisor, answer = self.link, self.supervisor, None
        if supervisor.phase is Phase.ARMED:
            if self.stick:
                self.controller.drive(*self.stick)
            self.controller.step(link.state.tolist(), round(self.car.time * 1e9))
            answer = self.controller.command, Source.POLICY
            if trouble := link.trouble():
                supervisor.stop(trouble)
        command, _ = supervisor.decide(link.state, answer)
        self._move_the_car()
        link.step(command if supervisor.moving or supervisor.phase is Phase.STOPPING else None)

    def run(self, seconds):
        for _ in range(round(seconds / 0.02)):
            self.step()

    def until_stopped(self, seconds):
        """The reason, and the metres that it went meanwhile."""
        before, deadline = self.travelled, self.car.time + seconds
        while self.supervisor.phase in (Phase.ARMED, Phase.STOPPING) or abs(self.car.true_speed) > 0.02:
            assert self.car.time < deadline, f"still {self.supervisor.phase} at {self.car.true_speed} m/s"
            self.step()
        return self.supervisor.reason, self.travelled - before

    def lap(self):
        """The greatest error of the estimate, and of the car from its line, in metres."""
        errors = []
        while not self.controller.tracker.finished:
            self.step()
            assert self.supervisor.phase is Phase.ARMED, self.supervisor.reason
            assert not self.controller.monitor.watches[0]["fallback"], self.controller.monitor.reason()
            centre = self.car.centre.position
            errors.append((abs(complex(*self.link.state[:2]) - centre), np.abs(LINE - centre).min()))
        return np.max(errors, axis=0)

    def _move_the_car(self):
        self.topics.step(10**12 + round(self.car.time * 1e9))
        self.travelled += 0.02 * abs(self.car.true_speed)

    def _listen_to_tf_too(self):
        while self.transforms:
            self.link.localizer.hear_transform(self.transforms.pop(0))
        self._listen()


@pytest.fixture
def rig(probe, monkeypatch):
    return lambda *arguments, **options: Rig(probe, monkeypatch, *arguments, **options)


@pytest.mark.parametrize(("localizer", "policy"), [("pose", ""), ("tf", ""), ("laser-tf", "classical")])
def test_it_laps_in_the_map_within_10_cm_of_the_truth(rig, localizer, policy):
    rig = rig(localizer, policy=policy, car={"deadman": None})
    assert rig.car.steering is None and not rig.link.state.any()  # nothing is sent, and so nothing is heard
    assert rig.arm() is None and rig.link.frame == "map"
    estimate, line = rig.lap()
    assert estimate < 0.1 and line < 0.1 and rig.travelled > LAP.length


def test_the_racing_policy_laps_between_the_edges_at_the_drivers_top_speed(rig):
    rig = rig(task="vehicle-race", top_speed=4, car={"deadman": None})
    assert rig.arm() is None
    assert rig.lap()[1] < 1.1 - 0.155 and 3.5 < rig.travelled / rig.car.time < 4.1


def test_a_car_without_its_deadman_button_gets_a_low_speed_and_then_stops_and_says_why(rig):
    rig = rig(car={"deadman": False})
    assert rig.arm() is None
    rig.run(0.8)
    assert rig.link.braking[1] <= 0.5 < rig.controller.command[1]
    reason, distance = rig.until_stopped(2)
    assert "commanded and not moving" in reason and "deadman" in reason and distance == 0


def test_it_starts_from_rest_when_the_deadman_button_is_pressed_late(rig):
    rig = rig(car={"deadman": False})
    rig.arm(), rig.run(0.5)
    rig.car.deadman, speeds = True, []
    for _ in range(75):
        rig.step()
        speeds.append(rig.car.true_speed)
    assert np.diff(speeds).max() / 0.02 < 4.5 and speeds[-1] > 1.8 and rig.supervisor.phase is Phase.ARMED
    rig.car.deadman = False
    assert "deadman" in rig.until_stopped(3)[0]


@pytest.mark.parametrize("localizer", ["pose", "none"])
def test_odometry_with_a_negated_speed_stops_it_within_30_cm(rig, localizer):
    rig = rig(localizer, "still", car={"negated": True})
    rig.stick = 2.0, 0.0
    assert rig.arm() is None
    reason, distance = rig.until_stopped(2)
    assert "the speed is reversed" in reason and "vesc_to_odom" in reason and distance < 0.3


def test_changing_direction_is_not_taken_for_a_reversed_speed(rig):
    rig = rig("none", "still")
    rig.arm()
    for rig.stick, seconds in [((-1, 0), 1), ((2, 1), 1.5), ((-1, 0), 1.5), ((0.2, 0), 2)]:
        rig.run(seconds)
        assert rig.supervisor.phase is Phase.ARMED and rig.car.true_speed == pytest.approx(rig.stick[0], abs=0.15)


def test_a_track_is_not_followed_on_a_yaw_that_comes_from_the_steering(rig):
    rig = rig("none")
    assert "computes its yaw from the steering command" in rig.arm()
    assert rig.car.true_speed == 0


def test_such_odometry_is_also_known_by_its_echo_of_the_steering(rig, monkeypatch):
    rig = rig("none")
    monkeypatch.setattr(stock, "ODOMETRY_VARIANCES", ())
    rig.link.step(np.zeros(2)), rig.run(0.1)
    assert rig.arm() is None
    reason, distance = rig.until_stopped(3)
    assert "computes its yaw from the steering command" in reason and distance < 1


def test_the_yaw_rate_of_such_odometry_is_corrected_and_the_stop_does_not_weave(rig):
    rig = rig("none", "still", top_speed=4, geofence=50)
    rig.stick = 4.0, 1.0
    rig.arm(), rig.run(3)
    assert rig.link.unlocalized and rig.car.world.truth(0)[12] == pytest.approx(1.0, abs=0.12)
    rig.supervisor.stop("disarm")
    steering = []
    while rig.car.true_speed > 1:
        rig.step()
        steering.append(rig.car.steering)
    assert np.abs(np.diff(steering)).sum() < 0.2


@pytest.mark.parametrize(
    ("localizer", "change", "cause"),
    [
        ("pose", {"localizer": "none"}, "is silent"),
        ("tf", {"localizer": "none"}, "is silent"),
        ("pose", {"error": Pose(0.8j)}, "has jumped"),
        ("laser-tf", {"error": Pose(0j, 1.0)}, "it is lost"),
        ("tf", {"error": Pose(complex(math.nan))}, "not finite"),
    ],
)
def test_a_car_that_is_lost_stops_and_says_why(rig, localizer, change, cause):
    rig = rig(localizer)
    rig.arm(), rig.run(2)
    vars(rig.topics).update(change)
    reason, distance = rig.until_stopped(3)
    assert "the localizer" in reason and cause in reason and distance < 1.8
    assert np.isfinite(rig.link.state).all()


@pytest.mark.parametrize(
    ("localizer", "cause"), [("laser-tf", "disagrees with the odometry"), ("tf", "corrected nothing")]
)
def test_a_localizer_that_repeats_itself_is_not_believed(rig, localizer, cause):
    rig, first = rig(localizer), []
    rig.arm(), rig.run(1)

    def repeat(message):
        first.append(message.transform)
        message.transform = first[0]
        rig.transforms.append(message)

    rig.topics._broadcast = repeat
    assert cause in rig.until_stopped(3)[0]


def test_a_localizer_that_starts_while_it_is_armed_stops_it(rig):
    rig = rig("tf", "still")
    rig.topics.localizer, rig.stick = "none", (1.0, 0.0)
    assert rig.arm() is None and rig.link.frame == "odom"
    rig.run(1)
    rig.topics.localizer = "tf"
    assert "now in the frame 'map'" in rig.until_stopped(2)[0]
    assert rig.arm() is None and abs(complex(*rig.link.state[:2]) - rig.car.centre.position) < 0.1


@pytest.mark.parametrize("kind", [PoseStamped, PoseWithCovarianceStamped])
def test_a_pose_topic_that_is_named_is_required_and_its_offset_is_removed(probe, rig, kind):
    rig = rig("none", base_pose="mocap", base_pose_offset=0.1)
    rig.car.drive(0.0, 0.0), rig.run(0.1)
    assert rig.arm() == "no pose on mocap"
    poses, message = probe.node.create_publisher(kind, "mocap", 1), kind()
    pose, message.header.frame_id = getattr(message.pose, "pose", message.pose), "room"
    rig.car.axle.then(Pose(0.1)).write(pose.position, pose.orientation)
    for step in range(20):
        message.header.stamp = messages.stamp_at(step)
        poses.publish(message), rig.step()
    assert rig.arm() is None and rig.link.frame == "room"
    assert complex(*rig.link.state[:2]) == pytest.approx(rig.car.centre.position, abs=1e-3)


def test_a_static_transform_to_the_map_moves_the_frame_and_is_no_localizer(rig):
    rig = rig("none", car={"deadman": False})
    rig.link.localizer.hear_transform(transform("map", "odom", 0, Pose(2 + 1j, math.pi / 2)), static=True)
    rig.step()
    assert rig.link.frame == "map" and rig.link.state[:2] == pytest.approx([2, 1.17145])
    assert "start a localizer" in rig.arm()


def test_it_stops_inside_its_geofence(rig):
    rig = rig("pose", "still", geofence=3)
    rig.stick = 2.0, 0.0
    rig.arm()
    assert "reached the geofence" in rig.until_stopped(5)[0]
    assert 2.5 < rig.car.centre.position.real < 3


@pytest.mark.parametrize(("speed", "yaw_rate", "farthest"), [(2, 1.5, 0.45), (4.5, 1.3, 2.5)])
def test_the_emergency_stop_keeps_a_cornering_car_under_control(rig, speed, yaw_rate, farthest):
    rig = rig("pose", "still", top_speed=5, geofence=50)
    rig.stick = speed, yaw_rate
    rig.arm(), rig.run(4)
    assert rig.car.true_speed > 0.9 * speed
    rig.supervisor.estop()
    before, slips = rig.travelled, []
    for _ in range(100):
        rig.step()
        forward, left = rig.car.world.truth(0)[7:9]
        slips.append(math.atan2(abs(left), max(forward, 1)))
    assert max(slips) < 0.4 and rig.travelled - before < farthest and rig.car.speed == 0


@pytest.mark.parametrize("kind", ["twist", "plain_twist"])
def test_the_message_type_is_taken_from_the_subscriber(rig, kind):
    rig = rig("none", "still", kind=kind)
    rig.stick = 1.0, 0.5
    assert rig.arm() is None
    rig.run(2)
    assert rig.car.world.truth(0)[[7, 12]] == pytest.approx([1, 0.5], abs=0.1)


@pytest.fixture
def tight_circle(tmp_path):
    """Of 1.2 m radius, to the right: a stock car needs 1.35 m."""
    angles = np.linspace(0, -math.tau, 60, endpoint=False)
    np.savetxt(file := tmp_path / "circle.csv", 1.2 * np.c_[np.cos(angles), np.sin(angles)], delimiter=",")
    return str(file)


def test_without_steering_limits_in_its_config_a_car_is_held_to_a_stock_ones(rig, tight_circle):
    def link(constants="", **settings):
        parameters = DriverParameters(robot="vehicle", driver="base", **settings)
        return BaseLink(Robot("vehicle", tight_circle, constants), parameters)

    with pytest.raises(InputError, match=r"turns right inside the car's 1\.35 m radius.*stock_steering=false"):
        link()
    assert link("max_steering=0.4").status_values()["max_steering_right"] == 0.4
    assert link(stock_steering=False).status_values()["max_steering"] > 0.4
    with pytest.raises(InputError, match=r"inside the car's 1\.35 m radius"):
        rig().controller.follow(tight_circle)


@pytest.mark.slow
@pytest.mark.parametrize("topic", ["/odom", "/cmd_vel"])
def test_the_stand_in_refuses_to_run_beside_a_base(probe, topic):
    probe.node.create_publisher(Odometry, topic, 1) if topic == "/odom" else probe.listen(TwistStamped, topic)
    line = [sys.executable, "-m", "entropy_ctrl.drivers.base.standin"]
    done = subprocess.run(line, capture_output=True, text=True, timeout=90)
    assert done.returncode == 2 and "a base seems to be running" in done.stderr
