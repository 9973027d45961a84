"""The ROS 2 stack's latency, error and cost: `python benchmarks/stack.py REFERENCE_FILE [--hour]`.

Without --hour, it rewrites its table in docs/results/performance.md.
"""

import argparse
import json
import subprocess
import sys
import time
from collections import defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
import rclpy
from nav_msgs.msg import Odometry
from page import table
from rclpy.qos import QoSProfile, ReliabilityPolicy
from rclpy.signals import SignalHandlerOptions
from report import SEEDS, spread
from sensor_msgs.msg import JointState

from entropy_ctrl.network import environment

NAMESPACE = "benchmark"
ROTORS = ["rotor_front_right", "rotor_back_right", "rotor_back_left", "rotor_front_left"]


def echo():
    """The least a node can do: answer each Odometry with a JointState. The rotors idle, so the robot stays down."""
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    node = rclpy.create_node("echo", namespace=NAMESPACE)
    publisher = node.create_publisher(JointState, "command", 10)
    command = JointState(name=ROTORS, velocity=[0.0] * 4)

    def answer(odometry):
        command.header.stamp = odometry.header.stamp
        publisher.publish(command)

    node.create_subscription(Odometry, "odom", answer, QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT))
    rclpy.spin(node)


def start(name, folder, **parameters):
    from entropy_ctrl.run import start_node
    from entropy_ctrl.stack import StackOptions

    summary = {"summary_file": str(folder / f"{name}.json")}
    return start_node(name, StackOptions(namespace=NAMESPACE), parameters | summary, folder)


def end(*processes):
    for process in processes:
        process.terminate()
        process.wait()


def time_the_echo(folder, duration):
    """The same driver times it, with the same recorder listening."""
    others = [start("recorder", folder), subprocess.Popen([sys.executable, __file__, "echo"], env=environment())]
    start("driver", folder, duration=duration, await_recorder=True).wait()
    end(*others)
    return json.loads((folder / "driver.json").read_text())


def real_time(reference, folder):
    from entropy_ctrl.run import run
    from entropy_training.evaluate import evaluate

    figures = defaultdict(list)
    for seed in SEEDS:
        flown = run("quadrotor", reference=reference, seed=seed, namespace=NAMESPACE, failure_folder=folder)
        echoed = time_the_echo(folder, flown["steps"] / 100)
        for percentile in ("p50", "p99"):
            ours, theirs = (result[f"latency_{percentile}_ms"] for result in (flown, echoed))
            for name, value in [("the stack", ours), ("the echo", theirs), ("their difference", ours - theirs)]:
                figures[f"State to command, {percentile}: {name}", "ms"].append(value)
        figures["Periods missed", "%"].append(100 * flown["missed"] / flown["steps"])
        figures["Alarms", ""].append(flown["alarms"])
        figures["RMSE in real time", "cm"].append(100 * flown["rmse_m"])
        expected = evaluate("quadrotor", reference=reference, seed=seed, episodes=1)["rmse_m"]
        figures["The same, less `eval`'s", "cm"].append(100 * (flown["rmse_m"] - expected))
    return figures


def hour(folder):
    """Memory over a simulated hour in lockstep, with everything recorded."""
    nodes = {
        "recorder": start("recorder", folder, record=str(folder / "bag"), failure_folder=str(folder)),
        "policy": start("policy", folder),
        "driver": start("driver", folder, lockstep=True, duration=3600, await_recorder=True),
    }
    sizes = defaultdict(list)
    while nodes["driver"].poll() is None:
        for name, process in nodes.items():
            memory = psutil.Process(process.pid).memory_info()
            sizes[f"{name}, resident"].append(memory.rss / 1e6)
            sizes[f"{name}, of which not files"].append((memory.rss - memory.shared) / 1e6)
        time.sleep(1)
    end(*nodes.values())
    for name, megabytes in sizes.items():
        marks = [f"{megabytes[int(share * len(megabytes))]:.1f}" for share in (0.1, 0.5, 0.97)]
        print(f"{name}: {', '.join(marks)} MB early, halfway and late")
    print(*((folder / f"{name}.json").read_text() for name in nodes))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reference")
    parser.add_argument("--hour", action="store_true")
    arguments = parser.parse_args()
    if arguments.reference == "echo":
        echo()
    with TemporaryDirectory() as temporary:
        if arguments.hour:
            hour(Path(temporary))
        else:
            with table("stack", "What", "Figure") as add:
                for (name, unit), values in real_time(arguments.reference, Path(temporary)).items():
                    add(name, spread(values, unit))
