"""Train at the corners of what a robot config may hold, and score the policy and the classical controller."""

import sys
from tempfile import TemporaryDirectory

import entropy_ctrl as ec

FRAMES = [
    {"mass": 0.035},
    {"mass": 0.0379, "max_thrust": 0.18},
    {"mass": 0.085, "max_thrust": 0.6, "arm": 0.08},
    {"mass": 0.02, "arm": 0.03},
]
ROBOTS = {
    "quadrotor": [*FRAMES, {"mass": 0.1, "max_thrust": 0.35, "arm": 0.08}],
    "quadrotor-rates": [*FRAMES, {"mass": 0.1, "max_thrust": 0.35, "arm": 0.053}],
    "vehicle": [{"mass": 1.2, "wheelbase": 0.16}, {"mass": 12, "wheelbase": 0.55, "max_steering": 0.6}],
}


def main():
    print("| Task | Constants | RMSE, cm: policy, classical | Failures, %: policy, classical |\n|---|---|---|---|")
    for task in sys.argv[1:] or ROBOTS:
        for constants in ROBOTS[task]:
            with TemporaryDirectory() as folder:
                scores = ec.evaluate(
                    ec.train(task, robot_config=constants, out=folder, progress=False, monitor=False).policy
                )
            errors, failures = (
                (100 * scores[key], 100 * scores["classical"][key]) for key in ("rmse_m", "failure_rate")
            )
            named = ", ".join(f"`{name}` {value}" for name, value in constants.items())
            print(f"| `{task}` | {named} | {errors[0]:.2f}, {errors[1]:.2f} | {failures[0]:.0f}, {failures[1]:.0f} |")


if __name__ == "__main__":
    main()
