"""What a node does with the parameters and messages that ROS hands it unchecked."""

import subprocess
import sys

import pytest
import rclpy
from rclpy.signals import SignalHandlerOptions

from entropy_ctrl.nodes.base import StackNode
from entropy_ctrl.nodes.requests import MAX_BYTES, Requests
from entropy_ctrl.parameters import DriverParameters
from entropy_sim.errors import InputError


def test_a_parameter_file_that_ros_cannot_parse_gives_one_error(probe):
    (probe.folder / "mine.yaml").write_text("/**:\n  ros__parameters:\n    watchdog:\n")
    line = [sys.executable, "-m", "entropy_ctrl.node_main", "driver", "--ros-args", "--params-file", "mine.yaml"]
    done = subprocess.run(line, capture_output=True, text=True)
    assert done.returncode == 2 and "Traceback" not in done.stderr
    assert "mine.yaml" in done.stderr.splitlines()[-1] and "line 3" in done.stderr.splitlines()[-1]


def test_a_misspelt_parameter_is_named_and_another_nodes_is_not(probe, capfd):
    arguments = ["--ros-args", "-r", f"__ns:=/{probe.namespace}", "-p", "geofense:=0.5", "-p", "cap_mb:=5"]
    rclpy.init(args=arguments, signal_handler_options=SignalHandlerOptions.NO)
    try:
        StackNode("driver", DriverParameters).destroy_node()
    finally:
        rclpy.shutdown()
    logged = capfd.readouterr().err
    assert "'geofense' is unknown and has no effect; did you mean 'geofence'?" in logged and "cap_mb" not in logged


def test_an_oversized_path_is_refused_unread():
    with pytest.raises(InputError, match="path: a message may hold 2 MiB at most"):
        Requests._plan(None, "path", bytes(MAX_BYTES + 1), None)
