"""Failure bags as the recorder would save them, from a simulator and the controller alone. It spares starting ROS."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from entropy_policies.bags.layout import TOPIC_TYPES
from entropy_policies.bags.writer import BagWriter, standard_types
from entropy_policies.controller import Controller
from entropy_policies.policy import Policy, load_policy
from entropy_policies.registry import robot_of
from entropy_policies.spec import RobotSpec
from entropy_sim.faults import Fault, parse_faults
from entropy_sim.state import IMU_AGE, JOINT_TARGETS
from entropy_sim.worlds.world import World

BEFORE, AFTER = 10.0, 3.0  # the recorder's defaults
Entry = tuple[float, str, Any]  # the time, the topic and the message


def make(name: str, *fields: Any) -> Any:
    return standard_types().types[name.replace("/", "/msg/")](*fields)


def header(seconds: float, frame: str = "") -> Any:
    return make("std_msgs/Header", make("builtin_interfaces/Time", *divmod(round((1 + seconds) * 1e9), 10**9)), frame)


def joints(seconds: float, names: Iterable[str], position: Any = (), velocity: Any = (), frame: str = "") -> Any:
    arrays = (np.array(values, float) for values in (position, velocity, ()))
    return make("sensor_msgs/JointState", header(seconds, frame), list(names), *arrays)


def event(seconds: float, message: str, **values: str) -> Any:
    pairs = [make("diagnostic_msgs/KeyValue", *pair) for pair in values.items()]
    status = make("diagnostic_msgs/DiagnosticStatus", 0, "", message, "", pairs)
    return make("diagnostic_msgs/DiagnosticArray", header(seconds), [status])


def sensed(seconds: float, robot: RobotSpec, state: np.ndarray) -> list[tuple[str, Any]]:
    def attitude(start: int) -> Any:
        return make("geometry_msgs/Quaternion", *np.roll(state[start : start + 4], -1))

    if robot.state.joints:
        still = make("geometry_msgs/Vector3", 0, 0, 0), np.zeros(9)
        imu = make("sensor_msgs/Imu", header(seconds - state[IMU_AGE]), attitude(0), np.zeros(9), *still, *still)
        return [("imu", imu), ("joint_states", joints(seconds, robot.state.joints, state[JOINT_TARGETS:]))]
    pose = make("geometry_msgs/Pose", make("geometry_msgs/Point", *state[:3]), attitude(3))
    twist = make("geometry_msgs/Twist", *(make("geometry_msgs/Vector3", *state[at : at + 3]) for at in (7, 10)))
    pose = make("geometry_msgs/PoseWithCovariance", pose, np.zeros(36))
    twist = make("geometry_msgs/TwistWithCovariance", twist, np.zeros(36))
    return [("odom", make("nav_msgs/Odometry", header(seconds), "base_link", pose, twist))]


def start(policy: Policy, faults: Sequence[Fault], seed: int, world: str) -> tuple[Controller, World]:
    robot, constants = robot_of(policy), policy.metadata.constants
    references = robot.open_references(constants)
    options = references.world_options(references.load(references.default))
    return Controller(policy, references.default), robot.open_world(world, 1, seed, faults, constants, **options)


def record(
    source: str | Path,
    faults: Sequence[str],
    seed: int,
    seconds: float = 14.0,
    meddle: Callable | None = None,
    world: str = "",
) -> list[Entry]:
    """(time, topic, message) around the first alarm or crash of a monitored run, or up to its end.

    `meddle(robots, seconds)` may change the robot before each step, in ways that no fault does.
    """
    policy = load_policy(source)
    robot, messages, failure = robot_of(policy), [], None
    controller, simulator = start(policy, parse_faults(faults), seed, world)
    with closing(simulator):
        states, step = simulator.reset(), 0
        while (now := step * controller.control.period) < (seconds if failure is None else failure + AFTER):
            controller.step(states[0].tolist(), round(now * 1e9))
            found = sensed(now, robot, states[0])
            found += [("applied", joints(now, robot.actuators.names, (), controller.command, controller.source))]
            found += [("signals", joints(now, controller.signal_names, controller.signals()))]
            if failure is None and controller.source == "fallback":
                failure, found = now, [*found, ("alarm", event(now, controller.monitor.reason()))]
            messages += [(now, *entry) for entry in found]
            if simulator.robots["crashed"][0]:
                messages.append((now, "status", event(now, "crashed")))
                break
            if meddle:
                meddle(simulator.robots, now)
            states, step = simulator.step(controller.command[None]), step + 1
    return [entry for entry in messages if entry[0] >= (now if failure is None else failure) - BEFORE]


def write_bag(folder: Path, messages: Iterable[Entry], **about: str) -> Path:
    with closing(BagWriter(folder, about)) as bag:
        for seconds, topic, message in messages:
            data = bytes(standard_types().serialize_cdr(message, TOPIC_TYPES[topic]))
            bag.write(f"/robot/{topic}", TOPIC_TYPES[topic], round(seconds * 1e9), data)
    return folder
