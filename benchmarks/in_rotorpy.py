"""Quadrotor policies in RotorPy's Crazyflie, with the envelope's delays. Nothing was trained or tuned there.

    python benchmarks/in_rotorpy.py POLICY... --reference FILE

Several policies are the training seeds of one learner. The baselines are those of `envelope.py`, and the monitor is
off.
"""

import argparse
from pathlib import Path

from conditions import Condition, of_faults
from envelope import Benchmark, markdown, write_json

from entropy_policies.policy import load_policy

DELAYS = {"quadrotor": (0.01, 0.02, 0.03), "quadrotor-rates": (0.02, 0.04, 0.07)}  # s, added


def delayed(task, reference, count):
    conditions = [Condition("Nominal"), *of_faults(*(f"latency={delay}" for delay in DELAYS[task]))]
    return Benchmark(task, reference, count=count, world="rotorpy", conditions=conditions)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("policies", nargs="+", metavar="POLICY", help="files, run folders or shipped names")
    parser.add_argument("--reference", help="by default the robot's own")
    parser.add_argument("--robots", type=int, default=1, help="for each condition. They differ only in their noise")
    parser.add_argument("--cache", type=Path, help="a file that keeps the classical controllers' scores")
    parser.add_argument("--json", type=Path, help="a file for every figure of the policies")
    given = parser.parse_args()
    policies = [load_policy(name) for name in given.policies]
    tasks = {policy.metadata.task for policy in policies}
    if len(tasks) > 1 or tasks - set(DELAYS):
        parser.error("give policies for one of the quadrotor's tasks")
    result = delayed(tasks.pop(), given.reference, given.robots).compare(policies, given.cache)
    if given.json:
        write_json(given.json, result)
    print(markdown(result))
