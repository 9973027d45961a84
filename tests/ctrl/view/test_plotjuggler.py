"""The layouts, against the elements that PlotJuggler 3.17 reads and the names that its ROS parser gives to series."""

from importlib.resources import files
from xml.etree import ElementTree

import pytest
from sensor_msgs.msg import JointState

from entropy_ctrl.nodes import messages
from entropy_ctrl.robots import Robot
from entropy_ctrl.stack import StackOptions
from entropy_policies.bags import layout

FOLDER = files("entropy_ctrl") / "plotjuggler"


def series(prefix, message):
    """A JointState's go by its names. Others go by their fields, and a quaternion has Euler angles too."""
    if isinstance(message, JointState):
        used = [field for field in ("position", "velocity") if len(getattr(message, field))]
        pairs = [
            (name, field)
            for field in used
            for name, it in zip(message.name, getattr(message, field), strict=True)
            if it
        ]
        return {f"{prefix}/{name}/{field}" for name, field in pairs}
    if not hasattr(message, "get_fields_and_field_types"):
        return {prefix}
    angles = {f"{prefix}/{angle}" for angle in ("roll", "pitch", "yaw") if type(message).__name__ == "Quaternion"}
    fields = message.get_fields_and_field_types()
    return angles.union(*(series(f"{prefix}/{field}", getattr(message, field)) for field in fields))


@pytest.mark.parametrize("name", ["quadrotor", "quadrotor-rates", "vehicle", "opencat"])
def test_a_layout_is_well_formed_and_plots_what_the_nodes_publish(name):
    robot, root = Robot(name), ElementTree.fromstring((FOLDER / f"{name}.xml").read_bytes())
    signals = robot.controller(robot.load_policy(""), True).signal_names
    state = layout.IMU if robot.spec.state.joints else layout.ODOM
    sent = {
        state: messages.message_type(layout.TOPIC_TYPES[state])(),
        layout.SIGNALS: JointState(name=signals, position=[1.0] * len(signals)),
        layout.APPLIED: JointState(name=robot.actuators),
    }
    messages.write_command(sent[layout.APPLIED], [1.0] * len(robot.actuators), robot.by_position)
    namespace = StackOptions(robot=name).full_namespace
    published = set().union(*(series(f"{namespace}/{topic}", message) for topic, message in sent.items()))

    splitters = root.findall("tabbed_widget[@name='Main Window'][@parent='main_window']/Tab/Container/DockSplitter")
    assert root.tag == "root" and len(splitters) == 3
    for splitter in splitters:  # PlotJuggler indexes by `count` without checking it
        assert splitter.get("orientation") in ("-", "|")
        assert int(splitter.get("count")) == len(splitter) == len(splitter.get("sizes").split(";"))
        for area in splitter:
            curves = {curve.get("name") for curve in area.findall("plot[@mode='TimeSeries']/curve")}
            assert area.tag == "DockArea" and curves and not curves - published
