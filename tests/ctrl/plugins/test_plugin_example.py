"""examples/rover, installed by pip: it trains, improves, and runs over ROS in simulation and through its own driver."""

import os
import pty
import threading
import tty
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from geometry_msgs.msg import PoseStamped

from entropy_ctrl.doctor import doctor
from entropy_ctrl.drivers.link import open_link
from entropy_ctrl.inspection import inspect
from entropy_ctrl.parameters import DriverParameters
from entropy_ctrl.robots import Robot
from entropy_ctrl.run import run
from entropy_policies.bags.flight import read_flight
from entropy_policies.registry import ROBOTS
from entropy_sim import state
from entropy_sim.plugins.loading import load_model
from entropy_sim.plugins.world import ModelWorld
from entropy_training.algorithms import ALGORITHMS
from entropy_training.evaluate import evaluate
from entropy_training.improvement.compare import compare
from entropy_training.improvement.improve import improve
from entropy_training.reports.report import report
from entropy_training.sweeps.sweep import sweep
from entropy_training.train import train

pytestmark = pytest.mark.usefixtures("rover")

EXAMPLE = Path(__file__).parents[3] / "examples" / "rover"


@pytest.fixture(scope="module")
def policy(rover, tmp_path_factory):
    settings = {"steps": 600_000, "decay_steps": 600_000}
    return str(train("rover", out=tmp_path_factory.mktemp("runs") / "rover", settings=settings, progress=False).policy)


@pytest.fixture
def line():
    """The board's end of a serial line, and the port of the other."""
    board, port = pty.openpty()
    tty.setraw(port)
    os.set_blocking(board, False)
    with open(board, "r+b", buffering=0) as end, open(port, "rb"):  # noqa: PTH123
        yield end, os.ttyname(port)


class Board(threading.Thread):
    """The rover's firmware. Its world takes a step for each command, so a busy machine delays none of them."""

    def __init__(self, end):
        super().__init__()
        self.end, self.commands, self.off = end, [], threading.Event()
        self.world = ModelWorld(load_model(ROBOTS["rover"]), 1, 0)
        self.sensed = self.world.reset()[0]

    def run(self):
        while not self.off.wait(0.005):
            for command in (self.end.read() or b"").splitlines():
                self.commands.append([float(speed) for speed in command.split()])
                self.world.step(np.array(self.commands[-1:]))
            twist = self.sensed[[state.VELOCITY, state.RATES + 2]]
            with suppress(BlockingIOError):
                self.end.write(b"%f %f %f %f %f\n" % (*self.sensed[:2], state.yaw(self.sensed), *twist))


@pytest.fixture
def board(line):
    (board := Board(line[0])).start()
    yield board
    board.off.set()
    board.join()


def test_the_whole_package_has_under_150_lines():
    files = [*EXAMPLE.glob("*.toml"), *EXAMPLE.glob("src/**/*.py")]
    assert len(files) == 2 and sum(len(path.read_text().splitlines()) for path in files) < 150


@pytest.mark.slow
def test_it_learns_to_follow_more_closely_than_its_fallback(policy):
    scores = evaluate(policy, monitor=False)
    assert scores["failure_rate"] == scores["classical"]["failure_rate"] == 0
    assert scores["rmse_m"] < 0.06 < scores["classical"]["rmse_m"] < 0.1
    described = inspect(policy)
    assert (described["task"], described["plugin"], described["period_s"]) == ("rover", "entropy-rover", 0.02)
    assert described["observations"][0] == ["target_ahead", "m"] and described["actions"][1] == ["right", "m/s"]


@pytest.mark.slow
@pytest.mark.parametrize("algo", [name for name in ALGORITHMS if name != "bptt"])  # a model lists no dynamic fields
def test_every_learner_takes_it_and_exports(algo, tmp_path):
    settings = {"steps": 1000, "num_envs": 4} | ({} if algo in ("ppo", "bac", "mebac") else {"warm_up": 800})
    if "imitation" in ALGORITHMS[algo]:
        settings = {"steps": 20, "head_steps": 20, "scripted": 10, "scripted_failures": 20}
    trained = train("rover", algo, out=tmp_path / "run", settings=settings, progress=False)
    assert trained.updates and inspect(trained.policy)["task"] == "rover"


@pytest.mark.slow
def test_a_sweeps_worker_finds_it(tmp_path):
    (grid := tmp_path / "grid.yaml").write_text("tasks: rover\nsettings: {steps: 8192}\n")
    assert sweep(grid, out=tmp_path / "out", jobs=2).passed
    (trained,) = tmp_path.rglob("policy.onnx")
    assert inspect(trained)["plugin"] == "entropy-rover"


@pytest.mark.slow
def test_over_ros_a_weak_motor_brings_a_hand_over_and_a_bag(policy, probe):
    fault = ["motor=0.4@2"]
    result = run("rover", policy=policy, faults=fault, duration=4, lockstep=True, namespace=probe.namespace)
    assert (result["steps"], result["missed"], result["failed"]) == (200, 0, False)
    assert result["alarms"] in (1, 2)  # the first may come while going on still costs least
    (bag,) = result["bags"]
    flight = read_flight(bag)
    moves, alarm = flight.transitions(), flight.alarms[0]
    assert alarm.reason.startswith("surprise") and flight.limits["surprise"][1] < np.inf
    assert list(dict.fromkeys(moves.sources)) == ["policy", "fallback", "stop"]
    assert 100 < (moves.sources == "policy").sum() < 130  # sooner than its fixed limits would
    assert flight.states[-1, 0] > 1.5 and abs(flight.states[-1, state.VELOCITY]) < 0.05
    assert inspect(bag)["lacks"] == [] and "turn_error_radps" in Path(report(bag)["report"]).read_text()


@pytest.mark.slow
def test_a_bag_of_a_weak_motor_gives_its_size_and_a_better_policy(probe, tmp_path):
    # Fully trained, as in the tutorial. A briefly trained rover has high gains, and leaves little to repair.
    policy = str(train("rover", out=tmp_path / "old", progress=False, monitor=False).policy)
    options = {"duration": 6, "lockstep": True, "namespace": probe.namespace, "record": tmp_path / "bag"}
    run("rover", policy=policy, faults=["motor=0.6@3"], failure_folder=tmp_path, **options)
    result = improve(policy, [tmp_path / "bag"], out=tmp_path / "new", episodes=10, progress=False)
    assert result.findings[0].changed == pytest.approx({"motor": 0.6}, rel=0.02)
    assert result.verdict == "better", result.as_text()
    names = {condition["name"] for condition in result.comparison["conditions"]}
    assert {"latency=0.03@4", "noise=3.32@4", "motor=0.638@4"} < names
    assert compare(result.policy, policy, faults=result.faults, episodes=10).verdict == "worse"


@pytest.mark.slow
def test_its_driver_moves_only_while_armed_and_stops_by_itself(policy, probe, line, board):
    setting = {"robot": "rover", "driver": "rover-serial"}
    probe.start("driver", **setting, port=line[1], watchdog=1.0, auto_arm=True)
    controller = probe.start(
        "policy", **setting, policy=policy, monitor=False
    )  # a busy machine's late states would trip it
    applied, answers = probe.joints("applied"), probe.joints("command")
    goals = probe.connect(probe.node.create_publisher(PoseStamped, "goal_pose", 1))
    probe.until(lambda: len(answers) > 25)
    probe.until_said("it can be armed")
    assert probe.phases() == [("disarmed", "start")] and not board.commands

    def drive_to(x):
        answers.clear()
        probe.arm()
        probe.until(lambda: answers and answers[-1].header.frame_id == "policy")
        (goal := PoseStamped()).pose.position.x = x
        goals.publish(goal)

    drive_to(0.5)
    probe.until(lambda: np.allclose(board.sensed[:2], (0.5, 0), atol=0.08))
    assert probe.call("estop").success and not probe.call("arm", True).success
    probe.until(lambda: not np.any(board.commands[-5:]) and answers[-1].header.frame_id == "idle")
    assert probe.call("clear_estop").success

    drive_to(3.0)
    probe.until(lambda: board.sensed[state.VELOCITY] > 0.3)
    controller.kill()
    probe.until(lambda: ("disarmed", "watchdog") in probe.phases())
    braking = [
        max(map(abs, step.velocity)) for step in applied if step.header.frame_id == "stop" and any(step.velocity)
    ]
    assert len(braking) > 3 and braking == sorted(braking, reverse=True)
    probe.until(lambda: not np.any(board.commands[-5:]))


@pytest.mark.slow
def test_doctor_checks_it_and_sends_nothing(probe, line, board):
    checkup = doctor("rover", driver="rover-serial", port=line[1], policy="classical", namespace=probe.namespace)
    assert {"link": True, "policy": True}.items() <= {row["check"]: row["passed"] for row in checkup.findings}.items()
    assert int(checkup.findings[-1]["detail"].removesuffix(" Hz")) > 0 and not board.commands


@pytest.fixture
def now(monkeypatch):
    """The driver's clock."""
    seconds = [0.0]
    monkeypatch.setattr("entropy_ctrl.drivers.timing.time", type("Clock", (), {"monotonic": lambda: seconds[0]}))
    return seconds


@pytest.mark.parametrize(("period", "borne"), [(0.02, 4), (0.05, 2), (0.1, 2)])
def test_one_lost_state_stops_no_robot_whatever_its_period(line, now, period, borne):
    (robot := Robot("rover")).period = period
    link = open_link(robot, DriverParameters(robot="rover", driver="rover-serial", port=line[1]))
    line[0].write(b"0 0 0 0 0\n")
    while link.trouble():
        link.step(None)
    for periods in range(1, borne + 2):
        now[0] = periods * period
        assert (link.trouble() is None) == (periods <= borne)
    link.close()


def test_its_driver_names_each_reason_to_stop(line, now):
    end, port = line
    link = open_link(Robot("rover"), DriverParameters(robot="rover", driver="rover-serial", port=port))

    def trouble_after(text, seconds=1.0):
        end.write(text)
        while link.line.in_waiting < len(text):
            pass
        now[0] += seconds
        link.step(None)
        return link.trouble()

    assert "no new state" in trouble_after(b"booting")
    assert trouble_after(b"\n1 2 0 0.5 0\n") is None and link.state[[0, 1, 7]].tolist() == [1, 2, 0.5]
    assert trouble_after(b"1 2\n", 0.02) is None
    assert "cannot be read" in trouble_after(b"1 2\n")
    assert "not finite" in trouble_after(b"1 2 0 nan 0\n") and np.isfinite(link.state).all()
    assert trouble_after(b"5.1 0 0 0 0\n") == "it left its arena"
    end.close()
    link.step(np.ones(2))
    assert "the link is lost" in link.trouble()
    link.close()


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("eval POLICY --world pybullet", "choose from batched"),
        ("eval POLICY --reference lap", "choose from tour, here"),
        ("run rover", "no policy is shipped"),
        ("run rover --policy vehicle-ppo", "trained for 'vehicle'"),
        ("run rover --policy POLICY --fault wind=1", "choose from latency, noise, drift, motor"),
        ("run rover --policy POLICY --set constants=mass=2", "no constant 'mass'; choose from latency"),
        ("run rover --policy POLICY --driver rover-serial", "needs a port"),
        ("run rover --policy POLICY --driver rover-serial --port x --lockstep", "refuses lockstep"),
        ("run vehicle --driver rover-serial --port x", "is for rover"),
    ],
)
def test_what_it_does_not_get_is_refused(policy, refusal, typed, cause):
    assert cause in refusal(typed.replace("POLICY", policy))


def test_a_geofence_that_is_asked_for_applies_to_a_plugins_robot():
    robot, outside = Robot("rover"), np.array([1.1, 0, 0, 1, *[0] * 9])
    assert robot.fence(np.zeros(13), 0, 2) is None
    assert "geofence" in robot.fence_breach(robot.fence(np.zeros(13), 1, 2), outside)
