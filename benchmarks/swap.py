"""Changes to a moving robot: how far the commands jump, and whether the stack misses a period.

python benchmarks/swap.py jumps [--seeds 5]     in the batched world, with no ROS
python benchmarks/swap.py periods [--swaps 20]  over ROS in real time; start it with `chrt -r 20` on a busy machine
"""

import argparse
import os
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

import entropy_ctrl as ec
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
    one, other, *references = CASES["quadrotor"]
    namespace, seconds = f"swap_{os.getpid()}", 10 + 5 * swaps
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(1) as thread:
        options = {"namespace": namespace, "duration": seconds, "record": Path(folder, "bag"), "failure_folder": folder}
        running = thread.submit(ec.run, "quadrotor", **options)
        while not Path(folder, "bag").exists():
            time.sleep(0.1)
        time.sleep(6)
        for count in range(swaps):
            ec.call(namespace, "policy", [other, "quadrotor-efp", one][count % 3])
            ec.call(namespace, "reference", references[count % 2])
        summary, bag = running.result(), ec.read_bag(Path(folder, "bag"))
    print({key: summary[key] for key in ("steps", "missed", "late", "latency_p50_ms", "latency_p99_ms", "alarms")})
    print(f"{len(bag.changes)} changes, from row {bag.changes[0].row} to {bag.changes[-1].row}")
    print("rows without a command in time:", np.flatnonzero(bag.sources == "held").tolist())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=("jumps", "periods"))
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--swaps", type=int, default=20)
    options = parser.parse_args()
    jumps(options.seeds) if options.what == "jumps" else periods(options.swaps)
