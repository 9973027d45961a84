"""The quadrotor task that libraries are compared on: that of release 0.1.0, with healthy robots only.

It imports no torch.
"""

from entropy_sim.former import former_config, former_constants
from entropy_sim.task import Task
from entropy_sim.terms import TaskConfig
from entropy_training import gym_task

CONSTANTS = former_constants("quadrotor", {})
CONFIG = former_config("quadrotor", TaskConfig())
# How our settings for it differ from those for the envelope.
OUR_PPO: dict[str, object] = {
    "steps": 2_500_000,
    "decay_steps": 2_500_000,
    "actor": (),
    "history": (),
    "state_dependent_std": False,
    "actor_lr": 6e-3,
    "std": 0.45,
}


def open_task(name: str, count: int, seed: int) -> Task:
    """Any task, and the narrow one for `quadrotor`."""
    if name == "quadrotor":
        return gym_task.open_task(name, count, seed, constants=CONSTANTS, config=CONFIG)
    return gym_task.open_task(name, count, seed)
