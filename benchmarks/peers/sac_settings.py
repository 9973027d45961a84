"""The settings of the SAC benchmark, as changes to the paper's, under the names of `SacSettings`."""

SPEED = {"warm_up": 1000}

_SMALL = {
    "actor": (64, 64),
    "critic": (64, 64),
    "critic_lr": 3e-3,
    "actor_every": 2,
    "normalise": True,
    "small_start": True,  # last layers start near zero, as in ours
}
_PENDULUM = _SMALL | {
    "actor": (32, 32),
    "critic": (32, 32),
    "batch": 128,
    "buffer_size": 20_000,
    "warm_up": 500,
    "critic_lr": 1e-2,
}
_PENDULUM_BATCHED = _PENDULUM | {"num_envs": 16, "rollout": 4, "n_step": 3, "gamma": 0.96, "tau": 0.2, "actor_lr": 1e-2}
_QUADROTOR = _SMALL | {"gamma": 0.98, "tau": 0.1, "alpha": 0.02}
_QUADROTOR_BATCHED = _QUADROTOR | {
    "num_envs": 128,
    "rollout": 32,
    "updates": 24,
    "batch": 512,
    "buffer_size": 20_480,
    "warm_up": 1000,
    "n_step": 16,
    "actor": (),
    "critics": 1,
    "actor_lr": 1.5e-3,
    "std": 0.5,
}
_HOPPER = _SMALL | {"tau": 0.05, "warm_up": 2000}
_HOPPER_BATCHED = _HOPPER | {"num_envs": 8, "rollout": 32, "updates": 32, "buffer_size": 10_000, "n_step": 10}
PEERS_BEST = {
    "Pendulum-v1": {
        "sbx": _PENDULUM_BATCHED | {"updates": 32},
        "sb3": _PENDULUM_BATCHED | {"updates": 8, "batch": 256, "actor": (64, 64), "critic": (64, 64)},
        "rltools": _PENDULUM | {"rollout": 2, "gamma": 0.97, "tau": 0.1},
    },
    "quadrotor": {
        "sbx": _QUADROTOR_BATCHED,
        "sb3": _QUADROTOR_BATCHED,
        "rltools": _QUADROTOR
        | {"rollout": 16, "actor": (32,), "warm_up": 2000, "buffer_size": 200_000, "critic_lr": 2e-3},
    },
    "Hopper-v5": {
        "sbx": _HOPPER_BATCHED,
        "sb3": _HOPPER_BATCHED,
        "rltools": _HOPPER
        | {"rollout": 4, "batch": 128, "actor_every": 1, "warm_up": 1000, "buffer_size": 50_000, "critic_lr": 2e-3},
    },
}

# The steps at which the return is taken, and the settings of both libraries.
EQUAL = {
    "Pendulum-v1": (
        (3200, 6400),
        {
            "num_envs": 4,
            "rollout": 4,
            "updates": 8,
            "batch": 128,
            "warm_up": 800,
            "actor": (64, 64),
            "critic": (64, 64),
            "gamma": 0.98,
            "tau": 0.05,
            "actor_lr": 3e-3,
            "critic_lr": 3e-3,
        },
    ),
    # Just wide enough for our products to be in bfloat16.
    "Hopper-v5": (
        (8000, 16_000),
        {
            "num_envs": 4,
            "rollout": 8,
            "updates": 8,
            "batch": 128,
            "warm_up": 2000,
            "actor": (128, 128),
            "critic": (128, 128),
            "tau": 0.05,
        },
    ),
}
