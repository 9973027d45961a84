"""The Crazyflie's default settings. Its actors are linear."""

from entropy_policies.hyperparameters import DEFAULTS, IMITATION, OFF_POLICY, PPO, Hyperparameters

_PPO = PPO | {"gamma": 0.985, "gae_lambda": 0.97, "actor": ()}

BY_MOTORS: Hyperparameters = {
    "ppo": _PPO | {"steps": 2_500_000, "decay_steps": 2_500_000, "std": 0.45},
    "off-policy": OFF_POLICY | {"steps": 900_000, "decay_steps": 900_000, "gamma": 0.98, "n_step": 16, "actor": ()},
    "adaent": DEFAULTS["adaent"],
    "imitation": IMITATION,
}
BY_RATES: Hyperparameters = {
    "ppo": _PPO | {"steps": 4_000_000, "decay_steps": 4_000_000, "actor_lr": 4e-3, "std": 0.25}
}
