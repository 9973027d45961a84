"""Changes to a moving robot: how far the commands jump, and whether the stack misses a period.

python benchmarks/swap.py jumps [--seeds 5]     in the batched world, with no ROS
python benchmarks/swap.py periods [--swaps 20]  over ROS in real time; start it with `chrt -r 20` on a busy machine
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import entropy_ctrl as ec
from entropy_ctrl import client
from entropy_ctrl.rclpy_compat import take_all
from entropy_policies.registry import robot_spec

# Two policies and two references of each robot.
CASES = {
    "quadrotor": ("quadrotor-bptt", "quadrotor-ppo", "figure-eight", "multisine"),
    "quadrotor-rates": ("quadrotor-rates-bptt", "quadrotor-rates-ppo", "figure-eight", "multisine"),
    "vehicle": ("vehicle-bptt", "vehicle-ppo", "lap", "slalom"),
    "opencat": ("opencat-ppo", "opencat-sac-adaent", "walk", "left"),
}
BEFORE, AFTER = 3.0, 4.0  # seconds


def drive(name, first, change, at, seed):
    """The commands and the tracking errors from `BEFORE` a change to `AFTER` it, and the number of alarms."""
    robot, controller = robot_spec(name), ec.Controller(first, CASES[name][2])
    world = robot.open_world(
        "batched", 1, seed, (), {}, **controller.references.world_options(controller.tracker.first)
    )
    states, commands, errors, alarms = world.reset(), [], [], 0
    for step in range(round((at + AFTER) / robot.period)):
        if step == round(at / robot.period):
            swap = change(controller)
        commands.append(controller.step(states[0], round(1e9 * step * robot.period)))
        signals = dict(zip(controller.signal_names, controller.signals(), strict=True))
        errors.append(signals.get("tracking_error_m", signals.get("tilt_rad")))
        alarms += controller.monitor.watches["raised"][0]
        states = world.step(commands[-1][None])
    assert not (swap and swap.refusal), swap.refusal
    first = round((at - BEFORE) / robot.period)
    return np.array(commands[first:]), np.array(errors[first:]), alarms


def jumps(seeds):
    print("robot, change: largest step of a command, and largest error, over the larger of either policy's alone")
    for name, (one, other, _, reference) in CASES.items():
        found, window = {}, round(BEFORE / robot_spec(name).period)
        for seed in range(seeds):
            at, (old, new) = 8.0 + 0.7 * seed, (other, one) if seed % 2 else (one, other)

            def sizes(first, change, name=name, at=at, seed=seed, window=window):
                commands, errors, alarms = drive(name, first, change, at, seed)
                return np.abs(np.diff(commands[window - 1 :], axis=0)).max(axis=0), errors[window:].max(), alarms

            def swap(controller, new=new):
                return controller.swap(ec.Controller(new))

            def cut_over(controller, new=new):  # for comparison: no shadow, and no fade
                under_way = controller.swap(ec.Controller(new))
                under_way.shadow_steps, under_way.fade_steps = 0, 1

            def follow(controller, reference=reference):
                controller.follow(reference)

            alone = [sizes(policy, lambda _: None) for policy in (old, new)]
            usual_step, usual_error = (np.max([each[part] for each in alone], axis=0) for part in (0, 1))
            for change in (swap, cut_over, ec.Controller.take_over, follow):
                step, error, alarms = sizes(old, change)
                found.setdefault(change.__name__, []).append(((step / usual_step).max(), error / usual_error, alarms))
        for change, rows in found.items():
            step, error, alarms = np.transpose(rows)
            ranges = ", ".join(f"{np.median(each):.2f} (at most {each.max():.2f})" for each in (step, error))
            print(f"{name}, {change}: {ranges}; {alarms.sum():.0f} alarms", flush=True)


def periods(swaps):
    """One client makes each kind of change in turn. Then `call` joins the network anew for each request."""
    from diagnostic_msgs.msg import DiagnosticArray

    from entropy_ctrl.nodes.base import KEEP_ALL, polled
    from entropy_ctrl.nodes.messages import read_values

    namespace, (one, other, *references) = f"swap_{os.getpid()}", CASES["quadrotor"]
    values = {"policy": (other, "quadrotor-efp", one), "reference": references[::-1], "fault": ("wind=2", "none")}
    with tempfile.TemporaryDirectory() as folder, client.client_node(namespace, False) as node:
        line = ["run", "quadrotor", "--duration=0", f"--namespace={namespace}", f"--failure-folder={folder}"]
        stack = subprocess.Popen([sys.executable, "-m", "entropy_ctrl", *line], stderr=subprocess.DEVNULL)
        for thread in Path("/proc/self/task").iterdir():  # under chrt, only the stack keeps the priority
            os.sched_setscheduler(int(thread.name), os.SCHED_OTHER, os.sched_param(0))
        health = polled(node, DiagnosticArray, "/diagnostics", KEEP_ALL)

        def counts():
            """The driver's steps and missed periods, from its next report."""
            list(take_all(health))
            while stack.poll() is None:
                time.sleep(0.1)
                for report, _ in take_all(health):
                    if report.status[0].name == f"/{namespace}/driver":
                        return np.array([int(read_values(report)[key]) for key in ("steps", "missed", "late")])
            raise SystemExit("the stack has ended")

        def measure(label, change, pause):
            before = counts()
            for count in range(swaps):
                assert change(count)
                time.sleep(pause)
            print("{}: of {} periods, {} missed; {} late commands".format(label, *(counts() - before)), flush=True)

        try:
            while counts()[0] < 300:
                pass
            measure("no change", lambda _: True, 1.0)
            for name, each in values.items():
                measure(name, lambda n, name=name, each=each: client._set(node, name, each[n % len(each)])[0], 0.3)
            measure("a new client", lambda _: ec.call(namespace, "resume"), 0.3)
        finally:
            stack.terminate()
            stack.wait()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=("jumps", "periods"))
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--swaps", type=int, default=20)
    options = parser.parse_args()
    jumps(options.seeds) if options.what == "jumps" else periods(options.swaps)
