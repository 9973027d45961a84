"""The tutorials' robots from a URDF: the time to train, the scores in both simulators, and the cart-pole's repair."""

import os
import time
from argparse import ArgumentParser
from pathlib import Path
from tempfile import TemporaryDirectory

import entropy_ctrl as ec

EXAMPLES = Path(__file__).parents[1] / "examples"
REFERENCES = {"cartpole": "steps", "quadruped": "speed=0.5"}
SHOWN = ("failure_rate", "alarm_rate", "target_error", "speed_mps", "slowest_mps", "fastest_mps")


def timed(function, *arguments, **options):
    wall, cpu = time.perf_counter(), sum(os.times()[:4])
    result = function(*arguments, **options)
    print(
        f"{function.__name__}: {time.perf_counter() - wall:.0f} s, {sum(os.times()[:4]) - cpu:.0f} s of CPU", flush=True
    )
    return result


def main():
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("robot", choices=REFERENCES)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    name = options.robot
    with TemporaryDirectory() as folder:
        trained = timed(ec.train, EXAMPLES / f"{name}.yaml", seed=options.seed, out=Path(folder, "run"))
        print(f"learning took {trained.learn_s:.0f} s of that, and calibrating {trained.monitor_s:.0f}")
        for world in ("mujoco", "pybullet"):
            scores = ec.evaluate(trained.policy, world=world, reference=REFERENCES[name], seed=1000)
            print(world, {key: round(scores[key], 3) for key in SHOWN if key in scores}, flush=True)
        fault = "mass_pole=20@4" if name == "cartpole" else ()
        ran = ec.run(name, policy=trained.policy, fault=fault, lockstep=True, failure_folder=Path(folder, "bags"))
        print("over ROS", {key: ran[key] for key in ("speed_mps", "alarms", "failure")}, flush=True)
        if fault:
            print(timed(ec.improve, trained.policy, ran.bags, out=Path(folder, "repaired")).as_text())


if __name__ == "__main__":
    main()
