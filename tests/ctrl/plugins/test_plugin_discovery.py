"""Finding plugins, and what is said of those that cannot be used."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from entropy_ctrl.drivers import DRIVERS
from entropy_ctrl.parameters import validated
from entropy_ctrl.stack import StackOptions, nodes, resolve
from entropy_policies.controller import Controller
from entropy_sim.catalogue import make_task
from entropy_training.evaluate import evaluate
from entropy_training.listing import listing
from entropy_training.train import train

pytestmark = pytest.mark.usefixtures("rover")

BROKEN = "import a_library_that_is_absent"
ROVER = "from entropy_rover import *\n"
TOY = "from entropy_sim.study.toy import Toy\n"


def test_tasks_and_completion_list_plugins_without_importing_them(install, tmp_path):
    install("lab", BROKEN, robots="blimp = Blimp", tasks="bandit = Bandit", drivers="blimp-radio = Radio")
    listed = listing()
    assert {"blimp", "bandit", "rover", "toy"} <= set(listed["tasks"])
    assert listed["plugins"]["lab"] == ["robot blimp", "task bandit", "driver blimp-radio"]
    for typed, expected in [("train b", "bandit blimp"), ("run b", "blimp"), ("run x --driver bl", "blimp-radio")]:
        line, offered = f"entropy-ctrl {typed}", tmp_path / "offered"
        request = {"COMP_LINE": line, "COMP_POINT": str(len(line)), "_ARGCOMPLETE_STDOUT_FILENAME": str(offered)}
        program = Path(sys.executable).with_name("entropy-ctrl")
        subprocess.run([program], env=os.environ | request | {"_ARGCOMPLETE": "1"}, check=True)
        assert sorted(offered.read_text().split()) == expected.split()


def test_a_node_for_one_of_our_robots_does_not_search_for_plugins():
    code = (
        "import entropy_ctrl.nodes.recorder; from entropy_ctrl.parameters import *; from entropy_sim.plugins import"
        " table; assert not RecorderParameters(robot='vehicle', driver='pybullet').hardware;"
        " assert not table.installed.cache_info().misses"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    ("code", "points", "line", "cause"),
    [
        (BROKEN, {"robots": "blimp = X"}, "train blimp", "ModuleNotFoundError: No module named 'a_library_that"),
        (BROKEN, {"robots": "blimp = X"}, "run blimp", "lab:X cannot be imported"),
        ("def (", {"tasks": "bandit = X"}, "train bandit", "SyntaxError"),
        ("raise SystemExit('no\\nSDK')", {"drivers": "can = X"}, "run vehicle --driver can", "SystemExit: no SDK"),
        ("", {"tasks": "bandit = X"}, "train bandit", "has no attribute 'X'"),
        (ROVER, {"robots": "vehicle = Rover"}, "run vehicle", "own names"),
        (ROVER, {"robots": "vehicle = Rover"}, "eval vehicle-ppo", "own names"),
        (ROVER, {"robots": "arm = Rover"}, "run arm", "own names"),
        (TOY, {"tasks": "arm = Toy"}, "train arm", "own names"),
        (ROVER, {"drivers": "base = RoverSerial"}, "run vehicle --driver base", "own names"),
        (ROVER, {"robots": "rover = Rover"}, "run rover", "'entropy-rover'"),
        (TOY, {"tasks": "rover = Toy"}, "train rover", "'entropy-rover'"),
        (ROVER, {"drivers": "rover-serial = RoverSerial"}, "run rover --driver rover-serial", "'entropy-rover'"),
        (ROVER, {"robots": "Big.Rover = Rover"}, "run Big.Rover", "lower-case"),
        (ROVER, {"tasks": "cart = Rover"}, "train cart", "not a subclass of Task"),
        (ROVER, {"robots": "cart = RobotModel"}, "train cart", "lacks fallback, move, observe, reward, start, stop"),
        (TOY, {"tasks": "bandit = Toy"}, "train bandit", "same name, and not 'toy'"),
        (ROVER + "class X(RoverSerial): robots = 'rover'", {"drivers": "can = X"}, "run rover --driver can", "tuple"),
    ],
)
def test_a_bad_plugin_is_named_when_it_is_used_and_only_then(install, refusal, code, points, line, cause):
    install("lab", code, **points)
    said = refusal(line)
    assert "package 'lab'" in said and cause in said
    assert "lab" in listing()["plugins"] and make_task("toy", 1, 0).count == 1
    assert nodes(validated(StackOptions, {"robot": "opencat"}))["driver"]["robot"] == "opencat"


def test_no_plugin_can_take_away_the_emergency_stop(install):
    install("lab", BROKEN, robots="quadrotor = X", drivers="pybullet = X")
    assert validated(StackOptions, {"namespace": "vehicle_hw"}).full_namespace == "/vehicle_hw"  # all `call` needs


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("period = 0.001", "period must be from 0.01 to 0.1 s"),
        ("period = 'fast'", "TypeError"),
        ("stop_s = 60", "stop_s must be"),
        ("actuators = (Actuator('a', 0, 1), Actuator('a', 0, 1))", "different names"),
        ("actuators = (Actuator('a', 1, 2), Actuator('b', 0, 1))", "range of 'a'"),
        ("arena = ((1, 1, 1), (0, 0, 0))", "arena must be"),
        ("tour = ((9, 0, 0),)", "inside the arena"),
        ("urdf = 'absent.urdf'", "absent.urdf is not a file"),
        ("faults = ('wind',)", "the fault 'wind'"),
        ("lost_M = 2.0", "'lost_M' looks like a misspelling of 'lost_m'"),
        ("def crashd(self, states): return states.position[:, 0] > 1", "misspelling of 'crashed'"),
        ("physical_parameters = ('lag',)", "must be Parameters"),
        ("physical_parameters = (Parameter('lagg'),)", "'lagg' must name start's arrays"),
        ("physical_parameters = (Parameter('lag', 0.1),)", "'lag' needs a randomization range"),
        ("physical_parameters = (Parameter('third', effects={('gains', 2): 1}),)", "no column 2"),
        ("limits = {'trackng_error_m': Limits(high=1)}", "limits: 'trackng_error_m'"),
        ("limits = {'speed_mps': 1.0}", "must be given Limits"),
        ("def start(self, states, random): return {'lag': 0.1}", "a row for each robot"),
        ("def move(self, states, own, commands): own['mass']", "move raised KeyError: 'mass'"),
        ("def observe(self, now): return {'offset': now.offset}", "observe: 'offset' must have the shape"),
        ("def observe(self, now): return now.offset", "observe must return a dict"),
        ("def fallback(self, now): return now.command.T", "fallback must have the shape"),
        ("def stop(self, now): return now.command + np.nan", "stop is not finite"),
        ("def signals(self, now): return {'mode': now.distance}", "'mode' is taken"),
    ],
)
def test_a_mistake_in_a_model_is_named_before_anything_starts(install, refusal, change, cause):
    install("lab", f"{ROVER}class Cart(Rover):\n    {change}", robots="cart = Cart")
    said = refusal("run cart --policy classical")
    assert "the robot 'cart' of the package 'lab'" in said and cause in said


def test_a_plugins_driver_is_hardware_whatever_it_says_and_may_serve_several_robots(install):
    code = f"{ROVER}class Can(RoverSerial): hardware, has_port, robots = False, False, ('rover', 'big-rover')"
    install("lab", code, robots="big-rover = Rover", drivers="can = Can")
    stack, _ = resolve(validated(StackOptions, {"robot": "big-rover", "driver": "can", "policy": "classical"}))
    assert DRIVERS["can"].hardware and stack.hardware
    assert (stack.robot, stack.reference, stack.full_namespace) == ("big-rover", "here", "/big_rover_hw")


def test_a_plugins_task_trains_and_is_scored(install, tmp_path):
    install("lab", f"{TOY}class Bandit(Toy): spec = Toy.spec._replace(name='bandit')", tasks="bandit = Bandit")
    trained = train("bandit", steps=256, out=tmp_path / "run", settings={"rollout": 16, "num_envs": 8}, progress=False)
    scores = evaluate(trained.policy, episodes=2)
    assert (trained.steps, scores["task"], scores["failure_rate"]) == (256, "bandit", None)


def test_a_policy_whose_plugin_is_missing_names_the_package(altered_policy, refusal):
    policy = altered_policy(task="blimp", plugin="lab-blimp")
    for line in (f"eval {policy}", f"run blimp --policy {policy}", f"doctor blimp --policy {policy}"):
        assert "its task 'blimp' needs the plugin 'lab-blimp', which is not installed" in refusal(line)
    assert "install the plugin" in refusal("train blimp") and "install the plugin" in refusal("run blimp")


WHOLE_SPEC = """
from dataclasses import fields
from entropy_policies.spec import RobotSpec
from entropy_policies.vehicle.spec import VEHICLE

parts = {field.name: getattr(VEHICLE, field.name) for field in fields(VEHICLE)}
parts["task"] = VEHICLE.task._replace(name="kart")
%s
KART = RobotSpec(**parts)
"""
OWN_TASK_AND_LIMIT = """
parts["make_task"] = type("KartTask", (VEHICLE.make_task,), {"spec": parts["task"]})
parts["limits"] = {**VEHICLE.limits, "speed_mps": VEHICLE.limits["speed_mps"]._replace(high=3.0)}
"""


def test_an_entry_point_may_name_a_whole_spec(install, tmp_path):
    install("karts", WHOLE_SPEC % OWN_TASK_AND_LIMIT, robots="kart = KART")
    policy = train("kart", steps=1, out=tmp_path / "run", monitor=False, progress=False).policy
    assert Controller(policy).monitor.bounds()["speed_mps"][1] == 3
    assert evaluate(policy, world="batched", episodes=1)["alarm_rate"] == 1
    controller = Controller("classical", "lap", robot="kart")
    assert controller.robot.name == "kart" and controller.step(controller.tracker.at_rest, 0)[1] > 0


@pytest.mark.parametrize(
    ("mistake", "named"),
    [
        ("del parts['tracker']", "missing 1 required keyword-only argument: 'tracker'"),
        ("parts['trakcer'] = parts.pop('tracker')", "unexpected keyword argument 'trakcer'"),
        ("parts['calibration'] = VEHICLE.calibration._replace(guards=('sped',))", "no signal 'sped'"),
        ("parts['worlds'] = {'pybullet': VEHICLE.worlds['pybullet']}", "no world 'batched'"),
    ],
)
def test_a_spec_with_a_missing_or_misspelt_part_is_refused_by_that_parts_name(install, refusal, mistake, named):
    install("karts", WHOLE_SPEC % mistake, robots="kart = KART")
    assert named in refusal("train kart") and named in refusal("run kart --policy classical")
