"""The papers' settings for the study tasks, by family of learners."""

# "When Maximum Entropy Misleads Policy Optimization", Tables 1 and 2; budgets and warm-ups are from its code.
OFF_POLICY: dict[str, object] = {
    "steps": 2_000_000,
    "num_envs": 1,
    "rollout": 1,
    "updates": 1,
    "actor_every": 1,
    "batch": 256,
    "buffer_size": 1_000_000,
    "warm_up": 10_000,
    "gamma": 0.99,
    "n_step": 1,
    "tau": 0.005,
    "actor": (256, 256),
    "critic": (256, 256),
    "shortcut": False,
    "normalise": False,
    "optimiser": "adam",
    "actor_lr": 1e-3,
    "critic_lr": 1e-3,
    "decay_steps": None,
    "alpha": 0.2,
    "alpha_lr": 1e-3,
    "target_entropy": -1.0,
    "std": 1.0,
    "noise": 0.1,
    "threshold": 0.9,
}
SLOWER: dict[str, object] = {"actor_lr": 3e-4, "critic_lr": 3e-4}


def off_policy(**changes: object) -> dict[str, dict[str, object]]:
    """A task's hyperparameters, from what differs for it in the paper's tables."""
    return {"off-policy": OFF_POLICY | changes}


def imitation(**settings: object) -> dict[str, dict[str, object]]:
    return {"imitation": settings}
