"""The tutorials' robots from a URDF."""

from pathlib import Path
from tempfile import mkdtemp
from typing import Literal

import entropy_ctrl as ec
from benchmarks import EXAMPLES
from benchmarks.cells import number
from benchmarks.processes import cpu_s
from benchmarks.run import Run

REFERENCES = {"cartpole": "steps", "quadruped": "speed=0.5"}
FAULTS = {"cartpole": "mass_pole=20@4", "quadruped": "motor_rl_lower_joint=0.3@4"}
SHOWN = ("failure_rate", "alarm_rate", "target_error", "speed_mps", "slowest_mps", "fastest_mps")


def models(run: Run, robot: Literal["cartpole", "quadruped"] = "cartpole", *, seed: int = 0) -> None:
    """A robot from its URDF: its training, its scores in both simulators and over ROS, and a repair."""
    run.require("mujoco", "rclpy")
    add, folder, began = run.table("steps", "Step", "Result"), Path(mkdtemp(dir=run.folder)), cpu_s()
    file = EXAMPLES / f"{robot}.yaml"
    trained = ec.train(file, seed=seed, out=folder / "run", steps=run.size(None, 1), monitor=not run.mini)
    training_s = cpu_s() - began
    add("`train`, with calibration", f"{training_s:.0f} s of CPU")
    for world in ("mujoco", "pybullet"):
        scores = ec.evaluate(
            trained.policy, world=world, reference=REFERENCES[robot], seed=1000, episodes=run.size(20, 1)
        )
        add(f"`eval --world {world}`", ", ".join(f"`{key}` {number(scores[key])}" for key in SHOWN if key in scores))
    falls = f"{scores.failure_rate:.0%} falls" if scores.failure_rate else "no fall"
    speed = f"{scores.get('speed_mps', 0):.2f} m/s in PyBullet with {falls}"
    run.figure("headline", f"{speed}, after {training_s:.0f} s of training in MuJoCo")
    if run.mini:
        return
    ran = ec.run(robot, policy=trained.policy, lockstep=True, failure_folder=folder / "healthy")
    shown = [f"`speed_mps` {number(ran.speed_mps)}"] if ran.speed_mps else []
    add("`run --lockstep`", ", ".join([*shown, *(f"`{key}` {ran[key]}" for key in ("alarms", "failed"))]))
    fault, episodes = FAULTS[robot], 10
    ran = ec.run(robot, policy=trained.policy, fault=fault, duration=10, lockstep=True, failure_folder=folder / "bags")
    began, improved = cpu_s(), ec.improve(trained.policy, ran.bags, out=folder / "repaired", episodes=episodes)
    found = ", ".join(f"`{name}`" for name in improved.faults) or "nothing"
    verdict = f"`{improved.verdict}`" + (f": {improved.comparison['reason']}" if improved.comparison else "")
    add(
        f"`improve --episodes {episodes}`, from a bag of `{fault}`",
        f"Finds {found}. All takes {cpu_s() - began:.0f} s of CPU",
    )
    add("Its verdict", verdict)
