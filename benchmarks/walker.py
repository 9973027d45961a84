"""System identification of the tutorial's quadruped, on PyBullet bags with known faults."""

import os
import time

import entropy_ctrl as ec
from benchmarks import EXAMPLES
from benchmarks.run import Run
from entropy_policies.registry import robot_of
from entropy_training.identification.changes import identify
from entropy_training.identification.dataset import TooShort, read_dataset
from entropy_training.improvement.findings import describe

REFERENCES = "forward", "left", "back", "right", "spin", "hold"
FAULTS = [
    *[""] * 18,
    "motor_rl_lower_joint=0.5@4",
    "motor_fl_lower_joint=0.7@3",
    "motor_rr_lower_joint=0.15@4",
    "motor_fr_upper_joint=0.5@4",
    "motor_rl_hip_joint=0.5@4",
    "motor_fl_lower_joint=0.5",
    "mass_trunk=1.4@4",
    "mass_trunk=2.5@3",
    "mass_trunk=2",
    "mass_fr_lower=5@4",
    "mass_rl_upper=2@4",
    "latency=0.015@4",
    "latency=0.08@4",
    "latency=0.03",
    "kp=0.6@4",
    "motor_rr_lower_joint=0.5@4 mass_trunk=1.6@4",
    # The fit has no parameter for these, or cannot see it.
    "noise=4@4",
    "push=1.5@4",
    "friction=0.2@4",
    "noise=2@4",
    "push=0.5@4",
    "friction=0.1@4",
    "friction=0.3",
]


def walker(run: Run, *, policy: str | None = None, seed: int = 3003) -> None:
    """What the fit finds in bags of the tutorial's quadruped with known faults.

    It trains the policy, unless given one. --seed is that of the first bag. Each has its own, and its own robot.
    """
    run.require("mujoco", "rclpy")
    task, faults = EXAMPLES / "quadruped.yaml", FAULTS[: run.size(None, 1)]
    if not (policy or (run.folder / "run").exists()):
        ec.train(task, out=run.folder / "run", steps=run.size(None, 1), monitor=not run.mini)
    policy, run.seeds = policy or str(run.folder / "run"), list(range(seed, seed + len(faults)))
    add = run.table("bags", "Seed", "Fault", "Found", "Onset, s", "Misfit", "In doubt", "CPU, s")
    for own_seed, fault in zip(run.seeds, faults, strict=True):
        if not (bag := run.folder / str(own_seed)).exists():
            settings = {"reference": REFERENCES[own_seed % len(REFERENCES)], "seed": own_seed, "lockstep": True}
            settings |= {"record": bag, "failure_folder": run.folder / f"{own_seed}-failures"}
            settings["namespace"] = f"walker_{os.getpid()}"
            ec.run("quadruped", policy=policy, fault=fault.split(), duration=7, settings=settings)
        began, named = time.process_time(), f"`{fault}`" if fault else "None"
        try:
            data = read_dataset(bag, robot_of(ec.load_policy(policy)))
            found = describe(data, identify(data), None)
        except TooShort:
            add(own_seed, named, "Refused, for too little motion", "", "", "", "")
            continue
        changed = ", ".join(f"`{name}` {value:.3g}" for name, value in found.changed.items()) or "Nothing"
        fit = found.onset_s, f"{found.misfit:.1f}", len(found.cannot_tell_apart)
        add(own_seed, named, changed, *fit, f"{time.process_time() - began:.1f}")
