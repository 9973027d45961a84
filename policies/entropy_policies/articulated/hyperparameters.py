"""The default settings of a described robot."""

from entropy_policies.hyperparameters import Hyperparameters, schedule, with_defaults
from entropy_sim.articulated.description import Description

# A step of MuJoCo costs more than learning from it, so each is used several times.
_FIXED_PPO: dict[str, object] = schedule(400_000) | {
    "num_envs": 256,
    "rollout": 32,
    "epochs": 3,
    "gamma": 0.985,
    "actor": (64,),
    "actor_lr": 3e-3,
    "critic_lr": 5e-3,
    "privileged": True,
}
_FLOATING_PPO = (
    _FIXED_PPO
    | schedule(1_500_000)
    | {
        "num_envs": 128,
        "epochs": 4,
        "clip": 0.2,
        "gamma": 0.96,
        "gae_lambda": 0.9,
        "actor": (128, 64),
        "critic": (128, 64),
        "actor_lr": 6e-4,
        "critic_lr": 2e-3,
        "history": (8,),
    }
)


def hyperparameters_of(robot: Description) -> Hyperparameters:
    return with_defaults(robot.name, {"ppo": _FLOATING_PPO if robot.floating else _FIXED_PPO})
