"""Off-policy settings by task: the paper's, and those tuned for speed."""

from typing import Any

Table = dict[str, dict[str, Any]]

# "When Maximum Entropy Misleads Policy Optimization", Tables 1 and 2; budgets and warm-ups are from its code.
PAPER = {
    "steps": 2_000_000,
    "worlds": 1,
    "rollout": 1,
    "updates": 1,
    "actor_every": 1,
    "batch": 256,
    "memory": 1_000_000,
    "warm_up": 10_000,
    "gamma": 0.99,
    "span": 1,
    "tau": 0.005,
    "actor": (256, 256),
    "critic": (256, 256),
    "shortcut": False,
    "normalise": False,
    "optimiser": "adam",
    "actor_rate": 1e-3,
    "critic_rate": 1e-3,
    "decay_steps": None,
    "alpha": 0.2,
    "alpha_rate": 1e-3,
    "target_entropy": -1.0,
    "spread": 1.0,
    "noise": 0.1,
    "threshold": 0.9,
}
SLOWER = {"actor_rate": 3e-4, "critic_rate": 3e-4}
STUDY_TASKS: Table = {
    "toy": {"steps": 100_000, "warm_up": 0, "actor": (32, 32), "critic": (32, 32), "alpha": 1.0},
    "vehicle-circle": {"threshold": 0.8},
    "quadrotor-line": SLOWER | {"alpha_rate": 3e-4},
    "quadrotor-line-simple": SLOWER | {"alpha_rate": 3e-4},
    "opencat-sprint": {},
    "acrobot": {"steps": 1_000_000, "warm_up": 25_000, "threshold": 0.7},
    "obstacle2d": {"steps": 50_000, "warm_up": 25_000},
}

_QUADROTOR = {
    "steps": 900_000,
    "decay_steps": 900_000,
    "worlds": 128,
    "updates": 24,
    "actor_every": 2,
    "batch": 512,
    "memory": 20_480,
    "gamma": 0.98,
    "span": 16,
    "tau": 0.1,
    "actor": (),
    "critics": 1,
    "actor_rate": 1.5e-3,
    "alpha": 0.02,
    "target_entropy": 0.1,
    "spread": 0.5,
    "noise": 0.3,
    "value_samples": 4,
}
FAST: Table = {
    "quadrotor": _QUADROTOR,
    "vehicle": _QUADROTOR | {"steps": 800_000, "decay_steps": 800_000, "actor": (64,), "actor_rate": 3e-3},
    "Pendulum-v1": {
        "steps": 8000,
        "decay_steps": 8000,
        "worlds": 16,
        "rollout": 4,
        "actor_every": 2,
        "batch": 64,
        "warm_up": 256,
        "gamma": 0.95,
        "span": 3,
        "tau": 0.2,
        "actor": (32,),
        "critic": (32, 32),
        "critics": 1,
        "actor_rate": 4e-2,
        "critic_rate": 8e-2,
        "alpha": 0.05,
    },
    "Hopper-v5": {
        "steps": 200_000,
        "decay_steps": 250_000,
        "worlds": 8,
        "updates": 32,
        "actor_every": 2,
        "memory": 10_000,
        "warm_up": 2000,
        "span": 10,
        "tau": 0.05,
    },
}
