"""Training at the ends of what a robot config may hold, beside the classical controller."""

import entropy_ctrl as ec
from benchmarks.run import FIGURE_EIGHT, Run

FRAMES: list[dict[str, float]] = [
    {"mass": 0.035},
    {"mass": 0.0379, "max_thrust": 0.18},
    {"mass": 0.085, "max_thrust": 0.6, "arm": 0.08},
    {"mass": 0.02, "arm": 0.03},
]
ROBOTS: dict[str, list[dict[str, float]]] = {
    "quadrotor": [*FRAMES, {"mass": 0.1, "max_thrust": 0.35, "arm": 0.08}],
    "quadrotor-rates": [*FRAMES, {"mass": 0.1, "max_thrust": 0.35, "arm": 0.053}],
    "vehicle": [{"mass": 1.2, "wheelbase": 0.16}, {"mass": 12, "wheelbase": 0.55, "max_steering": 0.6}],
}
OWN_GAINS = {"rate_kp": 300.0, "rate_ki": 300.0, "rate_kd": 4.0}
AIRFRAMES = {
    "20 g, 5 to 1": {"mass": 0.02, "arm": 0.03, "max_thrust": 0.245},
    "2.5 kg, 1.6 to 1": {"mass": 2.5, "arm": 0.35, "max_thrust": 10.0, "motor_lag": 0.08},
    "2.5 kg, 5 to 1": {"mass": 2.5, "arm": 0.3, "max_thrust": 30.6, "motor_lag": 0.07, **OWN_GAINS},
}
WIND = "wind=5@4"


def errors(scores: ec.Evaluation) -> list[str]:
    """The policy's RMSE in cm, and the classical controller's."""
    return [
        f"{100 * it.rmse_m:.2f} ± {100 * it.rmse_std_m:.2f}" + f", {it.failure_rate:.0%} crash" * bool(it.failure_rate)
        for it in (scores, scores.classical)
    ]


def robot_configs(run: Run, *, seed: int = 0) -> None:
    """A policy for each of twelve corners of the allowed ranges, in PyBullet."""
    add = run.table("corners", "Task", "Constants", "Policy RMSE, cm", "Classical RMSE, cm")
    corners = [(task, constants) for task, each in ROBOTS.items() for constants in each]
    for index, (task, constants) in enumerate(run.size(corners, corners[:1])):
        policy = run.trained(f"corner-{index}-{seed}", task, robot_config=constants, seed=seed)
        named = ", ".join(f"`{name}` {value}" for name, value in constants.items())
        add(f"`{task}`", named, *errors(ec.evaluate(policy, episodes=run.size(20, 1))))


def airframes(run: Run, *, seed: int = 0) -> None:
    """A policy for the lightest and the heaviest quadrotors, with and without wind."""
    reference = run.reference(FIGURE_EIGHT)
    header = "Mass, and thrust to weight", "Policy", "Classical", f"Policy, `{WIND}`", f"Classical, `{WIND}`"
    add = run.table("errors", *header)
    for index, (name, config) in enumerate(list(AIRFRAMES.items())[: run.size(None, 1)]):
        policy = run.trained(f"airframe-{index}-{seed}", "quadrotor-rates", robot_config=config, seed=seed)
        calm, windy = (
            ec.evaluate(policy, reference=reference, fault=it, episodes=run.size(20, 1), world="batched", monitor=False)
            for it in ((), WIND)
        )
        add(name, *errors(calm), *errors(windy))
