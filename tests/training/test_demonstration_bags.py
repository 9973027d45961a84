"""Bags of a policy's own runs, in which the observations and actions that a replay must find are known."""

import json
from contextlib import nullcontext
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest

from entropy_policies.bags.layout import TOPIC_TYPES
from entropy_policies.bags.writer import BagWriter, standard_types
from entropy_policies.controller import Controller
from entropy_policies.policy import load_policy
from entropy_policies.registry import robot_spec
from entropy_sim.errors import InputError
from entropy_sim.faults import parse_faults
from entropy_training.calibration.calibrate import calibrate
from entropy_training.demonstrations.episodes import Outcome
from entropy_training.demonstrations.replay import replay_bag
from entropy_training.demonstrations.sources import read_demonstrations

SPECS = {robot: robot_spec(robot).task for robot in ("vehicle", "quadrotor", "quadrotor-rates")}
STEPS = 700
TWISTS = {step: (1.5, 0.8 if step < 200 else -1.0) for step in range(100, 300, 10)}


@cache
def live(robot, fault="", teleop=False):
    # With only the fixed limits, so that when it hands over and stops does not depend on a calibration.
    policy, spec, rows = load_policy(f"{robot}-ppo").changed(risk=None, thresholds={}), robot_spec(robot), []
    controller = Controller(policy, spec.open_references().default)
    options = controller.references.world_options(controller.tracker.first)
    world = spec.open_world("batched", 1, 0, parse_faults(fault), policy.metadata.constants, **options)
    states = world.reset()
    for step in range(STEPS):
        controller.step(states[0], round((step + 1) * SPECS[robot].period * 1e9))
        own = {
            "state": states[0],
            "command": controller.command,
            "seen": controller.control.observations[0],
            "action": controller.control.actions[0],
        }
        copies = {name: values.copy() for name, values in own.items()}
        signals = dict(zip(controller.signal_names, controller.signals(), strict=True))
        rows.append(SimpleNamespace(**copies, source=controller.source.value, signals=signals))
        if teleop and step - 1 in TWISTS:
            controller.drive(*TWISTS[step - 1])
        states = world.step(controller.control.commands)
    return rows


def make(name, *fields):
    return standard_types().types[name.replace("/", "/msg/")](*fields)


def record(
    folder, robot, rows, first=0, lost=(), unsensed=(), ending=None, twists=(), marked=None, stopped=None, **about
):
    period_ns = round(SPECS[robot].period * 1e9)
    notes = {"robot": robot, "period_s": str(SPECS[robot].period), "stack": json.dumps({"reference": ""})}
    bag = BagWriter(folder / "bag", notes | about)

    def write(topic, *fields, frame=""):
        header = make("std_msgs/Header", make("builtin_interfaces/Time", *divmod((step + 1) * period_ns, 10**9)), frame)
        data = standard_types().serialize_cdr(
            standard_types().types[TOPIC_TYPES[topic]](header, *fields), TOPIC_TYPES[topic]
        )
        bag.write(f"/robot/{topic}", TOPIC_TYPES[topic], (step + 1) * period_ns, bytes(data))

    def twist(linear, angular):
        return make(
            "geometry_msgs/Twist", make("geometry_msgs/Vector3", *linear), make("geometry_msgs/Vector3", *angular)
        )

    def say(topic, message):
        write(topic, [make("diagnostic_msgs/DiagnosticStatus", 0, "", message, "", [])])

    for step, row in list(enumerate(rows))[first:]:
        if step == 0:
            say("status", "disarmed")
        if step == first or (ending and step == (stopped or len(rows) - 1)):
            say("status", "armed" if step == first else ending)
        x, none = row.state, np.zeros(0)
        pose = make(
            "geometry_msgs/Pose", make("geometry_msgs/Point", *x[:3]), make("geometry_msgs/Quaternion", *x[4:7], x[3])
        )
        pose = make("geometry_msgs/PoseWithCovariance", pose, np.zeros(36))
        motion = make("geometry_msgs/TwistWithCovariance", twist(x[7:10], x[10:]), np.zeros(36))
        if step not in unsensed:
            write("odom", "base_link", pose, motion)
        if step not in lost:
            names = list(robot_spec(robot).actuators.names)
            write("applied", names[::-1], none, row.command[::-1].copy(), none, frame=row.source)
        write("signals", list(row.signals), np.array(list(row.signals.values())), none, none)
        if row.source == "fallback" and rows[step - 1].source == "policy":
            say("alarm", "strayed")
        if step == marked:
            say("alarm", "mark_failure")
        if step in twists:
            write("cmd_vel", twist((twists[step][0], 0, 0), (0, 0, twists[step][1])))
    bag.close()
    return folder / "bag"


def column(rows, name):
    return np.array([getattr(row, name) for row in rows])


@pytest.mark.parametrize(("robot", "teleop"), [("vehicle", True), *((robot, False) for robot in SPECS)])
def test_a_replay_finds_what_the_policy_saw_and_did(tmp_path, robot, teleop):
    rows = live(robot, teleop=teleop)[:300]
    replay = replay_bag(record(tmp_path, robot, rows, twists=TWISTS if teleop else ()), robot)
    assert replay.observations == pytest.approx(column(rows, "seen"), abs=1e-4)
    # Where a command met a limit, or the robot stood, several actions give it.
    aloft = column(rows, "state")[:, 2] > 0.05  # a quadrotor is commanded no rates on the floor; a car is taller
    assert (
        aloft.sum() > 150 and (np.abs(replay.actions - column(rows, "action"))[aloft].max(axis=1) < 1e-4).mean() > 0.7
    )


@pytest.mark.parametrize("robot", SPECS)
def test_a_bag_that_begins_under_way_finds_its_place(tmp_path, robot):
    rows = live(robot)
    replay = replay_bag(record(tmp_path, robot, rows, first=480, reason="mark_failure"), robot)
    settled = round(1 / SPECS[robot].period) + 1
    assert np.isnan(replay.observations[: settled - 2]).all() and not replay.strayed
    gaps = np.abs(replay.observations - column(rows, "seen")[480:])[settled:]
    assert gaps[:, 0].max() < 1e-3 and gaps.max() < (0.15 if robot == "quadrotor-rates" else 0.1)  # in extra_lift


def test_a_hand_over_ends_a_failure_and_the_fallbacks_own_commands_are_learned(tmp_path):
    rows = live("vehicle", "push=2.5@4")[:350]
    alarm = [row.source for row in rows].index("fallback")
    bag = record(tmp_path, "vehicle", rows)
    failure, recovery = read_demonstrations(SPECS["vehicle"], [bag])
    assert (failure.outcome, recovery.outcome, len(failure.actions)) == (Outcome.FAILED, Outcome.GOOD, alarm + 1)
    recovering = slice(alarm + 1, [row.signals["mode"] for row in rows].index(2))  # until the monitor stops it
    assert recovery.observations == pytest.approx(column(rows, "seen")[recovering], abs=1e-4)
    assert np.nanmax(np.abs(recovery.actions - column(rows, "action")[recovering][: len(recovery.actions)])) > 0.2
    good = record(tmp_path / "good", "vehicle", rows[:100])
    outcomes = [episode.outcome for episode in read_demonstrations(SPECS["vehicle"], [good], [bag])]
    assert outcomes == [Outcome.GOOD, Outcome.FAILED, Outcome.UNKNOWN]


def test_an_alarm_whose_state_was_lost_still_ends_a_failure(tmp_path):
    rows = live("vehicle", "push=2.5@4")[:350]
    alarm = [row.source for row in rows].index("fallback")
    failure, recovery = read_demonstrations(SPECS["vehicle"], [record(tmp_path, "vehicle", rows, unsensed={alarm})])
    assert (failure.outcome, recovery.outcome, len(failure.actions)) == (Outcome.FAILED, Outcome.GOOD, alarm)


def test_a_bag_that_stops_is_good_unless_it_crashed_or_is_given_as_a_failure(tmp_path):
    rows = live("vehicle")[:60]
    stopped, crashed, given = (
        record(tmp_path / name, "vehicle", rows, ending=name * (name == "crashed"))
        for name in ("stopped", "crashed", "given")
    )
    outcomes = [episode.outcome for episode in read_demonstrations(SPECS["vehicle"], [stopped, crashed], [given])]
    assert outcomes == [Outcome.GOOD, Outcome.FAILED, Outcome.FAILED]
    with pytest.raises(InputError, match="none of the 1 episodes is a success"):
        read_demonstrations(SPECS["vehicle"], [crashed])


def test_a_marked_failure_is_not_learned_as_good_nor_calibrated_from(tmp_path):
    rows = live("vehicle")[:200]
    good, during = record(tmp_path / "good", "vehicle", rows), record(tmp_path, "vehicle", rows, marked=120)
    afterwards = record(tmp_path / "afterwards", "vehicle", rows, ending="disarmed", stopped=150, marked=190)
    _, *episodes = read_demonstrations(SPECS["vehicle"], [good, during, afterwards])
    found = [(episode.outcome, len(episode.actions)) for episode in episodes]
    assert found == [(Outcome.FAILED, 121), (Outcome.UNKNOWN, 79), (Outcome.FAILED, 150)]
    with pytest.raises(InputError, match="holds a marked failure"):
        calibrate("vehicle", [during], out=tmp_path / "p.onnx")


def test_missing_commands_are_gaps(tmp_path):
    lost = {*range(5), *range(0, 100, 20)}
    (episode,) = read_demonstrations(SPECS["vehicle"], [record(tmp_path, "vehicle", live("vehicle")[:100], lost=lost)])
    assert set(np.flatnonzero(np.isnan(episode.actions[:, 0]))) == lost | {99}


def test_an_unfinished_bag_is_read_as_far_as_it_goes_and_left_alone(tmp_path, caplog):
    bag = record(tmp_path, "vehicle", live("vehicle"))
    (bag / "metadata.yaml").unlink()
    (file,) = bag.iterdir()
    file.write_bytes(cut := file.read_bytes()[: file.stat().st_size * 9 // 10])
    (episode,) = read_demonstrations(SPECS["vehicle"], [bag])
    assert 0.7 * STEPS < len(episode.actions) < STEPS and str(bag) in caplog.text and file.read_bytes() == cut


@pytest.mark.parametrize(
    ("task", "about", "cause"),
    [
        ("quadrotor", {}, "was recorded on 'vehicle', not on 'quadrotor'"),
        ("vehicle", {"stack": ""}, "its notes do not name the reference"),
        ("vehicle", {"stack": '{"reference": "gone.csv"}'}, "its reference cannot be loaded: gone.csv"),
        ("vehicle", {"period_s": "0.021"}, "its control period is 0.021 s"),
    ],
)
def test_a_bag_that_does_not_fit_is_refused(tmp_path, task, about, cause):
    with pytest.raises(InputError, match=f"bag: {cause}"):
        read_demonstrations(SPECS[task], [record(tmp_path, "vehicle", live("vehicle")[:30], **about)])


def test_steps_on_another_reference_are_never_learned(tmp_path):
    bag = record(tmp_path, "quadrotor", live("quadrotor"), first=500, stack='{"reference": "hover"}')
    with pytest.raises(InputError, match=r"no step to learn from: \d+ steps follow a goal, a path or a changed file"):
        read_demonstrations(SPECS["quadrotor"], [bag])


def test_other_peoples_bags_say_what_they_lack(shared):
    for bag in filter(lambda path: path.is_dir(), (shared / "data" / "bags").iterdir()):
        with pytest.raises(InputError, match=f"{bag.name} holds no robot's run: it lacks .*applied"):
            read_demonstrations(SPECS["vehicle"], [bag])


@pytest.mark.parametrize(
    ("about", "given", "cause"),
    [
        ({"constants": "mass=5"}, {}, "with mass=5.0, not with the stock constants"),
        ({"stack": '{"reference": "", "driver": "base", "constants": "mass=5"}'}, {}, "with mass=5.0, not with the"),
        ({"stack": '{"reference": "", "constants": ""}'}, {"mass": 5}, "with the stock constants, not with mass=5"),
        ({"stack": '{"reference": "", "constants": "mass=5"}'}, {"mass": 5}, None),
        ({"stack": '{"reference": "", "driver": "base", "constants": ""}'}, {"mass": 5}, None),
    ],
)
def test_a_bag_of_a_robot_with_other_constants_is_refused_unless_a_config_describes_a_real_one(
    tmp_path, about, given, cause
):
    bag = record(tmp_path, "vehicle", live("vehicle")[:30], **about)
    with pytest.raises(InputError, match=f"bag: was recorded {cause}") if cause else nullcontext():
        assert len(replay_bag(bag, "vehicle", given).actions) == 30


def test_a_monitor_is_not_calibrated_from_a_robot_with_other_constants(tmp_path):
    bag = record(tmp_path, "vehicle", live("vehicle")[:30], constants="mass=5")
    with pytest.raises(InputError, match=r"bag: was recorded with mass=5\.0, not with the stock constants"):
        calibrate("vehicle", [bag], out=tmp_path / "p.onnx")


def test_a_loop_of_links_is_one_error(tmp_path):
    (loop := tmp_path / "loop").symlink_to("loop")
    with pytest.raises(InputError, match="loop: no such file"):
        read_demonstrations(SPECS["vehicle"], [loop], [tmp_path / "other"])
    with pytest.raises(InputError, match="loop"):
        calibrate("vehicle", [loop], out=tmp_path / "p.onnx")
