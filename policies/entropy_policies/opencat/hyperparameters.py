"""The OpenCat's default settings."""

from entropy_policies.hyperparameters import PPO, Hyperparameters

HYPERPARAMETERS: Hyperparameters = {
    "ppo": PPO
    | {"num_envs": 256, "rollout": 32, "gamma": 0.96, "gae_lambda": 0.9, "critic": (64, 64), "actor_lr": 3e-3},
    "off-policy": {
        "steps": 3_000_000,
        "decay_steps": 3_000_000,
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
        "alpha": 0.005,
        "std": 0.5,
    },
    "adaent": {"actor_batch": 64},
}
