"""The OpenCat's default settings."""

from entropy_policies.hyperparameters import PPO, Hyperparameters

HYPERPARAMETERS: Hyperparameters = {
    "ppo": PPO
    | {
        "steps": 15_000_000,
        "decay_steps": 15_000_000,
        "num_envs": 256,
        "rollout": 32,
        "minibatch": 2048,
        "gamma": 0.96,
        "gae_lambda": 0.9,
        "actor": (64, 64),
        "critic": (64, 64),
        "actor_lr": 1.5e-3,  # at twice this, most seeds settle on a slow gait
        "entropy_weight": 0.004,
        "history": (8,),
        "state_dependent_std": True,
        "privileged": True,
    },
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
        "history": (8,),
    },
    "adaent": {"actor_batch": 64},
}
