"""Changes to a moving robot: how far the commands jump, and whether the stack misses a period."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

import entropy_ctrl as ec
from benchmarks.performance.nodes import NAMESPACE, ending, start_stack, watchdog
from benchmarks.run import Run
from entropy_ctrl import client
from entropy_ctrl.rclpy_compat import take_all
from entropy_policies.registry import robot_spec

Change = Callable[[ec.Controller], Any]
# Two policies and two references of each robot.
CASES = {
    "quadrotor": ("quadrotor-bptt", "quadrotor-ppo", "figure-eight", "multisine"),
    "quadrotor-rates": ("quadrotor-rates-bptt", "quadrotor-rates-ppo", "figure-eight", "multisine"),
    "vehicle": ("vehicle-bptt", "vehicle-ppo", "lap", "slalom"),
    "opencat": ("opencat-ppo", "opencat-sac-adaent", "walk", "left"),
}
AFTER = 4.0  # seconds


def drive(name: str, first: str, change: Change, at: float, seed: int) -> tuple[np.ndarray, float, int]:
    """The largest step of each command and the largest tracking error after a change, and the number of alarms."""
    robot, controller = robot_spec(name), ec.Controller(first, CASES[name][2])
    options = controller.references.world_options(controller.tracker.first)
    world, changed = robot.open_world("batched", 1, seed, (), {}, **options), round(at / robot.period)
    states, commands, errors, alarms = world.reset(), [], [], 0
    for step in range(round((at + AFTER) / robot.period)):
        if step == changed:
            swap = change(controller)
        controller.step(states[0], round(1e9 * step * robot.period))
        commands.append(controller.command.copy())
        signals = dict(zip(controller.signal_names, controller.signals(), strict=True))
        errors.append(signals["tracking_error_m" if "tracking_error_m" in signals else "tilt_rad"])
        alarms += controller.monitor.watches["raised"][0]
        states = world.step(commands[-1][None])
    assert not (swap and swap.refusal), swap.refusal
    return np.abs(np.diff(commands[changed - 1 :], axis=0)).max(axis=0), max(errors[changed:]), alarms


def swap_to(policy: str, gently: bool, controller: ec.Controller) -> Any:
    under_way = controller.swap(ec.Controller(policy))
    if not gently:
        under_way.shadow_steps, under_way.fade_steps = 0, 1
    return under_way


def jumps(run: Run, *, seeds: Sequence[int] = (0, 1, 2, 3)) -> None:
    """How far the commands and the error jump at a swap, a takeover and a new reference, in the batched world."""
    header = "Robot", "Swap", "The same, with no shadow or cross-fade", "Takeover", "New reference", "Alarms"
    add = run.table("sizes", *header)
    for name, (one, other, _, reference) in list(CASES.items())[run.size(0, -1) :]:
        found = []
        for seed in seeds:
            at, (old, new) = run.size(8.0, 2.0) + 0.7 * seed, (other, one) if seed % 2 else (one, other)
            alone: list[Any] = [drive(name, policy, lambda _: None, at, seed) for policy in (old, new)]
            usual_step, usual_error = (np.max([each[part] for each in alone], axis=0) for part in (0, 1))
            changes: list[Change] = [partial(swap_to, new, True), partial(swap_to, new, False), ec.Controller.take_over]
            changes.append(partial(ec.Controller.follow, reference=reference))
            sizes = (drive(name, old, change, at, seed) for change in changes)
            found.append([((step / usual_step).max(), error / usual_error, alarms) for step, error, alarms in sizes])
        worst = (f"{step:.2f}, {error:.2f}" for step, error, _ in np.max(found, axis=0))
        add(f"`{name}`", *worst, int(np.array(found)[..., 2].sum()))


def periods(run: Run, *, changes: int = 9) -> None:
    """The quadrotor's missed periods in real time, while a client makes each kind of live change."""
    run.require("rclpy")
    from diagnostic_msgs.msg import DiagnosticArray

    from entropy_ctrl.nodes.base import KEEP_ALL, polled
    from entropy_ctrl.nodes.messages import read_values

    one, other, *references = CASES["quadrotor"]
    kinds = {
        "No change": ("", [""]),
        "A swap": ("policy", [other, "quadrotor-efp", one]),
        "A new reference": ("reference", references[::-1]),
        "A fault": ("fault", ["wind=2", "none"]),
        "A new client": ("resume", [""]),  # `call` joins the network anew for each request
    }
    processes = start_stack(run.folder, robot="quadrotor", watchdog=watchdog(run))
    with ending(*processes), client.client_node(f"/{NAMESPACE}", False) as node:
        health = polled(node, DiagnosticArray, "/diagnostics", KEEP_ALL)

        def counts() -> np.ndarray:
            """The driver's steps, missed periods and late commands, from its next report."""
            list(take_all(health))
            while all(process.poll() is None for process in processes):
                time.sleep(0.1)
                for report, _ in take_all(health):
                    if report.status[0].name == f"/{NAMESPACE}/driver":
                        return np.array([int(read_values(report)[key]) for key in ("steps", "missed", "late")])
            raise RuntimeError("the stack has ended")

        while (before := counts())[0] < run.size(300, 1):
            pass
        add = run.table("missed", "Change", "Periods", "Missed", "Late commands")
        for label, (request, values) in run.size(kinds, {"A fault": kinds["A fault"]}).items():
            for value in np.resize(values, run.size(changes, 1)).tolist():
                if value:
                    granted, reason = client._set(node, request, value)
                    assert granted, reason
                elif request:
                    ec.call(NAMESPACE, request)
                time.sleep(0.3 if request else 1.0)
            before, counted = (now := counts()), now - before
            add(label, *(f"{count:,}" for count in counted))
