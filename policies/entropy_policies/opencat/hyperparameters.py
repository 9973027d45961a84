"""The OpenCat's default settings."""

from entropy_policies.hyperparameters import PPO, Hyperparameters, schedule
from entropy_sim.terms import TaskConfig
from entropy_sim.variation import Variation

HYPERPARAMETERS: Hyperparameters = {
    "ppo": PPO
    | schedule(15_000_000)
    | {
        "num_envs": 256,
        "rollout": 32,
        "minibatch": 2048,
        "gamma": 0.96,
        "gae_lambda": 0.9,
        "actor": (64, 64),
        "critic": (64, 64),
        "actor_lr": 1.5e-3,
        "entropy_weight": 0.004,
        "history": (8,),
        "state_dependent_std": True,
        "privileged": True,
    },
    "off-policy": {
        **schedule(3_000_000),
        "num_envs": 256,
        "updates": 32,
        "actor_every": 2,
        "batch": 512,
        "buffer_size": 32_768,
        "gamma": 0.95,
        "n_step": 8,
        "tau": 0.1,
        "actor": (64,),
        "critics": 1,
        "actor_lr": 2e-3,
        "critic_lr": 5e-3,
        "alpha": 0.004,
        "std": 0.5,
        "history": (8,),
    },
    "adaent": {"actor_batch": 128, "switch_samples": 16},
}
# A critic with no privileged values cannot tell which servo is weak, and the costs that follow from one drown the rest.
OFF_POLICY_CONFIG = TaskConfig(
    rewards={"speed_error": 50.0, "yaw_rate_error": 8.0, "paw_dragging": 1.0, "roughness": 0.5}
    | dict.fromkeys(("giving_way", "joint_speed", "fall"), 0.0),
    randomization={"any_servo": Variation(0.3, 1.0, every_s=5)},
)
