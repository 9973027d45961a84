"""What we rely on in rclpy beyond its public API, and that no other module does."""

import ast
import time
from pathlib import Path
from xml.etree import ElementTree

import pytest
import rclpy
from rclpy.qos import QoSProfile
from rclpy.serialization import deserialize_message
from std_msgs.msg import String

from entropy_ctrl import rclpy_compat as compat
from entropy_ctrl.network import environment
from entropy_ctrl.nodes.base import polled
from entropy_sim.errors import InputError

PACKAGE = Path(compat.__file__).parent
# Public modules that Humble, Jazzy and Kilted all have.
COMMON = (
    "callback_groups client clock context duration exceptions executors logging node parameter publisher qos "
    "serialization service signals subscription task time timer"
)
COMMON_MODULES = {"rclpy", *(f"rclpy.{name}" for name in COMMON.split())}


@pytest.mark.parametrize("raw", [False, True])
def test_a_polled_message_is_left_by_the_executor_and_comes_with_its_times(probe, raw):
    subscription = polled(probe.node, String, "words", QoSProfile(depth=2), raw=raw)
    publisher = probe.connect(probe.node.create_publisher(String, "words", 10))
    began = time.time_ns()
    for word in "abc":
        publisher.publish(String(data=word))
    assert publisher.wait_for_all_acked()
    for _ in range(10):
        probe.executor.spin_once(timeout_sec=0)
    arrived, taken = time.time_ns(), list(compat.take_all(subscription))
    assert [(deserialize_message(it, String) if raw else it).data for it, _ in taken] == ["b", "c"]
    assert all(began <= compat.sent_ns(info) <= compat.received_ns(info) <= arrived for _, info in taken)
    assert list(compat.take_all(subscription)) == []


def test_the_wait_set_waits_until_there_is_a_message(probe):
    subscription = polled(probe.node, String, "words", QoSProfile(depth=1))
    publisher = probe.connect(probe.node.create_publisher(String, "words", 1))
    wait_set, began = compat.WaitSet(probe.node, subscription), time.monotonic()
    wait_set.wait(0.1)
    assert time.monotonic() - began > 0.09
    publisher.publish(String())
    wait_set.wait(30)
    assert time.monotonic() - began < 20 and len(list(compat.take_all(subscription))) == 1


def test_a_parameter_that_nothing_declares_is_listed(ros_context):
    node = rclpy.create_node("given", context=ros_context, cli_args=["--ros-args", "-p", "geofense:=1"])
    assert compat.given_parameters(node) == ["geofense"]
    node.destroy_node()


def test_the_installed_rclpy_is_within_the_bounds_that_the_manifest_states():
    manifest = ElementTree.parse(PACKAGE.parent / "package.xml").find("exec_depend[.='rclpy']")
    bounds = [tuple(map(int, manifest.get(key).split("."))) for key in ("version_gte", "version_lt")]
    assert bounds == [compat.HUMBLE, compat.FIRST_UNCHECKED]
    assert compat.HUMBLE <= compat.version() < compat.FIRST_UNCHECKED


def test_foxy_is_refused_and_a_release_after_kilted_is_named(monkeypatch):
    monkeypatch.setattr(compat, "version", lambda: (1, 0))
    with pytest.raises(InputError, match=r"rclpy 1\.0 is too old"):
        compat.require_supported()
    monkeypatch.setattr(compat, "version", lambda: (10, 1))
    with pytest.warns(UserWarning, match=r"rclpy 10\.1 is newer"):
        compat.require_supported()


@pytest.mark.parametrize(
    ("version", "variable"), [((3, 3), "FASTRTPS"), ((7, 1), "FASTRTPS"), ((9, 1), "FASTDDS"), (None, "FASTRTPS")]
)
def test_the_loopback_profile_is_in_the_variable_that_each_distribution_reads(monkeypatch, version, variable):
    monkeypatch.setattr(compat, "version", lambda: version)
    monkeypatch.setattr("os.environ", {"ROS_LOCALHOST_ONLY": "1"})
    heartbeat = {"FASTRTPS": "heartbeatPeriod", "FASTDDS": "heartbeat_period"}[variable]
    profile = Path(environment()[f"{variable}_DEFAULT_PROFILES_FILE"]).read_text()
    assert profile == (PACKAGE / "loopback.xml").read_text().replace("heartbeat_period", heartbeat)
    assert environment()["ROS_LOCALHOST_ONLY"] == ""


def test_no_other_module_uses_what_is_private_or_missing_on_humble():
    found = []
    for path in set(PACKAGE.rglob("*.py")) - {Path(compat.__file__)}:
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                names = [node.module] if isinstance(node, ast.ImportFrom) else [alias.name for alias in node.names]
                found += [(path.name, it) for it in set(names) - COMMON_MODULES if it and it.startswith("rclpy")]
            elif isinstance(node, ast.Attribute) and node.attr in ("take_message", "_parameter_overrides"):
                found.append((path.name, node.attr))
    assert found == []
