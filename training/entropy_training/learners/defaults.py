"""Finding a task's default hyperparameters."""

from pkgutil import resolve_name

from entropy_policies.hyperparameters import Hyperparameters
from entropy_policies.registry import ROBOTS, robot_spec
from entropy_sim.catalogue import TASKS

# The off-policy learners' settings for Gymnasium tasks, tuned for speed.
_GYMNASIUM: dict[str, dict[str, object]] = {
    "Pendulum-v1": {
        "steps": 8000,
        "decay_steps": 8000,
        "num_envs": 8,
        "rollout": 8,
        "updates": 12,
        "actor_every": 2,
        "batch": 128,
        "buffer_size": 20_000,
        "warm_up": 128,
        "gamma": 0.95,
        "n_step": 4,
        "tau": 0.3,
        "actor": (32,),
        "critic": (32, 32),
        "critics": 1,
        "actor_lr": 0.1,
        "critic_lr": 0.12,
        "alpha": 0.02,
        "std": 2.0,
        "n_step_entropy": False,
    },
    "Hopper-v5": {
        "steps": 200_000,
        "decay_steps": 250_000,
        "num_envs": 8,
        "updates": 32,
        "actor_every": 2,
        "buffer_size": 10_000,
        "warm_up": 2000,
        "n_step": 10,
        "tau": 0.05,
        "alpha": 0.6,
        "n_step_entropy": False,
    },
}
# What differs for DDPG. With SAC's settings, some seeds never swing the pendulum up.
_GYMNASIUM_DDPG: dict[str, dict[str, object]] = {
    "Pendulum-v1": {
        "num_envs": 16,
        "rollout": 4,
        "updates": 16,
        "batch": 64,
        "warm_up": 256,
        "n_step": 3,
        "tau": 0.2,
        "actor_lr": 0.04,
        "critic_lr": 0.08,
    },
}


def task_hyperparameters(task: str) -> Hyperparameters:
    """A robot's come from its spec, and another task's from its class's attribute `hyperparameters`."""
    if task in ROBOTS:
        return robot_spec(task).hyperparameters
    if task in TASKS:
        return getattr(resolve_name(TASKS[task].target), "hyperparameters", {})
    return {"off-policy": _GYMNASIUM.get(task, {}), "ddpg": _GYMNASIUM_DDPG.get(task, {})}


def default_learner(task: str, demonstrated: bool = False) -> str:
    """`efp` if there are demonstrations, `bptt` for a robot that has settings for it, and otherwise `ppo`."""
    if demonstrated:
        return "efp"
    return "bptt" if task in ROBOTS and robot_spec(task).hyperparameters.get("bptt") else "ppo"
