"""Failure bags as the recorder would save them, from PyBullet and the controller alone. It spares starting ROS."""

from contextlib import closing

import numpy as np
from entropy_training.flights import control_for

from entropy_policies.bags.layout import TOPIC_TYPES
from entropy_policies.bags.writer import BagWriter, standard_types
from entropy_policies.controller import Controller
from entropy_policies.opencat.references import WALKS
from entropy_policies.policy import load_policy
from entropy_sim.faults import parse_faults
from entropy_sim.opencat import task as opencat
from entropy_sim.opencat.state import IMU_AGE, TARGETS
from entropy_sim.references.curves import figure_eight
from entropy_sim.tracks.files import load_track
from entropy_sim.vehicle import task as vehicle
from entropy_sim.worlds.world import open_world
from entropy_training.improvement.robots import ROBOTS

BEFORE, AFTER = 10.0, 3.0  # the recorder's defaults


def make(name, *fields):
    return standard_types().types[name.replace("/", "/msg/")](*fields)


def header(seconds, frame=""):
    return make("std_msgs/Header", make("builtin_interfaces/Time", *divmod(round((1 + seconds) * 1e9), 10**9)), frame)


def joints(seconds, names, position=(), velocity=(), frame=""):
    arrays = (np.array(values, float) for values in (position, velocity, ()))
    return make("sensor_msgs/JointState", header(seconds, frame), list(names), *arrays)


def event(seconds, message):
    status = make("diagnostic_msgs/DiagnosticStatus", 0, "", message, "", [])
    return make("diagnostic_msgs/DiagnosticArray", header(seconds), [status])


def sensed(seconds, task, state):
    def attitude(start):
        return make("geometry_msgs/Quaternion", *np.roll(state[start : start + 4], -1))

    if task == "opencat":
        still = make("geometry_msgs/Vector3", 0, 0, 0), np.zeros(9)
        imu = make("sensor_msgs/Imu", header(seconds - state[IMU_AGE]), attitude(0), np.zeros(9), *still, *still)
        return [("imu", imu), ("joint_states", joints(seconds, ROBOTS[task].actuators, state[TARGETS:]))]
    pose = make("geometry_msgs/Pose", make("geometry_msgs/Point", *state[:3]), attitude(3))
    twist = make("geometry_msgs/Twist", *(make("geometry_msgs/Vector3", *state[at : at + 3]) for at in (7, 10)))
    pose = make("geometry_msgs/PoseWithCovariance", pose, np.zeros(36))
    twist = make("geometry_msgs/TwistWithCovariance", twist, np.zeros(36))
    return [("odom", make("nav_msgs/Odometry", header(seconds), "base_link", pose, twist))]


def start(policy, faults, seed):
    task, constants = policy.metadata.task, policy.metadata.constants
    if task == "opencat":
        return Controller(policy, WALKS["walk"]), opencat.make_world("pybullet", 1, seed, faults)
    if task == "vehicle":
        track = load_track("lap")
        return Controller(policy, track), vehicle.make_world("pybullet", 1, seed, faults, track.start, constants)
    kind = control_for(policy)
    world = open_world(kind.worlds, "pybullet", 1, seed, faults, constants=constants)
    return Controller(policy, figure_eight(), True, kind), world


def record(policy, faults, seed, seconds=14.0, meddle=None):
    """(time, topic, message) around the first alarm or crash of a monitored run, or up to its end.

    `meddle(robots, seconds)` may change the robot before each step, in ways that no fault does.
    """
    policy = load_policy(policy)
    task, messages, failure = policy.metadata.task, [], None
    controller, world = start(policy, parse_faults(faults), seed)
    with closing(world):
        states, step = world.reset(), 0
        while (now := step * controller.control.period) < (seconds if failure is None else failure + AFTER):
            controller.step(states[0].tolist(), round(now * 1e9))
            found = sensed(now, task, states[0])
            found += [("applied", joints(now, ROBOTS[task].actuators, (), controller.command, controller.source))]
            found += [("signals", joints(now, controller.signal_names, controller.signals()))]
            if failure is None and controller.source == "fallback":
                failure, found = now, [*found, ("alarm", event(now, controller.monitor.reason()))]
            messages += [(now, *entry) for entry in found]
            if world.robots["crashed"][0]:
                messages.append((now, "status", event(now, "crashed")))
                break
            if meddle:
                meddle(world.robots, now)
            states, step = world.step(controller.command[None]), step + 1
    return [entry for entry in messages if entry[0] >= (now if failure is None else failure) - BEFORE]


def write_bag(folder, messages, **about):
    with closing(BagWriter(folder, about)) as bag:
        for seconds, topic, message in messages:
            data = bytes(standard_types().serialize_cdr(message, TOPIC_TYPES[topic]))
            bag.write(f"/robot/{topic}", TOPIC_TYPES[topic], round(seconds * 1e9), data)
    return folder
