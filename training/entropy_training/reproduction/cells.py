"""A cell is one method on one task. Experiments that name the same cell share its runs."""

from typing import Any, NamedTuple

TOY, VEHICLE, QUADROTOR, SIMPLE = "toy", "vehicle-circle", "quadrotor-line", "quadrotor-line-simple"
OPENCAT, ACROBOT, OBSTACLE, HOPPER = "opencat-sprint", "acrobot", "obstacle2d", "Hopper-v5"


class Method(NamedTuple):
    algo: str
    changes: dict[str, Any]


METHODS = {
    "sac": Method("sac", {}),
    "ppo": Method("ppo", {"scale_actions": False}),
    "sac-adaent": Method("sac-adaent", {}),
    "sac-auto": Method("sac-auto", {}),
    "ddpg": Method("ddpg", {}),
    "sql": Method("sql", {}),
    "sql-adaent": Method("sql-adaent", {}),
    # Controls that the paper lacks. Each differs from `ppo` or `sac` in one setting.
    "ppo-scaled": Method("ppo", {"scale_actions": True}),
    "ppo-wide": Method("ppo", {"scale_actions": False, "std": 1.0}),
    "sac-no-entropy": Method("sac", {"alpha": 0.0}),
    "sac-cool": Method("sac", {"alpha": 0.2}),
}


class Cell(NamedTuple):
    task: str
    method: str

    def __str__(self) -> str:
        return f"{self.method} on {self.task}"
