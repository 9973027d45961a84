"""The ament package, its launch file, and what the nodes expose to the network."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import warnings
from importlib.util import find_spec
from pathlib import Path
from urllib.request import urlopen
from xml.etree import ElementTree

import psutil
import pytest
from diagnostic_msgs.msg import DiagnosticArray
from nav_msgs.msg import Odometry
from ruamel.yaml import YAML
from std_msgs.msg import String

from entropy_ctrl.network import environment
from entropy_ctrl.nodes import messages
from entropy_ctrl.nodes.base import LATCHED, OK
from entropy_ctrl.nodes.recorder import LINGER
from entropy_ctrl.run import run
from entropy_ctrl.rviz import VIEW
from entropy_ctrl.stack import NODES, StackOptions
from entropy_policies.bags import layout
from entropy_policies.bags.reader import BagReader
from entropy_sim.errors import InputError

ROOT = Path(__file__).parents[2]
PACKAGE = ROOT / "ros2_ws" / "src" / "entropy_ctrl"


@pytest.fixture
def plain_environment(monkeypatch):
    monkeypatch.setattr(os, "environ", {})
    return os.environ


@pytest.mark.slow
@pytest.mark.parametrize("name", NODES)
def test_a_node_listens_on_loopback_only(probe, name):
    # As `ros2 run` would: the node has to confine itself, whatever the user has exported.
    users = {key: value for key, value in os.environ.items() if "PROFILES_FILE" not in key}
    users["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "SUBNET"
    line = [sys.executable, "-m", "entropy_ctrl.node_main", name, "--ros-args", "-r", f"__ns:=/{probe.namespace}"]
    probe.processes.append(node := subprocess.Popen(line, env=users))
    probe.until(probe.sentences)
    assert {socket.laddr.ip for socket in psutil.Process(node.pid).net_connections("inet")} == {"127.0.0.1"}


def test_opening_the_network_keeps_the_users_settings_down_to_the_nodes(plain_environment):
    plain_environment["ROS_STATIC_PEERS"] = "robot"
    assert environment()["ROS_STATIC_PEERS"] == ""
    plain_environment.update(environment(network=True))
    assert environment()["ROS_STATIC_PEERS"] == "robot"
    assert "FASTDDS_DEFAULT_PROFILES_FILE" not in environment()


def test_a_middleware_that_cannot_be_confined_is_named_once(plain_environment):
    plain_environment["RMW_IMPLEMENTATION"] = "rmw_cyclonedds_cpp"
    with pytest.warns(UserWarning, match="rmw_cyclonedds_cpp may listen on every interface"):
        plain_environment.update(environment())
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert environment() == plain_environment


def test_the_manifest_names_every_message_package():
    declared = {entry.text for entry in ElementTree.parse(PACKAGE / "package.xml").iter("exec_depend")}
    assert {name.partition("/")[0] for name in layout.TOPIC_TYPES.values()} | {"ackermann_msgs", "tf2_msgs"} <= declared


def test_the_manual_lists_every_launch_argument():
    manual = (ROOT / "docs" / "reference" / "nodes.md").read_text()
    assert [name for name in StackOptions.model_fields if not re.search(rf"^\| [^|]*`{name}`", manual, re.M)] == []


def test_rviz_is_set_to_the_drivers_topics_and_frames(probe):
    view = YAML().load(VIEW)["Visualization Manager"]
    displays = {display["Name"]: display for display in view["Displays"]}
    model = displays["Robot"]
    states = probe.listen(Odometry, displays["Trail"]["Topic"]["Value"])
    descriptions = probe.listen(String, model["Description Topic"]["Value"], LATCHED)
    probe.start("driver")
    probe.until(lambda: states and descriptions)
    (link,) = ElementTree.fromstring(descriptions[0].data).iter("link")
    assert states[0].header.frame_id == view["Global Options"]["Fixed Frame"]
    assert states[0].child_frame_id == f"{probe.namespace}/{link.get('name')}"
    assert model["TF Prefix"] == StackOptions().robot


@pytest.mark.slow
@pytest.mark.parametrize("window", ["exec sleep 600", "exit"])
def test_run_starts_rviz_ends_it_and_outlives_its_window(probe, monkeypatch, window):
    stub = probe.folder / "rviz2"
    stub.write_text(f'#!/bin/sh\ncp "$2" view; cp "$5" parameters; echo $$ "$7" > started; {window}\n')
    stub.chmod(0o755)
    monkeypatch.setenv("PATH", str(probe.folder), prepend=os.pathsep)
    flown = run("quadrotor", duration=1, lockstep=True, namespace=probe.namespace, settings={"rviz": "true"})
    assert flown["steps"] >= 100
    pid, remapping = Path("started").read_text().split()
    assert remapping == f"__ns:=/{probe.namespace}" and not psutil.pid_exists(int(pid))
    assert f"TF Prefix: {probe.namespace}\n" in Path("view").read_text()
    assert json.loads(Path("parameters").read_text())["/**"]["ros__parameters"] == {"use_sim_time": False}


def test_run_refuses_rviz_where_it_is_not_installed(probe, monkeypatch):
    monkeypatch.setenv("PATH", str(probe.folder))
    with pytest.raises(InputError, match="needs rviz2 on the PATH"):
        run("quadrotor", namespace=probe.namespace, rviz=True)


def test_the_recorder_does_not_wait_for_a_dead_driver(probe):
    recorder = probe.start("recorder", record="bag")
    status = probe.connect(probe.node.create_publisher(DiagnosticArray, layout.STATUS, LATCHED))
    status.publish(messages.report("driver", 1, OK, layout.Phase.ARMED.value, {}))
    assert status.wait_for_all_acked()
    probe.until(probe.sentences)
    recorder.terminate()
    assert recorder.wait(timeout=0.8 * LINGER) == 0
    assert [message.topic for message in BagReader(Path("bag")).messages()] == [status.topic_name]


def test_the_transform_repeats_the_state(probe):
    tf2 = pytest.importorskip("tf2_msgs.msg", reason="needs tf2_msgs, from a ROS 2 installation")
    states, heard = probe.states(), probe.listen(tf2.TFMessage, "/tf")
    probe.start("driver")

    def pairs():
        transforms = [message.transforms[0] for message in heard]
        return [(state, transform) for state in states for transform in transforms if state.header == transform.header]

    for state, stamped in probe.until(lambda: len(pairs()) > 2 and pairs()):
        position, shift = state.pose.pose.position, stamped.transform.translation
        assert stamped.child_frame_id == state.child_frame_id
        assert (shift.x, shift.y, shift.z) == (position.x, position.y, position.z)
        assert stamped.transform.rotation == state.pose.pose.orientation


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    # Not `launch`: from the project's root that finds our own folder.
    if not (find_spec("launch_ros") and find_spec("colcon_ros") and shutil.which("ros2")):
        pytest.skip("needs ros2 launch and colcon, from a ROS 2 installation")
    folder = tmp_path_factory.mktemp("workspace")
    subprocess.run([sys.executable, "-m", "colcon", "build", "--base-paths", PACKAGE], cwd=folder, check=True)
    return folder


@pytest.fixture
def launch(workspace, probe):
    def start(*arguments, robot="quadrotor", kind="sim"):
        script = f'. "$0" && exec ros2 launch entropy_ctrl {robot}_{kind}.launch.py "$@"'
        line = ["bash", "-c", script, workspace / "install" / "setup.bash", f"namespace:={probe.namespace}", *arguments]
        process = subprocess.Popen(
            line, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, start_new_session=True
        )
        probe.processes.append(process)
        return process

    return start


@pytest.mark.parametrize("robot", ["quadrotor", "vehicle", "opencat"])
def test_launch_runs_for_its_duration_and_records(launch, probe, robot):
    process = launch("lockstep:=true", "duration:=5", "record:=flight", robot=robot)
    output = process.communicate(timeout=120)[0]
    assert process.returncode == 0, output
    assert (
        sum(message.topic.endswith(layout.SIGNALS) for message in BagReader(probe.folder / "flight").messages()) >= 100
    )


def test_launch_serves_the_view(launch, monkeypatch):
    pytest.importorskip("viser")
    monkeypatch.setenv("BROWSER", "true")
    process = launch("view:=true", "view_port:=0", "duration:=5")
    url = next(found[0] for line in process.stdout if (found := re.search(r"http://127\.0\.0\.1:\d+", line)))
    with urlopen(url, timeout=30) as page:
        assert b"<html" in page.read(1000).lower()
    output = process.communicate(timeout=120)[0]
    assert process.returncode == 0 and "Traceback" not in output, output


@pytest.mark.parametrize(("argument", "cause"), [("seed:=x", "seed=x"), ("policy:=absent", "no such policy")])
def test_launch_fails_on_bad_input(launch, argument, cause):
    process = launch(argument)
    output = process.communicate(timeout=120)[0]
    assert process.returncode == 1
    assert cause in output
    assert "Traceback" not in output


@pytest.mark.parametrize(("send", "number"), [(os.killpg, signal.SIGINT), (os.kill, signal.SIGTERM)])
def test_stopping_launch_lands_and_closes_the_bag(launch, probe, send, number):
    process = launch("lockstep:=true", "record:=flight")
    signals = probe.joints(layout.SIGNALS)
    probe.until(lambda: len(signals) > 50)
    children = psutil.Process(process.pid).children()
    send(process.pid, number)
    assert "Traceback" not in process.communicate(timeout=60)[0]
    assert psutil.wait_procs(children, timeout=60)[1] == []
    probe.until(lambda: ("disarmed", "shutdown") in probe.phases())
    assert (probe.folder / "flight" / "metadata.yaml").is_file()


@pytest.mark.parametrize(
    ("robot", "argument", "cause"),
    [
        ("opencat", "port:=absent", "absent"),
        ("quadrotor", "seed:=0", "the crazyflie driver needs a port"),
        ("vehicle", "fault:=noise=2", "the base driver refuses fault"),
    ],
)
def test_launch_for_hardware_uses_its_driver(launch, robot, argument, cause):
    process = launch(argument, robot=robot, kind="hardware")
    output = process.communicate(timeout=120)[0]
    assert process.returncode == 1 and cause in output and "Traceback" not in output


def test_launch_for_hardware_waits_disarmed(launch, probe):
    topics = [f"base_{name}:=/{probe.namespace}/base/{name}" for name in ("odom", "command")]
    process = launch(*topics, robot="vehicle", kind="hardware")
    probe.until_said("it cannot be armed: nothing takes")
    probe.until_phase("disarmed")
    os.killpg(process.pid, signal.SIGINT)
    assert "Traceback" not in process.communicate(timeout=60)[0] and probe.phases() == [("disarmed", "start")]


def test_launch_names_a_misspelt_argument(launch):
    assert "did you mean 'geofence'?" in launch("geofense:=1", "policy:=absent").communicate(timeout=120)[0]
