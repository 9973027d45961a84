"""Quadrotor policies in RotorPy's Crazyflie, with the envelope's delays. Nothing was trained or tuned there.

    python benchmarks/in_rotorpy.py POLICY... --reference FILE [--raptor]

Several policies are the training seeds of one learner. The baselines are those of `envelope.py`, and the monitor is
off. `--raptor` adds RAPTOR, which commands each motor: install `foundation-policy` for it.
"""

import argparse
from pathlib import Path

import numpy as np
from conditions import Condition, of_faults
from envelope import Benchmark, markdown, write_json
from scipy.spatial.transform import Rotation

from entropy_policies.policy import load_policy
from entropy_policies.quadrotor.control import Control
from entropy_sim import state
from entropy_sim.references import reference

DELAYS = {"quadrotor": (0.01, 0.02, 0.03), "quadrotor-rates": (0.02, 0.04, 0.07)}  # s, added
TOP_SPEED = 2500.0  # rad/s, of RotorPy's rotors


class Raptor(Control):
    """RAPTOR holds the origin, so it is given the errors of position and velocity. It cannot take an acceleration."""

    def __init__(self, count):
        from foundation_policy import Raptor

        self._network, self._last = Raptor(), np.zeros((count, 4))
        super().__init__(None, count, False)

    def _mix(self, states, setpoints):
        def part(rows, start):
            return rows[:, start : start + 3]

        turn = Rotation.from_quat(np.roll(states[:, state.ATTITUDE : state.ATTITUDE + 4], -1, axis=1))
        position = part(states, state.POSITION) - part(setpoints, reference.POSITION)
        velocity = turn.apply(part(states, state.VELOCITY)) - part(setpoints, reference.VELOCITY)
        seen = position, turn.as_matrix().reshape(-1, 9), velocity, part(states, state.RATES), self._last
        self._last = self._network.evaluate_step(np.hstack(seen)).clip(-1, 1)
        self.commands[:] = np.maximum(1.0, TOP_SPEED * (self._last + 1) / 2)  # 0 would switch a motor off

    def reset(self, rotor_speeds=0.0):
        self._network.reset()
        self._last[:] = 0
        super().reset(rotor_speeds)


def delayed(task, reference, count):
    conditions = [Condition("Nominal"), *of_faults(*(f"latency={delay}" for delay in DELAYS[task]))]
    return Benchmark(task, reference, count=count, world="rotorpy", conditions=conditions)


def raptor_table(reference, count):
    benchmark = delayed("quadrotor", reference, count)
    benchmark.conditions.insert(0, Condition("No delay at all", fields={"delay": 0.0}))
    scores = benchmark.score(Raptor)
    rows = zip(benchmark.conditions, scores["error"], scores["failures"], strict=True)
    lines = [f"| {condition.name} | {100 * error:.3g} | {failures} |" for condition, error, failures in rows]
    return "\n".join([f"| Condition | RAPTOR, cm | Failures of {count} |", "|---|---|---|", *lines])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("policies", nargs="*", metavar="POLICY", help="files, run folders or shipped names")
    parser.add_argument("--reference", help="by default the robot's own")
    parser.add_argument("--robots", type=int, default=1, help="for each condition. They differ only in their noise")
    parser.add_argument("--raptor", action="store_true")
    parser.add_argument("--cache", type=Path, help="a file that keeps the classical controllers' scores")
    parser.add_argument("--json", type=Path, help="a file for every figure of the policies")
    given = parser.parse_args()
    policies = [load_policy(name) for name in given.policies]
    tasks = {policy.metadata.task for policy in policies}
    if len(tasks) > 1 or tasks - set(DELAYS) or not (policies or given.raptor):
        parser.error("give policies for one of the quadrotor's tasks, or --raptor")
    if policies:
        result = delayed(tasks.pop(), given.reference, given.robots).compare(policies, given.cache)
        if given.json:
            write_json(given.json, result)
        print(markdown(result))
    if given.raptor:
        print(raptor_table(given.reference, given.robots))
