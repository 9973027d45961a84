"""Time and size of `report` on made-up bags with a quadrotor's topics and rate.

python benchmarks/report_page.py [--minutes 10] [--alarms 10] [--keep DIR]
"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from report import SEEDS, show

from entropy_policies.bags.layout import TOPIC_TYPES
from entropy_policies.bags.writer import BagWriter, standard_types
from entropy_policies.quadrotor.control import LIMITS

PERIOD = 0.01
ROTORS = ["rotor_front_right", "rotor_back_right", "rotor_back_left", "rotor_front_left"]
SIGNALS = ["mode", *LIMITS, "entropy", *(f"reference_{part}" for part in ("x", "y", "z", "yaw"))]


def make(name, *fields):
    return standard_types().types[name.replace("/", "/msg/")](*fields)


def write_bag(folder, minutes, alarms):
    """A noisy figure eight, with two seconds of fallback after each alarm."""
    bag, random = BagWriter(folder, {"robot": "quadrotor", "period_s": str(PERIOD)}), np.random.default_rng(0)
    steps, none, covariance = round(60 * minutes / PERIOD), np.zeros(0), np.zeros(36)
    between = steps // max(1, alarms)

    def write(topic, *fields, frame=""):
        header = make("std_msgs/Header", make("builtin_interfaces/Time", *divmod(stamp_ns, 10**9)), frame)
        message = standard_types().types[TOPIC_TYPES[topic]](header, *fields)
        data = bytes(standard_types().serialize_cdr(message, TOPIC_TYPES[topic]))
        bag.write(f"/quadrotor/{topic}", TOPIC_TYPES[topic], stamp_ns, data)

    def status(text, pairs):
        values = [make("diagnostic_msgs/KeyValue", *pair) for pair in pairs]
        return [make("diagnostic_msgs/DiagnosticStatus", 0, "", text, "", values)]

    for step in range(steps):
        stamp_ns, noise = 1_800_000_000 * 10**9 + round(step * PERIOD * 1e9), random.normal(0, 0.01, 12)
        wanted = np.array([np.sin(step * PERIOD), np.sin(2 * step * PERIOD) / 2, 1])
        since_alarm = step % between - between // 2 if alarms else -1
        fallback = 0 <= since_alarm < min(200, between // 4)
        point, attitude = make("geometry_msgs/Point", *wanted + noise[:3]), (*noise[3:6], 1)
        pose = make("geometry_msgs/Pose", point, make("geometry_msgs/Quaternion", *attitude))
        twist = make("geometry_msgs/Twist", *(make("geometry_msgs/Vector3", *part) for part in (noise[6:9], noise[9:])))
        pose = make("geometry_msgs/PoseWithCovariance", pose, covariance)
        write("odom", "base_link", pose, make("geometry_msgs/TwistWithCovariance", twist, covariance), frame="odom")
        speeds = random.normal(1900, 100, 4)
        for topic in ("command", "applied"):
            write(topic, ROTORS, none, speeds, none, frame="fallback" if fallback else "policy")
        signals = np.array([fallback, *np.abs(noise[: len(LIMITS) + 1]), *wanted, 0])
        signals[SIGNALS.index("rate_error_radps")] += 2 * (since_alarm == 0)
        write("signals", SIGNALS, signals, none, none)
        if step == 0:
            write("limits", status("", [(name, f"-inf {limit.high or 'inf'}") for name, limit in LIMITS.items()]))
        if since_alarm == 0:
            write("alarm", status("rate_error_radps is 2, above 1.8", []))
    bag.close()


def timed(code):
    """Wall and CPU seconds of a new process, imports included."""
    began, before = time.perf_counter(), os.times()
    subprocess.run([sys.executable, "-c", code], check=True)
    used = np.subtract(os.times(), before)
    return time.perf_counter() - began, used[2] + used[3]  # the children's user and system time


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--alarms", type=int, default=10)
    parser.add_argument("--keep", type=Path, help="a folder to leave the bag and its page in")
    options = parser.parse_args()
    with TemporaryDirectory() as scratch:
        bag = (options.keep or Path(scratch)) / f"bag-{options.minutes:g}-{options.alarms}"
        if not bag.exists():
            write_bag(bag, options.minutes, options.alarms)
        code = f"from entropy_training.reports.report import report; report({str(bag)!r})"
        wall, cpu = np.transpose([timed(code) for _ in SEEDS])
        show(f"report, {options.minutes:g} minutes, {options.alarms} alarms", wall, "s")
        show("its CPU time", cpu, "s")
        show("its page", [Path(f"{bag}.html").stat().st_size / 1e6], "MB")


if __name__ == "__main__":
    main()
