"""For `colcon test`: the package as colcon installed it. The project's other tests are in its top-level tests/."""

import json
import os
import shutil
import subprocess
from contextlib import ExitStack
from importlib.metadata import version
from pathlib import Path
from xml.etree import ElementTree

import pytest
from ament_index_python.packages import get_package_prefix, get_package_share_path

from entropy_ctrl.stack import StackOptions, nodes
from entropy_policies.bags.flight import read_flight

SHARE = get_package_share_path("entropy_ctrl")
PROGRAMS = Path(get_package_prefix("entropy_ctrl"), "lib", "entropy_ctrl")
LAUNCH_FILES = [
    f"{robot}_{kind}.launch.py" for robot in ("quadrotor", "vehicle", "opencat") for kind in ("sim", "hardware")
]
PATIENCE = 300  # seconds: the nodes may have to compile their kernels


def test_pip_and_colcon_installed_one_version():
    assert ElementTree.parse(SHARE / "package.xml").findtext("version") == version("entropy-ctrl")


def test_the_launch_files_and_the_rviz_view_are_installed():
    assert {path.name for path in SHARE.glob("*/*")} >= {*LAUNCH_FILES, "stack.launch.py", "robot.rviz"}


@pytest.mark.skipif(not shutil.which("ros2"), reason="needs ros2 launch, from a ROS 2 installation")
@pytest.mark.parametrize("name", LAUNCH_FILES)
def test_ros2_launch_loads_each_file(name):
    shown = subprocess.check_output(["ros2", "launch", "entropy_ctrl", name, "--show-args"], text=True)
    assert [argument for argument in StackOptions.model_fields if f"'{argument}'" not in shown] == []


def test_the_installed_nodes_fly_and_record(tmp_path):
    stack = StackOptions(namespace=f"test_{os.getpid()}", lockstep=True, duration=5, record="flight")
    with ExitStack() as exits:
        for name, parameters in reversed(nodes(stack).items()):
            (tmp_path / f"{name}.yaml").write_text(json.dumps({"/**": {"ros__parameters": parameters}}))
            arguments = ["--ros-args", "--params-file", f"{name}.yaml", "-r", f"__ns:={stack.full_namespace}"]
            node = exits.enter_context(subprocess.Popen([PROGRAMS / name, *arguments], cwd=tmp_path))
            exits.callback(node.terminate)
        assert name == "driver" and node.wait(PATIENCE) == 0
    flight = read_flight(tmp_path / "flight")
    flown = flight.sources == "policy"
    assert flown.sum() > 400 and flight.states[flown, 2].max() > 0.9
    assert flight.signals["tracking_error_m"][flown].max() < 0.1
